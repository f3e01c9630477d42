"""`fit_gp`: from a table of inputs and y to a fitted Gaussian process."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from pm_multihyp.checks import check_choice
from pm_multihyp.fitting.running import Clock
from pm_multihyp.gp.inputs import read_table
from pm_multihyp.gp.model import HYPERPARAMETERS, build_model
from pm_multihyp.gp.record import GPRecord
from pm_multihyp.gp.result import GPFit
from pm_multihyp.inference.chains import sample_until_converged
from pm_multihyp.inference.density import Density
from pm_multihyp.inference.estimate import plug_in
from pm_multihyp.inference.sampling import DENSE, Sampling
from pm_multihyp.inference.search import Guide, Mode, find_modes

_SCATTERED_STARTS, _QUIET_LOG_SIGMA = 4, -2.0
_REACH, _NO_GAIN = dict.fromkeys(HYPERPARAMETERS, 15.0), 0.01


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
    sampling, clock = Sampling(draws=draws, chains=chains), Clock()
    space, inputs, y = read_table(x, y, data)
    with clock.running(progressbar) as report:
        mode = _highest(Density.of(build_model(space, inputs, y.to_numpy()), {}))
        if method == "nuts":
            rng = np.random.default_rng(random_seed)
            estimate = sample_until_converged(mode, sampling, DENSE, rng, report).estimate
        else:
            estimate = plug_in(mode)
    in_own_units = estimate.log_evidence - len(y) * float(np.log(y.std(ddof=0)))
    estimate = replace(clock.stamp(estimate), log_evidence=in_own_units)
    result = GPFit(GPRecord(space, inputs, y.to_numpy(), str(y.name), estimate))
    result._warn_unless_converged()
    return result


def _highest(density: Density) -> Mode[Density]:
    """Climb from long and short length scales, and from scattered ones; finish the best."""
    is_relevance = density.entries_of(["log_relevance"])
    is_sigma = density.entries_of(["log_sigma"])
    level = -np.log(is_relevance.sum()) / 2
    starts = [
        is_relevance * (level + up) - is_sigma * down for up, down in ((0, 1), (-1, 0.5), (1, 2))
    ]
    scatter = np.random.default_rng(0).standard_normal((_SCATTERED_STARTS, len(is_sigma)))
    # Left free, the noise would swallow a wiggly signal before its inputs were found.
    quiet = np.where(is_sigma, _QUIET_LOG_SIGMA, starts[0] + scatter)
    held = find_modes(density, quiet, Guide(reach=_REACH | {"log_sigma": 0}, tolerance=0.1))
    starts += [mode.density.start for mode in held]
    rough = find_modes(density, starts, Guide(reach=_REACH, tolerance=0.03))[0]
    [end] = find_modes(density, [rough.density.start], fine := Guide(reach=_REACH, tolerance=1e-4))
    # On exact data, rounding keeps the gradient from vanishing. So a fruitless climb counts too.
    [again] = find_modes(density, [end.density.start], fine)
    return replace(again, converged=again.converged or again.height - end.height < _NO_GAIN)
