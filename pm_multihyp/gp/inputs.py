"""Read the table of a Gaussian process, and tell its categories from its numbers."""

import re
from typing import Any

import numpy as np
import pandas as pd

from pm_multihyp.arrays import Floats
from pm_multihyp.data.axis import Axis, tidy
from pm_multihyp.data.columns import as_floats, look_up
from pm_multihyp.data.intake import line_up
from pm_multihyp.data.levels import Levels
from pm_multihyp.data.tables import read_columns
from pm_multihyp.results.space import Space

MAX_POINTS, MAX_INPUTS = 3000, 100
# How pandas, polars and Arrow name the types of columns that are declared to be categories.
_DECLARED = "categor", "enum", "dictionary"
# Text that was meant as a quantity, such as "1,5", "$1,200", "5%", "<0.1" or "2020-01-31".
_QUANTITY = re.compile(r"\W*\d[\d.,' ]*(e[-+]?\d+)?\W*|\d+([-/:])\d+\2\d+.*", re.IGNORECASE)


def read_table(x: Any, y: Any, data: Any) -> tuple[Space, Floats, pd.Series]:
    """Return the space, and the inputs and y of the complete rows."""
    given = {name: look_up("x", own, data) for name, own in read_columns("x", x, data).items()}
    columns = line_up({f"x[{name!r}]": column for name, column in given.items()} | {"y": y}, data)
    y = columns.pop("y")
    if len(y) > MAX_POINTS or len(given) > MAX_INPUTS:
        raise ValueError(
            f"x is {len(y):,} by {len(given)}, over the limit of {MAX_POINTS:,} points by "
            f"{MAX_INPUTS} inputs. Fit a sample, or use mh.fit for one input."
        )
    values = as_floats(y)
    complete = ~np.isnan(values) & np.all([column.notna() for column in columns.values()], axis=0)
    pairs = zip(given.items(), columns.values(), strict=True)
    read = [
        _read_input(column.rename(name), getattr(raw, "dtype", None), complete)
        for (name, raw), column in pairs
    ]
    inputs, values = np.array([numbers for _, numbers in read]).T, values[complete]
    for name, column in zip([*given, y.name], [*inputs.T, values], strict=True):
        if len(column) < 3 or not np.ptp(column):
            raise ValueError(
                f"'{name}' does not vary over 3 or more complete rows. Drop it, or add data."
            )
    space = Space([axis for axis, _ in read], np.array([inputs.min(0), inputs.max(0)]), named=True)
    return space, inputs, pd.Series(values, name=y.name)


def _read_input(column: pd.Series, dtype: Any, complete: Any) -> tuple[Axis | Levels, Floats]:
    """Return a column's axis, and its complete rows as numbers. ``dtype`` is its type as given."""
    if str(dtype).lower().startswith(_DECLARED) or _holds_labels(column):
        codes, labels = pd.factorize(column[complete].infer_objects())
        if isinstance(dtype, pd.CategoricalDtype):
            labels = pd.CategoricalIndex(labels, dtype=dtype)
        return Levels(str(column.name), labels), codes.astype(float)
    axis = Axis.of(column := tidy(column))
    return axis, axis.to_numbers(column)[complete]


def _holds_labels(column: pd.Series) -> bool:
    """Say whether a column is booleans or names, and refuse text that looks like a mistake."""
    present = column.dropna()
    kind = pd.api.types.infer_dtype(present)
    if kind not in ("string", "mixed", "mixed-integer"):
        return kind == "boolean"
    unread = present[pd.to_numeric(present, errors="coerce").isna()]
    if unread.empty:
        return False
    counts = present.value_counts()
    cure = "If these are labels, declare that with .astype('category')."
    if 2 * sum(bool(_QUANTITY.fullmatch(str(label))) for label in counts.index) >= len(counts):
        raise ValueError(
            f"'{column.name}' holds {unread.iloc[0]!r} at row {unread.index[0]}, which is not a "
            "number. Parse it when reading the file (pandas' decimal=, thousands=, na_values= or "
            f"parse_dates=), or replace it by NaN. {cure}"
        )
    if 2 * (counts == 1).sum() > len(present):
        raise ValueError(
            f"'{column.name}' is text such as {unread.iloc[0]!r}, and most rows share theirs with "
            f"no other. Convert it to numbers, or drop it. {cure}"
        )
    return True
