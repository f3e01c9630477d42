"""The one step at which users' data become `Observations`."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.checks import check_between
from pm_multihyp.data import support
from pm_multihyp.data.axis import Axis, tidy
from pm_multihyp.data.columns import as_floats, as_pandas, as_series, look_up, refuse_first
from pm_multihyp.likelihoods.families import FAMILIES

MIN_DISTINCT = 3


@dataclass(frozen=True)
class Abscissae:
    """Some x, in the user's order: as the user holds them, and as distances along ``axis``."""

    given_x: pd.Series
    axis: Axis
    x: Floats


@dataclass(frozen=True)
class Observations(Abscissae):
    """The rows that have an x.

    Attributes
    ----------
    y, sigma
        y, with NaN for a gap; and the known noise, if any.
    left_out
        How many rows had no x.
    size
        The exposure or trials, if any were given.
    labels
        The user's label for each row. They are not saved with a fit.
    covariates
        The columns that terms read, by name, under those labels.
    """

    y: Floats
    y_label: str
    sigma: Floats | None
    left_out: int
    size: Floats | None = None
    labels: pd.Index | None = None
    covariates: dict[str, pd.Series] = field(default_factory=dict)

    @cached_property
    def rows(self) -> Integers:
        """The rows that have a y."""
        return np.flatnonzero(~np.isnan(self.y))

    def without(self, rows: Integers) -> Observations:
        """Turn these rows into gaps."""
        y = self.y.copy()
        y[rows] = np.nan
        return replace(self, y=y)


def read(
    x: Any,
    y: Any,
    sigma: Any,
    data: Any,
    family: str = "gaussian",
    covariates: Iterable[Any] = (),
    **sizes: Any,
) -> Observations:
    """Check and copy the arguments of `fit` that hold data, and the named ``covariates``."""
    given, size = {"x": x, "y": y, "sigma": sigma}, support.named_size(family, sizes)
    kind = FAMILIES[family]
    support.check_noise(family, "sigma", sigma is not None)
    if isinstance(size, str) or np.ndim(size):
        given[kind.size_name] = size
    if y is None:
        series, labelled = as_series("y", look_up("y", x, data))
        if not labelled or series.index.nlevels > 1:
            raise ValueError("y is missing. Pass x and y, or one Series whose index is x.")
        given |= {"x": series.index.to_series(), "y": series}
    if getattr(sigma, "ndim", None) == 0:
        sigma = float(sigma)
    if sigma is None or isinstance(sigma, Real):
        del given["sigma"]
    columns = line_up(given, data)

    columns["x"] = tidy(columns["x"])
    axis = Axis.of(columns["x"])
    numbers, values = axis.to_numbers(columns["x"]), as_floats(columns["y"])
    kept, noise = ~np.isnan(numbers), None
    if size is not None:
        if kind.size_name not in columns:
            columns[kind.size_name] = pd.Series(size, columns["y"].index, name=kind.size_name)
        size = support.read_size(kind, columns[kind.size_name], kept & ~np.isnan(values))
    values = support.admitted(family, columns["y"], np.where(kept, values, np.nan), size)
    if "sigma" in columns:
        noise = as_floats(columns["sigma"])
        cure = "but the noise's sd must be positive wherever there is a y. Correct or drop that row"
        refuse_first(columns["sigma"], kept & ~np.isnan(values) & ~(noise > 0), cure)
        noise = np.where(noise > 0, noise, np.nan)[kept]
    elif sigma is not None:
        check_between("sigma", sigma, 0)
        noise = np.full(kept.sum(), float(sigma))
    where = f" at which '{columns['y'].name}' is known"
    _check_distinct(numbers[kept & ~np.isnan(values)], axis, where)
    given_x = _own_copy(columns["x"][kept], axis)
    size = None if size is None else size[kept]
    label, left_out = str(columns["y"].name), int((~kept).sum())
    indexes = [own.index for own in (columns["y"], *columns.values())]
    labels = next((own for own in indexes if not own.equals(pd.RangeIndex(len(own)))), indexes[0])
    rows = numbers[kept], values[kept], label, noise, left_out, size, labels[kept]
    beside = beside_x(given["x"], covariates, data)
    return Observations(given_x, axis, *rows, {name: own[kept] for name, own in beside.items()})


def beside_x(x: Any, names: Iterable[Any], data: Any) -> dict[str, pd.Series]:
    """Return the named columns of the data, and make sure that each pairs with x by position."""
    found = {}
    for name in names:
        series = line_up({"x": x, "column": name}, data)["column"].rename(str(name))
        # A categorical stays one, since that is how users say that numbers are labels.
        kind = getattr(as_pandas(look_up("column", name, data)), "dtype", None)
        if isinstance(kind, pd.CategoricalDtype):
            found[str(name)] = series.astype(kind)
        else:
            # NaN is the one mark for a missing value that a file can hold.
            found[str(name)] = (
                tidy(series).astype(object).mask(series.isna(), np.nan).infer_objects()
            )
    return found


def read_abscissae(x: Any) -> Abscissae:
    """Check and copy x that have no y, and of which none may be missing."""
    series = tidy(as_series("x", x)[0])
    axis = Axis.of(series)
    numbers = axis.to_numbers(series)
    if np.isnan(numbers).any():
        raise ValueError("x has missing values. Drop those rows from the whole model.")
    _check_distinct(numbers, axis, "")
    return Abscissae(_own_copy(series, axis), axis, numbers)


def _check_distinct(numbers: Floats, axis: Axis, where: str) -> None:
    if (distinct := len(np.unique(numbers))) < MIN_DISTINCT:
        raise ValueError(
            f"'{axis.label}' has {distinct} distinct values{where}, too few for a curve. "
            f"Give at least {MIN_DISTINCT}."
        )


def _own_copy(x: pd.Series, axis: Axis) -> pd.Series:
    """Return x without the user's index, and as numbers if it was their text."""
    x = x.reset_index(drop=True).copy()
    return pd.to_numeric(x).astype(float) if x.dtype.kind == "O" and not axis.unit else x


def read_query(x: Any, axis: Axis, argument: str = "x") -> tuple[pd.Series, Floats]:
    """Return one or more new x, as given and as distances along the axis."""
    series = as_series(argument, [x] if np.ndim(x) == 0 else x)[0]
    numbers = axis.to_numbers(series)
    refuse_first(series, np.isnan(numbers), "which is no place to predict at. Drop it")
    return series.reset_index(drop=True), numbers


def line_up(given: dict[str, Any], data: Any) -> dict[str, pd.Series]:
    """Fetch each argument's column, and make sure that the columns can be paired by position."""
    columns, indexes = {}, {}
    for argument, value in given.items():
        series, labelled = as_series(argument, look_up(argument, value, data))
        columns[argument] = series.rename(value) if isinstance(value, str) else series
        lead, leading = next(iter(columns.items()))
        if len(series) != len(leading):
            raise ValueError(
                f"{lead} has {len(leading)} values but {argument} has {len(series)}. "
                "Pass one of each a point."
            )
        if labelled:
            indexes[argument] = series.index
            first, index = next(iter(indexes.items()))
            if not index.equals(series.index):
                raise ValueError(
                    f"{first} and {argument} have different indexes, so their pairing is unclear. "
                    "Join them in one DataFrame to pair by label, or use .to_numpy() to pair by "
                    "position."
                )
    return columns
