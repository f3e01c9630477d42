"""Lay the nodes out in two lanes, one from each end, in the order the sweeps visit them.

A *route* has one *stop* a step. Each lane of a stop holds a node and the cell inward of it. The
shorter lane starts with empty stops, which change nothing.
"""

import numpy as np

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.internals.jit import compiled, step
from pm_multihyp.internals.memory import reserve

# The first slots of a stop. RATE is the cell's width over its α, and JUMP its jump's variance.
WEIGHT, TARGET, ANCHOR, WIDTH, JUMP, RATE = range(6)


@step
def target_slot(side: int) -> int:
    """Return the slot of a side's target. Those after the first follow the fixed slots."""
    return RATE + side if side else TARGET


@step
def loading_slot(drift: int, sides: int) -> int:
    """Return the slot of a drift's loading. The next holds one less its carry across the cell."""
    return RATE + sides + 2 * drift


@compiled
def gather_ties(
    node: Integers, values: Floats, log_sigma: Floats, n_nodes: int
) -> tuple[Floats, Floats, float]:
    """Combine the observations at each node into one. A NaN in the first side is a gap.

    Returns each observation's weight 1/σ²; each node's total weight, and weighted mean on each
    side; and the part of the log evidence that does not depend on the signal.
    """
    weight, tied = reserve((len(node),)), reserve((n_nodes, 1 + len(values)))
    weight[:], tied[:] = 0.0, 0.0
    deviance, known_log_sigma, known_weight = 0.0, 0.0, 1.0
    for i in range(len(node)):
        at = node[i]
        if not 0 <= at < n_nodes:
            raise ValueError("An observation is at a node that the chain does not have.")
        if np.isnan(values[0, i]):
            continue
        if log_sigma[i] != known_log_sigma:
            known_log_sigma, known_weight = log_sigma[i], np.exp(-2 * log_sigma[i])
        weight[i], before = known_weight, tied[at, WEIGHT]
        deviance += 2 * known_log_sigma + np.log(2 * np.pi)
        tied[at, WEIGHT] = before + known_weight
        share = known_weight / (before + known_weight) if before else 1.0
        for side in range(len(values)):
            change = values[side, i] - tied[at, TARGET + side]
            tied[at, TARGET + side] += share * change
            deviance += before * share * change**2
    return weight, tied, -0.5 * deviance


@compiled
def median_datum(tied: Floats, anchor: int) -> tuple[int, int]:
    """Return the node where the lanes meet, and the number of nodes with data.

    They meet among the data, because moving towards the data from afar loses digits.
    """
    n_observed = 0
    for node in range(len(tied)):
        n_observed += tied[node, WEIGHT] > 0
    remaining = n_observed // 2
    for node in range(len(tied)):
        remaining -= tied[node, WEIGHT] > 0
        if remaining < 0:
            return node, n_observed
    return anchor, 0


@compiled
def fold(
    log_alpha: Floats,
    width: Floats,
    jump: Floats,
    tied: Floats,
    anchor: int,
    left_end: int,
    right_end: int,
    slots: int,
) -> Floats:
    """Build a route: lane 0 runs right to ``left_end``, and lane 1 left to ``right_end``."""
    last = max(left_end, len(width) - right_end)
    route = reserve((last + 1, 1, slots, 2))
    route[: last - min(left_end, len(width) - right_end) + 1], route[last] = 0.0, 0.0
    for node in range(len(tied)):
        for lane in range(2):
            remaining = node - right_end if lane else left_end - node
            if remaining >= 0:
                stop = last - remaining
                route[stop, 0, WEIGHT, lane] = tied[node, WEIGHT]
                route[stop, 0, TARGET, lane] = tied[node, TARGET]
                route[stop, 0, ANCHOR, lane] = node == anchor
                if remaining > 0:
                    cell = node - lane
                    route[stop, 0, WIDTH, lane] = width[cell]
                    route[stop, 0, JUMP, lane] = jump[cell] if len(jump) else 0.0
                    route[stop, 0, RATE, lane] = width[cell] * np.exp(-log_alpha[cell])
    return route


@compiled
def fold_nodes(rows: Floats, folded: Floats, slot: int, left_end: int, right_end: int) -> None:
    """Put one row a node, if there are any, at the stops of a route, from this slot on."""
    for node in range(len(rows)):
        for lane in range(2):
            remaining = node - right_end if lane else left_end - node
            if remaining >= 0:
                for j in range(rows.shape[1]):
                    folded[len(folded) - 1 - remaining, 0, slot + j, lane] = rows[node, j]


@compiled
def fold_drifts(log_rate: float, route: Floats, slot: int) -> None:
    """Put one less a drift's carry across each cell in this slot."""
    rate = np.exp(log_rate)
    for stop in range(len(route)):
        for lane in range(2):
            route[stop, 0, slot, lane] = -np.expm1(-rate * route[stop, 0, WIDTH, lane])


@compiled
def fold_ends(rows: Floats, log_weight: Floats, drifts: int) -> Floats:
    """Put the prior's rows, each followed by its weight and a target of zero, in both lanes.

    They are the boundary's, and then one for each drift, which is standard normal.
    """
    order, size = len(rows), len(rows) + drifts
    ends = np.zeros((1, size, size + 2, 2))
    for i in range(order):
        ends[0, i, size] = np.exp(log_weight[i])
        for j in range(order):
            ends[0, i, j] = rows[i, j]
    for i in range(order, size):
        ends[0, i, i] = ends[0, i, size] = 1.0
    return ends


@compiled
def fold_shifts(shifts: Floats, middle: int, route: Floats, ends: Floats) -> Floats:
    """Put each cell's row of shifts, if any, at its stop. The first row sets the ends' targets."""
    size = ends.shape[1]
    folded = np.zeros((len(route) if len(shifts) else 0, 1, size, 2))
    for row in range(len(shifts)):
        lane = int(row > middle)
        stop = len(route) - 1 - abs(row - 1 + lane - middle)
        for j in range(size):
            if row > 0:
                folded[stop, 0, j, lane] = shifts[row, j]
            elif ends[0, j, size, 0] > 0:
                ends[0, j, size + 1] = shifts[0, j] / np.sqrt(ends[0, j, size, 0])
    return folded


@compiled
def unfold(folded: Floats, left_end: int, right_end: int, n_nodes: int) -> Floats:
    """Return one row a node, from results at stops whose lanes finish at these two nodes."""
    result = reserve((n_nodes, folded.shape[2]))
    for node in range(n_nodes):
        lane = int(node > left_end)
        stop = len(folded) - 1 - (node - right_end if lane else left_end - node)
        for j in range(folded.shape[2]):
            result[node, j] = folded[stop, 0, j, lane]
    return result
