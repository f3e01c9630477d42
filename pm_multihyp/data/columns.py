"""Turn whatever holds a column of data into a pandas Series, and a Series into numbers."""

from collections.abc import Hashable, Mapping
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr

from pm_multihyp.arrays import Floats

MAX_POINTS = 20_000_000
_MAY_BE_NUMBERS = ("sigma", "exposure", "trials")


def _is_arrow(value: Any) -> bool:
    """Whether Arrow's interface is the way to read it. pandas and xarray have richer ones."""
    offers = hasattr(value, "__arrow_c_stream__") or hasattr(value, "__arrow_c_array__")
    return offers and not isinstance(value, pd.DataFrame | pd.Series | xr.DataArray | xr.Dataset)


def as_pandas(value: Any) -> Any:
    """Convert a table or column of polars, Arrow or their kin, and leave anything else as it is."""
    if not _is_arrow(value):
        return value
    # Integers beside a null stay exact only as objects.
    if hasattr(value, "schema"):
        return pa.table(value).to_pandas(integer_object_nulls=True)
    column = pa.chunked_array(value if hasattr(value, "__arrow_c_stream__") else [value])
    series: pd.Series = pa.table({"": column}).to_pandas(integer_object_nulls=True)[""]
    return series.rename(getattr(value, "name", "") or None)


def look_up(argument: str, value: Any, data: Any) -> Any:
    """Replace a column's name by the column, if the value is a name."""
    is_name = isinstance(value, str) or (
        data is not None and argument not in _MAY_BE_NUMBERS and isinstance(value, int | np.integer)
    )
    if not is_name:
        return value
    if data is None:
        raise ValueError(f"{argument}={value!r} is a name. Pass the table that holds it as data=.")
    if _is_arrow(data):
        table = pa.table(data)
        data = dict(zip(table.column_names, table.columns, strict=True))
    levels: list[Hashable] = []
    if isinstance(data, pd.DataFrame):
        names, levels = list(data.columns), [name for name in data.index.names if name is not None]
    elif isinstance(data, xr.Dataset | Mapping):
        names = list(data.variables if isinstance(data, xr.Dataset) else data)
    else:
        raise ValueError(f"data is a {type(data).__name__}. Pass a DataFrame, Dataset or dict.")
    if value in names:
        column = data[value]
        return pd.Series(column, name=value) if isinstance(column, list) else column
    if value in levels:
        return data.index.get_level_values(value).to_series(index=data.index)
    known = [str(name) for name in [*names, *levels]]
    near = get_close_matches(str(value), known, cutoff=0.5) or known[:10]
    raise ValueError(f"{argument}={value!r} is not a column of data. Did you mean one of {near}?")


def as_series(argument: str, value: Any) -> tuple[pd.Series, bool]:
    """Return the values, named, and whether their index is the user's own."""
    has_own_index, value = isinstance(value, pd.DataFrame | pd.Series), as_pandas(value)
    if isinstance(value, pd.DataFrame) and value.shape[1] == 1:
        value = value.iloc[:, 0]
    if not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0:
        raise ValueError(f"{argument} is a {type(value).__name__}. Pass one value a point.")
    if len(value) > MAX_POINTS:
        raise ValueError(
            f"{argument} has {len(value):,} points, over the limit of {MAX_POINTS:,}. "
            "Average neighbouring points, or fit the data in pieces."
        )
    if isinstance(value, list | tuple) and len(value) and np.ndim(value[0]):
        value = np.array(value, dtype=object)
    shape = getattr(value, "shape", (len(value),))
    if len(shape) > 1:
        if max(shape) != np.prod(shape):
            raise ValueError(
                f"{argument} has shape {shape}. Pass one column; for many curves use fit_many."
            )
        value = value.squeeze() if isinstance(value, xr.DataArray) else np.ravel(value)
    if isinstance(value, xr.DataArray):
        series, labelled = value.to_series(), value.dims[0] in value.indexes
    elif np.ma.isMaskedArray(value):
        # Nullable columns keep integers exact where NaN would not.
        series, labelled = pd.Series(pd.array(value.data)).mask(np.ma.getmaskarray(value)), False
    elif isinstance(value, np.ndarray):
        # FITS tables are big-endian, which pandas cannot index.
        series, labelled = pd.Series(value.astype(value.dtype.newbyteorder("="), copy=False)), False
    else:
        series, labelled = pd.Series(value), has_own_index
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.astype(object).infer_objects()
    return series.rename(argument if series.name is None else str(series.name)), labelled


def as_floats(series: pd.Series) -> Floats:
    """Return a copy as floats, with NaN for what is missing."""
    if series.dtype.kind in "cmM":
        raise ValueError(f"'{series.name}' has type {series.dtype}. Convert it to real numbers.")
    numbers = pd.to_numeric(series, errors="coerce").to_numpy(float, na_value=np.nan, copy=True)
    refuse_first(
        series,
        np.isnan(numbers) & series.notna().to_numpy(),
        "which is not a number. Parse it when reading the file (pandas' decimal=, thousands=, "
        "na_values= or parse_dates=), or replace it by NaN",
    )
    refuse_first(series, np.isinf(numbers), "which is not finite. Replace it by NaN to skip it")
    return numbers


def refuse_first(series: pd.Series, bad: Any, why: str) -> None:
    """Raise an error that names the first bad value, if there is one."""
    if np.any(bad):
        row = int(np.argmax(bad))
        value = series.iloc[row : row + 1].tolist()[0]
        raise ValueError(f"'{series.name}' holds {value!r} at row {series.index[row]}, {why}.")
