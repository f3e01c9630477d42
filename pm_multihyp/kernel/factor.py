"""What some of the data say about one node's state s, as the cost Σᵢ dᵢ (Uᵢ·s - zᵢ)².

A *factor* packs this into one tile: d on the diagonal, the unit upper triangular U above it, and
z in one further column for each side. Every update is a Givens rotation without square roots, so no
precision matrix is ever formed, and stiff and loose curves are equally safe.
"""

from pm_multihyp.internals.jit import step
from pm_multihyp.internals.lanes import Pair, Tile, both, scratch, swapped
from pm_multihyp.kernel.route import WEIGHT, loading_slot, target_slot
from pm_multihyp.kernel.shape import Shape, moved_by
from pm_multihyp.kernel.transition import LOADINGS, SHIFT, VARIANCE

# "No information" is a weight this small rather than zero, so that no step needs a branch.
_IGNORANCE = 1e-200


@step
def clear_row(factor: Tile, i: int, shape: Shape) -> None:
    """Make the i-th row say nothing."""
    for j in range(shape.width):
        factor[i, j] = both(_IGNORANCE if i == j else 0.0)


@step
def copy(source: Tile, target: Tile, shape: Shape) -> None:
    """Copy a factor, or moments."""
    for i in range(shape.size):
        for j in range(shape.width):
            if j >= i:
                target[i, j] = source[i, j]


@step
def insert_row(factor: Tile, row: Tile, weight: Pair, first: int, shape: Shape) -> Pair:
    """Add the cost weight (row·s - target)², and return the misfit that no state can remove.

    The targets follow the row's entries, of which those before ``first`` are taken as zero. The row
    is overwritten. Misfits are summed over the sides.
    """
    for i in range(shape.size):
        if i >= first:
            lead, old = row[i], factor[i, i]
            factor[i, i] = old + weight * lead * lead
            inverse = 1.0 / factor[i, i]
            keep, take = old * inverse, weight * lead * inverse
            for j in range(shape.width):
                if j > i:
                    entry = factor[i, j]
                    factor[i, j] = keep * entry + take * row[j]
                    row[j] -= lead * entry
            weight *= keep
    misfit = both(0.0)
    for j in range(shape.size, shape.width):
        misfit += weight * row[j] * row[j]
    return misfit


@step
def fill_observation_row(row: Tile, stop: Tile, shape: Shape) -> None:
    """Write what a stop's datum sees of the state: the curve, and each drift by its loading."""
    for j in range(shape.order):
        row[j] = both(1.0 if j == 0 else 0.0)
    for drift in range(shape.drifts):
        row[shape.order + drift] = stop[loading_slot(drift, shape.sides)]


@step
def insert_datum(factor: Tile, stop: Tile, shape: Shape) -> Pair:
    """Add a stop's observation, and return its misfit."""
    row = scratch(shape)
    fill_observation_row(row, stop, shape)
    for side in range(shape.sides):
        row[shape.size + side] = stop[target_slot(side)]
    return insert_row(factor, row, stop[WEIGHT], 0, shape)


@step
def insert_ends(
    factor: Tile, ends: Tile, first: int, last: int, present: Pair, shape: Shape
) -> Pair:
    """Add a run of the prior's rows in the lanes where ``present`` is one; return their misfit."""
    row, misfit = scratch(shape), both(0.0)
    for i in range(shape.size):
        if first <= i < last:
            for j in range(shape.width):
                row[j] = ends[i, j] if j < shape.size else both(0.0)
            row[shape.size] = ends[i, shape.size + 1]
            misfit += insert_row(factor, row, present * ends[i, shape.size], 0, shape)
    return misfit


@step
def merge_opposite(factor: Tile, other: Tile, shape: Shape) -> Pair:
    """Add what ``other`` holds in the opposite lane, and return the misfit between the two."""
    row, misfit = scratch(shape), both(0.0)
    for i in range(shape.size):
        for j in range(shape.width):
            row[j] = swapped(other[i, j]) if j > i else both(1.0)
        misfit += insert_row(factor, row, swapped(other[i, i]), i, shape)
    return misfit


@step
def displace(factor: Tile, push: Tile, shape: Shape) -> None:
    """Restate the first side's cost in terms of the state less ``push``."""
    for i in range(shape.size):
        factor[i, shape.size] -= push[i]
        for j in range(shape.size):
            if j > i:
                factor[i, shape.size] -= factor[i, j] * push[j]


@step
def absorb_input(factor: Tile, cell: Tile, k: int, pivots: Tile, shape: Shape) -> Pair:
    """Integrate out the cell's k-th input, and return its prior over its posterior variance.

    With q the prior variance, row k of ``pivots`` receives (κ, κ_z, τ, ρ), with one κ_z a side:
    given the state s without this input, the input is normal with mean q (κ_z - κ·s) and variance
    q ρ, and q τ = 1 - ρ without cancellation.
    """
    variance, pull, (first, last) = cell[VARIANCE, k], scratch(shape), moved_by(k, shape)
    information, growth, shrink = both(0.0), both(1.0), both(1.0)
    for j in range(shape.width):
        pull[j] = both(0.0)
    for i in range(shape.size - 1, -1, -1):
        if i < last:
            gain = cell[LOADINGS + k, i] if i >= first else both(0.0)
            for j in range(shape.size):
                if i < j and first <= j < last:
                    gain += factor[i, j] * cell[LOADINGS + k, j]
            force, reach = factor[i, i] * gain, gain * variance * shrink
            for j in range(shape.width):
                if j > i:
                    entry = factor[i, j]
                    if i < last - 1:
                        factor[i, j] = entry - reach * pull[j]
                    pull[j] += force * entry
            pull[i] = force
            information += force * gain
            kept = factor[i, i] * growth
            growth = 1.0 + variance * information
            shrink = 1.0 / growth
            factor[i, i] = kept * shrink
    for j in range(shape.width):
        pivots[k, j] = pull[j] * shrink
    pivots[k, shape.width] = information * shrink
    pivots[k, shape.width + 1] = shrink
    return growth


@step
def advance(factor: Tile, cell: Tile, shape: Shape) -> Pair:
    """Restate the cost in terms of the inner node's state, U ← U F, and return any misfit.

    A drift's column is multiplied by its carry. Its own row then has no unit diagonal, so it is
    taken out and inserted afresh, which is safe even where the carry is zero.
    """
    for i in range(shape.order):
        for j in range(shape.order - 1, 0, -1):
            if j > i:
                entry = factor[i, j] + cell[SHIFT, j - i]
                for between in range(shape.order):
                    if i < between < j:
                        entry += factor[i, between] * cell[SHIFT, j - between]
                factor[i, j] = entry
    for j in range(shape.order, shape.size):
        for i in range(shape.size):
            if i < j:
                factor[i, j] *= cell[SHIFT, j]
    row, misfit = scratch(shape), both(0.0)
    for i in range(shape.size - 1, shape.order - 1, -1):
        weight = factor[i, i]
        for j in range(shape.width):
            row[j] = factor[i, j] if j > i else cell[SHIFT, i]
        clear_row(factor, i, shape)
        misfit += insert_row(factor, row, weight, i, shape)
    return misfit
