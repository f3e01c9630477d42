"""Call a user's function on many values, whether it was written for an array or for one."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from pm_multihyp.arrays import Floats


def apply_to_y(function: Callable[[Any], Any], y: Floats) -> Floats:
    """Return a utility's function of each entry of an array."""
    return apply_to_each(function, y.ravel(), "function", "y").reshape(y.shape)


def apply_to_each(function: Callable[[Any], Any], values: Any, name: str, of: str) -> Floats:
    """Return one number for each entry of an array or index, or for each row of a table.

    The function is offered them all at once. If it cannot take that, it gets them one at a time,
    and a fault that remains is reported with the value that caused it.
    """
    if len(values) == 1:
        # An array of one passes for a number in some places, with a warning from NumPy.
        return apply_to_each(function, values.take([0, 0]), name, of)[:1]
    with suppress(Exception):
        together = np.asarray(function(values), dtype=float)
        if together.shape == (len(values),):
            return together
    if isinstance(values, pd.DataFrame):
        values = [row for _, row in values.astype(object).iterrows()]
    results = np.empty(len(values))
    for i, value in enumerate(values):
        try:
            results[i] = float(function(value))
        except Exception as error:
            shown = value.to_dict() if isinstance(value, pd.Series) else value
            raise ValueError(
                f"{name} must return one number for each {of} that it is given, but at {of} = "
                f"{shown} it failed with {error!r}. Define it there, or narrow bounds=."
            ) from error
    return results
