"""The passes along a route. ``order`` and ``continuous`` are constants when these compile.

The evidence and the draws sweep inward from both ends, merge at the middle datum, and move
outward again. Reported moments come from a merge at every node, which is dearer, keeps more
digits, and gives exact leave-one-out.
"""

import numpy as np

from pm_multihyp.arrays import Floats
from pm_multihyp.kernel.belief import (
    draw_next,
    draw_state,
    mean_square,
    propagate,
    reach,
    solve,
    variance_of,
)
from pm_multihyp.kernel.factor import (
    absorb_input,
    advance,
    clear,
    copy,
    displace,
    insert_datum,
    insert_ends,
    merge_opposite,
)
from pm_multihyp.kernel.jit import compiled, reserve, step
from pm_multihyp.kernel.lanes import Pair, Tile, both, lane, scratch, total, view
from pm_multihyp.kernel.route import ANCHOR, RATE, TARGET, WEIGHT, WIDTH
from pm_multihyp.kernel.transition import count_inputs, describe_cell, push_of


@step
def _bound(factor: Tile, stop: Tile, ends: Floats, order: int) -> Pair:
    """Add the boundary's rows if this stop holds them."""
    if total(stop[ANCHOR]) == 0:
        return both(0.0)
    return insert_ends(factor, view(ends, 0), stop[ANCHOR], order)


@compiled
def _sweep_inward(
    route: Floats,
    ends: Floats,
    shifts: Floats,
    factors: Floats,
    pivots: Floats,
    order: int,
    continuous: int,
) -> float:
    """Gather the data stop by stop, and return the misfit plus the inputs' log determinant.

    Stores the factor on arrival at each stop and the pivots of each cell. Either store may have
    a single slot instead, which then holds the last. ``shifts``, unless empty, holds the prior
    means of the cells' inputs, in prior sds.
    """
    factor, cell, push = scratch(), scratch(), scratch()
    misfit, growth, log_growth = both(0.0), both(1.0), 0.0
    clear(factor, order)
    for index in range(len(route) - 1):
        stop = view(route, index)
        if len(factors) > 1:
            copy(factor, view(factors, index), order)
        misfit += _bound(factor, stop, ends, order)
        misfit += insert_datum(factor, stop[TARGET], stop[WEIGHT], order)
        describe_cell(cell, stop[WIDTH], stop[RATE], order, continuous)
        if len(shifts):
            push_of(cell, view(shifts, index), push, count_inputs(order, continuous), order)
            displace(factor, push, order)
        slot = view(pivots, min(index, len(pivots) - 1))
        for k in range(count_inputs(order, continuous)):
            growth *= absorb_input(factor, cell, k, slot, order)
        advance(factor, cell, order)
        if total(growth) > 1e50:
            log_growth += np.log(lane(growth, 0)) + np.log(lane(growth, 1))
            growth = both(1.0)
    copy(factor, view(factors, len(factors) - 1), order)
    return total(misfit) + log_growth + np.log(lane(growth, 0) * lane(growth, 1))


@compiled
def _join(
    stop: Tile, own: Tile, other: Tile, ends: Floats, without: Tile, belief: Tile, order: int
) -> float:
    """Merge both sides of a node into beliefs without and with its datum; return the misfit."""
    factor = scratch()
    copy(own, factor, order)
    misfit = merge_opposite(factor, other, order) + _bound(factor, stop, ends, order)
    solve(factor, without, order)
    misfit += insert_datum(factor, stop[TARGET], stop[WEIGHT], order)
    solve(factor, belief, order)
    return lane(misfit, 0)


@step
def _meet(
    route: Floats,
    ends: Floats,
    shifts: Floats,
    pivots: Floats,
    belief: Tile,
    order: int,
    continuous: int,
) -> float:
    """Find the belief at the middle, and return the whole misfit plus log determinant."""
    factors, joined = np.empty((1, order, order + 1, 2)), scratch()
    cost = _sweep_inward(route, ends, shifts, factors, pivots, order, continuous)
    arrived, stop = scratch(), view(route, len(route) - 1)
    copy(view(factors, len(factors) - 1), arrived, order)
    cost += _join(stop, arrived, arrived, ends, scratch(), joined, order)
    copy(joined, belief, order)
    for i in range(order):
        cost -= np.log(lane(belief[i, i], 0))
    return cost


