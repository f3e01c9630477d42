"""The kernel's entry points: a spline with fixed hyperparameters, and what its data imply."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import types

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.kernel.jit import call, compiled, reserve
from pm_multihyp.kernel.route import (
    TARGET,
    WEIGHT,
    fold,
    fold_ends,
    fold_normals,
    fold_shifts,
    median_datum,
    pool,
    unfold,
)
from pm_multihyp.kernel.sweeps import sweep_draw, sweep_gradient, sweep_moments

Arrays = tuple[Floats, Floats, Floats, Floats, Integers, Floats, Floats]

# Arrays of any layout convert to these, so each method is compiled once.
_VECTOR, _MATRIX = (types.Array(types.float64, ndim, "A", readonly=True) for ndim in (1, 2))
_INDICES = _VECTOR.copy(dtype=types.int64)
_ARRAYS = types.Tuple([_VECTOR, _VECTOR, _MATRIX, _VECTOR, _INDICES, _VECTOR, _VECTOR])


class Evidence(NamedTuple):
    """The log evidence, and its gradient with respect to the chain's fields of the same names."""

    log_evidence: float
    log_alpha: Floats
    end_log_weight: Floats
    value: Floats
    log_sigma: Floats


class Moments(NamedTuple):
    """The states' posterior, (nodes, order), and each observation's leave-one-out prediction."""

    mean: Floats
    variance: Floats
    held_out_mean: Floats
    held_out_variance: Floats


class Chain(NamedTuple):
    """Nodes joined by cells, with a boundary and observations. Every method is O(nodes).

    Attributes
    ----------
    log_alpha, width
        The log stiffness and width of each cell. On the grid every width is one.
    end_rows, end_log_weight
        The boundary: ``end_rows @ state`` at the anchor has independent normal entries with these
        log precisions; minus infinity is flat. The rows have determinant one and set the order.
    node, value, log_sigma
        The node, value and log noise of each observation, in any order. A NaN value is a gap.
    continuous
        Whether the state holds derivatives, or the grid's forward differences.
    anchor
        The node that the boundary applies to.
    """

    log_alpha: Floats
    width: Floats
    end_rows: Floats
    end_log_weight: Floats
    node: Integers
    value: Floats
    log_sigma: Floats
    continuous: bool
    anchor: int = 0

    def evidence(self) -> Evidence:
        """Return the log density of the values with the curve integrated out, and its gradient."""
        return Evidence(*self._run("evidence"))

    def moments(self) -> Moments:
        """Return posterior means and variances."""
        return Moments(*self._run("moments"))

    def held_out_log_density(self) -> Floats:
        """Return the log density of each value given all the others; zero at a gap."""
        _, _, mean, variance = self.moments()
        deviance = (self.value - mean) ** 2 / variance + np.log(2 * np.pi * variance)
        return np.where(np.isnan(self.value), 0.0, -deviance / 2)

    def draw(self, normals: Floats) -> Floats:
        """Map standard normals, (nodes, order), to an exact posterior draw of the states."""
        return np.asarray(self._run("draw", normals, normals[:0])[0])

    def solve(self, shifts: Floats | None = None) -> tuple[Floats, Floats]:
        """Return the posterior means of the states and of the prior's inputs, in prior sds.

        ``shifts`` moves the inputs' prior means. Both have the boundary's in their first row, and
        then one row a cell; the grid prior uses only a cell's first entry.
        """
        nothing = np.empty((0, len(self.end_rows)))
        states, inputs = self._run("draw", nothing, nothing if shifts is None else shifts)
        return states, inputs

    def _run(self, name: str, *more: Floats) -> Any:
        function = specialise(name, len(self.end_rows), self.continuous)
        return call(function, self[:7], self.anchor, *more)


@cache
def specialise(name: str, order: int, continuous: bool) -> Callable[..., Any]:
    """Return a method of `Chain` as a Numba function, compiled for one order and prior.

    It takes a tuple of the chain's seven arrays, the anchor, and the method's own arguments.
    """
    kind = int(continuous)

    def evidence(arrays: Arrays, anchor: int) -> Any:
        weight, pooled, middle, route, ends, constant = _prepare(arrays, anchor, np.False_)
        cost, folded, end_squares, sound = sweep_gradient(route, ends, order, kind)
        nodes = unfold(folded, middle, middle, len(pooled))
        if not sound:
            merged = _merge_everywhere(arrays, anchor, order, kind)[2]
            for i in range(len(nodes)):
                nodes[i, 0], nodes[i, 1] = merged[i, 0], merged[i, order]
        return _gradient(arrays, weight, middle, nodes, end_squares, constant - cost / 2)

    def moments(arrays: Arrays, anchor: int) -> Any:
        weight, pooled, nodes = _merge_everywhere(arrays, anchor, order, kind)
        mean, variance = _hold_out(arrays, weight, pooled, nodes)
        return nodes[:, :order], nodes[:, order : 2 * order], mean, variance

    def draw(arrays: Arrays, anchor: int, normals: Floats, shifts: Floats) -> Any:
        _, pooled, middle, route, ends, _ = _prepare(arrays, anchor, np.False_)
        noise, moved = (
            fold_normals(normals, middle, len(route)),
            fold_shifts(shifts, middle, route, ends),
        )
        folded = sweep_draw(route, ends, noise, moved, order, kind)
        return _split_draw(
            unfold(folded, middle, middle, len(pooled)), shifts, ends, middle, anchor
        )

    functions: dict[str, Any] = {"evidence": evidence, "moments": moments, "draw": draw}
    signature = (_ARRAYS, types.int64, *[_MATRIX, _MATRIX] * (name == "draw"))
    return compiled(functions[name], f"{order}_{kind}", signature)


