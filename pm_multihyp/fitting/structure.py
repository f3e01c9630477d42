"""The search over a model's structure, which changes one part at a time while that pays."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import ndimage

from pm_multihyp.arrays import Point
from pm_multihyp.fitting.bumps import loosened_at_bumps
from pm_multihyp.fitting.candidate import Candidate
from pm_multihyp.fitting.events import log_weight, settle_jumps, settle_outliers, with_suspects
from pm_multihyp.fitting.starts import SpecMode, _first_point, best_mode, mode_from
from pm_multihyp.model.events import Events
from pm_multihyp.model.noise import CountNoise, VaryingNoise
from pm_multihyp.model.pilot import local_noise
from pm_multihyp.model.planning import Plan
from pm_multihyp.model.spec import Spec
from pm_multihyp.model.wanted import Noise
from pm_multihyp.progress import Report
import os
DEBUG = os.environ.get("DBG")

# The log prior odds against each continuous part of the noise.
PRICE = 3.0
_MOST_PASSES, _MOST_REFITS = 3, 4


def parts_of(spec: Spec) -> dict[str, bool]:
    """Say which optional parts a model has."""
    return {
        "varying": isinstance(spec.noise, VaryingNoise),
        "correlated": spec.noise.correlation is not None,
        "overdispersed": isinstance(spec.noise, CountNoise) and spec.noise.overdispersed,
        "outliers": not spec.outliers.is_empty,
        "jumps": not spec.jumps.is_empty,
    }


def gain(fuller: Candidate, plainer: Candidate) -> float:
    """Return the log odds for a further part of the noise.

    The evidence alone would let noise swallow a narrow peak, for which α has to pay dearly. And
    prediction alone is nearly as good for a curve that follows the noise. So the lesser counts.
    """
    by_evidence = fuller.log_evidence - plainer.log_evidence
    if by_evidence < 0:
        return by_evidence - PRICE
    return min(by_evidence, fuller.held_out - plainer.held_out) - PRICE


@dataclass(frozen=True)
class Search:
    """What may be chosen: among ``orders``, each part of the noise that is "auto", and jumps."""

    plan: Plan
    orders: list[int]
    noise: Noise
    seeks_jumps: bool
    report: Report

    def run(self, spec: Spec) -> Candidate:
        """Start from the plainest model that is allowed, and return the best one found."""
        for part in ("varying", "correlated", "overdispersed"):
            spec = self._with(spec, part, True) if getattr(self.noise, part) is True else spec
        if self.noise.outliers:
            spec = with_suspects(spec, _first_point(spec))
        orders = self._each_order(spec)
        best, tried = _most_probable(orders), {}
        moves = [part for part in ("overdispersed", "varying", "correlated") if getattr(self.noise, part) == "auto"]
        moves += ["outliers"] * bool(self.noise.outliers) + ["jumps"] * self.seeks_jumps
        for _ in range(_MOST_PASSES):
            before = _outline(best.spec)
            for part in moves:
                if tried.get(part) != _outline(best.spec):
                    self.report(description=f"Trying other models: {part}")
                    best = self._with_events(best, part) if part in ("outliers", "jumps") else self._with_or_without(best, part)
                    tried[part] = _outline(best.spec)
            if _outline(best.spec)[1:] != _outline(orders[0].spec)[1:]:
                orders = self._each_order(best.spec, best)
            else:
                orders = [best if one.spec.spline.order == best.spec.spline.order else one for one in orders]
            if _outline((best := _most_probable(orders)).spec) == before:
                break
        chosen = _best_predictor(orders)
        higher = [one for one in orders if one.spec.spline.order > best.spec.spline.order]
        if higher and self.noise.varying == "auto" and not parts_of(best.spec)["varying"] and best.passes_through:
            rival = self._adding(higher[0], "varying")
            if gain(rival, higher[0]) > 0 and rival.merit > chosen.merit + PRICE:
                return _best_predictor(self._each_order(rival.spec, rival))
        return chosen

    def _each_order(self, spec: Spec, fitted: Candidate | None = None) -> list[Candidate]:
        """Fit each order, but for any that is already fitted."""
        noise, candidates = {} if fitted is None else self._noise_of(fitted), []
        for order in self.orders:
            self.report(description=f"Maximising the evidence at order {order}")
            if fitted is not None and order == spec.spline.order:
                candidates.append(fitted)
            elif not (one := self._thorough(best_mode(spec.of_order(order), noise=noise))).runs_off or order <= max(2, self.orders[0]):
                candidates.append(one)
        if DEBUG: print("order", [(*_outline(r.spec), round(r.log_evidence,1), round(r.merit,1)) for r in candidates])
        return candidates

    def _with_or_without(self, best: Candidate, part: str) -> Candidate:
        """Add or drop a continuous part of the noise, if that is better."""
        fuller, plainers = best, []
        if not parts_of(best.spec)[part]:
            fuller, plainers = self._adding(best, part), [best]
            if DEBUG: print(part, _outline(fuller.spec), round(fuller.log_evidence-best.log_evidence,1), round(fuller.held_out-best.held_out,1))
            if gain(fuller, best) < 0:
                return best
        # The gain may come only from a better optimum of α, which the plainer model can share.
        plainer = self._consistent(mode_from(self._with(fuller.spec, part, False), fuller.point))
        plainer = _most_probable([plainer, *plainers])
        if DEBUG: print(" -", part, _outline(plainer.spec), round(fuller.log_evidence-plainer.log_evidence,1), round(fuller.held_out-plainer.held_out,1))
        return fuller if gain(fuller, plainer) > 0 else plainer

    def _with_events(self, best: Candidate, part: str) -> Candidate:
        """Revise the outliers or the jumps, or drop them all, if that is better."""
        for _ in range(_MOST_PASSES):
            revised = self._settled(best, outliers=True) if part == "outliers" else self._with_more_jumps(best)
            if DEBUG: print(part, _outline(revised.spec), round(revised.log_evidence-best.log_evidence,1))
            if revised.log_evidence <= best.log_evidence or _outline(revised.spec) == _outline(best.spec):
                break
            best = revised
        if not parts_of(best.spec)[part]:
            return best
        without = best_mode(self._with(best.spec, part, False), best.point, self._noise_of(best))
        if DEBUG: print(" -", part, round(best.log_evidence-Candidate(without).log_evidence,1))
        return _most_probable([best, self._thorough(without)])

    def _adding(self, best: Candidate, part: str) -> Candidate:
        """Climb from the best model, and from a stiff curve that leaves the new noise more to do."""
        spec, noise = self._with(best.spec, part, True), self._noise_of(best)
        if part == "varying":
            spec = self.plan.with_varying_noise(spec, best.curve)
            chain, psi = best.spec.chain(best.point), spec.noise.variation.psi[spec.readings.node]
            local = local_noise(spec.spline.nodes[chain.node], chain.value) / np.exp(spec.readings.log_inflation)
            log_local = np.log(np.maximum(local, spec.noise.floor) / spec.noise.pilot).clip(-5, None)
            mass = psi.sum(axis=0)
            u = np.where(mass > 0, log_local @ psi / np.maximum(mass, 1e-9), log_local.mean())
            noise |= {"noise_u": u, "noise_level": u.mean(), "noise_log_scale": np.log(0.2 + u.std())}
        elif part == "correlated":
            noise |= {"correlation_log_ratio": np.array(1.5), "correlation_reach": np.array(0.0)}
            noise |= {name: noise[name] + 0.7 for name in ("noise_level", "noise_u") if name in noise}
        near = {"noise_power": np.array(0.4), "noise_log_base": np.array(-4.0)} | best.point
        rival = self._thorough(best_mode(spec, near, noise))
        return self._settled(rival, outliers=False)

    def _thorough(self, mode: SpecMode) -> Candidate:
        """Climb again with α loose at any bumps that the mode has missed, and keep the better."""
        one = self._consistent(mode)
        if (start := loosened_at_bumps(one.spec, one.point)) is None:
            return one
        return _best_predictor([one, self._consistent(mode_from(one.spec, start))])

    def _consistent(self, mode: SpecMode) -> Candidate:
        """Give varying noise its own curve's height, so that it cannot keep a peak the curve lost."""
        one = Candidate(mode)
        for _ in range(_MOST_REFITS * isinstance(one.spec.noise, VaryingNoise)):
            spec = self.plan.with_varying_noise(one.spec, one.curve)
            if np.abs(spec.noise.log_size(one.point) - one.spec.noise.log_size(one.point)).max() < 0.1 and one.spec.noise.height.any():
                break
            one = Candidate(mode_from(spec, one.point))
        return one

    def _with_more_jumps(self, best: Candidate) -> Candidate:
        """Look for jumps under stiffer α, with its narrow dips filled, since those mimic them."""
        spec, filled = best.spec, ndimage.grey_closing(best.point["u"], 25, mode="nearest")
        for stiffer in spec.spline.order * np.array([0.5, 2.0]):
            found = settle_jumps(spec, best.point | {"u": filled + stiffer}, self.plan.pilot.least_jump)
            if len(new := np.setdiff1d(found.jumps.place, spec.jumps.place)):
                return self._settled(self._thorough(best_mode(found, noise=self._noise_of(best))), outliers=False)
        return best

    def _settled(self, one: Candidate, outliers: bool) -> Candidate:
        """Let the events and the hyperparameters answer each other until the events stay."""
        for _ in range(_MOST_REFITS):
            spec = one.spec
            if not spec.jumps.is_empty and self.seeks_jumps:
                spec = settle_jumps(spec, one.point, self.plan.pilot.least_jump)
            if outliers or not spec.outliers.is_empty:
                spec = settle_outliers(spec, one.point)
            if _outline(spec) == _outline(one.spec):
                break
            one = self._consistent(mode_from(spec, one.point))
        return one

    def _with(self, spec: Spec, part: str, present: bool) -> Spec:
        if part == "varying":
            return (self.plan.with_varying_noise if present else self.plan.with_constant_noise)(spec)
        if part == "correlated":
            return self.plan.with_correlation(spec, present)
        if part == "overdispersed":
            return replace(spec, noise=replace(spec.noise, overdispersed=present))
        return replace(spec, **{part: Events(part[:-1])})

    @staticmethod
    def _noise_of(one: Candidate) -> Point:
        return {name: one.point[name] for name in one.spec.noise.start()}


def _most_probable(candidates: list[Candidate]) -> Candidate:
    return candidates[0] if len(candidates) == 1 else max(candidates, key=lambda one: one.log_evidence)


def _best_predictor(candidates: list[Candidate]) -> Candidate:
    return candidates[0] if len(candidates) == 1 else max(candidates, key=lambda one: one.merit)


def _outline(spec: Spec) -> tuple[Any, ...]:
    """Return what the search can change of a model."""
    parts = [part for part, present in list(parts_of(spec).items())[:3] if present]
    return spec.spline.order, parts, spec.jumps.place.tolist(), spec.outliers.place.tolist()
