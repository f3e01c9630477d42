"""Section 3: the traditional and the adaptive model, at orders 1 and 2."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from matplotlib.figure import Figure

from pm_multihyp import datasets
from pm_multihyp.basis import Constant, Humps
from pm_multihyp.checks import check_choice, check_count
from pm_multihyp.datasets import Signal
from pm_multihyp.distributions.marginal import MarginalSpline
from pm_multihyp.fitting.curve import Fit
from pm_multihyp.fitting.fit import fit, fit_quietly
from pm_multihyp.inference.estimate import METHOD_NAMES
from pm_multihyp.inference.evidence import Optimum, maximize_evidence
from pm_multihyp.model.options import METHODS
from pm_multihyp.model.prior import SplinePrior
from pm_multihyp.precision import double_precision
from pm_multihyp.results import drawing
from pm_multihyp.results.summary import Summary
from pm_multihyp.studies.parallel import run_all

Key = tuple[str, int, str]

WIDTHS = (0.35, 0.5, 0.7, 1.0)
_PAPER_START = (0.0, -10, -10, -10, -10, -10, -10, 0, 0)
_LEVELS = ["model", "order", "method"]


def fit_models(
    data: Signal, methods: Sequence[str] = ("evidence", "nuts"), **options: Any
) -> dict[Key, Fit]:
    """Fit the paper's four models: grid prior, pinned ends, known σ.

    ML-II has no hyperprior, and chooses the humps' width by the evidence. The other methods take
    that width, and need `fit`'s hyperprior. ``options`` go to `fit`.

    Returns
    -------
    dict
        The fits, by ("traditional" or "adaptive", order, "ML-II" or "NUTS").

    Examples
    --------
    >>> fits = mh.paper.fit_models(mh.datasets.load("spike"), ["evidence"])
    >>> fits["adaptive", 1, "ML-II"].log_evidence > fits["traditional", 1, "ML-II"].log_evidence
    True
    """
    return _fit_models(partial(fit, progressbar=False), data, methods, options)


def _fit_models(
    fit: Callable[..., Fit], data: Signal, methods: Sequence[str], options: dict[str, Any]
) -> dict[Key, Fit]:
    for method in methods:
        check_choice("methods", method, METHODS)
    if fixed := options.keys() & {"method", "order"}:
        raise ValueError(
            f"{fixed.pop()}= would mislabel the paper's models. Drop it; see methods=."
        )
    fits = {}
    for model, bases in (
        ("traditional", [Constant()]),
        ("adaptive", [Humps(9, w) for w in WIDTHS]),
    ):
        for order in (1, 2):
            same: dict[str, Any] = {"order": order, "sigma": data.sigma}
            trials = [
                fit(data.x, data.y, method="evidence", prior=SplinePrior.paper(basis), **same)
                for basis in bases
            ]
            basis, best = max(
                zip(bases, trials, strict=True), key=lambda pair: pair[1].log_evidence
            )
            for method in methods:
                prior = SplinePrior.paper(basis, hyperprior=True)
                own: dict[str, Any] = {"method": method, "prior": prior, **same, **options}
                fits[model, order, METHOD_NAMES[method]] = (
                    best if method == "evidence" else fit(data.x, data.y, **own)
                )
    return fits


def table_1(
    replicates: int = 50, methods: Sequence[str] = ("evidence", "nuts"), **options: Any
) -> pd.DataFrame:
    """Return the paper's Table 1, as means over draws of the noise.

    NUTS's log evidence has the hyperparameters integrated out. ``options`` are ``n_jobs``,
    ``random_seed``, ``progressbar`` and further options of `fit`.

    Examples
    --------
    >>> table = mh.paper.table_1(2, ["evidence"], n_jobs=1, progressbar=False)
    >>> list(table.columns[:4])
    ['log evidence', 'γ', 'RMS error', 'coverage']
    """
    grouped = (
        _simulate([1], replicates, methods, **options)
        .drop(columns="N")
        .groupby(_LEVELS, sort=False)
    )
    return grouped.mean().join(grouped.sem().add_suffix(", standard error"))


@dataclass(frozen=True, repr=False)
class DataSaving(Summary):
    """The result of `data_saving`.

    Attributes
    ----------
    table
        The mean RMS error, with one row an amount of data.
    factors
        How many times more data the traditional model needs to match the adaptive one's error on
        the least data. It is NaN if even the most data fall short.
    """

    factors: pd.Series

    def plot(self) -> Figure:
        """Draw the paper's Figure 4."""
        figure, axes = drawing.panels([2.6, 2.6])
        for (model, order, method), errors in self.table.items():
            style = "o-" if model == "adaptive" else "s--"
            axes[order - 1].plot(
                errors, style, color=drawing.colour_of(method), label=f"{model}, {method}"
            )
            axes[order - 1].set(ylabel=f"RMS error, order {order}")
        axes[0].legend(frameon=False, ncols=2)
        axes[1].set_xlabel("number of data points")
        return figure


