"""NUTS on a `Density`, by nutpie."""

from typing import NamedTuple

import joblib
import numpy as np
import nutpie
import xarray as xr
from nutpie.compiled_pyfunc import from_pyfunc

from pm_multihyp.arrays import Floats
from pm_multihyp.inference.density import Density
from pm_multihyp.inference.laplace import Normal
from pm_multihyp.progress import Report
from pm_multihyp.stacks import as_datatree, watching_draws


class Settings(NamedTuple):
    """The sampler's options, named as in ``pm.sample``."""

    draws: int
    tune: int
    chains: int
    target_accept: float


def sample(
    density: Density,
    normal: Normal,
    settings: Settings,
    threaded: bool,
    rng: np.random.Generator,
    report: Report,
) -> tuple[Floats, xr.Dataset]:
    """Return flat draws, (chain, draw, entry), and the sampler's statistics.

    Chains run in the coordinates that make ``normal`` standard, and start around its mean. That
    removes correlations which nutpie's diagonal metric cannot.
    """
    start, index, root = normal.mean, normal.coupled, normal.root

    def log_density(white: Floats) -> tuple[float, Floats]:
        value, gradient = density(normal.colour(white))
        gradient[index] = gradient[index].dot(root)
        return value, gradient

    target = from_pyfunc(
        len(start),
        make_logp_fn=lambda: log_density,
        make_expand_fn=lambda *_: lambda white: {"flat": normal.colour(white)},
        expanded_dtypes=[np.dtype(float)],
        expanded_shapes=[start.shape],
        expanded_names=["flat"],
        make_initial_point_fn=lambda seed: np.random.default_rng(seed).uniform(-1, 1, len(start)),
    )
    total = settings.chains * (settings.tune + settings.draws)
    sampler = nutpie.sample(
        target,
        **settings._asdict(),
        cores=min(settings.chains, joblib.cpu_count()) if threaded else 1,
        seed=int(rng.integers(2**63)),
        save_warmup=False,
        progress_bar=False,
        blocking=False,
        **watching_draws(lambda done: report(total=total, completed=done)),
    )
    try:
        trace = as_datatree(sampler.wait())
    except KeyboardInterrupt:
        # Left to itself, nutpie would return the unfinished chains as if they were a result.
        sampler.cancel()
        raise
    return trace["posterior"]["flat"].to_numpy(), trace["sample_stats"].to_dataset()
