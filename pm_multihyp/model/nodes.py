"""Where the nodes go, and where each x falls along a basis."""

import numpy as np

from pm_multihyp.arrays import Floats
from pm_multihyp.data.columns import MAX_POINTS


def continuous_nodes(x: Floats, pooled: Floats, basis_size: int) -> Floats:
    """Return the ends of the sorted x and the ``pooled`` x that stand for them, with fillers.

    Fillers go in any cell too wide for α to be constant on it. One that data were pooled across
    may be as wide as a function of the basis.
    """
    distinct = np.unique(np.append(pooled, x[[0, -1]]))
    inside = np.searchsorted(x, distinct[1:]) - np.searchsorted(x, distinct[:-1], "right")
    cells = np.where(inside > 1, basis_size, min(4 * basis_size, max(len(x) / 2, 64)))
    parts = np.maximum(np.ceil(np.diff(distinct) / (x[-1] - x[0]) * cells - 0.01), 1)
    index = np.concatenate([[0], np.cumsum(parts)])
    return np.unique(np.interp(np.arange(index[-1] + 1), index, distinct))


def grid_nodes(x: Floats) -> Floats:
    """Return the regular grid that the x lie on, including its empty places."""
    step = np.diff(np.unique(x)).min()
    count = round(np.ptp(x) / step) + 1
    if count <= MAX_POINTS:
        nodes = np.linspace(x.min(), x.max(), count)
        if np.abs(nodes[nearest(nodes, x)] - x).max() < 1e-3 * step:
            return nodes
    raise ValueError("grid=True needs evenly spaced x (gaps and ties are fine). Use grid=False.")


def is_tied(x: Floats) -> np.ndarray:
    """Mark those of the sorted x that another equals."""
    same = np.diff(x) == 0
    return np.asarray(np.append(same, False) | np.append(False, same))


def with_ties_joined(x: Floats) -> Floats:
    """Give each of the sorted x the value of the one before, if rounding could explain their gap.

    The first x is zero, beside which no gap is small. So the next distinct x sets its scale.
    """
    gaps = np.diff(x)
    is_tie = gaps < 1e-9 * x[1:]
    leap = np.flatnonzero(x[:-1] < 1e-8 * gaps)
    is_tie[: leap[-1] if len(leap) and x[leap[-1]] < 1e-10 * x[-1] else 0] = True
    return np.asarray(np.maximum.accumulate(np.where(np.append(False, is_tie), 0, x)))


def midpoints(nodes: Floats) -> Floats:
    """Return the first node, then the middle of each cell."""
    return np.concatenate([nodes[:1], (nodes[1:] + nodes[:-1]) / 2])


def nearest(nodes: Floats, x: Floats) -> np.ndarray:
    """Return the index of the node nearest each x."""
    right = np.clip(np.searchsorted(nodes, x), 1, len(nodes) - 1)
    return right - (x - nodes[right - 1] < nodes[right] - x)


def position(places: Floats, x: Floats) -> Floats:
    """Map places to [0, 1], half by their x and half by their rank among the sorted x.

    By x alone a basis is too coarse inside clusters, and by rank alone too coarse in gaps. The
    rank is read just either side of each place, so that ties and near-ties get the same one.
    What counts as near shrinks towards the first x, where data spaced by decades crowd.
    """
    rank, margin = np.linspace(0, 1, len(x)), 1e-6 * (np.abs(places - x[0]) + 1e-8 * (x[-1] - x[0]))
    ranks = (np.interp(places - margin, x, rank) + np.interp(places + margin, x, rank)) / 2
    return np.clip(((places - x[0]) / (x[-1] - x[0]) + ranks) / 2, 0, 1)


def cell_position(midpoints: Floats, x: Floats) -> Floats:
    """Like `position`, but stretched so that evenly spaced x put their end cells at 0 and 1."""
    return np.clip((position(midpoints, x) * (len(x) - 1) - 0.5) / (len(x) - 2), 0, 1)


def local_spacing(nodes: Floats, x: Floats) -> Floats:
    """Return the spacing of the sorted x about each node."""
    distinct = np.unique(x)
    low, high = (
        np.clip(np.searchsorted(distinct, nodes) + k, 0, len(distinct) - 1) for k in (-4, 4)
    )
    return np.asarray((distinct[high] - distinct[low]) / (high - low))
