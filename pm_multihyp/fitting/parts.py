"""The optional parts of a model, by name: how to add or drop each, and where its climb starts."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pm_multihyp.arrays import Point
from pm_multihyp.fitting.candidate import Candidate
from pm_multihyp.model.events import Events
from pm_multihyp.model.noise import CountNoise, VaryingNoise
from pm_multihyp.model.pilot import local_noise
from pm_multihyp.model.planning import Plan
from pm_multihyp.model.spec import Spec
from pm_multihyp.model.wanted import Noise

# The parts that have hyperparameters, in the order in which they are tried. The others are events.
CONTINUOUS = "richer terms", "overdispersed", "varying", "correlated"


def has(spec: Spec, part: str) -> bool:
    """Whether the model has this part."""
    return {
        "richer terms": bool(spec.terms and spec.terms.are_richer),
        "overdispersed": isinstance(spec.noise, CountNoise) and spec.noise.overdispersed,
        "varying": isinstance(spec.noise, VaryingNoise),
        "correlated": spec.noise.correlation is not None,
        "outliers": not spec.outliers.is_empty,
        "jumps": not spec.jumps.is_empty,
    }[part]


def outline(spec: Spec) -> tuple[Any, ...]:
    """Return all that a search can change of a model."""
    present = tuple(part for part in CONTINUOUS if has(spec, part))
    return spec.spline.order, present, tuple(spec.jumps.place), tuple(spec.outliers.place)


@dataclass(frozen=True)
class Parts:
    """Those of one plan's models. Varying noise is ``uneven``, or else changes gradually with x."""

    plan: Plan
    uneven: bool

    @property
    def least_jump(self) -> float:
        """The size under which a jump is not believed."""
        return self.plan.pilot.least_jump

    def free(self, noise: Noise, highest_order: int) -> list[str]:
        """Return the continuous parts to look for. Richer terms are a kind of correlated noise."""
        richer = noise.correlated and self.plan.richer_terms
        of_terms = ["richer terms"] * bool(richer and richer.least_order <= highest_order)
        return of_terms + [part for part in CONTINUOUS if getattr(noise, part, None) == "auto"]

    def stated(self, spec: Spec, noise: Noise) -> Spec:
        """Return the spec with each continuous part that the noise is said to have."""
        for part in CONTINUOUS:
            spec = self.adding(spec, part) if getattr(noise, part, None) is True else spec
        return spec

    def adding(self, spec: Spec, part: str, fitted: Candidate | None = None) -> Spec:
        """Return the spec with a continuous part. Uneven noise follows the curve that is fitted."""
        if part == "varying":
            curve = np.zeros(len(spec.spline.nodes)) if fitted is None else fitted.curve
            return self.plan.with_varying_noise(spec, curve if self.uneven else None)
        if part == "correlated":
            return self.plan.with_correlation(spec)
        if part == "richer terms":
            return self.plan.with_richer_terms(spec)
        return _overdispersed(spec, True)

    def without(self, spec: Spec, part: str) -> Spec:
        """Return the spec without a part."""
        if part == "varying":
            return self.plan.with_constant_noise(spec)
        if part == "correlated":
            return self.plan.with_correlation(spec, False)
        if part == "richer terms":
            return self.plan.with_richer_terms(spec, False)
        if part == "overdispersed":
            return _overdispersed(spec, False)
        if part == "jumps":
            return replace(spec, jumps=Events("jump"))
        return replace(spec, outliers=Events("outlier"))


def _overdispersed(spec: Spec, overdispersed: bool) -> Spec:
    assert isinstance(spec.noise, CountNoise)
    return replace(spec, noise=replace(spec.noise, overdispersed=overdispersed))


def starts(spec: Spec, like: Candidate, new_part: str) -> tuple[Point, Point]:
    """Return a similar model's point, and the noise for a climb that begins with a stiff curve."""
    near, noise = like.point, like.noise_point
    if new_part == "varying":
        near = {"noise_power": np.array(0.4)} | near
        noise |= _local_noise(spec, like)
    elif new_part == "correlated":
        # The correlated part starts at about the noise of one reading, which pooling has reduced.
        quieter = np.median(spec.readings.log_inflation) if spec.readings.is_pooled else 0.0
        near = _correlation(0.7 + quieter, reach=-1.0) | near
        noise |= _correlation(1.5 + quieter, reach=0.0)
        more = 0.7 * np.exp(2 * quieter)
        noise |= {name: noise[name] + more for name in ("noise_level", "noise_u") if name in noise}
    return near, noise


def _correlation(log_ratio: Any, reach: float) -> Point:
    return {"correlation_log_ratio": np.array(log_ratio), "correlation_reach": np.array(reach)}


def _local_noise(spec: Spec, like: Candidate) -> Point:
    """Start varying noise from local differences. A fit would have made a noisy stretch curve."""
    chain, noise = like.spec.chain(like.point).without_columns(), spec.noise
    assert isinstance(noise, VaryingNoise)
    local = local_noise(spec.spline.nodes[chain.node], chain.value) / np.exp(
        spec.readings.log_inflation
    )
    log_local, psi = np.log(np.maximum(local / noise.pilot, 0.01)), noise.variation.psi[chain.node]
    u = (log_local @ psi + 1e-3 * log_local.mean()) / (psi.sum(axis=0) + 1e-3)
    return {"noise_u": u, "noise_level": u.mean(), "noise_log_scale": np.log(0.2 + u.std())}
