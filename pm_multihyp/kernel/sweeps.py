"""The passes along a route. Each is compiled once for each `Shape`.

The evidence and the draws sweep inward from both ends, merge at the middle datum, and move
outward again. Reported moments come from a merge at every node, which is dearer, keeps more
digits, and gives exact leave-one-out.
"""

import numpy as np

from pm_multihyp.arrays import Floats
from pm_multihyp.internals.jit import compiled, step
from pm_multihyp.internals.lanes import Pair, Tile, both, lane, scratch, total, view
from pm_multihyp.internals.memory import reserve
from pm_multihyp.kernel.factor import (
    absorb_input,
    advance,
    clear_row,
    copy,
    displace,
    insert_datum,
    insert_ends,
    merge_opposite,
)
from pm_multihyp.kernel.moments import (
    BY_CARRY,
    describe_signal,
    draw_next,
    draw_state,
    mean_square,
    propagate,
    reach,
    solve,
    variance_of,
)
from pm_multihyp.kernel.route import ANCHOR, WEIGHT
from pm_multihyp.kernel.shape import Shape
from pm_multihyp.kernel.transition import describe_cell, push_of


@step
def _bound(factor: Tile, stop: Tile, ends: Floats, shape: Shape) -> Pair:
    """Add the spline's boundary if this stop holds it."""
    if total(stop[ANCHOR]) == 0:
        return both(0.0)
    return insert_ends(factor, view(ends, 0), 0, shape.order, stop[ANCHOR], shape)


@compiled
def _sweep_inward(
    route: Floats, ends: Floats, shifts: Floats, factors: Floats, pivots: Floats, shape: Shape
) -> float:
    """Gather the data stop by stop, and return the misfit plus the inputs' log determinant.

    Stores the factor on arrival at each stop and the pivots of each cell. Either store may have
    a single slot instead, which then holds the last. ``shifts``, unless empty, holds the prior
    means of the cells' inputs, in prior sds.
    """
    factor, cell, push = scratch(shape), scratch(shape), scratch(shape)
    misfit, growth, log_growth = both(0.0), both(1.0), 0.0
    for i in range(shape.size):
        clear_row(factor, i, shape)
    for index in range(len(route) - 1):
        stop = view(route, index)
        if len(factors) > 1:
            copy(factor, view(factors, index), shape)
        misfit += _bound(factor, stop, ends, shape)
        misfit += insert_datum(factor, stop, shape)
        describe_cell(cell, stop, shape)
        if len(shifts):
            push_of(cell, view(shifts, index), push, shape)
            displace(factor, push, shape)
        slot = view(pivots, min(index, len(pivots) - 1))
        for k in range(shape.inputs):
            growth *= absorb_input(factor, cell, k, slot, shape)
        misfit += advance(factor, cell, shape)
        if total(growth) > 1e50:
            log_growth += np.log(lane(growth, 0)) + np.log(lane(growth, 1))
            growth = both(1.0)
    copy(factor, view(factors, len(factors) - 1), shape)
    return total(misfit) + log_growth + np.log(lane(growth, 0) * lane(growth, 1))


@compiled
def _join(
    stop: Tile, own: Tile, other: Tile, ends: Floats, without: Tile, moments: Tile, shape: Shape
) -> float:
    """Merge both sides of a node into moments without and with its datum; return the misfit.

    A drift is reversible, so its stationary prior belongs wherever the lanes meet.
    """
    factor = scratch(shape)
    copy(own, factor, shape)
    misfit = merge_opposite(factor, other, shape) + _bound(factor, stop, ends, shape)
    misfit += insert_ends(factor, view(ends, 0), shape.order, shape.size, both(1.0), shape)
    solve(factor, without, shape)
    misfit += insert_datum(factor, stop, shape)
    solve(factor, moments, shape)
    return lane(misfit, 0)


@step
def _meet(
    route: Floats, ends: Floats, shifts: Floats, pivots: Floats, moments: Tile, shape: Shape
) -> float:
    """Find the moments at the middle, and return the whole misfit plus log determinant."""
    factors, joined = np.empty((1, shape.size, shape.width, 2)), scratch(shape)
    cost = _sweep_inward(route, ends, shifts, factors, pivots, shape)
    arrived, stop = scratch(shape), view(route, len(route) - 1)
    copy(view(factors, len(factors) - 1), arrived, shape)
    cost += _join(stop, arrived, arrived, ends, scratch(shape), joined, shape)
    copy(joined, moments, shape)
    for i in range(shape.size):
        cost -= np.log(lane(moments[i, i], 0))
    return cost


