"""Lay the nodes out in two lanes, one from each end, in the order the sweeps visit them.

A *route* has one *stop* a step. Each lane of a stop holds a node and the cell inward of it. The
shorter lane starts with empty stops, which change nothing.
"""

import numpy as np

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.kernel.jit import compiled, reserve

WEIGHT, TARGET, ANCHOR, WIDTH, RATE = range(5)


@compiled
def pool(
    node: Integers, value: Floats, log_sigma: Floats, n_nodes: int
) -> tuple[Floats, Floats, float]:
    """Pool the observations at each node. A NaN value is a gap.

    Returns each observation's weight 1/σ², each node's total weight and weighted mean, and the
    part of the log evidence that does not depend on the curve.
    """
    weight, pooled = reserve((len(node),)), reserve((n_nodes, 2))
    weight[:], pooled[:] = 0.0, 0.0
    deviance, known_log_sigma, known_weight = 0.0, 0.0, 1.0
    for i in range(len(node)):
        if np.isnan(value[i]):
            continue
        if log_sigma[i] != known_log_sigma:
            known_log_sigma, known_weight = log_sigma[i], np.exp(-2 * log_sigma[i])
        weight[i] = known_weight
        deviance += 2 * known_log_sigma + np.log(2 * np.pi)
        before, mean = pooled[node[i], WEIGHT], pooled[node[i], TARGET]
        pooled[node[i], WEIGHT] = before + known_weight
        if before == 0:
            pooled[node[i], TARGET] = value[i]
        else:
            share = known_weight / (before + known_weight)
            pooled[node[i], TARGET] = mean + share * (value[i] - mean)
            deviance += before * share * (value[i] - mean) ** 2
    return weight, pooled, -0.5 * deviance


@compiled
def median_datum(pooled: Floats, anchor: int) -> tuple[int, int]:
    """Return the node where the lanes meet, and the number of nodes with data.

    They meet among the data, because moving towards the data from afar loses digits.
    """
    n_observed = 0
    for node in range(len(pooled)):
        n_observed += pooled[node, WEIGHT] > 0
    remaining = n_observed // 2
    for node in range(len(pooled)):
        remaining -= pooled[node, WEIGHT] > 0
        if remaining < 0:
            return node, n_observed
    return anchor, 0


@compiled
def fold(
    log_alpha: Floats, width: Floats, pooled: Floats, anchor: int, left_end: int, right_end: int
) -> Floats:
    """Build a route: lane 0 runs right to ``left_end``, and lane 1 left to ``right_end``."""
    last = max(left_end, len(width) - right_end)
    route = reserve((last + 1, 1, 5, 2))
    route[: last - min(left_end, len(width) - right_end) + 1], route[last] = 0.0, 0.0
    for node in range(len(pooled)):
        for side in range(2):
            remaining = node - right_end if side else left_end - node
            if remaining >= 0:
                stop = last - remaining
                route[stop, 0, WEIGHT, side] = pooled[node, WEIGHT]
                route[stop, 0, TARGET, side] = pooled[node, TARGET]
                route[stop, 0, ANCHOR, side] = node == anchor
                if remaining > 0:
                    cell = node - side
                    route[stop, 0, WIDTH, side] = width[cell]
                    route[stop, 0, RATE, side] = width[cell] * np.exp(-log_alpha[cell])
    return route


@compiled
def fold_ends(rows: Floats, log_weight: Floats) -> Floats:
    """Put the boundary's rows, each followed by its weight and a target of zero, in both lanes."""
    order = len(rows)
    ends = np.zeros((1, order, order + 2, 2))
    for i in range(order):
        for j in range(order + 1):
            ends[0, i, j] = rows[i, j] if j < order else np.exp(log_weight[i])
    return ends


@compiled
def fold_normals(normals: Floats, middle: int, stops: int) -> Floats:
    """Put one row a node, if any, at the stops of a route whose lanes meet at ``middle``."""
    folded = np.zeros((stops if len(normals) else 0, 1, normals.shape[1], 2))
    for node in range(len(normals)):
        for side in range(int(node > middle), int(node >= middle) + 1):
            for j in range(normals.shape[1]):
                folded[stops - 1 - abs(node - middle), 0, j, side] = normals[node, j]
    return folded


@compiled
def fold_shifts(shifts: Floats, middle: int, route: Floats, ends: Floats) -> Floats:
    """Put each cell's row of shifts, if any, at its stop. The first row sets the ends' targets."""
    order = shifts.shape[1]
    folded = np.zeros((len(route) if len(shifts) else 0, 1, order, 2))
    for row in range(len(shifts)):
        side = int(row > middle)
        stop = len(route) - 1 - abs(row - 1 + side - middle)
        for j in range(order):
            if row > 0:
                folded[stop, 0, j, side] = shifts[row, j]
            elif ends[0, j, order, 0] > 0:
                ends[0, j, order + 1] = shifts[0, j] / np.sqrt(ends[0, j, order, 0])
    return folded


@compiled
def unfold(folded: Floats, left_end: int, right_end: int, n_nodes: int) -> Floats:
    """Return one row a node, from results at stops whose lanes finish at these two nodes."""
    result = reserve((n_nodes, folded.shape[2]))
    for node in range(n_nodes):
        side = int(node > left_end)
        stop = len(folded) - 1 - (node - right_end if side else left_end - node)
        for j in range(folded.shape[2]):
            result[node, j] = folded[stop, 0, j, side]
    return result
