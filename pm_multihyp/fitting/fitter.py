"""Fit one structure as well as can be: from several starts, with its events and heights settled."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from pm_multihyp.arrays import Point
from pm_multihyp.fitting.candidate import Candidate, best_predictor, most_probable
from pm_multihyp.fitting.events import settle_jumps, settle_outliers, with_lone_outliers
from pm_multihyp.fitting.missed import starts_for_missed
from pm_multihyp.fitting.parts import Parts, has, outline, starts
from pm_multihyp.fitting.starts import SpecMode, climbed, mode_from
from pm_multihyp.model.noise import UnevenNoise
from pm_multihyp.model.spec import Spec

_MOST_REFITS, _MOST_HEIGHTS = 4, 6
# The change in log σ under which the noise and its curve's height agree.
_AGREED = 0.05
# A dip in α that is narrower than so many coefficients may be standing in for an event.
_NARROW = 25
# What is added to log α, for each order, at each try to find more events.
_STIFFER = {"outliers": (0.0,), "jumps": (0.5, 2.0)}


@dataclass(frozen=True)
class Fitter:
    """Fits of the models that these parts make."""

    parts: Parts

    def afresh(
        self, spec: Spec, near: Point | None = None, noise: Point | None = None
    ) -> Candidate:
        """Climb as `climbed` does, and again for any bumps or cycle that the best mode missed."""
        modes = climbed(spec, near, noise)
        # Under uneven noise, a mode can be the highest only by a height that its curve lacks.
        worthy = modes if isinstance(spec.noise, UnevenNoise) else modes[:1]
        one = most_probable([self._consistent(mode) for mode in worthy])
        again = [self.near(one.spec, start) for start in starts_for_missed(one)]
        return best_predictor([one, *again])

    def near(self, spec: Spec, point: Point) -> Candidate:
        """Climb from this point alone."""
        return self._consistent(mode_from(spec, point))

    def adding(self, one: Candidate, part: str) -> Candidate:
        """Fit the model with one more continuous part, and leave its events as they are."""
        spec = self.parts.adding(one.spec, part, one)
        if spec.terms and spec.spline.order < spec.terms.least_order and part == "richer terms":
            return self.afresh(spec.of_order(spec.terms.least_order), noise=one.noise_point)
        return self.afresh(spec, *starts(spec, one, part))

    def dropping(self, one: Candidate, part: str) -> Candidate:
        """Fit the model without a part."""
        return self.afresh(self.parts.without(one.spec, part), one.point, one.noise_point)

    def with_more(self, one: Candidate, part: str) -> Candidate:
        """Look for more "jumps" or "outliers", with the narrow dips in α that mimic them filled."""
        spec, filled = one.spec, ndimage.grey_closing(one.point["u"], _NARROW, mode="nearest")
        stiffer = (one.point | {"u": filled + by * spec.spline.order} for by in _STIFFER[part])
        for point in stiffer:
            if part == "jumps":
                found = settle_jumps(spec, point, self.parts.least_jump)
            else:
                found = with_lone_outliers(spec, point)
            if len(np.setdiff1d(getattr(found, part).place, getattr(spec, part).place)):
                return self.settled(self.afresh(found, noise=one.noise_point))
        return one

    def settled(self, one: Candidate) -> Candidate:
        """Let any events and the hyperparameters answer each other, until the events stay."""
        for _ in range(_MOST_REFITS):
            spec = one.spec
            if has(spec, "jumps") and not spec.jumps.stated:
                spec = settle_jumps(spec, one.point, self.parts.least_jump)
            if has(spec, "outliers"):
                spec = settle_outliers(spec, one.point)
            if outline(spec) == outline(one.spec):
                break
            one = self.near(spec, one.point)
        return one

    def _consistent(self, mode: SpecMode) -> Candidate:
        """Give the noise its own curve's height, so that it cannot keep a peak which that lost.

        If the two never agree, the noise does without the height.
        """
        one = Candidate(mode)
        for _ in range(_MOST_HEIGHTS):
            if not isinstance(old := one.spec.noise, UnevenNoise):
                return one
            spec = self.parts.adding(one.spec, "varying", one)
            assert isinstance(spec.noise, UnevenNoise)
            change = spec.noise.log_size(one.point) - old.log_size(one.point)
            if old.height.any() and np.sqrt(np.mean(change**2)) < _AGREED:
                return one
            one = Candidate(mode_from(spec, one.point))
        return Candidate(mode_from(self.parts.adding(one.spec, "varying"), one.point))