@compiled
def _prepare(
    arrays: Arrays, anchor: int, end_to_end: np.bool_
) -> tuple[Floats, Floats, int, Floats, Floats, float]:
    """Pool the data and lay out a route whose lanes meet in the middle, or run end to end."""
    log_alpha, width, end_rows, end_log_weight, node, value, log_sigma = arrays
    if len(log_alpha) != len(width) or len(value) != len(node) or len(log_sigma) != len(node):
        raise ValueError("log_alpha, sigma and the values must all have the spline's length.")
    weight, pooled, constant = pool(node, value, log_sigma, len(width) + 1)
    middle, n_observed = median_datum(pooled, anchor)
    if n_observed < len(end_rows) and end_log_weight[0] == -np.inf:
        raise ValueError(
            "Flat ends are improper, so they have no prior draws and need data at `order` or more "
            "distinct x. Use boundary='pinned' or boundary='wide'."
        )
    left_end, right_end = (len(width), 0) if end_to_end else (middle, middle)
    route = fold(log_alpha, width, pooled, anchor, left_end, right_end)
    return weight, pooled, middle, route, fold_ends(end_rows, end_log_weight), constant


@compiled
def _merge_everywhere(
    arrays: Arrays, anchor: int, order: int, continuous: int
) -> tuple[Floats, Floats, Floats]:
    """Return the observations' weights, the pooled data, and `sweep_moments` at each node."""
    weight, pooled, _, route, ends, _ = _prepare(arrays, anchor, np.True_)
    folded, n = sweep_moments(route, ends, order, continuous), len(pooled)
    return weight, pooled, unfold(folded, (n - 1) // 2, n // 2, n)


@compiled
def _gradient(
    arrays: Arrays, weight: Floats, middle: int, nodes: Floats, end_squares: Floats, log_z: float
) -> tuple[float, Floats, Floats, Floats, Floats]:
    """Finish the log evidence, and carry its gradient from the nodes to the chain's fields."""
    _, width, _, end_log_weight, node, value, _ = arrays
    by_log_alpha, by_end = reserve((len(width),)), np.zeros(len(end_squares))
    by_value, by_log_sigma = reserve((len(node),)), reserve((len(node),))
    for cell in range(len(width)):
        by_log_alpha[cell] = nodes[cell + (cell >= middle), 2]
    for i in range(len(end_squares)):
        if end_log_weight[i] == -np.inf:
            log_z += np.log(2 * np.pi) / 2
        else:
            log_z += end_log_weight[i] / 2
            by_end[i] = (1 - np.exp(end_log_weight[i]) * end_squares[i]) / 2
    for i in range(len(node)):
        error, is_gap = nodes[node[i], 0] - value[i], np.isnan(value[i])
        by_value[i] = 0.0 if is_gap else weight[i] * error
        by_log_sigma[i] = 0.0 if is_gap else weight[i] * (error * error + nodes[node[i], 1]) - 1
    return log_z, by_log_alpha, by_end, by_value, by_log_sigma


@compiled
def _split_draw(
    nodes: Floats, shifts: Floats, ends: Floats, middle: int, anchor: int
) -> tuple[Floats, Floats]:
    """Part the states from the inputs, which go to their cells' rows and regain their shifts."""
    order = ends.shape[1]
    states, inputs = np.empty((len(nodes), order)), np.zeros((len(nodes), order))
    for row in range(len(nodes)):
        for i in range(order):
            states[row, i] = nodes[row, i]
            if row > 0:
                shift = shifts[row, i] if len(shifts) else 0.0
                inputs[row, i] = nodes[row - (row <= middle), order + i] + shift
    for i in range(order):
        for j in range(order):
            inputs[0, i] += np.sqrt(ends[0, i, order, 0]) * ends[0, i, j, 0] * nodes[anchor, j]
    return states, inputs


@compiled
def _hold_out(
    arrays: Arrays, weight: Floats, pooled: Floats, nodes: Floats
) -> tuple[Floats, Floats]:
    """Predict each observation from the other nodes and from its ties, noise included."""
    _, _, _, _, node, value, log_sigma = arrays
    mean, variance = np.empty(len(node)), np.empty(len(node))
    for i in range(len(node)):
        tied_weight, target = pooled[node[i], WEIGHT] - weight[i], pooled[node[i], TARGET]
        mean[i] = nodes[node[i], -2]
        curve_variance = 1 / (1 / nodes[node[i], -1] + tied_weight)
        if tied_weight > 0:
            own_pull = weight[i] * (value[i] - target) if weight[i] > 0 else 0.0
            mean[i] += curve_variance * (tied_weight * (target - mean[i]) - own_pull)
        variance[i] = curve_variance + np.exp(2 * log_sigma[i])
    return mean, variance
