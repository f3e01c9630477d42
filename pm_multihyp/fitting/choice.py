"""Choose the order, the noise model and the bins by ML-II fits, for every method to share."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pm_multihyp.arrays import SMALL_STEP, Integers
from pm_multihyp.fitting.starts import SpecMode, best_mode, mode_from
from pm_multihyp.kernel import ORDERS
from pm_multihyp.likelihoods.links import IDENTITY
from pm_multihyp.model.noise import InferredNoise, VaryingNoise
from pm_multihyp.model.options import Options
from pm_multihyp.model.planning import Plan
from pm_multihyp.model.readings import NormalReadings
from pm_multihyp.model.spec import Spec
from pm_multihyp.progress import Report
from pm_multihyp.results.posterior import PluggedIn

# How far, in posterior sds, finer bins may move the curve.
_POOLING_TOLERANCE = 0.02
# The nats by which varying noise must improve leave-one-out prediction.
_VARYING_GAIN = 3.0
# The evidence favours orders too low to predict well, so it only settles lopsided cases.
_EVIDENCE_WEIGHT = 0.1
# Leave-one-out scores are noisy by a nat or two, and wrongly taking order 1 costs most.
_HANDICAP = {1: 3.0, 2: 0.5}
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
        variance of that term over their posterior, and it is subtracted.
        """
        mode, (plugged_in, count) = self.mode, self.spec.held_out(self.mode.point)
        excess = 0.0
        for white in np.random.default_rng(0).standard_normal((_PROBES, len(mode.normal.mean))):
            nearby = mode.density.point_at(mode.normal.colour(SMALL_STEP * white))
            change = self.spec.held_out(nearby)[0] - plugged_in
            excess += float(np.sum(count * change**2)) / SMALL_STEP**2 / _PROBES
        return float(np.sum(count * plugged_in) - excess)

    @property
    def merit(self) -> float:
        """The score that chooses the order."""
        # Under flat ends the evidence cannot be compared across orders.
        weight = 0.0 if self.spec.spline.boundary == "flat" else _EVIDENCE_WEIGHT
        handicap = _HANDICAP.get(self.spec.spline.order, 0.0)
        return self.held_out + weight * self.mode.normal.log_integral - handicap

    @property
    def runs_off(self) -> bool:
        """Whether the data bound the curve on one side only, as a long run of zero counts does.

        A high order then swings so widely that NUTS keeps hitting that bound, and diverges.
        """
        if self.spec.link is IDENTITY:
            return False
        chain = self.spec.chain(self.mode.point)
        return bool(chain.moments().variance[chain.node, 0].max() > _WIDEST_SD**2)

    def gains_on(self, simpler: "Candidate") -> bool:
        """Whether this is both more probable and a clearly better predictor."""
        more_probable = self.mode.normal.log_integral > simpler.mode.normal.log_integral
        return more_probable and self.held_out > simpler.held_out + _VARYING_GAIN


def choose(plan: Plan, spec: Spec, options: Options, report: Report) -> SpecMode:
    """Return the mode of the model with the order and noise asked for, or found best.

    Pooled data are searched again on finer bins, until the winner has no use for finer ones.
    """
    while True:
        mode = _search(plan, spec, options, report).mode
        if (edges := _finer_edges(plan, mode)) is None:
            return replace(mode, density=mode.density.refined(mode.point))
        report(description="Pooling less where the curve bends")
        while edges is not None and (spec := plan.spec(edges)).readings.is_pooled:
            mode = mode_from(_like(mode.density.spec, plan, spec), mode.point)
            edges = _finer_edges(plan, mode)


def _like(model: Spec, plan: Plan, spec: Spec) -> Spec:
    """Return one of the plan's specs with the order and noise of the model."""
    spec = spec.of_order(model.spline.order)
    return plan.with_varying_noise(spec) if isinstance(model.noise, VaryingNoise) else spec


def _finer_edges(plan: Plan, mode: SpecMode) -> Integers | None:
    """Split the bins whose splitting moves the curve. Return None if there are none."""
    spec = mode.density.spec
    if not isinstance(spec.readings, NormalReadings) or spec.readings.scatter is None:
        return None
    edges = spec.readings.scatter.edges
    finer = _like(spec, plan, plan.spec(plan.sorted.split(edges, slice(None))))
    x = finer.spline.nodes[finer.readings.node]
    coarse, fine = (PluggedIn.at(own, mode.point).mixture(x) for own in (spec, finer))
    moved = x[np.abs(coarse.mean - fine.mean) > _POOLING_TOLERANCE * fine.sd]
    bins = np.searchsorted(plan.sorted.x[edges[:-1]], moved, "right") - 1
    chosen = np.convolve(np.bincount(bins, minlength=len(edges) - 1), np.ones(3), "same") > 0
    refined = plan.sorted.split(edges, chosen)
    return refined if len(refined) > len(edges) else None


def _search(plan: Plan, spec: Spec, options: Options, report: Report) -> Candidate:
    """Fit each candidate.

    Orders are compared mainly by leave-one-out prediction. The noise may vary only if that
    improves both this prediction and the evidence.
    """
    distinct, asked = len(np.unique(spec.readings.node)), options.order
    orders = [p for p in ORDERS if p < max(distinct - 1, 3)] if asked == "auto" else [int(asked)]
    if orders[-1] >= distinct:
        raise ValueError(f"order={asked} needs over {asked} distinct x. Use a lower order.")

    def steady(order: int) -> Candidate:
        report(description=f"Maximising the evidence at order {order}")
        return Candidate(best_mode(spec.of_order(order)))

    def varying(one: Candidate) -> Candidate:
        report(description=f"Letting the noise vary at order {one.spec.spline.order}")
        return Candidate(best_mode(plan.with_varying_noise(one.spec), near=one.mode.point))

    candidates = [steady(order) for order in orders]
    candidates = candidates[:2] + [one for one in candidates[2:] if not one.runs_off]
    best = _best_predictor(candidates)
    if not isinstance(spec.noise, InferredNoise) or options.noise == "constant":
        return best
    rival = varying(best)
    if options.noise == "auto":
        if not rival.gains_on(best):
            return best
        # The gain may come only from a better optimum of α, which constant noise could share.
        fair = Candidate(mode_from(best.spec, rival.mode.point))
        if not rival.gains_on(fair):
            return fair
    return _best_predictor([rival if one is best else varying(one) for one in candidates])


def _best_predictor(candidates: list[Candidate]) -> Candidate:
    return candidates[0] if len(candidates) == 1 else max(candidates, key=lambda one: one.merit)
