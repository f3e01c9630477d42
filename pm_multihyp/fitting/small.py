"""NUTS for the small, dense models beside the spline, for which compiling would not pay."""

import warnings
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from arviz_base import from_dict

from pm_multihyp.arrays import Point
from pm_multihyp.checks import ConvergenceWarning, check_count
from pm_multihyp.fitting.options import MAX_DRAWS
from pm_multihyp.inference import nuts
from pm_multihyp.inference.density import Density
from pm_multihyp.inference.laplace import Normal
from pm_multihyp.progress import progress
from pm_multihyp.results.diagnostics import Diagnostics

_FIRST_DRAWS, _MOST_DRAWS = 500, 4000


def check_sampling(draws: int | None, chains: int) -> None:
    """Refuse impossible numbers of draws and chains."""
    check_count("draws", _FIRST_DRAWS if draws is None else draws, 10, MAX_DRAWS)
    check_count("chains", chains, 1, 1000)


def sample_about(
    density: Density, normal: Normal, draws: int | None, chains: int, seed: Any, progressbar: bool
) -> tuple[Point, xr.Dataset, list[str]]:
    """Return draws, statistics and faults. Without ``draws``, chains run until they converge."""
    rng, settings = np.random.default_rng(seed), nuts.Settings(draws or _FIRST_DRAWS, 200, 0.9)
    flats = np.array([[normal.colour(w)] for w in rng.uniform(-1, 1, (chains, len(normal.mean)))])
    kept: list[tuple[Any, xr.Dataset]] = []
    with progress("Sampling", None, progressbar) as report:
        while True:
            kept.append(nuts.sample(density, normal, flats[:, -1], settings, rng, report))
            flats, stats = np.hstack([f for f, _ in kept]), xr.concat([s for _, s in kept], "draw")
            found = Diagnostics.of(np.moveaxis(flats, -1, 0), float(stats["diverging"].mean()))
            if draws or not found.faults or flats.shape[1] >= _MOST_DRAWS:
                return density.describe(flats)[0], stats, found.faults
            settings = nuts.Settings(flats.shape[1], 100, 0.98 if found.diverging else 0.9)


def as_trace(model: pm.Model, samples: Point, stats: xr.Dataset) -> xr.DataTree:
    """Return the draws with the model's dimensions, for ArviZ."""
    groups = {
        "posterior": samples,
        "sample_stats": {str(k): v.to_numpy() for k, v in stats.items()},
    }
    dims = {name: list(own) for name, own in model.named_vars_to_dims.items()}
    trace: xr.DataTree = from_dict(
        groups, dims=dims, coords={k: list(v) for k, v in model.coords.items()}
    )
    return trace


def warn_of(faults: list[str]) -> None:
    """Warn the caller's caller if a fit has not converged."""
    if faults:
        message = f"The fit has NOT converged: {'; '.join(faults)}."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
