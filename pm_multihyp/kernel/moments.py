"""The posterior of one node's state, with mean m and covariance W Δ Wᵀ, and how it moves outward.

These *moments* are packed like a factor: Δ on the diagonal, the unit upper triangular W above it,
and m in one further column a side. Every variance is a sum of squares, so none can go negative.
"""

from pm_multihyp.internals.jit import step
from pm_multihyp.internals.lanes import Pair, Tile, both, scratch, square_root
from pm_multihyp.kernel.factor import fill_observation_row
from pm_multihyp.kernel.shape import Shape, moved_by
from pm_multihyp.kernel.transition import LOADINGS, SHIFT, VARIANCE

# A cell's slopes. See `propagate`.
BY_PRECISION, SQUARED_SCORE, INFORMATION, BY_CARRY = range(4)


@step
def solve(factor: Tile, moments: Tile, shape: Shape) -> None:
    """Turn a factor that holds all the data into moments: Δ = 1/d, W = U⁻¹, m = U⁻¹z."""
    for i in range(shape.size - 1, -1, -1):
        moments[i, i] = 1.0 / factor[i, i]
        for j in range(shape.width):
            if j > i:
                entry = factor[i, j] if j >= shape.size else 0.0 - factor[i, j]
                for between in range(shape.size):
                    if i < between < j:
                        entry -= factor[i, between] * moments[between, j]
                moments[i, j] = entry


@step
def _entry(moments: Tile, i: int, j: int) -> Pair:
    """Return an entry of W, or of a mean."""
    return moments[i, j] if i < j else both(1.0 if i == j else 0.0)


@step
def _weight(moments: Tile, j: int, shape: Shape) -> Pair:
    """Return how much a column's square counts in a second moment: Δⱼ, or one for a mean."""
    return moments[j, j] if j < shape.size else both(1.0)


@step
def variance_of(moments: Tile, i: int, shape: Shape) -> Pair:
    """Return the variance of the state's i-th entry."""
    variance = moments[i, i]
    for j in range(shape.size):
        if j > i:
            variance += moments[j, j] * moments[i, j] * moments[i, j]
    return variance


@step
def mean_square(moments: Tile, rows: Tile, k: int, shape: Shape) -> Pair:
    """Return the variance of rows[k]·s plus its squared mean on every side."""
    result = both(0.0)
    for j in range(shape.width):
        projection = rows[k, j] if j < shape.size else both(0.0)
        for i in range(shape.size):
            if i < j:
                projection += rows[k, i] * moments[i, j]
        result += projection * projection * _weight(moments, j, shape)
    return result


@step
def describe_signal(moments: Tile, stop: Tile, result: Tile, start: int, shape: Shape) -> None:
    """Write the moments of what a stop's datum sees, the *signal*, from ``result[start]`` on.

    They are its variance, its mean on each side, and for each drift their covariance and the
    drift's mean on each side.
    """
    row, seen = scratch(shape), scratch(shape)
    fill_observation_row(row, stop, shape)
    for j in range(shape.width):
        seen[j] = _entry(moments, 0, j)
        for i in range(shape.order, shape.size):
            seen[j] += row[i] * _entry(moments, i, j)
    for block in range(1 + shape.drifts):
        first, covariance = start + block * (1 + shape.sides), both(0.0)
        for j in range(shape.width):
            own = _entry(moments, shape.order + block - 1, j) if block else seen[j]
            if j < shape.size:
                covariance += moments[j, j] * own * seen[j]
            else:
                result[first + 1 + j - shape.size] = own
        result[first] = covariance


@step
def reach(moments: Tile, cell: Tile, shape: Shape) -> Pair:
    """Return the squared size of the terms that add up to the curve at the outer node."""
    size = cell[VARIANCE, 0] * cell[LOADINGS, 0] * cell[LOADINGS, 0]
    for j in range(shape.order):
        square = moments[j, j]
        for side in range(shape.size, shape.width):
            square += moments[j, side] * moments[j, side]
        size += cell[SHIFT, j] * cell[SHIFT, j] * square
    return size


@step
def _shift(matrix: Tile, column: int, last: int, cell: Tile, shape: Shape) -> None:
    """Multiply by F a column whose entries after ``last`` are zero."""
    for i in range(shape.order):
        for j in range(shape.order):
            if i < j <= last:
                matrix[i, column] += cell[SHIFT, j - i] * matrix[j, column]
    for i in range(shape.order, shape.size):
        matrix[i, column] *= cell[SHIFT, i]


@step
def _project(matrix: Tile, column: int, pivots: Tile, k: int, start: Pair, shape: Shape) -> Pair:
    """Return start - κ·column for the k-th input."""
    for i in range(shape.size):
        start -= pivots[k, i] * matrix[i, column]
    return start


