"""The kernel's three compiled entry points: lay out a route, sweep it, and read off the answer.

Each takes the tuple of a chain's `Arrays`. Values have one row a side, all with the same gaps.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import types

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.internals.jit import compiled
from pm_multihyp.internals.memory import reserve
from pm_multihyp.kernel.moments import BY_CARRY, BY_PRECISION, INFORMATION, SQUARED_SCORE
from pm_multihyp.kernel.route import (
    TARGET,
    WEIGHT,
    fold,
    fold_drifts,
    fold_ends,
    fold_nodes,
    fold_shifts,
    gather_ties,
    loading_slot,
    median_datum,
    target_slot,
    unfold,
)
from pm_multihyp.kernel.shape import Shape
from pm_multihyp.kernel.sweeps import signal_length, sweep_draw, sweep_gradient, sweep_moments

# log_alpha, width, end_rows, end_log_weight, node, values, log_sigma, log_rate, loading, jump
Arrays = tuple[Floats, Floats, Floats, Floats, Integers, Floats, Floats, Floats, Floats, Floats]

# Arrays of any layout convert to these, so each pass is compiled once.
_VECTOR, _MATRIX = (types.Array(types.float64, ndim, "A", readonly=True) for ndim in (1, 2))
_INDICES = _VECTOR.copy(dtype=types.int64)
_ARRAYS = types.Tuple(
    [_VECTOR, _VECTOR, _MATRIX, _VECTOR, _INDICES, _MATRIX, _VECTOR, _VECTOR, _MATRIX, _VECTOR]
)


@cache
def specialise(name: str, *sizes: Any) -> Callable[..., Any]:
    """Return "evidence", "moments" or "draw" as a Numba function, for the `Shape` of these sizes.

    It takes the arrays and the anchor. "draw" also takes normals and shifts, which may be empty,
    and its last result is the node from which the inputs lead outward.
    """
    shape = Shape(*sizes)

    def evidence(arrays: Arrays, anchor: int) -> Any:
        counts = shape.order, shape.drifts, shape.sides
        weight, _, middle, route, ends, constant = _prepare(arrays, counts, anchor, np.False_)
        cost, folded, end_squares, sound = sweep_gradient(route, ends, shape)
        nodes = unfold(folded, middle, middle, len(arrays[1]) + 1)
        if not sound:
            merged = _merge_everywhere(arrays, anchor, shape)[2]
            for i in range(len(nodes)):
                for j in range(signal_length(shape)):
                    nodes[i, j] = merged[i, j]
        log_evidence, by_end = _finish(arrays[3], end_squares, constant - cost / 2)
        by_alpha, by_rate, information = _by_cells(arrays, middle, nodes, signal_length(shape))
        by_values, by_log_sigma, by_loading = _by_data(arrays, weight, nodes)
        return (
            log_evidence,
            by_alpha,
            by_end,
            by_values,
            by_log_sigma,
            by_rate,
            by_loading,
            information,
        )

    def moments(arrays: Arrays, anchor: int) -> Any:
        weight, tied, nodes = _merge_everywhere(arrays, anchor, shape)
        signal = signal_length(shape)
        mean, variance, leverage = _hold_out(arrays, weight, tied, nodes, signal)
        states = nodes[:, 2 * signal :]
        return states[:, shape.size :], states[:, : shape.size], mean, variance, leverage

    def draw(arrays: Arrays, anchor: int, normals: Floats, shifts: Floats) -> Any:
        counts = shape.order, shape.drifts, shape.sides
        _, _, middle, route, ends, _ = _prepare(arrays, counts, anchor, np.False_)
        n_nodes = len(arrays[1]) + 1
        noise = np.zeros((len(route) if len(normals) else 0, 1, shape.size, 2))
        for given in (normals, shifts):
            if len(given) and given.shape != (n_nodes, shape.size):
                raise ValueError("Normals and shifts need one row a node and one column a state.")
        fold_nodes(normals, noise, 0, middle, middle)
        folded = sweep_draw(route, ends, noise, fold_shifts(shifts, middle, route, ends), shape)
        nodes = unfold(folded, middle, middle, n_nodes)
        states, inputs = _split_draw(nodes, shifts, ends, middle, anchor, shape.order)
        return states, inputs, middle

    functions: dict[str, Any] = {"evidence": evidence, "moments": moments, "draw": draw}
    signature = (_ARRAYS, types.int64, *[_MATRIX, _MATRIX] * (name == "draw"))
    variant = "_".join(str(int(size)) for size in vars(shape).values())
    return compiled(functions[name], variant, signature)


@compiled
def _prepare(
    arrays: Arrays, counts: tuple[int, int, int], anchor: int, end_to_end: np.bool_
) -> tuple[Floats, Floats, int, Floats, Floats, float]:
    """Gather ties, and lay out a route whose lanes meet in the middle, or run end to end.

    The sweeps check no index into the route, so every size is checked here against the shape's.
    """
    log_alpha, width, end_rows, end_log_weight, node, values, log_sigma = arrays[:7]
    log_rate, loading, jump = arrays[7:]
    (order, drifts, sides), n_nodes = counts, len(width) + 1
    if len(log_alpha) != len(width) or values.shape[1] != len(node) or len(log_sigma) != len(node):
        raise ValueError("log_alpha, sigma and the values must all have the spline's length.")
    if len(jump) not in (0, len(width)):
        raise ValueError("The jumps' variances must be one a cell, or none.")
    spline_fits = end_rows.shape == (order, order) and len(end_log_weight) == order
    drifts_fit = len(log_rate) == drifts and (drifts == 0 or loading.shape == (n_nodes, drifts))
    if not (spline_fits and drifts_fit and len(values) == sides and 0 <= anchor < n_nodes):
        raise ValueError("The boundary, drifts, sides or anchor do not suit the chain.")
    weight, tied, constant = gather_ties(node, values, log_sigma, n_nodes)
    middle, n_observed = median_datum(tied, anchor)
    if n_observed < order and end_log_weight[0] == -np.inf:
        raise ValueError(
            "Flat ends are improper, so they have no prior draws and need data at `order` or more "
            "distinct x. Use boundary='pinned' or boundary='wide'."
        )
    left_end, right_end = (len(width), 0) if end_to_end else (middle, middle)
    slots = loading_slot(drifts, sides)
    route = fold(log_alpha, width, jump, tied, anchor, left_end, right_end, slots)
    if sides > 1:
        fold_nodes(tied[:, TARGET + 1 :], route, target_slot(1), left_end, right_end)
    for drift in range(drifts):
        own = loading[:, drift : drift + 1]
        fold_nodes(own, route, loading_slot(drift, sides), left_end, right_end)
        fold_drifts(log_rate[drift], route, loading_slot(drift, sides) + 1)
    return weight, tied, middle, route, fold_ends(end_rows, end_log_weight, drifts), constant


@compiled
def _merge_everywhere(arrays: Arrays, anchor: int, shape: Shape) -> tuple[Floats, Floats, Floats]:
    """Return the observations' weights, the gathered ties, and `sweep_moments` at each node."""
    counts = shape.order, shape.drifts, shape.sides
    weight, tied, _, route, ends, _ = _prepare(arrays, counts, anchor, np.True_)
    folded, n = sweep_moments(route, ends, shape), len(tied)
    return weight, tied, unfold(folded, (n - 1) // 2, n // 2, n)


@compiled
def _finish(end_log_weight: Floats, end_squares: Floats, log_z: float) -> tuple[float, Floats]:
    """Add the boundary's constant to the log evidence, and return its gradient there too."""
    by_end = np.zeros(len(end_squares))
    for i in range(len(end_squares)):
        if end_log_weight[i] == -np.inf:
            log_z += np.log(2 * np.pi) / 2
        else:
            log_z += end_log_weight[i] / 2
            by_end[i] = (1 - np.exp(end_log_weight[i]) * end_squares[i]) / 2
    return log_z, by_end


@compiled
def _by_cells(arrays: Arrays, middle: int, nodes: Floats, first: int) -> tuple[Floats, ...]:
    """Carry the slopes, from column ``first`` of each cell's outer node, to log α and log rate.

    Also returns the information for each cell's jump, if the jumps have variances.
    """
    width, log_rate, jump = arrays[1], arrays[7], arrays[9]
    by_log_alpha, by_log_rate = reserve((len(width),)), np.zeros(len(log_rate))
    information = reserve((len(jump),))
    for cell in range(len(width)):
        by_log_alpha[cell] = nodes[cell + (cell >= middle), first + BY_PRECISION]
    for cell in range(len(jump)):
        information[cell] = nodes[cell + (cell >= middle), first + INFORMATION]
        squared_score = nodes[cell + (cell >= middle), first + SQUARED_SCORE]
        by_log_alpha[cell] += jump[cell] * (squared_score - information[cell]) / 2
    for drift in range(len(log_rate)):
        for cell in range(len(width)):
            decay = width[cell] * np.exp(log_rate[drift])
            by_carry = nodes[cell + (cell >= middle), first + BY_CARRY + drift]
            by_log_rate[drift] -= by_carry * decay * np.exp(-decay)
    return by_log_alpha, by_log_rate, information


@compiled
def _by_data(arrays: Arrays, weight: Floats, nodes: Floats) -> tuple[Floats, Floats, Floats]:
    """Carry the signal's moments to gradients for the values, log σ and the drifts' loadings."""
    node, values, loading = arrays[4], arrays[5], arrays[8]
    sides, by_loading = len(values), np.zeros(loading.shape)
    by_values, by_log_sigma = reserve(values.shape), reserve((len(node),))
    for i in range(len(node)):
        by_log_sigma[i] = 0.0 if np.isnan(values[0, i]) else weight[i] * nodes[node[i], 0] - 1
    for side in range(sides):
        for i in range(len(node)):
            error = 0.0 if np.isnan(values[0, i]) else nodes[node[i], 1 + side] - values[side, i]
            by_values[side, i] = weight[i] * error
            by_log_sigma[i] += weight[i] * error * error
    for drift in range(loading.shape[1]):
        first = (1 + drift) * (1 + sides)
        for i in range(len(node)):
            by_loading[node[i], drift] -= weight[i] * nodes[node[i], first]
            for side in range(sides):
                by_loading[node[i], drift] -= by_values[side, i] * nodes[node[i], first + 1 + side]
    return by_values, by_log_sigma, by_loading


@compiled
def _split_draw(
    nodes: Floats, shifts: Floats, ends: Floats, middle: int, anchor: int, order: int
) -> tuple[Floats, Floats]:
    """Part the states from the inputs, which go to their cells' rows and regain their shifts."""
    size = ends.shape[1]
    states, inputs = np.empty((len(nodes), size)), np.zeros((len(nodes), size))
    for row in range(len(nodes)):
        for i in range(size):
            states[row, i] = nodes[row, i]
            if row > 0:
                shift = shifts[row, i] if len(shifts) else 0.0
                inputs[row, i] = nodes[row - (row <= middle), size + i] + shift
    for i in range(size):
        for j in range(size):
            start = nodes[anchor if i < order else middle, j]
            inputs[0, i] += np.sqrt(ends[0, i, size, 0]) * ends[0, i, j, 0] * start
    return states, inputs


@compiled
def _hold_out(
    arrays: Arrays, weight: Floats, tied: Floats, nodes: Floats, first: int
) -> tuple[Floats, Floats, Floats]:
    """Predict each observation from the other nodes and from its ties; also give its leverage.

    The signal's variance is in the first column of ``nodes``. That without the node's data is in
    column ``first``, followed by its means.
    """
    node, values, log_sigma = arrays[4], arrays[5], arrays[6]
    means, variance, leverage = np.empty(values.shape), np.empty(len(node)), np.empty(len(node))
    for i in range(len(node)):
        tied_weight = tied[node[i], WEIGHT] - weight[i]
        signal_variance = 1 / (1 / nodes[node[i], first] + tied_weight)
        variance[i] = signal_variance + (1 / weight[i] if weight[i] else np.exp(2 * log_sigma[i]))
        leverage[i] = weight[i] * nodes[node[i], 0]
        for side in range(len(values)):
            mean, target = nodes[node[i], first + 1 + side], tied[node[i], TARGET + side]
            if tied_weight > 0:
                own_pull = weight[i] * (values[side, i] - target) if weight[i] > 0 else 0.0
                mean += signal_variance * (tied_weight * (target - mean) - own_pull)
            means[side, i] = mean
    return means, variance, leverage
