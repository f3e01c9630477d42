"""`fit`: from x and y to a fitted curve."""

import time
import warnings
from typing import Any, Literal

import numpy as np
from numba.core.event import install_timer

from pm_multihyp.checks import ConvergenceWarning
from pm_multihyp.fitting import methods
from pm_multihyp.fitting.choice import choose
from pm_multihyp.fitting.options import DEFAULT_DRAWS, Options
from pm_multihyp.fitting.result import Fit
from pm_multihyp.kernel import ORDERS
from pm_multihyp.model.intake import Observations, read
from pm_multihyp.model.planning import Plan
from pm_multihyp.model.prior import SplinePrior
from pm_multihyp.progress import announce_compiling, progress
from pm_multihyp.results.record import Record
from pm_multihyp.seeds import generator_for, separate_seeds
from pm_multihyp.threads import one_thread

MAX_STORED = 200_000_000


def fit(
    x: Any,
    y: Any = None,
    *,
    data: Any = None,
    method: Literal["nuts", "laplace", "evidence"] = "nuts",
    family: str = "gaussian",
    order: int | Literal["auto"] = "auto",
    sigma: Any = None,
    noise: Literal["auto", "constant", "varying"] = "auto",
    exposure: Any = None,
    trials: Any = None,
    prior: SplinePrior = SplinePrior(),
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    target_accept: float | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
) -> Fit:
    """Fit a curve whose smoothness varies along x.

    Parameters
    ----------
    x, y
        One value a point, in any order, or names of columns of ``data``. x may be numbers, dates,
        periods or durations. A Series alone stands for both: its index is x. A missing y is a
        gap, and a row with no x is left out.
    data
        A DataFrame, Dataset or dict that holds the named columns.
    method
        What to do about the hyperparameters. "nuts" integrates them out. "evidence" plugs in
        their most probable values (ML-II). "laplace" widens ML-II's bands by a normal
        approximation. All three use the same model.
    family
        How y depends on the curve: "gaussian"; "student_t" if there are outliers; "poisson" or
        "negative_binomial" for counts, with a log link; "binomial" or "bernoulli", with a logit.
    order
        Which derivative is penalised, from 1 to 4; 2 gives cubic splines. "auto" takes the order
        that best predicts each point from the others.
    sigma
        The noise's standard deviation, if known: one number, one a point, or a column's name.
    noise
        Whether unknown noise is "constant" or "varying" along x. "auto" lets it vary only if both
        the evidence and prediction favour that.
    exposure, trials
        What each count's mean is proportional to, or how many binomial trials it comes from: one
        number, one a point, or a column's name.
    prior
        The basis, hyperprior and boundary; see `SplinePrior`.
    draws, tune, chains, target_accept
        As in ``pm.sample``. By default the chains are made as long as convergence needs, from 1,000
        up to 16,000 draws each. For the other methods, ``draws`` sets the size of ``idata``.
    random_seed
        Anything that ``numpy.random.default_rng`` takes.
    progressbar
        Whether to show progress.

    Returns
    -------
    Fit

    Raises
    ------
    ValueError
        For bad data or options, before anything compiles.

    Warns
    -----
    ConvergenceWarning
        If the fit has not converged.

    Examples
    --------
    >>> spike = mh.datasets.load("spike")
    >>> ml2 = mh.fit(spike.x, spike.y, method="evidence", progressbar=False)
    >>> list(ml2.predict([0.3, 0.5]).columns)
    ['x', 'mean', 'sd', 'lower', 'upper']
    """
    options = Options(method, order, noise, prior, draws, tune, chains, target_accept, family)
    observations = read(x, y, sigma, data, family, exposure=exposure, trials=trials)
    result = fit_observations(observations, options, random_seed, progressbar)
    if not result.converged:
        warnings.warn(result.record.verdict, ConvergenceWarning, stacklevel=2)
    return result


def fit_quietly(
    x: Any,
    y: Any,
    *,
    sigma: Any = None,
    exposure: Any = None,
    trials: Any = None,
    random_seed: Any = None,
    **options: Any,
) -> Fit:
    """Fit as `fit` does, for a study that reports progress and convergence itself.

    Muting `fit`'s warning instead would change the filters of every thread.
    """
    checked = Options(**options)
    observations = read(x, y, sigma, None, checked.family, exposure=exposure, trials=trials)
    return fit_observations(observations, checked, random_seed, progressbar=False)


def fit_observations(
    observations: Observations, options: Options, random_seed: Any, progressbar: bool
) -> Fit:
    """Fit data that have passed the intake."""
    started, [seed] = time.perf_counter(), separate_seeds(random_seed, 1)
    if observations.sigma is not None:
        given = "varying" if np.ptp(observations.sigma[observations.rows]) else "constant"
        if options.noise not in ("auto", given):
            raise ValueError(f"noise={options.noise!r}, but sigma gives {given} noise. Drop one.")
    plan = Plan(observations, options.prior, options.family)
    design = plan.first_design()
    rng = generator_for(design.y, seed)
    sampled = options.method == "nuts" and not design.is_gaussian
    a_draw = design.psi.shape[1] + sampled * len(design.y) * (ORDERS[-1] + 1)
    stored = options.chains * (options.draws or DEFAULT_DRAWS) * a_draw
    if stored > MAX_STORED:
        raise ValueError(
            f"draws × chains × sampled values is {stored:,}, over the limit of {MAX_STORED:,}. "
            "Ask for fewer draws, or use method='laplace'."
        )
    compiling: list[float] = []
    with (
        one_thread(),
        progress("Fitting", None, progressbar) as report,
        install_timer("numba:compiler_lock", compiling.append),
        announce_compiling(report),
    ):
        mode = choose(plan, design, options, report)
        if options.method == "nuts":
            from pm_multihyp.fitting.sampling import sample  # nutpie takes a second to import.

            outcome = sample(mode, observations, options, rng, report)
        elif options.method == "laplace":
            outcome = methods.spread(mode, options, seed)
        else:
            outcome = methods.plug_in(mode)
    record = Record(
        options.method,
        observations,
        outcome.posterior,
        outcome.stats,
        outcome.log_evidence,
        outcome.checks,
        outcome.faults,
        seconds=time.perf_counter() - started - sum(compiling),
        seed=int(rng.integers(2**31)),
    )
    return Fit(record, options, outcome.trace)
