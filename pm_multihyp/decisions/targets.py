"""The points that stand for a region of interest, when information is averaged over it.

A long record needs thousands, too many for one solve each. But a measurement informs only those
near it. So targets that lie far apart are summed, each sum takes one solve, and a candidate's
covariance with a sum is put down to the term nearest to it.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.decisions.search import cover
from pm_multihyp.results.space import Box
from pm_multihyp.results.surface import Surface

_CORRELATION = 0.95
# Two terms of a sum have at least so many steps of that correlation between them.
_STEPS_APART = 64


@dataclass(frozen=True)
class Targets:
    """Points, and the share of the region that each stands for.

    Attributes
    ----------
    period
        The number of sums. Each takes one target in every so many.
    along
        The input by which the points are sorted, if a sum has several.
    """

    points: Floats
    weights: Floats
    period: int
    along: int = 0

    @classmethod
    def over(cls, surface: Surface, region: Box, count: int) -> Targets:
        """Spread so many evenly. Along a line, add as many as the curve's detail calls for."""
        even = cover(region, count)
        if not region.is_line:
            return cls(even, np.full(count, 1 / count), count)
        [along] = region.sliding
        points = np.unique(np.vstack([even, surface.steps(region, _CORRELATION)]), axis=0)
        widths = np.diff(points[:, along]) / np.ptp(points[:, along])
        period = min(len(points), count + _STEPS_APART)
        return cls(points, np.convolve(widths, [0.5, 0.5]), period, along)

    def sums(self, surface: Surface) -> sparse.csc_array:
        """Return each target's factor in each sum.

        Terms are standardised, so that none drowns another, and have random signs, so that faint
        correlations at long range do not pile up.
        """
        index = np.arange(len(self.points))
        signs = np.random.default_rng(0).choice([-1.0, 1.0], len(index))
        factors = signs / surface.covariance(self.points, self.points[:1])[1] ** 0.5
        return sparse.csc_array((factors, (index, index % self.period)))

    def nearest_terms(self, candidates: Floats) -> Integers:
        """Return the target in each sum that is nearest to each candidate, (candidate, sum)."""
        first = np.arange(self.period)
        position = np.searchsorted(self.points[:, self.along], candidates[:, self.along])
        turn = np.round((position[:, None] - first) / self.period).astype(int)
        last_turn = (len(self.points) - 1 - first) // self.period
        return np.asarray(first + self.period * turn.clip(0, last_turn))
