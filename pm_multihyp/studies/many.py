"""Many curves in one call."""

import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pm_multihyp.checks import ConvergenceWarning
from pm_multihyp.data.columns import as_pandas, as_series, look_up, refuse_first
from pm_multihyp.data.intake import beside_x, line_up
from pm_multihyp.fitting.curve import Fit
from pm_multihyp.fitting.fit import fit_quietly
from pm_multihyp.model.options import Options
from pm_multihyp.results.summary import Summary
from pm_multihyp.seeds import separate_seeds
from pm_multihyp.studies.parallel import run_all

# The arguments of `fit` that hold one curve's data.
Curve = dict[str, Any]


class Fits(Mapping[Hashable, Fit]):
    """The fits of `fit_many`, by key. ``errors`` holds the message for each curve that failed."""

    def __init__(self, outcomes: dict[Hashable, Fit | str]) -> None:
        self._outcomes = outcomes
        self._fits = {key: found for key, found in outcomes.items() if isinstance(found, Fit)}
        self.errors = {key: found for key, found in outcomes.items() if isinstance(found, str)}

    def __getitem__(self, key: Hashable) -> Fit:
        return self._fits[key]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._fits)

    def __len__(self) -> int:
        return len(self._fits)

    def predict(self, x: Any = None, **options: Any) -> pd.DataFrame:
        """Return every curve's `Fit.predict` in one table, with its key in the column "curve"."""
        tables = [one.predict(x, **options) for one in self.values()]
        keys = pd.Series(list(self)).repeat([len(table) for table in tables])
        stacked = pd.concat(tables, ignore_index=True)
        stacked.insert(0, "curve", keys.reset_index(drop=True))
        return stacked

    def integral(self, between: Any = None, **options: Any) -> pd.DataFrame:
        """Return every curve's `Fit.integral` in one table. See `peak` for its "note"."""
        return self._gather(lambda one: one.integral(between, **options).to_dict())

    def peak(self, between: Any = None, **options: Any) -> pd.DataFrame:
        """Return every curve's `Fit.peak` in one table: x and height, each with lower and upper.

        A curve that failed, or cannot answer, has no numbers, and its "note" says why.
        """
        return self._gather(lambda one: _flat(one.peak(between, **options)))

    def crossing(self, level: float, between: Any = None, **options: Any) -> pd.DataFrame:
        """Return every curve's `Fit.crossing` in one table. See `peak` for its "note"."""

        def answer(one: Fit) -> dict[str, Any]:
            table = one.crossing(level, between, **options)
            chance = table.pop("probability").iloc[0]
            note = "" if chance else f"It never passes {level}."
            return _flat(table) | {"probability": chance, "note": note}

        return self._gather(answer)

    def _gather(self, answer: Callable[[Fit], dict[Any, Any]]) -> pd.DataFrame:
        """Refuse a question that no curve can answer."""
        rows, refusals = [], []
        for key, outcome in self._outcomes.items():
            try:
                found = {"note": outcome} if isinstance(outcome, str) else answer(outcome)
            except ValueError as error:
                refusals.append(error)
                found = {"note": str(error)}
            rows.append({"curve": key, **found})
        if len(refusals) == len(self):
            raise refusals[0]
        table = pd.DataFrame(rows)
        notes = table.pop("note").fillna("") if "note" in table else ""
        return table.assign(note=notes)

    def summary(self) -> Summary:
        """Return one row a curve, and the errors."""
        rows = [
            (one.order, one.noise_model, one.log_evidence, str(one.converged))
            for one in self.values()
        ]
        table = pd.DataFrame(rows, list(self), ["order", "noise", "log evidence", "converged"])
        notes = [f"Curve {key} failed: {message}" for key, message in self.errors.items()]
        return Summary(f"{len(self)} curves fitted, {len(self.errors)} failed", {}, table, notes)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _flat(table: pd.DataFrame) -> dict[str, Any]:
    """Return a table of medians and bounds as one row."""
    ends = {"median": "", "lower": "_lower", "upper": "_upper"}
    return {f"{name}{end}": table[name][row] for name in table for row, end in ends.items()}


