"""The two quick ways to go on from the mode: stop there, or spread a normal about it."""

from dataclasses import dataclass, field

import numpy as np
import xarray as xr

from pm_multihyp.fitting.mode import Mode
from pm_multihyp.fitting.options import Options
from pm_multihyp.results.posterior import Posterior
from pm_multihyp.seeds import generator_for

_LAPLACE_DRAWS = 250


@dataclass(frozen=True)
class Outcome:
    """What a method found. ``trace`` is there only if the method needed it anyway."""

    posterior: Posterior
    stats: xr.Dataset
    log_evidence: float
    checks: dict[str, float] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    trace: xr.DataTree | None = None


def plug_in(mode: Mode) -> Outcome:
    """ML-II."""
    samples = {name: value[None, None] for name, value in mode.point.items()}
    log_evidence = float(mode.design.evidence(mode.point).log_evidence)
    stats = xr.Dataset({"log_evidence": (("chain", "draw"), [[log_evidence]])})
    return Outcome(Posterior(mode.design, samples), stats, log_evidence, {}, _faults(mode))


def spread(mode: Mode, options: Options, seed: int) -> Outcome:
    """Laplace's approximation, carried to the coefficients to first order so they are normal."""
    density, normal = mode.density, mode.normal
    shape = max(options.draws or 0, 1000), len(normal.mean)
    whites = np.random.default_rng(seed).standard_normal(shape)
    # Only their order depends on the data, so that a change of units leaves the bands as they are.
    kept = generator_for(mode.design.y, seed).permutation(whites[: options.draws or _LAPLACE_DRAWS])
    samples = {name: draws[None] for name, draws in mode.linearised(kept).items()}
    stats = xr.Dataset({"lp": (("chain", "draw"), -np.sum(kept**2, axis=1)[None] / 2)})
    checks = {"pareto_k": normal.pareto_k(density, whites)}
    posterior = Posterior(mode.design, samples, mode.point)
    return Outcome(posterior, stats, mode.normal.log_integral, checks, _faults(mode))


def _faults(mode: Mode) -> list[str]:
    return [] if mode.converged else ["the search for the evidence's maximum did not settle"]
