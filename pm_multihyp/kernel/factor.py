"""What some of the data say about one node's state s, as the cost Σᵢ dᵢ (Uᵢ·s - zᵢ)².

A *factor* packs this into one tile: d on the diagonal, the unit upper triangular U above it, and
z in column ``order``. Every update is a Givens rotation without square roots, so no precision
matrix is ever formed, and stiff and loose curves are equally safe.
"""

from pm_multihyp.kernel.jit import step
from pm_multihyp.kernel.lanes import Pair, Tile, both, scratch, swapped
from pm_multihyp.kernel.transition import SHIFT, VARIANCE

# "No information" is a weight this small rather than zero, so that no step needs a branch.
_IGNORANCE = 1e-200


@step
def clear(factor: Tile, order: int) -> None:
    """Start from no information."""
    for i in range(order):
        for j in range(order + 1):
            factor[i, j] = both(_IGNORANCE if i == j else 0.0)


@step
def copy(source: Tile, target: Tile, order: int) -> None:
    """Copy a factor."""
    for i in range(order):
        for j in range(order + 1):
            if j >= i:
                target[i, j] = source[i, j]


@step
def insert_row(factor: Tile, row: Tile, weight: Pair, first: int, order: int) -> Pair:
    """Add the cost weight (row·s - row[order])², and return the misfit no state can remove.

    The row's entries before ``first`` are taken as zero. The row is overwritten.
    """
    for i in range(order):
        if i >= first:
            lead, old = row[i], factor[i, i]
            factor[i, i] = old + weight * lead * lead
            inverse = 1.0 / factor[i, i]
            keep, take = old * inverse, weight * lead * inverse
            for j in range(order + 1):
                if j > i:
                    entry = factor[i, j]
                    factor[i, j] = keep * entry + take * row[j]
                    row[j] -= lead * entry
            weight *= keep
    return weight * row[order] * row[order]


@step
def insert_datum(factor: Tile, target: Pair, weight: Pair, order: int) -> Pair:
    """Add an observation of the curve, and return its misfit."""
    row = scratch()
    for j in range(order):
        row[j] = both(1.0 if j == 0 else 0.0)
    row[order] = target
    return insert_row(factor, row, weight, 0, order)


@step
def insert_ends(factor: Tile, ends: Tile, present: Pair, order: int) -> Pair:
    """Add the boundary's rows in the lanes where ``present`` is one, and return their misfit."""
    row, misfit = scratch(), both(0.0)
    for i in range(order):
        for j in range(order):
            row[j] = ends[i, j]
        row[order] = ends[i, order + 1]
        misfit += insert_row(factor, row, present * ends[i, order], 0, order)
    return misfit


@step
def merge_opposite(factor: Tile, other: Tile, order: int) -> Pair:
    """Add what ``other`` holds in the opposite lane, and return the misfit between the two."""
    row, misfit = scratch(), both(0.0)
    for i in range(order):
        for j in range(order + 1):
            row[j] = swapped(other[i, j]) if j > i else both(1.0)
        misfit += insert_row(factor, row, swapped(other[i, i]), i, order)
    return misfit


@step
def displace(factor: Tile, push: Tile, order: int) -> None:
    """Restate the cost in terms of the state less ``push``."""
    for i in range(order):
        factor[i, order] -= push[i]
        for j in range(order):
            if j > i:
                factor[i, order] -= factor[i, j] * push[j]


@step
def absorb_input(factor: Tile, cell: Tile, k: int, pivots: Tile, order: int) -> Pair:
    """Integrate out the cell's k-th input, and return its prior over its posterior variance.

    With q the prior variance, row k of ``pivots`` receives (κ, κ_z, τ, ρ): given the state s
    without this input, the input is normal with mean q (κ_z - κ·s) and variance q ρ, and
    q τ = 1 - ρ without cancellation.
    """
    variance, pull = cell[VARIANCE, k], scratch()
    information, growth, shrink = both(0.0), both(1.0), both(1.0)
    for j in range(order + 1):
        pull[j] = both(0.0)
    for i in range(order - 1, -1, -1):
        if i < order - k:
            gain = cell[k, i]
            for j in range(order):
                if i < j < order - k:
                    gain += factor[i, j] * cell[k, j]
            force, reach = factor[i, i] * gain, gain * variance * shrink
            for j in range(order + 1):
                if j > i:
                    entry = factor[i, j]
                    if i < order - k - 1:
                        factor[i, j] = entry - reach * pull[j]
                    pull[j] += force * entry
            pull[i] = force
            information += force * gain
            kept = factor[i, i] * growth
            growth = 1.0 + variance * information
            shrink = 1.0 / growth
            factor[i, i] = kept * shrink
    for j in range(order + 1):
        pivots[k, j] = pull[j] * shrink
    pivots[k, order + 1] = information * shrink
    pivots[k, order + 2] = shrink
    return growth


@step
def advance(factor: Tile, cell: Tile, order: int) -> None:
    """Restate the cost in terms of the inner node's state: U ← U F."""
    for i in range(order):
        for j in range(order - 1, 0, -1):
            if j > i:
                entry = factor[i, j] + cell[SHIFT, j - i]
                for between in range(order):
                    if i < between < j:
                        entry += factor[i, between] * cell[SHIFT, j - between]
                factor[i, j] = entry
