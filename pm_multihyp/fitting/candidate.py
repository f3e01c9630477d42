"""One model at its mode, and the scores by which models are compared."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pm_multihyp.arrays import SMALL_STEP, Floats, Point
from pm_multihyp.fitting.events import log_weight
from pm_multihyp.fitting.starts import SpecMode
from pm_multihyp.kernel.chain import Moments
from pm_multihyp.likelihoods.links import IDENTITY
from pm_multihyp.model.cycles import Cycle, cycle_left
from pm_multihyp.model.noise import ConstantNoise
from pm_multihyp.model.spec import Spec
from pm_multihyp.results.posterior import PluggedIn

# The evidence favours orders too low to predict well, so it only settles lopsided cases.
_EVIDENCE_WEIGHT = 0.1
# Leave-one-out scores are noisy by a nat or two, and wrongly taking order 1 costs most.
_HANDICAP = {1: 3.0, 2: 0.5}
# The nats for each fault of a high order, and the fewest parameters beside its polynomial.
_UNSOUND, _COLLAPSED = 3.5, 2.0
_WIDEST_SD = 10.0
_PROBES = 48


@dataclass(frozen=True)
class Candidate:
    """One model at its mode, with the scores by which models are compared."""

    mode: SpecMode

    @property
    def spec(self) -> Spec:
        """The model."""
        return self.mode.density.spec

    @cached_property
    def held_out(self) -> float:
        """The sum of log p(yᵢ | other data).

        The hyperparameters have seen each yᵢ, which flatters it. To first order the excess is the
        variance of that term over their posterior, and it is subtracted. Each outlier is charged
        for having been known to be one.
        """
        mode, (plugged_in, count) = self.mode, self.spec.held_out(self.mode.point)
        held, excess = self.spec.with_terms_held(mode.point), 0.0
        at_mode = plugged_in if held is self.spec else held.held_out(mode.point)[0]
        for white in np.random.default_rng(0).standard_normal((_PROBES, len(mode.normal.mean))):
            nearby = mode.density.point_at(mode.normal.colour(SMALL_STEP * white))
            change = held.held_out(nearby)[0] - at_mode
            excess += float(np.sum(count * change**2)) / SMALL_STEP**2 / _PROBES
        return float(np.sum(count * plugged_in) - excess + self._outliers_weight)

    @cached_property
    def merit(self) -> float:
        """The score that chooses the order."""
        # Under flat ends the evidence cannot be compared across orders.
        weight = 0.0 if self.spec.spline.boundary == "flat" else _EVIDENCE_WEIGHT
        handicap = _HANDICAP.get(self.spec.spline.order, 0.0) + self._unsoundness
        return self.held_out + weight * self.mode.normal.log_integral - handicap

    @property
    def _unsoundness(self) -> float:
        """The handicap of a high order for faults that no left-out point can show.

        It may have collapsed onto its polynomial, and then its band ignores all bias. Or it may
        swing further between the x than the data do, for which each replicate counts against it.
        """
        spline, node = self.spec.spline, self.spec.readings.node
        if spline.order <= 2 or not spline.continuous:
            return 0.0
        posterior = PluggedIn.at(self.spec, self.point)
        beside = posterior.effective_parameters - spline.order - len(self.spec.jumps.place)
        widest = np.sqrt(self._moments.variance[:, 0].max())
        swings = widest > spline.amplitude * (1 if self.spec.link is IDENTITY else 3)
        return _UNSOUND * float((beside < _COLLAPSED) + swings * len(node) / len(np.unique(node)))

    @property
    def runs_off(self) -> bool:
        """Whether the data bound the curve on one side only, as a long run of zero counts does.

        A high order then swings so widely that NUTS keeps hitting that bound, and diverges.
        """
        if self.spec.link is IDENTITY:
            return False
        return bool(self._moments.variance[self.spec.readings.node, 0].max() > _WIDEST_SD**2)

    @property
    def point(self) -> Point:
        """Its hyperparameters."""
        return self.mode.point

    @property
    def curve(self) -> Floats:
        """The curve's mean at the nodes."""
        return self._moments.mean[:, 0]

    @cached_property
    def log_evidence(self) -> float:
        """That of the model, times the prior odds of its events."""
        if not np.isfinite(self.mode.height):
            return -np.inf
        jumps_weight = log_weight(self.spec.jumps, self.spec, self.point)
        return self.mode.normal.log_integral + jumps_weight + self._outliers_weight

    @cached_property
    def cycle_left(self) -> Cycle | None:
        """Any regular cycle that the data have and the curve has not."""
        return cycle_left(self.spec, self.spec.chain(self.point))

    @property
    def passes_through(self) -> bool:
        """Whether the curve is anywhere so loose that the noise there cannot be seen."""
        return bool(self._moments.leverage.max() > 0.7)

    @property
    def is_at_floor(self) -> bool:
        """Whether the noise is about as small as it may be, so that it has no room to vary."""
        noise = self.spec.noise
        return isinstance(noise, ConstantNoise) and bool(
            noise.pilot * np.exp(noise.log_size(self.point)) < noise.floor / 2
        )

    @property
    def noise_point(self) -> Point:
        """The hyperparameters of its noise and any terms, which suit any order."""
        names = *self.spec.noise.start(), *(self.spec.terms.priors if self.spec.terms else ())
        return {name: self.point[name] for name in names}

    @cached_property
    def _moments(self) -> Moments:
        return self.spec.chain(self.point).moments()

    @cached_property
    def _outliers_weight(self) -> float:
        return log_weight(self.spec.outliers, self.spec, self.point)


def most_probable(candidates: list[Candidate]) -> Candidate:
    """Return the one with the highest evidence."""
    return max(candidates, key=lambda one: one.log_evidence) if candidates[1:] else candidates[0]


def best_predictor(candidates: list[Candidate]) -> Candidate:
    """Return the one with the highest merit."""
    return max(candidates, key=lambda one: one.merit) if candidates[1:] else candidates[0]
