"""The posterior of one node's state, with mean m and covariance W Δ Wᵀ, and how it moves outward.

A *belief* is packed like a factor: Δ on the diagonal, the unit upper triangular W above it, and
m in column ``order``. Every variance is a sum of squares, so none can go negative.
"""

from pm_multihyp.kernel.jit import step
from pm_multihyp.kernel.lanes import Pair, Tile, both, root, scratch
from pm_multihyp.kernel.transition import SHIFT, VARIANCE


@step
def solve(factor: Tile, belief: Tile, order: int) -> None:
    """Turn a factor that holds all the data into a belief: Δ = 1/d, W = U⁻¹, m = U⁻¹z."""
    for i in range(order - 1, -1, -1):
        belief[i, i] = 1.0 / factor[i, i]
        for j in range(order + 1):
            if j > i:
                entry = factor[i, j] if j == order else 0.0 - factor[i, j]
                for between in range(order):
                    if i < between < j:
                        entry -= factor[i, between] * belief[between, j]
                belief[i, j] = entry


@step
def variance_of(belief: Tile, i: int, order: int) -> Pair:
    """Return the variance of the state's i-th entry."""
    variance = belief[i, i]
    for j in range(order):
        if j > i:
            variance += belief[j, j] * belief[i, j] * belief[i, j]
    return variance


@step
def mean_square(belief: Tile, rows: Tile, k: int, order: int) -> Pair:
    """Return the expectation of (rows[k]·s)²."""
    result = both(0.0)
    for j in range(order + 1):
        projection = rows[k, j] if j < order else both(0.0)
        for i in range(order):
            if i < j:
                projection += rows[k, i] * belief[i, j]
        result += projection * projection * (belief[j, j] if j < order else both(1.0))
    return result


@step
def reach(belief: Tile, cell: Tile, order: int) -> Pair:
    """Return the squared size of the terms that add up to the curve at the outer node."""
    size = cell[VARIANCE, 0] * cell[0, 0] * cell[0, 0]
    for j in range(order):
        mean = belief[j, order]
        size += cell[SHIFT, j] * cell[SHIFT, j] * (mean * mean + belief[j, j])
    return size


@step
def _shift(matrix: Tile, column: int, last: int, cell: Tile, order: int) -> None:
    """Multiply by F a column whose entries after ``last`` are zero."""
    for i in range(order):
        for j in range(order):
            if i < j <= last:
                matrix[i, column] += cell[SHIFT, j - i] * matrix[j, column]


@step
def _project(matrix: Tile, column: int, pivots: Tile, k: int, start: Pair, order: int) -> Pair:
    """Return start - κ·column for the k-th input."""
    for i in range(order):
        start -= pivots[k, i] * matrix[i, column]
    return start


@step
def _push(matrix: Tile, column: int, cell: Tile, k: int, amount: Pair, order: int) -> None:
    """Add amount Gₖ to a column."""
    for i in range(order):
        if i < order - k:
            matrix[i, column] += cell[k, i] * amount


@step
def _triangulate(spread: Tile, scales: Tile, belief: Tile, inputs: int, order: int) -> None:
    """Fold the columns of ``spread`` back into W and Δ by weighted modified Gram-Schmidt."""
    for i in range(order - 1, -1, -1):
        weighted, norm = scratch(), both(0.0)
        for j in range(order + inputs):
            weighted[j] = scales[j] * spread[i, j]
            norm += weighted[j] * spread[i, j]
        belief[i, i], inverse = norm, 1.0 / norm
        for above in range(order):
            if above < i:
                overlap = both(0.0)
                for j in range(order + inputs):
                    overlap += weighted[j] * spread[above, j]
                overlap *= inverse
                belief[above, i] = overlap
                for j in range(order + inputs):
                    spread[above, j] -= overlap * spread[i, j]


@step
def propagate(belief: Tile, cell: Tile, pivots: Tile, inputs: int, order: int) -> Pair:
    """Move the belief to the outer node, and return ∂ log evidence / ∂ log α of the cell."""
    spread, scales, slope = scratch(), scratch(), both(0.0)
    for j in range(order):
        scales[j] = belief[j, j]
        for i in range(order):
            spread[i, j] = belief[i, j] if i < j else both(1.0 if i == j else 0.0)
        _shift(spread, j, j, cell, order)
    _shift(belief, order, order - 1, cell, order)
    for done in range(inputs):
        k = inputs - 1 - done
        variance = cell[VARIANCE, k]
        residual = _project(belief, order, pivots, k, pivots[k, order], order)
        _push(belief, order, cell, k, variance * residual, order)
        surplus = pivots[k, order + 1] - residual * residual
        for j in range(order + inputs):
            if j < order + done:
                residual = _project(spread, j, pivots, k, both(0.0), order)
                _push(spread, j, cell, k, variance * residual, order)
                surplus -= scales[j] * residual * residual
        for i in range(order):
            spread[i, order + done] = cell[k, i]
        scales[order + done] = variance * pivots[k, order + 2]
        slope += variance * surplus
    _triangulate(spread, scales, belief, inputs, order)
    return 0.5 * slope


@step
def draw_state(belief: Tile, normals: Tile, state: Tile, order: int) -> None:
    """Draw a state from the belief, into the first column of ``state``."""
    for j in range(order):
        deviation = root(belief[j, j]) * normals[j]
        state[j, 0] = belief[j, order] + deviation
        for i in range(order):
            if i < j:
                state[i, 0] += belief[i, j] * deviation


@step
def draw_next(
    state: Tile, cell: Tile, pivots: Tile, normals: Tile, drawn: Tile, inputs: int, order: int
) -> None:
    """Draw the outer node's state given the inner one's, and the inputs in prior sds."""
    _shift(state, 0, order - 1, cell, order)
    for k in range(inputs - 1, -1, -1):
        sd = root(cell[VARIANCE, k])
        mean = sd * _project(state, 0, pivots, k, pivots[k, order], order)
        drawn[k] = mean + root(pivots[k, order + 2]) * normals[k]
        _push(state, 0, cell, k, sd * drawn[k], order)