def fit_many(
    x: Any,
    y: Any = None,
    *,
    data: Any = None,
    by: Any = None,
    sigma: Any = None,
    exposure: Any = None,
    trials: Any = None,
    n_jobs: int = -1,
    random_seed: Any = None,
    progressbar: bool = True,
    **options: Any,
) -> Fits:
    """Fit many curves separately, in parallel. One that fails is reported and the rest are kept.

    Parameters
    ----------
    x, y, data, sigma, exposure, trials
        As for `fit` if ``by`` is given. Otherwise y holds several curves at the same x: a
        DataFrame with one column a curve (alone, if its index is x), a list of column names, a
        2-D DataArray, or a 2-D array with one axis as long as x. The last three may have y's shape.
    by
        The column, or list of columns, that says which curve each row belongs to.
    n_jobs
        joblib's number of workers; -1 uses every core. ``joblib.parallel_config`` chooses the
        backend, such as Dask.
    random_seed, progressbar, **options
        As for `fit`. Any ``terms`` are fitted afresh to each curve.

    Returns
    -------
    Fits
        A mapping from each curve's key to its `Fit`.

    Examples
    --------
    >>> curves = [mh.datasets.load("sine", random_seed=seed) for seed in range(3)]
    >>> fits = mh.fit_many(curves[0].x, [c.y for c in curves], method="evidence", n_jobs=1)
    >>> list(fits)
    [0, 1, 2]
    """
    names = Options.of(**options).covariates
    x, y, data = map(as_pandas, (x, y, data))
    extras = {"sigma": sigma, "exposure": exposure, "trials": trials}
    if by is None:
        covariates = {name: look_up("column", name, data) for name in names}
        curves = _split_wide(x, y, extras, data)
        curves = {key: curve | {"data": covariates or None} for key, curve in curves.items()}
    else:
        curves = _split_long(x, y, extras, data, by, names)
    seeds = separate_seeds(random_seed, len(curves))
    tasks = [(curve, seed, options) for curve, seed in zip(curves.values(), seeds, strict=True)]
    fits = Fits(dict(zip(curves, run_all(_try, tasks, n_jobs, progressbar), strict=True)))
    for key, message in list(fits.errors.items())[:1]:
        report = f"{len(fits.errors)} of {len(curves)} curves failed. Curve {key}: {message}"
        if not fits:
            raise ValueError(report)
        warnings.warn(f"{report} See .errors for all.", UserWarning, stacklevel=2)
    if unsettled := [key for key, one in fits.items() if not one.converged]:
        warnings.warn(f"Curves {unsettled} have NOT converged.", ConvergenceWarning, stacklevel=2)
    return fits


def _try(curve: Curve, seed: int, options: dict[str, Any]) -> Fit | str:
    try:
        return fit_quietly(**curve, random_seed=seed, **options)
    except Exception as error:
        return str(error) or repr(error)


def _split_long(
    x: Any, y: Any, extras: Curve, data: Any, by: Any, covariates: list[Any]
) -> dict[Hashable, Curve]:
    names = by if isinstance(by, list) and data is not None else [by]
    keys = {"by" + "'" * turn: name for turn, name in enumerate(names)}
    per_point = {name: own for name, own in extras.items() if isinstance(own, str) or np.ndim(own)}
    columns = line_up({"x": x, "y": y, **per_point, **keys}, data)
    for key in keys:
        refuse_first(columns[key], columns[key].isna(), "so its curve is unknown. Fill or drop it")
    groups = pd.DataFrame({key: columns[key].array for key in keys})
    indices = groups.groupby(list(keys) if len(keys) > 1 else "by", sort=False).indices
    beside = beside_x(x, covariates, data)

    def curve(rows: Any) -> Curve:
        def taken(column: pd.Series) -> pd.Series:
            return column.iloc[rows].set_axis(columns["y"].index[rows])

        own = {name: taken(columns[name]) for name in ("x", "y", *per_point)}
        return extras | own | {"data": {name: taken(beside[str(name)]) for name in covariates}}

    return {
        key.item() if isinstance(key, np.generic) else key: curve(rows)
        for key, rows in indices.items()
    }


def _split_wide(x: Any, y: Any, extras: Curve, data: Any) -> dict[Hashable, Curve]:
    if y is None and isinstance(x, pd.DataFrame):
        x, y = x.index.to_series(), x
    x = look_up("x", x, data)
    if isinstance(y, list) and data is not None:
        ys = {name: look_up("y", name, data) for name in y}
    else:
        ys = _columns("y", look_up("y", y, data), x)
    curves = {key: {"x": x, "y": column} for key, column in ys.items()}
    for name, given in extras.items():
        values = as_pandas(look_up(name, given, data))
        each = _columns(name, values, x) if np.ndim(values) == 2 else dict.fromkeys(ys, values)
        if len(each) != len(ys) or (isinstance(values, pd.DataFrame) and list(each) != list(ys)):
            raise ValueError(
                f"{name}'s curves differ from y's. Give it y's shape and column names."
            )
        for curve, own in zip(curves.values(), each.values(), strict=True):
            curve[name] = own
    return curves


def _columns(argument: str, values: Any, x: Any) -> dict[Hashable, Any]:
    """Split a two-dimensional value into curves along x."""
    n = len(as_series("x", x)[0])
    if isinstance(values, xr.DataArray) and values.ndim == 2 and isinstance(x, xr.DataArray):
        values = values.transpose(*x.dims, ...).to_pandas()
    if isinstance(values, pd.DataFrame):
        if not values.columns.is_unique:
            raise ValueError(f"{argument} has repeated column names. Give each curve its own.")
        return dict(values.items())
    is_list, values = isinstance(values, list | tuple), np.asanyarray(values)
    if values.ndim != 2 or n not in values.shape:
        raise ValueError(
            f"{argument} has shape {values.shape}, but x has {n} values. Pass a 2-D {argument} "
            "with one axis as long as x, or name the curves with by=."
        )
    if values.shape == (n, n) and not is_list:
        raise ValueError(
            f"{argument} is square, so either axis could be x. Pass a DataFrame with one column "
            "a curve, or a list of curves."
        )
    return dict(enumerate(values if values.shape[1] == n else values.T))
