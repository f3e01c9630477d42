"""`fit`: from x and y to a fitted curve."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import joblib
import numpy as np
import pandas as pd

from pm_multihyp.arrays import Floats, Point
from pm_multihyp.data.intake import Observations
from pm_multihyp.fitting.blend import blend
from pm_multihyp.fitting.choice import choose
from pm_multihyp.fitting.curve import Fit
from pm_multihyp.fitting.redraw import with_own_events
from pm_multihyp.fitting.running import Clock
from pm_multihyp.fitting.starts import SpecMode
from pm_multihyp.inference.chains import sample_until_converged
from pm_multihyp.inference.estimate import Estimate, approximate, plug_in
from pm_multihyp.inference.sampling import Sampling, Settings
from pm_multihyp.kernel import ORDERS
from pm_multihyp.model.options import DEFAULT_DRAWS, Options, as_terms
from pm_multihyp.model.planning import Plan
from pm_multihyp.model.prior import SplinePrior
from pm_multihyp.model.spec import Spec
from pm_multihyp.model.wanted import Noise
from pm_multihyp.progress import Report
from pm_multihyp.results.posterior import PluggedIn, sampled
from pm_multihyp.results.record import Record
from pm_multihyp.results.trace import draw_curves
from pm_multihyp.seeds import generator_for, separate_seeds
from pm_multihyp.terms import Term

_DEFAULT_TUNE = 150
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
    noise: Noise | Literal["auto", "constant", "varying"] = "auto",
    exposure: Any = None,
    trials: Any = None,
    prior: SplinePrior = SplinePrior(),
    terms: Sequence[Term] = (),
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
        How y depends on the curve: "gaussian"; "student_t" for heavy tails; "poisson" or
        "negative_binomial" for counts, with a log link; "binomial" or "bernoulli", with a logit.
    order
        Which derivative is penalised, from 1 to 4; 2 gives cubic splines. "auto" takes the order,
        from 2 up, that best predicts the data at each x from the others.
    sigma
        The noise's standard deviation, if known: one number, one a point, or a column's name.
    noise
        "auto" finds whether the noise is correlated, has outliers, or varies in size. A `Noise`
        states any of these. "constant" and "varying" are independent and normal, as is a given
        ``sigma`` unless a `Noise` adds to it.
    exposure, trials
        What each count's mean is proportional to, or how many binomial trials it comes from: one
        number, one a point, or a column's name.
    prior
        The basis, hyperprior, boundary and jumps, or a closed or monotone curve; see `SplinePrior`.
    terms
        Covariates, seasons, smooths and subjects, from `pm_multihyp.terms`. They are added to the
        curve on the link scale, and read their columns from ``data``.
    draws, tune, chains, target_accept
        As in ``pm.sample``. By default the chains are made as long as convergence needs, from 500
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
    sampling = Sampling(draws, tune, chains, target_accept)
    options = Options(method, family, order, noise, prior, as_terms(terms), sampling)
    observations = options.read(x, y, sigma, data, exposure=exposure, trials=trials)
    result = fit_observations(observations, options, random_seed, progressbar)
    result._warn_unless_converged()
    return result


def fit_quietly(
    x: Any,
    y: Any,
    *,
    data: Any = None,
    sigma: Any = None,
    exposure: Any = None,
    trials: Any = None,
    random_seed: Any = None,
    **options: Any,
) -> Fit:
    """Fit as `fit` does, for a study that reports progress and convergence itself.

    Muting `fit`'s warning instead would change the filters of every thread.
    """
    checked = Options.of(**options)
    observations = checked.read(x, y, sigma, data, exposure=exposure, trials=trials)
    return fit_observations(observations, checked, random_seed, progressbar=False)


def fit_observations(
    observations: Observations, options: Options, random_seed: Any, progressbar: bool
) -> Fit:
    """Fit data that have passed the intake."""
    clock, [seed] = Clock(), separate_seeds(random_seed, 1)
    plan = Plan(observations, options.prior, options.family, options.terms)
    spec = plan.first_spec()
    _check(observations, options, spec)
    rng = generator_for(spec.readings.y, seed)
    [later_seed] = separate_seeds(rng, 1)
    with clock.running(progressbar) as report:

        def infer(mode: SpecMode) -> tuple[Spec, Estimate]:
            if options.method == "nuts":
                return _sample(mode, observations, options.sampling, later_seed, rng, report)
            if options.method == "evidence":
                return mode.density.spec, plug_in(mode)
            # The draws do not depend on the data, so a change of units leaves the bands alone.
            fixed = np.random.default_rng(seed)
            estimate = approximate(mode, options.sampling.draws, fixed, rng)
            inflation = PluggedIn.at(mode.density.spec, mode.point).inflation_by_sigma
            return mode.density.spec, replace(estimate, inflation=inflation)

        mode, doubt, rival = choose(plan, spec, options, report)
        spec, estimate = infer(mode)
        if options.method != "evidence":
            if doubt and rival:
                spec, estimate = blend(doubt, (spec, estimate), infer(rival))
            estimate = with_own_events(spec, estimate, np.random.default_rng(seed))
    rows = spec.readings.rows_of(spec.outliers.place)
    labels = pd.Index(rows) if observations.labels is None else observations.labels[rows]
    estimate = clock.stamp(estimate)
    return Fit(Record(observations, options, spec, estimate, later_seed, doubt, labels))


def _sample(
    mode: SpecMode,
    observations: Observations,
    sampling: Sampling,
    later_seed: int,
    rng: np.random.Generator,
    report: Report,
) -> tuple[Spec, Estimate]:
    """Run NUTS until the curve has converged, as well as the hyperparameters."""
    spec = mode.density.spec

    def curves_of(samples: Point) -> Floats:
        return draw_curves(observations, sampled(spec, samples), later_seed)

    usual = _usual_settings(spec)
    estimate, density = sample_until_converged(mode, sampling, usual, rng, report, curves_of)
    if spec.readings.is_exact:
        estimate = replace(estimate, stats=estimate.stats.rename(log_likelihood="log_evidence"))
    return density.spec, estimate


def _check(observations: Observations, options: Options, spec: Spec) -> None:
    """Refuse options that do not suit these data."""
    if observations.sigma is not None and isinstance(options.noise, str):
        given = "varying" if np.ptp(observations.sigma[observations.rows]) else "constant"
        if options.noise not in ("auto", given):
            raise ValueError(f"noise={options.noise!r}, but sigma gives {given} noise. Drop one.")
    samples_curve = options.method == "nuts" and not spec.readings.is_exact
    a_draw = spec.lengths["basis"] + samples_curve * spec.lengths["point"] * (ORDERS[-1] + 1)
    stored = options.sampling.chains * (options.sampling.draws or DEFAULT_DRAWS) * a_draw
    if stored > MAX_STORED:
        raise ValueError(
            f"draws × chains × sampled values is {stored:,}, over the limit of {MAX_STORED:,}. "
            "Ask for fewer draws, or use method='laplace'."
        )


def _usual_settings(spec: Spec) -> Settings:
    # Many dimensions keep the steps short by themselves; with few, long steps diverge.
    accept = float(np.interp(spec.lengths["basis"], [100, 800], [0.93, 0.8]))
    # Terms and closed curves take turns at the interpreter, which only large problems make up for.
    is_large = spec.lengths["node"] * (spec.spline.order + 2) > 1500
    threaded = is_large or not (spec.terms or spec.spline.closed)
    return Settings(DEFAULT_DRAWS, _DEFAULT_TUNE, accept, joblib.cpu_count() if threaded else 1)
