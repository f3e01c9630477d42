"""Find all the local maxima of a utility in a box. A value of -inf rules a point out."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import optimize, stats

from pm_multihyp.arrays import Floats
from pm_multihyp.results.space import Box

Values = Callable[[Floats], Floats]
# At one point: the value and a slack that must not be negative, and then their two gradients.
Slopes = Callable[[Floats], tuple[Floats, Floats]]

_MAGNIFICATION, _MOST_PARTS = 3000, 15
_STARTS = 24
# A share of the inputs' scales.
_STARTS_APART = 0.15
# A climb may overstep its constraint by a rounding error.
_SPARE_SLACK = 1e-5


def cover(box: Box, count: int) -> Floats:
    """Return points spread evenly over the box."""
    shares = np.zeros((count, box.ends.shape[1]))
    if len(box.free) > 1:
        shares[:, box.free] = stats.qmc.Halton(len(box.free), seed=0).random(count)
    else:
        shares[:, box.free] = np.linspace(0, 1, count)[:, None]
    points = box.ends[0] + shares * np.ptp(box.ends, axis=0)
    for j, codes in box.levels.items():
        points[:, j] = codes.take((shares[:, j] * len(codes)).astype(int), mode="clip")
    return box.clip(points)


def zoom(values: Values, points: Floats, heights: Floats) -> tuple[Floats, Floats, Floats]:
    """Narrow in on every peak along a line of points. It needs no gradient, so kinks are safe.

    Return the peaks in order, their heights, and the lowest height between each and the next.
    """
    padded = np.pad(heights, 1, constant_values=-np.inf)
    peaks = np.flatnonzero((heights > padded[:-2]) & (heights >= padded[2:]))
    low, best, high = (points[np.clip(peaks + side, 0, len(points) - 1)] for side in (-1, 0, 1))
    # Many peaks take more rounds of fewer trials, so that a round costs about what the line did.
    parts, each = np.clip(len(points) // (2 * len(peaks)), 2, _MOST_PARTS), np.arange(len(peaks))
    for _ in range(int(np.ceil(np.log(_MAGNIFICATION) / np.log(parts)))):
        # Each side is divided on its own, so that the best point so far stays among the trials.
        sides = np.linspace(low, best, parts + 1)[:-1], np.linspace(best, high, parts + 1)
        trials = np.concatenate(sides)
        found = values(trials.reshape(-1, points.shape[1])).reshape(len(trials), -1)
        top = found.argmax(axis=0)
        low, best, high = (
            trials[np.clip(top + side, 0, len(trials) - 1), each] for side in (-1, 0, 1)
        )
    return best, found.max(axis=0), np.minimum.reduceat(heights, peaks)[:-1]


def ascend(
    values: Values, slopes: Slopes, points: Floats, heights: Floats, box: Box, scale: Floats
) -> Floats:
    """Climb from the best of the points that lie well apart, in units of each input's ``scale``.

    A climb slides the numbers by gradient, then switches one category, until neither gains.
    """
    points, heights = points[heights > -np.inf], heights[heights > -np.inf]
    unit, ends = heights.max() - np.median(heights) or 1.0, []
    for point in _starts(points, heights, box, scale):
        while True:
            if box.sliding:
                pair = np.array([point, _slide(slopes, point, box, scale[box.sliding], unit)])
                point = pair[values(pair).argmax()]
            rivals = _switched(point, box)
            if not (best := values(rivals).argmax()):
                break
            point = rivals[best]
        ends.append(point)
    return np.unique(ends, axis=0)


def _slide(slopes: Slopes, start: Floats, box: Box, scale: Floats, unit: float) -> Floats:
    """Climb along the numeric inputs, keeping the slack positive."""
    free = box.sliding

    def place(offset: Floats) -> Floats:
        point = start.copy()
        point[free] += offset * scale
        return np.asarray(box.clip(point[None])[0])

    @lru_cache(maxsize=1)
    def at(*offset: float) -> tuple[Floats, Floats]:
        both, gradients = slopes(place(np.array(offset)))
        return both, gradients[:, free] * scale

    base = at(*np.zeros(len(free)))[0][0]
    result = optimize.minimize(
        lambda offset: (base - at(*offset)[0][0]) / unit,
        np.zeros(len(free)),
        jac=lambda offset: -at(*offset)[1][0] / unit,
        method="SLSQP",
        bounds=((box.ends - start)[:, free] / scale).T,
        constraints={
            "type": "ineq",
            "fun": lambda offset: at(*offset)[0][1] - _SPARE_SLACK,
            "jac": lambda offset: at(*offset)[1][1],
        },
        options={"ftol": 1e-12, "maxiter": 200},
    )
    # The optimiser stops a rounding error short of a bound.
    end = place(result.x)
    for edge in box.ends[:, free]:
        end[free] = np.where(np.abs(end[free] - edge) < 1e-9 * scale, edge, end[free])
    return end


def _switched(point: Floats, box: Box) -> Floats:
    """Return the point, and then all that differ from it in the level of one category."""
    position = np.arange(len(point))
    others = [
        np.where(position == j, code, point)
        for j in box.switching
        for code in box.levels[j]
        if code != point[j]
    ]
    return np.array([point, *others])


def _starts(points: Floats, heights: Floats, box: Box, scale: Floats) -> list[Floats]:
    """Return the best points, leaving out any that is near a better one that was kept."""
    near = _STARTS_APART * scale
    near[box.switching] = 0
    remaining, kept = points[np.argsort(-heights, kind="stable")], list[Floats]()
    while len(remaining) and len(kept) < _STARTS:
        kept.append(remaining[0])
        remaining = remaining[np.any(np.abs(remaining - remaining[0]) > near, axis=1)]
    return kept
