"""The search over a model's structure, which changes one part at a time while that pays."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from pm_multihyp.fitting.candidate import Candidate, best_predictor, most_probable
from pm_multihyp.fitting.events import with_suspects
from pm_multihyp.fitting.fitter import Fitter
from pm_multihyp.fitting.parts import CONTINUOUS, has, outline
from pm_multihyp.fitting.starts import first_point
from pm_multihyp.model.spec import Spec
from pm_multihyp.model.wanted import Noise
from pm_multihyp.progress import Report

# The log prior odds against each continuous part. Events have priors of their own.
_PRICE = 3.0
_MOST_PASSES = 3
# A part is in doubt if its chance lies between these. Even an unlikely jump would move a band far.
_IN_DOUBT = {"correlated": (0.2, 0.8), "jumps": (0.05, 0.8)}


@dataclass(frozen=True)
class Search:
    """A choice among ``orders``, of each part of the noise that is "auto", and perhaps of jumps.

    Attributes
    ----------
    keeps_cycles
        Whether α may be held down for the sake of a faint cycle.
    log_odds
        Those of each part against its absence, when they were last weighed.
    by_order
        The fits at each order, by the rest of their outline.
    """

    fitter: Fitter
    orders: list[int]
    noise: Noise
    seeks_jumps: bool
    keeps_cycles: bool
    report: Report
    log_odds: dict[str, float] = field(default_factory=dict)
    by_order: dict[tuple[Any, ...], list[Candidate]] = field(default_factory=dict)

    def run(self, spec: Spec) -> Candidate:
        """Start from the plainest model that is allowed, and return the best one found.

        Parts are weighed at the most probable order: at a poor one, noise could pay by covering for
        the curve. The order that is returned is the one that predicts best.
        """
        self.by_order.clear()
        self.log_odds.clear()
        spec = self.fitter.parts.stated(spec, self.noise)
        spec = with_suspects(spec, first_point(spec)) if self.noise.outliers else spec
        orders = self._with_cycle_kept(self._each_order(spec))
        best, tried = _working(orders), dict[str, Any]()
        for _ in range(_MOST_PASSES):
            before = best
            for part in self._free_parts:
                if tried.get(part) != outline(best.spec):
                    self.report(description=f"Weighing up: {part}")
                    best = (self._toggled if part in CONTINUOUS else self._revised)(best, part)
                    tried[part] = outline(best.spec)
            if outline(best.spec) == outline(before.spec):
                orders = [best if one is before else one for one in orders]
                break
            best = _working(orders := self._each_order(best.spec, best))
        return self._with_unseen_noise(orders) or best_predictor(orders)

    def rival(self, best: Candidate) -> tuple[str, Candidate] | None:
        """Return any part that is in doubt, and the model that differs only in that."""
        doubtful = [
            part
            for part, (least, most) in _IN_DOUBT.items()
            if least < (chance := special.expit(self.log_odds.get(part, -np.inf))) < most
            and has(best.spec, part) == (chance > 0.5)
        ]
        if not doubtful:
            return None
        part = min(doubtful, key=lambda own: abs(self.log_odds[own]))
        if has(best.spec, part):
            return part, self.fitter.dropping(best, part)
        if part == "correlated":
            return part, self.fitter.adding(best, part)
        other = self.fitter.with_more(best, part)
        same_outliers = np.array_equal(other.spec.outliers.place, best.spec.outliers.place)
        return (part, other) if has(other.spec, part) and same_outliers else None

    @property
    def _free_parts(self) -> list[str]:
        free = self.fitter.parts.free(self.noise, self.orders[-1])
        return free + ["outliers"] * bool(self.noise.outliers) + ["jumps"] * self.seeks_jumps

    def _each_order(self, spec: Spec, known: Candidate | None = None) -> list[Candidate]:
        """Fit each order, but for that of a fit which is known."""
        noise, found = None if known is None else known.noise_point, []
        least = min(spec.terms.least_order if spec.terms else 1, self.orders[-1])
        for order in (own for own in self.orders if own >= least):
            self.report(description=f"Maximising the evidence at order {order}")
            if known and order == spec.spline.order:
                found.append(known)
                continue
            one = self.fitter.afresh(spec.of_order(order), noise=noise)
            if not found or order <= 2 or not one.runs_off:
                found.append(one)
        self.by_order[outline(spec)[1:]] = found
        return found

    def _with_cycle_kept(self, orders: list[Candidate]) -> list[Candidate]:
        """Hold α down for a cycle that every order leaves out, if that predicts better.

        A curve that is loose enough for a faint cycle could also make all the slower ones that the
        data lack. The evidence charges it for those, and so prefers to call the cycle noise.
        """
        if not (self.keeps_cycles and all(one.cycle_left for one in orders)):
            return orders
        best = best_predictor(orders)
        assert best.cycle_left
        spec = best.spec.keeping(best.cycle_left.period).of_order(self.orders[-1])
        kept = self.fitter.afresh(spec, noise=best.noise_point)
        return self._each_order(spec, kept) if kept.held_out > best.held_out + _PRICE else orders

    def _toggled(self, best: Candidate, part: str) -> Candidate:
        """Add or drop a continuous part of the noise, if that is better."""
        fuller, plainers = best, []
        if part == "varying" and best.is_at_floor:
            return best
        if not has(best.spec, part):
            fuller, plainers = self.fitter.settled(self.fitter.adding(best, part)), [best]
            if self._weigh(part, fuller, best) < 0:
                return best
        # The gain may come only from a better optimum of α, which the plainer model can share.
        plainers.append(
            self.fitter.near(self.fitter.parts.without(fuller.spec, part), fuller.point)
        )
        plainer = most_probable(plainers)
        return fuller if self._weigh(part, fuller, plainer) > 0 else plainer

    def _revised(self, best: Candidate, part: str) -> Candidate:
        """Revise the outliers or the jumps, or drop them all, if that is better."""
        best = self.fitter.settled(best)
        for _ in range(_MOST_PASSES):
            new = self.fitter.with_more(best, part)
            if outline(new.spec) == outline(best.spec):
                break
            if not has(new.spec, part) or self._weigh(part, new, best) < 0:
                break
            best = new
        if not has(best.spec, part) or getattr(self.noise, part, None) is True:
            return best
        plainer = self.fitter.dropping(best, part)
        return best if self._weigh(part, best, plainer) > 0 else plainer

    def _weigh(self, part: str, fuller: Candidate, plainer: Candidate) -> float:
        """Return the log odds for a part, and keep them.

        The evidence alone would let noise swallow a narrow peak or a cycle, for which α has to pay
        dearly. So a part must also predict better: if it is noise, than any order does without it.
        Outliers are exempt, since a curve that bends to them is told where they are for nothing.
        """
        gain = fuller.log_evidence - plainer.log_evidence
        log_odds = gain - _PRICE * (part in CONTINUOUS)
        if part != "outliers" and log_odds > -_PRICE:
            others = self.by_order.get(outline(plainer.spec)[1:], []) * (part in CONTINUOUS)
            predictive = fuller.held_out - max(one.held_out for one in (plainer, *others))
            log_odds = min(log_odds, predictive + _allowance(part, fuller, gain))
        self.log_odds[part] = log_odds
        return log_odds

    def _with_unseen_noise(self, orders: list[Candidate]) -> Candidate | None:
        """Try varying noise at a higher order, if the curve passes through the data somewhere."""
        best = most_probable(orders)
        higher = [one for one in orders if one.spec.spline.order > best.spec.spline.order]
        is_free = self.noise.varying == "auto" and not has(best.spec, "varying")
        if not (is_free and higher and best.passes_through) or best.is_at_floor:
            return None
        fuller = self.fitter.settled(self.fitter.adding(higher[0], "varying"))
        beats_all = fuller.merit > best_predictor(orders).merit + 3 * _PRICE
        if not (beats_all and self._weigh("varying", fuller, higher[0]) > 0):
            return None
        return best_predictor(self._each_order(fuller.spec, fuller))


def _working(orders: list[Candidate]) -> Candidate:
    """Return the most probable order, of those that have caught any cycle in the data."""
    best = most_probable(orders)
    if not (orders[1:] and best.cycle_left):
        return best
    return most_probable([one for one in orders if not one.cycle_left] or orders)


def _allowance(part: str, fuller: Candidate, gain: float) -> float:
    """Return the nats of prediction that a part is excused, given its gain in evidence."""
    if part == "jumps":
        # The evidence has charged for them already, and they help only the points beside them.
        return _PRICE + gain / 4
    if part != "correlated":
        return -_PRICE
    # A curve that follows the noise predicts nearly as well as the right model does.
    if not fuller.cycle_left:
        return gain / 4 - 1
    # And correlated noise predicts a faint cycle a little better than a curve through it does.
    return -1 - 0.01 * len(fuller.spec.readings.rows)
