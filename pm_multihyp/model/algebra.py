"""What lets each formula of the model be written once, for NumPy arrays and PyTensor variables."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable

# The hyperparameters by name: numbers, or the variables of a model.
Values = Mapping[str, Any]
# Takes a quantity's name, value and ``dims``, and returns the value. `pm.Deterministic` is one.
Label = Callable[..., Any]


def unlabelled(name: str, value: Any, dims: str | None = None) -> Any:
    """Return the value: the `Label` for numbers, which need no name."""
    return value


def library_of(*values: Any) -> Any:
    """Return ``pytensor.tensor`` if any value is symbolic, else NumPy."""
    return pt if any(isinstance(value, Variable) for value in values) else np


def log_add(a: Any, b: Any) -> Any:
    """Return log(eᵃ + eᵇ)."""
    return np.logaddexp(a, b) if library_of(a, b) is np else a + pt.softplus(b - a)


def add_at(array: Any, places: Any, amounts: Any) -> Any:
    """Return a copy of a vector with these amounts added at these places."""
    if library_of(array, places, amounts) is np:
        return array + np.bincount(places, amounts, len(array))
    return pt.as_tensor(array)[places].inc(amounts)
