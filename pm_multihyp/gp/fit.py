"""`fit_gp`: from a table of inputs and y to a fitted Gaussian process."""

from typing import Any, Literal

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy.stats import zscore

from pm_multihyp.arrays import Floats
from pm_multihyp.checks import check_choice
from pm_multihyp.fitting import small
from pm_multihyp.gp.result import GPFit
from pm_multihyp.gp.surface import GaussianSurface
from pm_multihyp.inference.climb import Summit, climb
from pm_multihyp.inference.density import Density
from pm_multihyp.inference.laplace import Normal
from pm_multihyp.model.axis import Axis, tidy
from pm_multihyp.model.columns import as_floats
from pm_multihyp.model.intake import line_up
from pm_multihyp.model.tables import read_columns
from pm_multihyp.results.space import Space
from pm_multihyp.threads import one_thread

MAX_POINTS, MAX_INPUTS = 3000, 100
# Added to the noise's variance, in units of y's, so that noise-free data can be fitted.
_JITTER = 1e-8
_HYPERPARAMETERS = "log_relevance", "log_amplitude", "log_sigma"
_SCATTERED_STARTS = 4
_REACH = 15.0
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

    The covariance is squared-exponential, with one length scale an input, plus constant noise.

    Parameters
    ----------
    x
        A DataFrame or dict of inputs, an array with one row a point, or a list of names of columns
        of ``data``. A row with a missing input or y is left out.
    y, data
        As for `fit`.
    method
        "nuts" integrates the hyperparameters out under weak priors. "evidence" maximises the
        evidence alone (ML-II), from several starts.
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
    space, inputs, y = _read(x, y, data)
    values, spread = y.to_numpy(), y.std(ddof=0)
    model = _build_model(space.names, zscore(inputs), zscore(values), with_priors=method == "nuts")
    with one_thread():
        density = Density.of(model, {})
        best = _highest(density)
        samples, stats = density.describe(best.position[None, None])[0], xr.Dataset()
        log_evidence, faults = best.value, [] if best.converged else ["the climb did not settle"]
        if method == "nuts":
            density = Density.of(model, {name: at[0, 0] for name, at in samples.items()})
            normal = Normal.at_mode(density, None)
            run = small.sample_about(density, normal, draws, chains, random_seed, progressbar)
            (samples, stats, faults), log_evidence = run, normal.log_integral
    small.warn_of(faults)

    count = int(np.clip(_MOST_STORED // len(values) ** 2, 5, _MOST_COMPONENTS))
    flat = (np.exp(np.concatenate(samples[name])) for name in _HYPERPARAMETERS)
    relevance, amplitude, sigma = (each[:: -(-len(each) // count)] for each in flat)
    scales = relevance / inputs.std(0), spread * amplitude, spread * np.sqrt(sigma**2 + _JITTER)
    surface = GaussianSurface(space, inputs, values, values.mean(), *scales)
    log_evidence = float(log_evidence - len(values) * np.log(spread))
    trace = small.as_trace(model, samples, stats)
    return GPFit(method, str(y.name), not faults, log_evidence, trace, model, surface)


def _build_model(names: list[str], x: Floats, y: Floats, with_priors: bool) -> pm.Model:
    def positive(name: str, mean: float, sd: float, dims: str | None = None) -> Any:
        log = pm.Normal(name, mean, sd, dims=dims) if with_priors else pm.Flat(name, dims=dims)
        return pm.math.exp(log)

    with pm.Model(coords={"input": names}, model=None) as model:
        # The more inputs there are, the less each is expected to matter.
        relevance = positive("log_relevance", -0.5 - np.log(len(names)) / 2, 1.75, dims="input")
        amplitude, sigma = positive("log_amplitude", 0, 1), positive("log_sigma", -1.5, 1.5)
        covariance = amplitude**2 * pm.gp.cov.ExpQuad(len(names), ls_inv=relevance)
        pm.gp.Marginal(cov_func=covariance).marginal_likelihood("y", x, y, sigma, jitter=_JITTER)
    return model


def _highest(density: Density) -> Summit:
    """Climb from long and short length scales, and from scattered ones; finish the best."""
    is_relevance = density.entries_of(["log_relevance"])
    is_sigma = density.entries_of(["log_sigma"])
    level = -np.log(is_relevance.sum()) / 2
    starts = [
        is_relevance * (level + up) - is_sigma * down for up, down in ((0, 1), (-1, 0.5), (1, 2))
    ]
    scatter = np.random.default_rng(0).standard_normal((_SCATTERED_STARTS, len(is_sigma)))
    summits = [
        climb(density, start, reach=_REACH, tolerance=0.03)
        for start in [*starts, *(starts[0] + scatter)]
    ]
    best = max(summits, key=lambda summit: summit.value)
    return climb(density, best.position, reach=_REACH, tolerance=1e-4)


def _read(x: Any, y: Any, data: Any) -> tuple[Space, Floats, pd.Series]:
    """Return the space, and the inputs and y of the complete rows."""
    given = read_columns("x", x, data)
    columns = line_up({f"x[{name!r}]": column for name, column in given.items()} | {"y": y}, data)
    y = columns.pop("y")
    if len(y) > MAX_POINTS or len(given) > MAX_INPUTS:
        raise ValueError(
            f"x is {len(y):,} by {len(given)}, over the limit of {MAX_POINTS:,} points by "
            f"{MAX_INPUTS} inputs. Fit a sample, or use mh.fit for one input."
        )
    series = [
        tidy(column).rename(name) for name, column in zip(given, columns.values(), strict=True)
    ]
    axes = [Axis.of(column) for column in series]
    table = np.array(
        [*(axis.to_numbers(c) for axis, c in zip(axes, series, strict=True)), as_floats(y)]
    ).T
    table = table[~np.isnan(table).any(axis=1)]
    for name, column in zip([*given, y.name], table.T, strict=True):
        if len(column) < 3 or not np.ptp(column):
            raise ValueError(
                f"'{name}' does not vary over 3 or more complete rows. Drop it, or add data."
            )
    inputs = table[:, :-1]
    space = Space(axes, np.array([inputs.min(0), inputs.max(0)]), named=True)
    return space, inputs, pd.Series(table[:, -1], name=y.name)
