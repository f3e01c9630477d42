"""`fit_gp`: from a table of inputs and y to a fitted Gaussian process."""

from typing import Any, Literal

import numpy as np
import xarray as xr

from pm_multihyp.checks import check_choice
from pm_multihyp.fitting import small
from pm_multihyp.gp.inputs import read_table
from pm_multihyp.gp.model import HYPERPARAMETERS, JITTER, build_model, input_scales
from pm_multihyp.gp.result import GPFit
from pm_multihyp.gp.surface import GaussianSurface
from pm_multihyp.inference.climb import Summit, climb
from pm_multihyp.inference.density import Density
from pm_multihyp.inference.laplace import Normal
from pm_multihyp.threads import one_thread

_SCATTERED_STARTS, _QUIET_LOG_SIGMA = 4, -2.0
_REACH, _NO_GAIN = 15.0, 0.01
_MOST_COMPONENTS, _MOST_STORED = 200, 50_000_000


def fit_gp(
    x: Any,
    y: Any,
    *,
    data: Any = None,
    method: Literal["nuts", "evidence"] = "nuts",
    draws: int | None = None,
    chains: int = 4,
    random_seed: Any = None,
    progressbar: bool = True,
) -> GPFit:
    """Fit y as a smooth function of several inputs, and learn which of them matter.

    The covariance is squared-exponential, with one length scale an input, plus an unknown
    constant and constant noise.

    Parameters
    ----------
    x
        A DataFrame or dict of inputs, an array with one row a point, or a list of names of columns
        of ``data``. A row with a missing input or y is left out. Booleans, pandas categoricals and
        text are unordered categories, except that text which is all numbers is read as numbers.
    y, data
        As for `fit`.
    method
        "nuts" integrates the hyperparameters out. "evidence" (ML-II) plugs in their most probable
        value under the same priors, found from several starts.
    draws, chains, random_seed, progressbar
        As for `fit`.

    Returns
    -------
    GPFit

    Examples
    --------
    >>> x = np.random.default_rng(0).uniform(size=(60, 3))
    >>> y = np.random.default_rng(1).normal(np.sin(6 * x[:, 1]), 0.1)
    >>> mh.fit_gp(x, y, method="evidence").relevance["relevance"].idxmax()
    'x1'
    """
    check_choice("method", method, ("nuts", "evidence"))
    small.check_sampling(draws, chains)
    space, inputs, y = read_table(x, y, data)
    values, spread = y.to_numpy(), y.std(ddof=0)
    model = build_model(space, inputs, values)
    with one_thread():
        density = Density.of(model, {})
        best = _highest(density)
        samples, likelihood = density.describe(best.position[None, None])
        log_evidence, stats = likelihood.item(), xr.Dataset()
        faults = [] if best.converged else ["the climb did not settle"]
        if method == "nuts":
            density = Density.of(model, {name: at[0, 0] for name, at in samples.items()})
            normal = Normal.at_mode(density, None)
            run = small.sample_about(density, normal, draws, chains, random_seed, progressbar)
            (samples, stats, faults), log_evidence = run, normal.log_integral
    small.warn_of(faults)

    count = int(np.clip(_MOST_STORED // len(values) ** 2, 5, _MOST_COMPONENTS))
    flat = (np.exp(np.concatenate(samples[name])) for name in HYPERPARAMETERS)
    relevance, amplitude, sigma = (each[:: -(-len(each) // count)] for each in flat)
    rates, sigmas = relevance / input_scales(space, inputs), spread * np.sqrt(sigma**2 + JITTER)
    surface = GaussianSurface(space, inputs, values, rates, spread * amplitude, sigmas)
    log_evidence = float(log_evidence - len(values) * np.log(spread))
    trace = small.as_trace(model, samples, stats)
    return GPFit(method, str(y.name), not faults, log_evidence, trace, model, surface)


def _highest(density: Density) -> Summit:
    """Climb from long and short length scales, and from scattered ones; finish the best."""
    is_relevance = density.entries_of(["log_relevance"])
    is_sigma = density.entries_of(["log_sigma"])
    level = -np.log(is_relevance.sum()) / 2
    starts = [
        is_relevance * (level + up) - is_sigma * down for up, down in ((0, 1), (-1, 0.5), (1, 2))
    ]
    scatter = np.random.default_rng(0).standard_normal((_SCATTERED_STARTS, len(is_sigma)))
    # Left free, the noise would swallow a wiggly signal before its inputs were found.
    for start in np.where(is_sigma, _QUIET_LOG_SIGMA, starts[0] + scatter):
        starts.append(climb(density, start, reach=_REACH * ~is_sigma, tolerance=0.1).position)
    summits = [climb(density, start, reach=_REACH, tolerance=0.03) for start in starts]
    best = max(summits, key=lambda summit: summit.value)
    end = climb(density, best.position, reach=_REACH, tolerance=1e-4)
    # On exact data, rounding keeps the gradient from vanishing. So a fruitless climb counts too.
    again = climb(density, end.position, reach=_REACH, tolerance=1e-4)
    return again._replace(converged=again.converged or again.value - end.value < _NO_GAIN)
