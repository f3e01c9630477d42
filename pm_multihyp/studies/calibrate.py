"""Fit many simulated data sets by several methods, and see whose bands hold the truth."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from matplotlib.figure import Figure
from scipy import stats

from pm_multihyp.arrays import Floats
from pm_multihyp.checks import check_between, check_choice, check_count
from pm_multihyp.data.intake import Observations, read
from pm_multihyp.fitting.fit import fit_quietly
from pm_multihyp.inference.estimate import METHOD_NAMES
from pm_multihyp.inference.sampling import Sampling
from pm_multihyp.likelihoods.families import FAMILIES
from pm_multihyp.likelihoods.links import IDENTITY
from pm_multihyp.model.options import METHODS
from pm_multihyp.model.wanted import Noise
from pm_multihyp.own.fit import fit_piece
from pm_multihyp.own.spec import variables_in
from pm_multihyp.results import drawing
from pm_multihyp.results.summary import Summary
from pm_multihyp.studies.parallel import run_all
from pm_multihyp.studies.scores import read_truth, score
from pm_multihyp.studies.simulate import Flaws, Replicate, built, from_model, from_prior, from_truth


@dataclass(frozen=True, repr=False)
class Calibration(Summary):
    """The result of `calibrate`. It prints as a table.

    Attributes
    ----------
    table
        One column a method. Standard errors come from the scatter between replicates.
    results
        By label, replicate and point: ``squared_error``, ``covered``, ``width``,
        ``interval_score``, ``chi2``, and ``rank``, the posterior probability below the truth. By
        label and replicate: ``converged``, ``seconds``, ``order`` and, for data from the prior,
        the rank of each scalar hyperparameter.
    """

    results: xr.Dataset
    _observations: Observations
    _methods: dict[str, str]
    _prob: float

    def uniformity(self) -> pd.DataFrame:
        """Test that ranks are uniform, as they are for exact inference on data from the prior.

        Returns Kolmogorov-Smirnov p-values for each scalar hyperparameter and for the curve at
        five x. This is simulation-based calibration.
        """
        ranks = {str(k): v for k, v in self.results.items() if str(k).startswith("rank_")}
        for point in np.linspace(0, self.results.sizes["point"] - 1, 5).astype(int):
            ranks[f"rank_curve[{point}]"] = self.results["rank"].isel(point=point)
        tests = {k[5:]: stats.kstest(v.data, "uniform", axis=1).pvalue for k, v in ranks.items()}
        return pd.DataFrame(tests, index=list(self._methods)).T

    def plot(self) -> Figure:
        """Plot coverage and RMSE along x, and coverage against the nominal level."""
        figure, (along, error, levels) = drawing.panels([2, 1.6, 2.2], share_x=False)
        order, nominal = np.argsort(self._observations.x), np.linspace(0.05, 0.99, 48)
        x = drawing.plottable(self._observations.axis, self._observations.x[order])
        for label, colour in drawing.colours_for(self._methods).items():
            results = self.results.sel(label=label).isel(point=order)
            central = np.abs(2 * results["rank"].to_numpy() - 1)
            excess = np.array([(central <= level).mean(axis=1) - level for level in nominal]).T
            coverage = _with_errors(results["covered"].to_numpy())
            drawing.draw_band(along, x, coverage, colour, drawing.plain(label))
            error.plot(x, np.sqrt(results["squared_error"].mean("replicate")), color=colour)
            drawing.draw_band(levels, nominal, _with_errors(excess), colour)
        along.axhline(self._prob, color="k", linestyle="--", linewidth=0.9, label="nominal")
        along.set_ylabel(f"coverage of {100 * self._prob:g}% band\n(± 1 standard error)")
        along.legend(frameon=False)
        error.set_ylabel("RMSE")
        levels.axhline(0, color="k", linestyle="--", linewidth=0.9)
        levels.set(xlabel="nominal level", ylabel="coverage − nominal,\nover all x")
        for ax in (along, error):
            drawing.label_x(ax, self._observations.axis)
        return figure


def calibrate(
    x: Any,
    truth: Any = None,
    sigma: Any = None,
    *,
    model: Callable[[Any, Floats], pm.Model] | None = None,
    tail: float | None = None,
    correlation_length: Any = None,
    correlated_share: float = 1.0,
    outlier_rate: float = 0.0,
    link_sigma: float = 0.0,
    methods: Sequence[str] | Mapping[str, Mapping[str, Any]] | None = None,
    replicates: int = 20,
    prob: float = 0.95,
    n_jobs: int = -1,
    random_seed: Any = None,
    progressbar: bool = True,
    **options: Any,
) -> Calibration:
    """Measure each method's accuracy and coverage over simulated data sets.

    Parameters
    ----------
    x
        Where the data lie.
    truth
        The true curve on the data's scale, as values at x or as a function of x. With None, each
        data set comes from the prior, and ``order``, ``noise`` and the prior's scales must be
        fixed in ``options``. Counts then have no further noise unless a `Noise` states it.
    sigma
        The noise's sd, one number or one a point. With a truth, the fits are not told it, unless
        a method's options hold ``sigma``. Without one, it is known to them.
    model
        A function from x and y to a model for `fit_model`, which then takes the place of `fit`. A
        method's options may hold their own. With no truth, data come from this one's prior, which
        must not depend on y. For counts, an `AdaptiveCurve` is taken to be on the link scale.
    tail
        With a truth, the degrees of freedom of Student-t data or the concentration of negative
        binomial data.
    correlation_length, correlated_share
        With a truth, this share of the variance has the correlation exp(-distance / length).
    outlier_rate
        With a truth, the chance that a point has a further normal error, of 20 times the noise's
        sd, or of 2.5 on the link scale for counts.
    link_sigma
        With a truth, the sd of normal noise on the link scale of counts. The truth is their mean.
    methods
        Names of methods, or a dict from label to the options of `fit` that differ. The default
        is all three methods, or the one that ``method=`` names.
    replicates
        The number of data sets. All methods see the same ones.
    prob
        The probability in each band.
    n_jobs
        joblib's number of workers; -1 uses every core.
    random_seed, progressbar
        As for `fit`.
    **options
        Options of `fit` for all methods. Data are drawn from their ``family``.

    Examples
    --------
    >>> spike = mh.datasets.load("spike")
    >>> study = mh.calibrate(spike.x, spike.truth, spike.sigma, methods=["evidence"], n_jobs=1)
    >>> bool(0.8 < study.table.loc["coverage", "ML-II"] < 1)
    True
    """
    check_count("replicates", replicates, 2)
    check_between("prob", prob, 0, 1)
    if not isinstance(methods, Mapping):
        if methods is not None and "method" in options:
            raise ValueError("methods= and method= both name what to run. Drop one.")
        names = options.get("method", METHODS[::-1]) if methods is None else methods
        names = [names] if isinstance(names, str) else names
        for name in names:
            check_choice("methods", name, METHODS)
        methods = {METHOD_NAMES[name]: {"method": name} for name in names}
    family = options.get("family", "gaussian")
    sizes = {k: options.get(k) for k in ("exposure", "trials")}
    observations = read(x, np.zeros(len(x)), sigma, None, family, (), **sizes)
    x, rng = observations.given_x, np.random.default_rng(random_seed)
    # These have lost the rows with no x, as x has.
    options |= {name: observations.size for name, size in sizes.items() if size is not None}
    flaws = Flaws(correlation_length, correlated_share, outlier_rate, link_sigma)
    options |= {"model": model} if model else {}
    if truth is None and flaws != Flaws():
        raise ValueError("truth=None draws the noise from the prior too. State it with noise=.")
    if truth is None and model:
        data = from_model(model, x, options.get("curve"), replicates, rng)
    elif truth is None:
        if FAMILIES[family].link is not IDENTITY and options.get("noise", "auto") == "auto":
            options["noise"] = Noise.independent()
        data = from_prior(observations, family, options, replicates, rng)
        options |= {"sigma": observations.sigma}
    else:
        data = from_truth(observations, read_truth(truth, x), family, tail, flaws, replicates, rng)

    seeds = rng.integers(2**63, size=replicates)
    tasks = [
        (x, replicate, prob, {"random_seed": seed, **options, **own})
        for own in methods.values()
        for replicate, seed in zip(data, seeds, strict=True)
    ]
    found = run_all(_assess, tasks, n_jobs, progressbar)
    by_method = [
        xr.concat(found[start : start + replicates], "replicate", data_vars="all")
        for start in range(0, len(found), replicates)
    ]
    results = xr.concat(by_method, pd.Index(list(methods), name="label"), data_vars="all")
    table = pd.DataFrame({label: _tabulate(results.sel(label=label)) for label in methods})
    kinds = {label: {**options, **own}.get("method", "nuts") for label, own in methods.items()}
    title = f"{100 * prob:g}% bands over {replicates} simulated data sets"
    return Calibration(title, {}, table, [], results, observations, kinds, prob)


def _assess(x: Any, replicate: Replicate, prob: float, options: dict[str, Any]) -> xr.Dataset:
    if "model" in options:
        record = _fit_own(x, replicate.y, **options)
        mixture, variables = record.at_data(), variables_in(record.estimate.samples)
        link = IDENTITY if record.has_noise else FAMILIES[options.get("family", "gaussian")].link
    else:
        record = fit_quietly(x, replicate.y, **options)._record
        mixture, variables = record.curve.mixture(record.observations.x), record.curve.samples
        link = record.curve.link
    pointwise = score(mixture.through(link).band(prob), replicate.truth, prob)
    pointwise["rank"] = mixture.cdf(link.apply(replicate.truth))
    overall = {
        "converged": not record.estimate.faults,
        "seconds": record.estimate.seconds,
        "order": getattr(record, "real_order", None) or record.spec.spline.order,
    }
    for name in replicate.scalars.keys() & variables.keys():
        overall[f"rank_{name}"] = np.mean(variables[name] < replicate.scalars[name])
    return xr.Dataset({name: ("point", values) for name, values in pointwise.items()} | overall)


def _fit_own(
    x: Any,
    y: Floats,
    model: Callable[[Any, Floats], pm.Model],
    random_seed: int,
    method: str = "nuts",
    curve: Any = None,
    **options: Any,
) -> Any:
    """Return the record of `fit_model`'s fit. Options that only describe the data are ignored."""
    sampling = {k: own for k, own in options.items() if k not in ("family", "exposure", "trials")}
    if unknown := sampling.keys() - {own.name for own in fields(Sampling)}:
        raise ValueError(f"{sorted(unknown)} are options of fit. State them in the model instead.")
    return fit_piece(built(model, x, y, curve), method, Sampling(**sampling), random_seed).record


def _with_errors(values: np.ndarray) -> dict[str, Any]:
    """Average over replicates, which are the first axis, with one standard error either side."""
    mean, error = values.mean(axis=0), stats.sem(values, axis=0)
    return {"mean": mean, "lower": mean - error, "upper": mean + error}


def _tabulate(results: xr.Dataset) -> dict[str, float]:
    means = results.mean("point")
    figures: dict[str, Any] = {
        "RMSE": np.sqrt(means["squared_error"]),
        "coverage": means["covered"],
        "width": means["width"],
        "interval score": means["interval_score"],
    }
    column: dict[str, float] = {}
    for name, values in figures.items():
        column |= {name: float(values.mean()), f"{name}, standard error": stats.sem(values.data)}
    return column | {name: float(results[name].mean()) for name in ("converged", "seconds")}
