"""Data sets simulated from a given curve, or from the prior of `fit`'s or a user's model."""

from dataclasses import astuple, dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm

from pm_multihyp.arrays import Floats
from pm_multihyp.checks import check_between
from pm_multihyp.data.intake import Observations
from pm_multihyp.fitting.parts import Parts
from pm_multihyp.internals.graphs import UNCOMPILED
from pm_multihyp.likelihoods.families import FAMILIES, Family
from pm_multihyp.likelihoods.links import IDENTITY, averaged
from pm_multihyp.model.correlation import draw_drift
from pm_multihyp.model.noise import InferredNoise
from pm_multihyp.model.options import Options
from pm_multihyp.model.pilot import RESOLUTION
from pm_multihyp.model.planning import Plan
from pm_multihyp.own.fit import find_curve
from pm_multihyp.own.piece import Piece
from pm_multihyp.results.posterior import PluggedIn

_LARGEST_COUNT = 1e5
_MODEL_OPTIONS = "family", "order", "noise", "prior", "terms"
# The sd of an outlier: in sds of the noise, or for counts on the link scale.
_OUTLIER_SDS, _OUTLIER_ON_LINK = 20.0, 2.5


class Replicate(NamedTuple):
    """One simulated data set, with the curve, on the data's scale, and the scalars behind it."""

    y: Floats
    truth: Floats
    scalars: dict[str, float]


@dataclass(frozen=True)
class Flaws:
    """How simulated noise departs from the family's own. See `calibrate` for each field."""

    correlation_length: Any = None
    correlated_share: float = 1.0
    outlier_rate: float = 0.0
    link_sigma: float = 0.0

    def __post_init__(self) -> None:
        for name, most in {"correlated_share": 1, "outlier_rate": 1, "link_sigma": np.inf}.items():
            if (value := getattr(self, name)) not in (0, most):
                check_between(name, value, 0, most)

    def draw(
        self, family: Family, curve: Floats, blank: Observations, rng: np.random.Generator
    ) -> Floats:
        """Return data about a curve on the link scale."""
        is_normal, share = family.link is IDENTITY, 0.0
        if is_normal and self.link_sigma:
            raise ValueError("link_sigma is for counts. Drop it, and give the noise as sigma.")
        if self.correlation_length is not None:
            if not (is_normal or self.link_sigma):
                raise ValueError("Counts need link_sigma to be correlated. Give the noise's sd.")
            length, share = (
                blank.axis.to_length("correlation_length", self.correlation_length),
                self.correlated_share,
            )
            check_between("correlation_length", length, 0)
            sd = family.sigma if is_normal else self.link_sigma
            curve = curve + sd * np.sqrt(share) * draw_drift(blank.x, length, rng)
        if self.link_sigma:
            curve = curve + self.link_sigma * np.sqrt(1 - share) * rng.standard_normal(len(curve))
        if self.outlier_rate:
            sd = _OUTLIER_SDS * family.sigma if is_normal else _OUTLIER_ON_LINK
            curve = curve + sd * rng.standard_normal(len(curve)) * (
                rng.random(len(curve)) < self.outlier_rate
            )
        own = replace(family, sigma=family.sigma * np.sqrt(1 - share)) if is_normal else family
        return np.asarray(own.draw(curve, rng))


def from_truth(
    blank: Observations,
    truth: Floats,
    family: str,
    tail: Any,
    flaws: Flaws,
    count: int,
    rng: np.random.Generator,
) -> list[Replicate]:
    """Draw data about a curve on the data's scale, with the blank data's noise and sizes."""
    kind = FAMILIES[family]
    if kind.link is IDENTITY and blank.sigma is None:
        raise ValueError("sigma is missing. Give the sd of the noise to add to the truth.")
    if kind.tail_name:
        check_between(f"tail, which family={family!r} needs,", tail, 0)
    low, high = kind.link.limits
    if not np.all((low <= truth) & (truth <= high)):
        raise ValueError(f"truth is on the data's scale, so it must lie from {low} to {high}.")
    curve = (averaged(kind.link, flaws.link_sigma) if flaws.link_sigma else kind.link).apply(truth)
    own = kind(1.0 if blank.size is None else blank.size, blank.sigma, tail)
    return [Replicate(flaws.draw(own, curve, blank, rng), truth, {}) for _ in range(count)]