@step
def _new_pivots(stops: int, shape: Shape) -> Floats:
    return reserve((stops, shape.inputs, shape.width + 2, 2))


@step
def signal_length(shape: Shape) -> int:
    """Return how many numbers `describe_signal` writes."""
    return (1 + shape.drifts) * (1 + shape.sides)


@compiled
def sweep_gradient(route: Floats, ends: Floats, shape: Shape) -> tuple[float, Floats, Floats, bool]:
    """Return -2 log evidence up to a constant, and what its gradient needs.

    That is, at each stop, the signal's moments and then the slopes of the inward cell; the mean
    square of each boundary row; and whether those moments are sound. They are not if moving outward
    cancelled terms of over 1e8 σ, as on reaching a datum far from the rest.
    """
    moments, cell, slopes = scratch(shape), scratch(shape), scratch(shape)
    pivots, signal = _new_pivots(len(route), shape), signal_length(shape)
    cost, cancelled = _meet(route, ends, ends[:0], pivots, moments, shape), both(0.0)
    results = reserve((len(route), 1, signal + BY_CARRY + shape.drifts, 2))
    end_squares = np.empty(shape.order)
    for index in range(len(route) - 1, -1, -1):
        stop, result = view(route, index), view(results, index)
        if index < len(route) - 1:
            describe_cell(cell, stop, shape)
            cancelled += stop[WEIGHT] * reach(moments, cell, shape)
            propagate(moments, cell, view(pivots, index), slopes, shape)
            for j in range(BY_CARRY + shape.drifts):
                result[signal + j] = slopes[j]
        describe_signal(moments, stop, result, 0, shape)
        if total(stop[ANCHOR]) > 0:
            for i in range(shape.order):
                square = total(stop[ANCHOR] * mean_square(moments, view(ends, 0), i, shape))
                end_squares[i] = square / total(stop[ANCHOR])
    return cost, results, end_squares, total(cancelled) < 1e16


@compiled
def sweep_draw(route: Floats, ends: Floats, noise: Floats, shifts: Floats, shape: Shape) -> Floats:
    """Turn standard normals at each stop into one posterior draw, or none into the mean.

    Returns each stop's state, then its inward cell's inputs less their ``shifts``, in prior sds.
    """
    moments, cell, state = scratch(shape), scratch(shape), scratch(shape)
    normals, push, drawn = scratch(shape), scratch(shape), scratch(shape)
    pivots, last = _new_pivots(len(route), shape), len(route) - 1
    _meet(route, ends, shifts, pivots, moments, shape)
    results = reserve((len(route), 1, 2 * shape.size, 2))
    for index in range(last, -1, -1):
        stop, result = view(route, index), view(results, index)
        for k in range(shape.size):
            normals[k] = view(noise, index)[k] if len(noise) else both(0.0)
            drawn[k] = push[k] = both(0.0)
        if index == last:
            draw_state(moments, normals, state, shape)
        else:
            describe_cell(cell, stop, shape)
            draw_next(state, cell, view(pivots, index), normals, drawn, shape)
            if len(shifts):
                push_of(cell, view(shifts, index), push, shape)
        for i in range(shape.size):
            state[i, 0] += push[i]
            result[i], result[shape.size + i] = state[i, 0], drawn[i]
    return results


@compiled
def sweep_moments(route: Floats, ends: Floats, shape: Shape) -> Floats:
    """Run both lanes from end to end, and return the moments at the stops of the first half.

    Each holds the signal's moments with the node's own data and then without, the state's
    variances, and its means on each side in turn.
    """
    without, moments, signal = scratch(shape), scratch(shape), signal_length(shape)
    factors, last = reserve((len(route), shape.size, shape.width, 2)), len(route) - 1
    _sweep_inward(route, ends, ends[:0], factors, _new_pivots(1, shape), shape)
    results = reserve((last // 2 + 1, 1, 2 * signal + shape.size * (1 + shape.sides), 2))
    for index in range(len(results)):
        stop, result = view(route, index), view(results, index)
        _join(
            stop, view(factors, index), view(factors, last - index), ends, without, moments, shape
        )
        describe_signal(moments, stop, result, 0, shape)
        describe_signal(without, stop, result, signal, shape)
        for i in range(shape.size):
            result[2 * signal + i] = variance_of(moments, i, shape)
            for side in range(shape.sides):
                result[2 * signal + (1 + side) * shape.size + i] = moments[i, shape.size + side]
    return results
