"""Data sets drawn from the prior of `fit`'s own model."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
from pytensor.compile import Mode

from pm_multihyp.arrays import Floats
from pm_multihyp.distributions.recover import recover
from pm_multihyp.model.design import lay_out
from pm_multihyp.model.graph import Structure, build_model, model_data
from pm_multihyp.model.intake import read
from pm_multihyp.model.pilot import RESOLUTION
from pm_multihyp.model.prior import SplinePrior


class Replicate(NamedTuple):
    """One simulated data set, with the curve and any scalar hyperparameters behind it."""

    y: Floats
    truth: Floats
    scalars: dict[str, float]


def from_prior(
    x: Any, sigma: Any, options: dict[str, Any], count: int, rng: np.random.Generator
) -> list[Replicate]:
    """Simulate from the model that `fit` would use with these options.

    The prior's tails reach curves too large to resolve beside the noise. Those data sets are
    drawn again, which depends on the data alone and so leaves calibration exact.
    """
    prior, order = options.get("prior") or SplinePrior(), options.get("order", "auto")
    noise: Any = "known" if sigma is not None else options.get("noise", "auto")
    scales = prior.amplitude and (prior.noise_scale or sigma is not None)
    if not (scales and prior.hyperprior and prior.boundary != "flat") or "auto" in (order, noise):
        raise ValueError(
            "truth=None simulates from the prior, which must be proper and fixed in advance. Pass "
            "order=, noise= and prior=mh.SplinePrior(amplitude=..., noise_scale=...)."
        )
    design = lay_out(read(x, np.zeros(len(x)), sigma, None), prior)
    design, unsorted = replace(design, order=order, noise=noise), np.argsort(design.rows)
    model = build_model(Structure.of(design), model_data(design))
    draw = pm.compile(
        [], model.free_RVs, mode=Mode("py", "fast_compile"), random_seed=int(rng.integers(2**31))
    )
    replicates: list[Replicate] = []
    for _ in range(100 * count):
        point = {rv.name: value for rv, value in zip(model.free_RVs, draw(), strict=True)}
        chain = design.chain(point)
        with np.errstate(all="ignore"):
            curve, y, _ = recover(chain._replace(value=chain.value * np.nan), rng)
        if np.ptp(y) * RESOLUTION < design.pilot:
            scalars = {name: float(value) for name, value in point.items() if value.ndim == 0}
            replicates.append(Replicate(y[unsorted], curve[unsorted], scalars))
        if len(replicates) == count:
            return replicates
    raise ValueError("prior's amplitude is too large beside the noise to simulate. Lower it.")