@step
def _new_pivots(stops: int, order: int, continuous: int) -> Floats:
    return reserve((stops, count_inputs(order, continuous), order + 3, 2))


@compiled
def sweep_gradient(
    route: Floats, ends: Floats, order: int, continuous: int
) -> tuple[float, Floats, Floats, bool]:
    """Return -2 log evidence up to a constant, and what its gradient needs.

    That is (mean, variance, ∂/∂ log α of the inward cell) at each stop, the mean square of each
    boundary row, and whether those means and variances are sound. They are not if moving outward
    cancelled terms of over 1e8 σ, as on reaching a datum far from the rest.
    """
    belief, cell = scratch(), scratch()
    pivots = _new_pivots(len(route), order, continuous)
    cost = _meet(route, ends, ends[:0], pivots, belief, order, continuous)
    cancelled = both(0.0)
    results, end_squares = reserve((len(route), 1, 3, 2)), np.empty(order)
    for index in range(len(route) - 1, -1, -1):
        stop, result = view(route, index), view(results, index)
        if index < len(route) - 1:
            describe_cell(cell, stop[WIDTH], stop[RATE], order, continuous)
            inputs = count_inputs(order, continuous)
            cancelled += stop[WEIGHT] * reach(belief, cell, order)
            result[2] = propagate(belief, cell, view(pivots, index), inputs, order)
        result[0], result[1] = belief[0, order], variance_of(belief, 0, order)
        if total(stop[ANCHOR]) > 0:
            for i in range(order):
                square = total(stop[ANCHOR] * mean_square(belief, view(ends, 0), i, order))
                end_squares[i] = square / total(stop[ANCHOR])
    return cost, results, end_squares, total(cancelled) < 1e16


@compiled
def sweep_draw(
    route: Floats, ends: Floats, noise: Floats, shifts: Floats, order: int, continuous: int
) -> Floats:
    """Turn standard normals at each stop into one posterior draw, or none into the mean.

    Returns each stop's state, then its inward cell's inputs less their ``shifts``, in prior sds.
    """
    belief, cell, state, normals, push = scratch(), scratch(), scratch(), scratch(), scratch()
    pivots, last = _new_pivots(len(route), order, continuous), len(route) - 1
    _meet(route, ends, shifts, pivots, belief, order, continuous)
    results, drawn = reserve((len(route), 1, 2 * order, 2)), scratch()
    inputs = count_inputs(order, continuous)
    for index in range(last, -1, -1):
        stop, result = view(route, index), view(results, index)
        for k in range(order):
            normals[k] = view(noise, index)[k] if len(noise) else both(0.0)
            drawn[k] = push[k] = both(0.0)
        if index == last:
            draw_state(belief, normals, state, order)
        else:
            describe_cell(cell, stop[WIDTH], stop[RATE], order, continuous)
            draw_next(state, cell, view(pivots, index), normals, drawn, inputs, order)
            if len(shifts):
                push_of(cell, view(shifts, index), push, inputs, order)
        for i in range(order):
            state[i, 0] += push[i]
            result[i], result[order + i] = state[i, 0], drawn[i]
    return results


@compiled
def sweep_moments(route: Floats, ends: Floats, order: int, continuous: int) -> Floats:
    """Run both lanes from end to end, and return the moments at the stops of the first half.

    Each holds the state's means, its variances, and the curve's mean and variance without the
    node's own data.
    """
    without, belief = scratch(), scratch()
    factors, last = reserve((len(route), order, order + 1, 2)), len(route) - 1
    pivots = _new_pivots(1, order, continuous)
    _sweep_inward(route, ends, ends[:0], factors, pivots, order, continuous)
    results = reserve((last // 2 + 1, 1, 2 * order + 2, 2))
    for index in range(len(results)):
        own, other, result = view(factors, index), view(factors, last - index), view(results, index)
        _join(view(route, index), own, other, ends, without, belief, order)
        for i in range(order):
            result[i], result[order + i] = belief[i, order], variance_of(belief, i, order)
        result[2 * order], result[2 * order + 1] = without[0, order], variance_of(without, 0, order)
    return results