@step
def _push(matrix: Tile, column: int, cell: Tile, k: int, amount: Pair, shape: Shape) -> None:
    """Add amount Gₖ to a column."""
    first, last = moved_by(k, shape)
    for i in range(shape.size):
        if first <= i < last:
            matrix[i, column] += cell[LOADINGS + k, i] * amount


@step
def _triangulate(root: Tile, scales: Tile, moments: Tile, shape: Shape) -> None:
    """Fold the columns of ``root`` back into W and Δ by weighted modified Gram-Schmidt."""
    for i in range(shape.size - 1, -1, -1):
        weighted, norm = scratch(shape), both(0.0)
        for j in range(shape.size + shape.inputs):
            weighted[j] = scales[j] * root[i, j]
            norm += weighted[j] * root[i, j]
        moments[i, i], inverse = norm, 1.0 / norm
        for above in range(shape.size):
            if above < i:
                overlap = both(0.0)
                for j in range(shape.size + shape.inputs):
                    overlap += weighted[j] * root[above, j]
                overlap *= inverse
                moments[above, i] = overlap
                for j in range(shape.size + shape.inputs):
                    root[above, j] -= overlap * root[i, j]


@step
def propagate(moments: Tile, cell: Tile, pivots: Tile, slopes: Tile, shape: Shape) -> None:
    """Move the moments to the outer node, and write the log evidence's slopes for the cell.

    `BY_PRECISION` is for the log precision of all the spline's inputs together. The next two are
    the squared score and the information for the last of them, and then comes each drift's carry.
    """
    root, scales, inner = scratch(shape), scratch(shape), scratch(shape)
    for j in range(shape.width):
        for i in range(shape.size):
            inner[i, j] = _entry(moments, i, j)
            if j < shape.size:
                root[i, j] = inner[i, j]
        if j < shape.size:
            scales[j] = moments[j, j]
            _shift(root, j, j, cell, shape)
        else:
            _shift(moments, j, shape.size - 1, cell, shape)
    by_precision = both(0.0)
    for done in range(shape.inputs):
        k = shape.inputs - 1 - done
        # For a drift, `overlap` is the expected product of its residual with its inner value.
        variance, entry = cell[VARIANCE, k], moved_by(k, shape)[0]
        information, square, overlap = pivots[k, shape.width], both(0.0), both(0.0)
        for j in range(shape.size, shape.width):
            residual = _project(moments, j, pivots, k, pivots[k, j], shape)
            _push(moments, j, cell, k, variance * residual, shape)
            square += residual * residual
            overlap += residual * inner[entry, j]
        for j in range(shape.size + shape.inputs):
            if j < shape.size + done:
                residual = _project(root, j, pivots, k, both(0.0), shape)
                _push(root, j, cell, k, variance * residual, shape)
                information -= scales[j] * residual * residual
                if j < shape.size:
                    overlap += scales[j] * residual * inner[entry, j]
        for i in range(shape.size):
            root[i, shape.size + done] = cell[LOADINGS + k, i]
        scales[shape.size + done] = variance * pivots[k, shape.width + 1]
        surplus = information - square
        if k < shape.spline_inputs:
            by_precision += variance * surplus
        else:
            slopes[BY_CARRY + k - shape.spline_inputs] = overlap + cell[SHIFT, entry] * surplus
        if k == shape.spline_inputs - 1:
            slopes[SQUARED_SCORE], slopes[INFORMATION] = square, information
    slopes[BY_PRECISION] = 0.5 * by_precision
    _triangulate(root, scales, moments, shape)


@step
def draw_state(moments: Tile, normals: Tile, state: Tile, shape: Shape) -> None:
    """Draw a state from the first side's moments, into the first column of ``state``."""
    for j in range(shape.size):
        deviation = square_root(moments[j, j]) * normals[j]
        state[j, 0] = moments[j, shape.size] + deviation
        for i in range(shape.size):
            if i < j:
                state[i, 0] += moments[i, j] * deviation


@step
def draw_next(
    state: Tile, cell: Tile, pivots: Tile, normals: Tile, drawn: Tile, shape: Shape
) -> None:
    """Draw the outer node's state given the inner one's, and the inputs in prior sds."""
    _shift(state, 0, shape.size - 1, cell, shape)
    for k in range(shape.inputs - 1, -1, -1):
        sd = square_root(cell[VARIANCE, k])
        mean = sd * _project(state, 0, pivots, k, pivots[k, shape.size], shape)
        drawn[k] = mean + square_root(pivots[k, shape.width + 1]) * normals[k]
        _push(state, 0, cell, k, sd * drawn[k], shape)
