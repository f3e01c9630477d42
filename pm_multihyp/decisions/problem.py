"""A decision problem: a fit, a utility, and a box to choose in."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pm_multihyp.arrays import Floats
from pm_multihyp.decisions import dips, search
from pm_multihyp.decisions.expectation import Utility, differentiate
from pm_multihyp.decisions.support import NoSupportError, describe_left_out
from pm_multihyp.results.mixture import Mixture
from pm_multihyp.results.space import Box
from pm_multihyp.results.surface import Belief, Outcome, Surface, pieces_of

_SCATTERED = 1024


@dataclass(frozen=True)
class Problem:
    """A utility to maximise in a box, wherever the curve's sd is at most ``widest_sd``."""

    surface: Surface
    utility: Utility
    box: Box
    pred_noise: bool
    widest_sd: float

    def belief(self, curve: Mixture, points: Floats) -> Belief:
        """Return the distribution of the y that the utility is applied to."""
        return self.surface.belief(curve, points, self.utility.outcome(self.pred_noise))

    def slack(self, curve: Mixture, points: Floats) -> Floats:
        """Return how well the data support each point. It is negative where they do not."""
        sd = self.surface.belief(curve, points, Outcome.CURVE).sd
        return np.log(self.widest_sd / np.maximum(sd, 1e-100 * self.widest_sd))

    def merits(self, points: Floats) -> Floats:
        """Return what the search climbs at each point, or -inf where that is not supported."""
        return _lowest_if_nan(self._scan(points))

    def profile(self, points: Floats, prob: float) -> tuple[pd.DataFrame, Floats]:
        """Return y's band and the merit at each point, with NaN where that is not supported."""
        bands, merits = [], []
        for some in pieces_of(points):
            curve = self.surface.curve(some)
            merits.append(self._merits_of(curve, some))
            band = pd.DataFrame(self.surface.band(curve, some, self.pred_noise, prob))
            bands.append(band.where(pd.Series(merits[-1]).notna(), axis=0))
        return pd.concat(bands, ignore_index=True), np.concatenate(merits)

    def optima(self) -> tuple[Floats, str]:
        """Return the distinct local maxima, best first, and a note of any part left out."""
        box, space = self.box, self.surface.space
        points = np.vstack([search.cover(box, _SCATTERED), self.surface.landmarks(box)])
        points = np.unique(points, axis=0)
        scanned = self._scan(points)
        supported, heights = ~np.isnan(scanned), _lowest_if_nan(scanned)
        if not supported.any():
            raise NoSupportError(
                "The data say too little about the curve anywhere within the bounds, so an optimum "
                "there would come from the prior alone. Move bounds= or fixed= towards the data, "
                "or measure there first: next_inputs says where."
            )
        if heights.max() == -np.inf:
            raise ValueError(
                "The expected utility is -inf all over the bounds. Check the cost or, for "
                "Exponential, use a smaller beta."
            )
        if box.is_line:
            peaks, tops, valleys = search.zoom(self.merits, points, heights)
            found = peaks[dips.distinct_on_line(tops, valleys, self._depths(peaks))]
        else:
            if np.isinf(scanned).any() and box.sliding:
                raise ValueError(
                    "cost is infinite somewhere, so has no slope. Use bounds=, or a penalty."
                )
            scale = np.minimum(np.ptp(box.ends, axis=0), np.ptp(space.extent, axis=0))
            peaks = search.ascend(self.merits, self._slopes, points, heights, box, scale)
            found = peaks[dips.distinct_in_box(self.merits, peaks, self._depths(peaks), box)]
        return found, describe_left_out(space, box, points, supported)

    def _merit(self, curve: Mixture, points: Floats) -> Floats:
        return self.utility.merit(self.belief(curve, points), self.surface.space, points)

    def _merits_of(self, curve: Mixture, points: Floats) -> Floats:
        """Return the merit at each point, or NaN where that is not supported."""
        merits, kept = np.full(len(points), np.nan), self.slack(curve, points) >= 0
        if kept.any():
            merits[kept] = self._merit(curve.take(kept), points[kept])
        return merits

    def _scan(self, points: Floats) -> Floats:
        curves = ((self.surface.curve(some), some) for some in pieces_of(points))
        return np.concatenate([self._merits_of(curve, some) for curve, some in curves])

    def _slopes(self, point: Floats) -> tuple[Floats, Floats]:
        """Return the merit and the slack at a point, and their gradients."""

        def both(curve: Mixture, points: Floats) -> Floats:
            return np.array([self._merit(curve, points), self.slack(curve, points)])

        return differentiate(both, self.surface, point, self.box)

    def _depths(self, peaks: Floats) -> Floats:
        """Return how deep a dip below each peak must be to be real: what one sd there is worth."""
        return np.concatenate([self._worth_of_an_sd(some) for some in pieces_of(peaks)])

    def _worth_of_an_sd(self, points: Floats) -> Floats:
        """Return how far the merit at each point would move if the curve were one sd off."""
        curve = self.surface.curve(points)
        merits = self._merit(curve, points)
        worth = 1e-9 * np.abs(merits)
        for shift in (-curve.sd, curve.sd):
            # The utility need not be defined that far out. The other side then has to do.
            with suppress(ValueError), np.errstate(all="ignore"):
                moved = self._merit(curve._replace(means=curve.means + shift), points)
                worth = np.maximum(worth, np.where(np.isfinite(moved), np.abs(moved - merits), 0))
        return worth


def _lowest_if_nan(merits: Floats) -> Floats:
    return np.where(np.isnan(merits), -np.inf, merits)


def surface_of(fit: Any) -> Surface:
    """Return a fit's surface, and refuse anything else."""
    if not hasattr(type(fit), "_surface"):
        raise ValueError(f"fit is a {type(fit).__name__}. Pass the result of mh.fit or mh.fit_gp.")
    surface: Surface = fit._surface
    return surface
