"""Data sets simulated from a given curve, or from the prior of `fit`'s own model."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm

from pm_multihyp.arrays import Floats
from pm_multihyp.checks import check_between
from pm_multihyp.data.intake import Observations
from pm_multihyp.likelihoods.families import FAMILIES
from pm_multihyp.likelihoods.links import IDENTITY
from pm_multihyp.model.noise import InferredNoise
from pm_multihyp.model.pilot import RESOLUTION
from pm_multihyp.model.planning import Plan
from pm_multihyp.model.prior import SplinePrior
from pm_multihyp.stacks import UNCOMPILED

_LARGEST_COUNT = 1e5


class Replicate(NamedTuple):
    """One simulated data set, with the curve, on the link scale, and the scalars behind it."""

    y: Floats
    curve: Floats
    scalars: dict[str, float]


def from_truth(
    blank: Observations, truth: Floats, family: str, tail: Any, count: int, rng: np.random.Generator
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
    curve = kind.link.apply(truth)
    own = kind(1.0 if blank.size is None else blank.size, blank.sigma, tail)
    return [Replicate(own.draw(curve, rng), curve, {}) for _ in range(count)]


def from_prior(
    blank: Observations, family: str, options: dict[str, Any], count: int, rng: np.random.Generator
) -> list[Replicate]:
    """Simulate from the model that `fit` would use with these options.

    The prior's tails reach curves too large to resolve beside the noise. Those data sets are
    drawn again, which depends on the data alone and so leaves calibration exact.
    """
    prior, order = options.get("prior") or SplinePrior(), options.get("order", "auto")
    plan = Plan(blank, prior, family)
    spec, noise = plan.spec(), options.get("noise", "auto")
    inferred = spec.noise if isinstance(spec.noise, InferredNoise) else None
    scales = prior.amplitude and (prior.noise_scale or not inferred)
    stated = order != "auto" and (noise != "auto" or not inferred)
    if not (scales and stated and prior.hyperprior and prior.boundary != "flat"):
        raise ValueError(
            "truth=None simulates from the prior, which must be proper and fixed in advance. Pass "
            "order=, noise= and prior=mh.SplinePrior(amplitude=..., noise_scale=...)."
        )
    spec = (plan.with_varying_noise(spec) if inferred and noise == "varying" else spec).of_order(
        order
    )
    model, unsorted = spec.model(approximate=True), np.argsort(spec.readings.rows)
    draw = pm.compile([], model.free_RVs, mode=UNCOMPILED, random_seed=int(rng.integers(2**31)))
    size, largest = 1.0 if blank.size is None else blank.size[spec.readings.rows], _LARGEST_COUNT
    if spec.link is IDENTITY:
        largest = (inferred.pilot if inferred else np.exp(spec.noise.log_fixed.min())) / RESOLUTION
    replicates: list[Replicate] = []
    for _ in range(100 * count):
        point = {rv.name: value for rv, value in zip(model.free_RVs, draw(), strict=True)}
        signal = spec.signal(point)
        own = spec.readings.family_at(point, size, np.exp(signal.log_sigma))
        curve = signal._replace(value=signal.value * np.nan).sample(rng)[1]
        if np.isfinite(curve).all() and np.abs(y := own.draw(curve, rng)).max() < largest:
            scalars = {name: float(value) for name, value in point.items() if value.ndim == 0}
            replicates.append(Replicate(y[unsorted], curve[unsorted], scalars))
        if len(replicates) == count:
            return replicates
    raise ValueError("prior's amplitude is too large beside the noise to simulate. Lower it.")
