"""Set fits of the same data side by side."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.checks import check_between, check_count
from pm_multihyp.fitting.curve import Fit
from pm_multihyp.fitting.fit import fit_observations
from pm_multihyp.own.result import ModelFit
from pm_multihyp.results import drawing, predictive
from pm_multihyp.results.grids import outline
from pm_multihyp.results.predictive import Places
from pm_multihyp.results.summary import Summary
from pm_multihyp.seeds import separate_seeds
from pm_multihyp.studies.parallel import run_all
from pm_multihyp.studies.scores import read_truth, score


@dataclass(frozen=True, repr=False)
class Comparison(Summary):
    """The result of `compare`. It prints as a table.

    Attributes
    ----------
    table
        One column a fit.
    along_x
        For each fit, at each of the data's x: the band, its ``width``, the ``width_ratio`` to the
        reference fit's, and the ``hyperparameter_share`` of the variance.
    """

    along_x: dict[str, pd.DataFrame]
    _fits: dict[str, Fit]
    _reference: str
    _truth: Floats | None

    def plot(self) -> Figure:
        """Plot the bands, their widths and ratio, and any share from the hyperparameters."""
        observations = self._fits[self._reference]._record.observations
        places = self._fits[self._reference]._view.fold(observations.x)
        rows = np.argsort(places)
        curves = [
            t[name].to_numpy()[rows] for t in self.along_x.values() for name in ("mean", "width")
        ]
        rows = rows[outline(places[rows], *curves)]
        x = drawing.plottable(observations.axis, places[rows])
        colours = drawing.colours_for({label: fit.method for label, fit in self._fits.items()})
        titles = {
            "width": "band width",
            "width_ratio": f"width ÷\n{drawing.plain(self._reference)}'s",
        }
        if any(table["hyperparameter_share"].max() > 0 for table in self.along_x.values()):
            titles["hyperparameter_share"] = "variance from\nhyperparameters"
        figure, (top, *panels) = drawing.panels([3] + [1.2] * len(titles))
        drawing.draw_data(top, self._fits[self._reference]._record)
        if self._truth is not None:
            top.plot(x, self._truth[rows], "k--", linewidth=0.9, label="truth", zorder=3)
        for label, table in self.along_x.items():
            drawing.draw_band(top, x, table.iloc[rows], colours[label], drawing.plain(label))
            for panel, (column, title) in zip(panels, titles.items(), strict=True):
                panel.plot(x, table[column].iloc[rows], color=colours[label], linewidth=1.2)
                panel.set_ylabel(title)
        for panel in panels[::2]:
            panel.set_ylim(bottom=0)
        for panel in panels[2:]:
            panel.yaxis.set_major_formatter("{x:.0%}")
        top.legend(frameon=False)
        drawing.label_x(panels[-1], observations.axis)
        return figure


def compare(
    fits: Mapping[str, Fit],
    truth: Any = None,
    *,
    prob: float = 0.95,
    cv: int | None = None,
    random_seed: Any = 0,
    progressbar: bool = True,
) -> Comparison:
    """Compare fits of the same data, such as ML-II's and NUTS's.

    Widths are divided by those of the last NUTS fit, or else of the last fit.

    Parameters
    ----------
    fits
        The fits, by label.
    truth
        The true curve, as values at the data's x or as a function of x. It adds the RMSE, the
        coverage, and χ² = Σ (error / sd)², which should be about the number of points.
    prob
        The probability in each band.
    cv
        A number of folds. Each method is refitted without each fold, and scored by the mean log
        density of the points it did not see, given their neighbours' noise. Folds take every
        ``cv``-th point along x.
    random_seed, progressbar
        For those refits.

    Examples
    --------
    >>> spike = mh.datasets.load("spike")
    >>> fits = {m: mh.fit(spike.x, spike.y, method=m) for m in ("evidence", "laplace")}
    >>> bool(mh.compare(fits).table.loc["width ratio, mean", "evidence"] < 1)
    True
    """
    check_between("prob", prob, 0, 1)
    if not (isinstance(fits, Mapping) and fits and all(isinstance(f, Fit) for f in fits.values())):
        raise ValueError('fits must be a dict of fits, such as {"ML-II": ml2, "NUTS": full}.')
    reference = max(reversed(list(fits)), key=lambda label: fits[label].method == "nuts")
    data = fits[reference]._record.observations
    for label, fit in fits.items():
        own = fit._record.observations
        if not np.array_equal([own.x, own.y], [data.x, data.y], equal_nan=True):
            raise ValueError(f"fits {label!r} and {reference!r} have different data. Fit the same.")
        ours, theirs = (np.ones(len(d.x)) if d.size is None else d.size for d in (own, data))
        if not np.allclose(ours[data.rows], theirs[data.rows], rtol=1e-9, atol=0):
            raise ValueError(
                f"fits {label!r} and {reference!r} have different exposures or trials, so their "
                "curves are in different units. Give both the same."
            )
    if cv is not None:
        if any(isinstance(fit, ModelFit) for fit in fits.values()):
            raise ValueError("cv cannot refit a model of your own. Use ArviZ's loo on its idata.")
        check_count("cv", cv, 2, len(data.rows))
    if truth is not None:
        truth = read_truth(truth, data.given_x)

    along_x = {label: _along_x(fit, prob) for label, fit in fits.items()}
    columns = {}
    for label, table in along_x.items():
        table["width_ratio"] = table["width"] / along_x[reference]["width"]
        columns[label] = _describe(fits[label], table, truth, prob)
        if cv is not None:
            held_out = _cross_validate(fits[label], cv, random_seed, progressbar)
            columns[label]["cross-validated log density"] = held_out.mean()
    title = f"{100 * prob:g}% bands for {data.y_label}, against those of {reference}"
    table = pd.DataFrame(columns)
    return Comparison(title, {}, table, _notes(fits), along_x, dict(fits), reference, truth)


def _along_x(fit: Fit, prob: float) -> pd.DataFrame:
    posterior, data = fit._record.curve, fit._record.observations

    def summary(some: Places) -> dict[str, Floats]:
        belief = predictive.of_curve(posterior, some.x)
        return belief.band(prob) | {"hyperparameter_share": belief.share_between}

    table = pd.DataFrame(
        {"x": data.given_x, **predictive.summarise(posterior, Places.at(data.x), summary)}
    )
    if not posterior.splits_variance:
        # Each draw fixes the curve at the data, so its variance cannot be split.
        table["hyperparameter_share"] = np.nan
    return table.assign(width=table["upper"] - table["lower"])


def _describe(fit: Fit, table: pd.DataFrame, truth: Floats | None, prob: float) -> dict[str, float]:
    column = {
        "width, mean": table["width"].mean(),
        "width ratio, mean": table["width_ratio"].mean(),
        "width ratio, least": table["width_ratio"].min(),
        "variance from hyperparameters, mean": table["hyperparameter_share"].mean(),
        "variance from hyperparameters, most": table["hyperparameter_share"].max(),
        "effective parameters γ": fit.effective_parameters,
        "seconds": fit._record.estimate.seconds,
    }
    if truth is not None:
        scores = score(dict(table), truth, prob)
        column["RMSE"] = np.sqrt(scores["squared_error"].mean())
        column["coverage"] = scores["covered"].mean()
        column["χ²"] = scores["chi2"].sum()
    return column


def _cross_validate(fit: Fit, folds: int, random_seed: Any, progressbar: bool) -> Floats:
    rows, seeds = fit._record.spec.readings.rows, separate_seeds(random_seed, folds)
    rows = rows[np.lexsort((rows, fit._record.observations.x[rows]))]
    tasks = [(rows[fold::folds], seeds[fold]) for fold in range(folds)]
    return np.concatenate(run_all(partial(_hold_out, fit), tasks, 1, progressbar))


def _hold_out(fit: Fit, rows: Integers, seed: int) -> Floats:
    data = fit._record.observations
    refit = fit_observations(data.without(rows), fit._record.options, seed, progressbar=False)
    places = Places.at(data.x, data.sigma, data.size).take(rows)
    if terms := refit._record.spec.terms:
        covariates = {name: own.iloc[rows] for name, own in data.covariates.items()}
        places = places._replace(design=terms.design(places.x, covariates))
    return predictive.log_predictive_density(refit._record.posterior, places, data.y[rows])


def _notes(fits: Mapping[str, Fit]) -> list[str]:
    notes = [
        f"{label}: {fit._record.estimate.verdict}"
        for label, fit in fits.items()
        if not fit.converged
    ]
    specs = {label: fit._record.spec for label, fit in fits.items()}
    aspects = {
        "family": lambda spec: spec.readings.family,
        "order": lambda spec: spec.spline.order,
        "noise": lambda spec: spec.noise.name,
        "correlation": lambda spec: "correlated" if spec.noise.correlation else "independent",
        "jumps": lambda spec: np.count_nonzero(spec.jumps.variance),
        "outliers": lambda spec: np.count_nonzero(spec.outliers.variance),
        "terms": lambda spec: (
            tuple(own.term.name for own in spec.terms.parts) if spec.terms else ()
        ),
        "closure": lambda spec: "closed" if spec.spline.closed else "open",
        "basis": lambda spec: _describe_basis(spec.spline.stiffness.psi),
        "hyperprior": lambda spec: spec.spline.stiffness.hyperprior,
        "boundary": lambda spec: spec.spline.boundary,
        "prior": lambda spec: "continuous" if spec.spline.continuous else "grid",
    }
    for aspect, read in aspects.items():
        values = {label: read(spec) for label, spec in specs.items()}
        if len(set(values.values())) > 1:
            listed = "; ".join(f"{label}: {value}" for label, value in values.items())
            notes.append(f"These fits differ in {aspect} ({listed}), not only in method.")
    return notes


def _describe_basis(psi: Any) -> str:
    return f"{psi.shape[1]} functions, norm {np.linalg.norm(psi.data):.4g}"