def data_saving(
    replicates: int = 10,
    methods: Sequence[str] = ("evidence", "nuts"),
    repeats: Sequence[int] = (1, 2, 3, 4, 6, 10),
    **options: Any,
) -> DataSaving:
    """Measure the error against the amount of data, as in the paper's Figure 4.

    As there, ``repeats`` observations of the same 100 sites are made by lowering the noise.
    ``options`` are those of `table_1`.

    Examples
    --------
    >>> saving = mh.paper.data_saving(2, ["evidence"], (1, 10), n_jobs=1, progressbar=False)
    >>> bool((saving.factors > 1).all())
    True
    """
    found = _simulate(sorted(repeats), replicates, methods, **options)
    table = found.pivot_table("RMS error", "N", _LEVELS, sort=False)
    factors = {}
    for key, errors in table["traditional"].items():
        goal, amounts = np.log(table["adaptive"][key].iloc[0]), np.log(table.index / table.index[0])
        factors[key] = np.exp(np.interp(-goal, -np.log(errors), amounts, right=np.nan))
    facts = {
        f"data saved, order {p}, {method}": f"{v:.1f} times" for (p, method), v in factors.items()
    }
    title = f"RMS error over {replicates} draws of the noise"
    return DataSaving(title, facts, table, [], pd.Series(factors).rename_axis(_LEVELS[1:]))


@double_precision()
def optima(data: Signal, order: int = 2, *, width: float = 0.5, starts: int = 30) -> Optimum:
    """Search the adaptive model's evidence from the paper's start and many others.

    The result's ``summary()`` lists the distinct optima.

    Examples
    --------
    >>> len(mh.paper.optima(mh.datasets.load("spike")).optima) > 1
    True
    """
    with pm.Model(model=None):
        log_alpha = Humps(9, width)(data.x) @ pm.Flat("u", shape=9)
        MarginalSpline("t", log_alpha, data.sigma, order=order, boundary="pinned", observed=data.y)
        return maximize_evidence(start={"u": _PAPER_START}, starts=starts, progressbar=False)


def _simulate(
    repeats: Sequence[int],
    replicates: int,
    methods: Sequence[str],
    *,
    n_jobs: int = -1,
    random_seed: Any = 0,
    progressbar: bool = True,
    **options: Any,
) -> pd.DataFrame:
    check_count("replicates", replicates, 2)
    for count in repeats:
        check_count("repeats", count, 1)
    seeds = np.random.default_rng(random_seed).integers(2**63, size=replicates)
    tasks = [(count, seed, methods, options) for count in repeats for seed in seeds]
    return pd.concat(run_all(_score, tasks, n_jobs, progressbar))


def _score(
    repeats: int, seed: int, methods: Sequence[str], options: dict[str, Any]
) -> pd.DataFrame:
    data, rows = datasets.load("spike", sigma=1000 / np.sqrt(repeats), random_seed=seed), []
    fits = _fit_models(fit_quietly, data, methods, options | {"random_seed": seed})
    for key, one in fits.items():
        band = one.predict()
        error = np.sqrt(np.mean((band["mean"] - data.truth) ** 2))
        covered = np.mean((band["lower"] <= data.truth) & (data.truth <= band["upper"]))
        rows.append(
            (
                *key,
                repeats * len(data.x),
                one.log_evidence,
                one.effective_parameters,
                error,
                covered,
            )
        )
    return pd.DataFrame(rows, columns=[*_LEVELS, "N", "log evidence", "γ", "RMS error", "coverage"])
