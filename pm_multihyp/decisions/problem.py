"""A decision problem: a fit, a utility, and a box to choose in."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pm_multihyp.arrays import Floats
from pm_multihyp.decisions import search
from pm_multihyp.results.surface import Noise, Surface
from pm_multihyp.utility import Utility, differentiate

_SCATTERED = 1024
_MOST_OPTIMA = 20
_AT_ONCE = 5000


@dataclass(frozen=True)
class Problem:
    """A utility to maximise over a box."""

    surface: Surface
    utility: Utility
    box: Floats
    noise: Noise

    def merits(self, points: Floats) -> Floats:
        """Return what the search climbs, at each point."""
        pieces = np.array_split(points, 1 + len(points) // _AT_ONCE)
        beliefs = ((self.surface.belief(some, self.noise), some) for some in pieces)
        return np.concatenate([self.utility.merit(b, self.surface.space, at) for b, at in beliefs])

    def band(self, points: Floats, prob: float) -> dict[str, Floats]:
        """Return the mean, sd, lower and upper of y at each point."""
        return self.surface.belief(points, self.noise and Noise.WHOLE).band(prob)

    def optima(self) -> Floats:
        """Return the local maxima, best first."""
        points = np.vstack([search.scatter(self.box, _SCATTERED), self.surface.landmarks(self.box)])
        if np.count_nonzero(np.ptp(self.box, axis=0)) == 1:
            found = search.zoom(self.merits, points)
        else:
            slope = partial(differentiate, self.utility.merit, self.surface, self.noise, self.box)
            found = search.ascend(self.merits, slope, points, self.box)
        return found[np.argsort(-self.merits(found), kind="stable")[:_MOST_OPTIMA]]


def surface_of(fit: Any) -> Surface:
    """Return a fit's surface, and refuse anything else."""
    if not hasattr(type(fit), "surface"):
        raise ValueError(f"fit is a {type(fit).__name__}. Pass the result of mh.fit or mh.fit_gp.")
    surface: Surface = fit.surface
    return surface
