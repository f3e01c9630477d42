"""The search over a model's structure, which changes one part at a time while that pays."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import ndimage, special

from pm_multihyp.fitting import parts
from pm_multihyp.fitting.candidate import Candidate, best_predictor, most_probable
from pm_multihyp.fitting.events import settle_jumps, settle_outliers, with_suspects
from pm_multihyp.fitting.missed import leaves_cycle, starts_for_missed
from pm_multihyp.fitting.parts import CONTINUOUS, Parts
from pm_multihyp.fitting.starts import SpecMode, climbed, first_point, mode_from
from pm_multihyp.model.noise import UnevenNoise
from pm_multihyp.model.spec import Spec
from pm_multihyp.model.wanted import Noise
from pm_multihyp.progress import Report

# The log prior odds against each continuous part of the noise. Events have priors of their own.
_PRICE = 3.0
_MOST_PASSES, _MOST_REFITS = 3, 4


@dataclass(frozen=True)
class Search:
    """A choice among ``orders``, of each part of the noise that is "auto", and perhaps of jumps.

    Attributes
    ----------
    log_odds
        Those of each part against its absence, when they were last weighed.
    by_order
        The fits at each order, by the rest of their outline.
    """

    parts: Parts
    orders: list[int]
    noise: Noise
    seeks_jumps: bool
    report: Report
    log_odds: dict[str, float] = field(default_factory=dict)
    by_order: dict[tuple[Any, ...], list[Candidate]] = field(default_factory=dict)

    def run(self, spec: Spec) -> Candidate:
        """Start from the plainest model that is allowed, and return the best one found.

        Parts are weighed at the most probable order: at a poor one, noise could pay by covering for
        the curve. The order that is returned is the one that predicts best.
        """
        spec = self.parts.stated(spec, self.noise)
        self.by_order.clear()
        orders = self._each_order(
            with_suspects(spec, first_point(spec)) if self.noise.outliers else spec
        )
        best, tried = _working(orders), dict[str, Any]()
        for _ in range(_MOST_PASSES):
            before = best
            for part in self._free_parts:
                if tried.get(part) != parts.outline(best.spec):
                    self.report(description=f"Weighing up: {part}")
                    best = (self._toggled if part in CONTINUOUS else self._revised)(best, part)
                    tried[part] = parts.outline(best.spec)
            if parts.outline(best.spec) == parts.outline(before.spec):
                orders = [best if one is before else one for one in orders]
                break
            best = _working(orders := self._each_order(best.spec, best))
        return self._with_unseen_noise(orders) or best_predictor(orders)

    def rival(self, best: Candidate) -> tuple[str, Candidate] | None:
        """Return a part that is about as likely as not, and the model that differs only in that."""
        close = {part: abs(self.log_odds.get(part, np.inf)) for part in ("correlated", "jumps")}
        if close[part := min(close, key=close.__getitem__)] > special.logit(0.8):
            return None
        if parts.has(best.spec, part):
            return part, self._fitted(self.parts.without(best.spec, part), best)
        if part == "correlated":
            other = self._fitted(self.parts.adding(best.spec, part), best, part)
        else:
            other = self._with_more_jumps(best)
        same_outliers = np.array_equal(other.spec.outliers.place, best.spec.outliers.place)
        return (part, other) if parts.has(other.spec, part) and same_outliers else None

    @property
    def _free_parts(self) -> list[str]:
        free = [part for part in CONTINUOUS if getattr(self.noise, part) == "auto"]
        return free + ["outliers"] * bool(self.noise.outliers) + ["jumps"] * self.seeks_jumps

    def _each_order(self, spec: Spec, known: Candidate | None = None) -> list[Candidate]:
        """Fit each order, but for that of a fit which is known."""
        noise, found = None if known is None else known.noise_point, []
        for order in self.orders:
            self.report(description=f"Maximising the evidence at order {order}")
            is_known = known is not None and order == spec.spline.order
            one = known if is_known else self._thorough(climbed(spec.of_order(order), noise=noise))
            if is_known or order <= max(2, self.orders[0]) or not one.runs_off:
                found.append(one)
        self.by_order[parts.outline(spec)[1:]] = found
        return found

    def _toggled(self, best: Candidate, part: str) -> Candidate:
        """Add or drop a continuous part of the noise, if that is better."""
        fuller, plainers = best, []
        if not parts.has(best.spec, part):
            fuller, plainers = self._adding(best, part), [best]
            if self._weigh(part, fuller, best) < 0:
                return self._with_both(fuller, best) if part == "varying" else best
        # The gain may come only from a better optimum of α, which the plainer model can share.
        mode = mode_from(self.parts.without(fuller.spec, part), fuller.point)
        plainer = most_probable([self._consistent(mode), *plainers])
        return fuller if self._weigh(part, fuller, plainer) > 0 else plainer

    def _with_both(self, varying: Candidate, best: Candidate) -> Candidate:
        """Add correlation to varying noise that is probable, but predicts poorly without it."""
        is_free = self.noise.correlated == "auto" and not parts.has(best.spec, "correlated")
        if not is_free or varying.log_evidence < best.log_evidence + 2 * _PRICE:
            return best
        both = self._adding(varying, "correlated")
        return both if self._weigh("correlated", both, best) > _PRICE else best

    def _adding(self, one: Candidate, part: str) -> Candidate:
        return self._settled(self._fitted(self.parts.adding(one.spec, part, one), one, part))

    def _revised(self, best: Candidate, part: str) -> Candidate:
        """Revise the outliers or the jumps, or drop them all, if that is better."""
        for _ in range(_MOST_PASSES):
            new = (
                self._settled(best, outliers=True)
                if part == "outliers"
                else self._with_more_jumps(best)
            )
            if parts.outline(new.spec) == parts.outline(best.spec):
                break
            if not parts.has(best.spec, part):
                if not parts.has(new.spec, part) or self._weigh(part, new, best) < 0:
                    return best
            elif new.log_evidence < best.log_evidence:
                break
            best = new
        if not parts.has(best.spec, part):
            return best
        plainer = self._fitted(self.parts.without(best.spec, part), best)
        return best if self._weigh(part, best, plainer) > 0 else plainer

    def _weigh(self, part: str, fuller: Candidate, plainer: Candidate) -> float:
        """Return the log odds for a part, and keep them.

        The evidence alone would let noise swallow a narrow peak or a cycle, for which α has to pay
        dearly. So a part must also predict better; for correlation, than any order does without it.
        """
        gain = fuller.log_evidence - plainer.log_evidence
        log_odds = gain - _PRICE * (part in CONTINUOUS)
        if log_odds > -_PRICE:
            others = self.by_order.get(parts.outline(plainer.spec)[1:], [])
            plainers = [plainer, *others * (part == "correlated")]
            predictive = fuller.held_out - max(one.held_out for one in plainers)
            log_odds = min(log_odds, predictive + _allowance(part, fuller, gain))
        self.log_odds[part] = log_odds
        return log_odds

    def _with_unseen_noise(self, orders: list[Candidate]) -> Candidate | None:
        """Try varying noise at a higher order, if the curve passes through the data somewhere."""
        best = most_probable(orders)
        higher = [one for one in orders if one.spec.spline.order > best.spec.spline.order]
        is_free = self.noise.varying == "auto" and not parts.has(best.spec, "varying")
        if not (is_free and higher and best.passes_through):
            return None
        plainer = higher[0]
        fuller = self._adding(plainer, "varying")
        beats_all = fuller.merit > best_predictor(orders).merit + 3 * _PRICE
        if not (beats_all and self._weigh("varying", fuller, plainer) > 0):
            return None
        return best_predictor(self._each_order(fuller.spec, fuller))

    def _with_more_jumps(self, best: Candidate) -> Candidate:
        """Look for jumps under a stiffer α with its narrow dips filled, since those mimic them."""
        spec, point = best.spec, best.point
        filled = ndimage.grey_closing(point["u"], 25, mode="nearest")
        for stiffer in spec.spline.order * np.array([0.5, 2.0]):
            found = settle_jumps(spec, point | {"u": filled + stiffer}, self.parts.least_jump)
            if len(np.setdiff1d(found.jumps.place, spec.jumps.place)):
                return self._settled(self._thorough(climbed(found, noise=best.noise_point)))
        return best

    def _settled(self, one: Candidate, outliers: bool = False) -> Candidate:
        """Let the events and the hyperparameters answer each other, until the events stay.

        Outliers are revised only if there are some, or if that is asked for.
        """
        for _ in range(_MOST_REFITS):
            spec = one.spec
            if self.seeks_jumps and parts.has(spec, "jumps"):
                spec = settle_jumps(spec, one.point, self.parts.least_jump)
            if outliers or parts.has(spec, "outliers"):
                spec = settle_outliers(spec, one.point)
            if parts.outline(spec) == parts.outline(one.spec):
                break
            one = self._consistent(mode_from(spec, one.point))
        return one

    def _fitted(self, spec: Spec, like: Candidate, new_part: str = "") -> Candidate:
        """Climb from a similar model, and from one α, which leaves any new part more to do."""
        near, noise = parts.starts(spec, like, new_part)
        return self._thorough(climbed(spec, near, noise))

    def _thorough(self, modes: list[SpecMode]) -> Candidate:
        """Climb again for any bumps or cycle that the best mode missed, and keep the best."""
        # Under uneven noise, a mode can be the highest only by a height that it no longer has.
        is_uneven = isinstance(modes[0].density.spec.noise, UnevenNoise)
        one = most_probable(
            [self._consistent(mode) for mode in (modes if is_uneven else modes[:1])]
        )
        starts = starts_for_missed(one.spec, one.point)
        return best_predictor(
            [one, *(self._consistent(mode_from(one.spec, own)) for own in starts)]
        )

    def _consistent(self, mode: SpecMode) -> Candidate:
        """Give the noise its own curve's height, so that it cannot keep a peak which that lost."""
        one = Candidate(mode)
        if not isinstance(one.spec.noise, UnevenNoise):
            return one
        for _ in range(_MOST_REFITS + 2):
            old, spec = one.spec.noise, self.parts.adding(one.spec, "varying", one)
            change = spec.noise.log_size(one.point) - old.log_size(one.point)
            if old.height.any() and np.sqrt(np.mean(change**2)) < 0.05:
                return one
            one = Candidate(mode_from(spec, one.point))
        return Candidate(mode_from(self.parts.adding(one.spec, "varying"), one.point))


def _working(orders: list[Candidate]) -> Candidate:
    """Return the most probable order, of those that have caught any cycle in the data."""
    best = most_probable(orders)
    if not (orders[1:] and leaves_cycle(best.spec, best.point)):
        return best
    return most_probable([one for one in orders if not leaves_cycle(one.spec, one.point)] or orders)


def _allowance(part: str, fuller: Candidate, gain: float) -> float:
    """Return the nats of prediction that a part is excused, given its gain in evidence."""
    if part not in CONTINUOUS:
        # The evidence has charged for events already, and they help only the points beside them.
        return _PRICE + gain * (0.75 if part == "outliers" else 0.25)
    if part != "correlated":
        return -_PRICE
    # A curve that follows the noise predicts nearly as well as the right model does.
    return -1.0 if leaves_cycle(fuller.spec, fuller.point) else gain / 4 - 1
