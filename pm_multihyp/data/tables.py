"""Several numeric columns at once: the inputs of a Gaussian process, or a vector's entries."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pm_multihyp.data.columns import as_pandas, as_series, look_up


def read_columns(argument: str, value: Any, data: Any) -> dict[str, Any]:
    """Return the columns of a DataFrame, dict or array, or those of ``data`` that are named."""
    value = as_pandas(value)
    names = [value] if isinstance(value, str) else value
    if isinstance(names, list | tuple) and names and all(isinstance(name, str) for name in names):
        columns = [(name, look_up(argument, name, data)) for name in names]
    elif isinstance(value, pd.DataFrame | Mapping):
        columns = [(str(name), column) for name, column in value.items()]
    elif np.ndim(value) == 2:
        columns = [(f"{argument}{i}", column) for i, column in enumerate(np.asanyarray(value).T)]
    else:
        columns = [(str(as_series(argument, value)[0].name), value)]
    if len(dict(columns)) < len(columns) or not columns:
        raise ValueError(f"{argument} needs one or more columns, each with a name of its own.")
    return dict(columns)
