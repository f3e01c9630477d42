"""Find all the local maxima of a utility in a box."""

from collections.abc import Callable

import numpy as np
from scipy import optimize, stats

from pm_multihyp.arrays import Floats

Values = Callable[[Floats], Floats]

_MOST_ZOOMED = 100
_STARTS = 24
# Shares of the box's sides.
_STARTS_APART, _SAME_PLACE = 0.15, 0.01


def scatter(box: Floats, count: int) -> Floats:
    """Return points spread evenly over the box."""
    free, shares = np.ptp(box, axis=0) > 0, np.zeros((count, box.shape[1]))
    halton = stats.qmc.Halton(int(free.sum()), seed=0)
    shares[:, free] = halton.random(count) if halton.d > 1 else np.linspace(0, 1, count)[:, None]
    return np.asarray(box[0] + shares * (box[1] - box[0]))


def zoom(values: Values, points: Floats) -> Floats:
    """Narrow in on each peak along a line of points. It needs no gradient, so kinks are safe."""
    points = np.unique(points, axis=0)
    heights = np.pad(values(points), 1, constant_values=-np.inf)
    peaks = np.flatnonzero((heights[1:-1] > heights[:-2]) & (heights[1:-1] >= heights[2:]))
    peaks = peaks[np.argsort(-heights[peaks + 1])[:_MOST_ZOOMED]]
    low, best, high = (points[np.clip(peaks + side, 0, len(points) - 1)] for side in (-1, 0, 1))
    each = np.arange(len(peaks))
    for _ in range(3):
        # Each side is divided on its own, so that the best point so far stays among the trials.
        trials = np.concatenate([np.linspace(low, best, 16)[:-1], np.linspace(best, high, 16)])
        top = values(trials.reshape(-1, points.shape[1])).reshape(len(trials), -1).argmax(axis=0)
        low, best, high = (
            trials[np.clip(top + side, 0, len(trials) - 1), each] for side in (-1, 0, 1)
        )
    return np.asarray(best)


def ascend(
    values: Values,
    with_gradient: Callable[[Floats], tuple[float, Floats]],
    points: Floats,
    box: Floats,
) -> Floats:
    """Climb by L-BFGS-B from the best of the points that lie well apart."""
    side, heights = np.where(np.ptp(box, axis=0) > 0, np.ptp(box, axis=0), 1.0), values(points)
    if not np.isfinite(heights).all():
        raise ValueError("cost is infinite somewhere, so has no slope. Use bounds=, or a penalty.")
    unit = heights.max() - np.median(heights) or 1.0

    def loss(share: Floats) -> tuple[float, Floats]:
        value, gradient = with_gradient(box[0] + share * side)
        return (heights.max() - value) / unit, -gradient * side / unit

    starts = _distinct((points - box[0]) / side, heights, _STARTS_APART)
    limits, options = ((box - box[0]) / side).T, {"ftol": 1e-12, "gtol": 1e-7}
    found = [
        optimize.minimize(loss, start, jac=True, bounds=limits, options=options) for start in starts
    ]
    ends = _distinct(
        np.array([one.x for one in found]), -np.array([one.fun for one in found]), _SAME_PLACE
    )
    return np.asarray(box[0] + ends * side)


def _distinct(shares: Floats, heights: Floats, apart: float) -> Floats:
    """Return the best points, leaving out any that is near a better one that was kept."""
    remaining, kept = shares[np.argsort(-heights)], list[Floats]()
    while len(remaining) and len(kept) < _STARTS:
        kept.append(remaining[0])
        remaining = remaining[np.abs(remaining - remaining[0]).max(axis=1) > apart]
    return np.array(kept)