def from_prior(
    blank: Observations, family: str, options: dict[str, Any], count: int, rng: np.random.Generator
) -> list[Replicate]:
    """Simulate from the model that `fit` would use with these options.

    The prior's tails reach curves too large to resolve beside the noise. Those data sets are
    drawn again, which depends on the data alone and so leaves calibration exact.
    """
    asked = Options.of(**{name: own for name, own in options.items() if name in _MODEL_OPTIONS})
    if asked.terms or asked.prior.monotone:
        raise ValueError("truth=None cannot simulate terms or a monotone curve. Give a truth.")
    prior, noise = asked.prior, asked.noise_wanted(blank.sigma is not None)
    plan = Plan(blank, prior, family)
    spec = plan.spec()
    inferred = spec.noise if isinstance(spec.noise, InferredNoise) else None
    scales = prior.amplitude and (prior.noise_scale or not inferred)
    stated = (
        asked.order != "auto"
        and "auto" not in astuple(noise)
        and not (noise.outliers or asked.seeks_jumps)
    )
    if not (scales and stated and prior.hyperprior and prior.boundary != "flat"):
        raise ValueError(
            "truth=None simulates from the prior, which must be proper and fixed in advance. Pass "
            "order=, prior=mh.SplinePrior(amplitude=..., noise_scale=...), and a noise= that has "
            'no outliers and leaves nothing to "auto".'
        )
    spec = Parts(plan, uneven=False).stated(spec, noise).of_order(int(asked.order))
    model, unsorted = spec.model(approximate=True), np.argsort(spec.readings.rows)
    draw = pm.compile([], model.free_RVs, mode=UNCOMPILED, random_seed=int(rng.integers(2**31)))
    size, largest = 1.0 if blank.size is None else blank.size[spec.readings.rows], _LARGEST_COUNT
    if spec.link is IDENTITY:
        largest = (inferred.pilot if inferred else np.exp(spec.noise.log_fixed.min())) / RESOLUTION
    replicates: list[Replicate] = []
    for _ in range(100 * count):
        point = {rv.name: value for rv, value in zip(model.free_RVs, draw(), strict=True)}
        chain, _, _, overdispersion, _ = spec.signal(point)
        own = spec.readings.family_at(point, size, np.exp(chain.log_sigma))
        states, signal = chain._replace(value=chain.value * np.nan).sample(rng)
        if overdispersion:
            signal = rng.normal(signal, np.sqrt(overdispersion))
        if np.isfinite(signal).all() and np.abs(y := own.draw(signal, rng)).max() < largest:
            scalars = {name: float(value) for name, value in point.items() if value.ndim == 0}
            truth = PluggedIn.at(spec, point).link.inverse(states[chain.node, 0])
            replicates.append(Replicate(y[unsorted], truth[unsorted], scalars))
        if len(replicates) == count:
            return replicates
    raise ValueError("prior's amplitude is too large beside the noise to simulate. Lower it.")


def built(build: Any, x: pd.Series, y: Any, curve: Any) -> Piece:
    """Return the curve of the model that a user's function builds. It gets numbers as arrays."""
    if not isinstance(model := build(x.to_numpy() if x.dtype.kind in "iuf" else x, y), pm.Model):
        raise ValueError("model must be a function from x and y to a pm.Model. Return the model.")
    return find_curve(model, curve)


def from_model(
    build: Any, x: pd.Series, curve: Any, count: int, rng: np.random.Generator
) -> list[Replicate]:
    """Simulate from the prior of a user's model, which must be the same whatever its data."""
    seed, alternating = int(rng.integers(2**31)), np.arange(len(x)) % 2
    (y, truth, variables), (other, _, _) = (
        built(build, x, blank, curve).simulate(count, seed)
        for blank in (alternating, np.ones(len(x), int))
    )
    if not np.allclose(y, other, rtol=1e-4):
        raise ValueError(
            "truth=None simulates from the prior, which must not depend on y. State a "
            "MarginalSpline's boundary, or an AdaptiveCurve's amplitude, and all else in advance."
        )
    scalars = {name: own for name, own in variables.items() if own.ndim == 1}
    return [
        Replicate(y[i], truth[i], {name: own[i] for name, own in scalars.items()})
        for i in range(count)
    ]
