"""An input whose values are unordered labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.data.columns import as_series

_MOST_NAMED = 20


@dataclass(frozen=True)
class Levels:
    """Stands where a number's `Axis` would, and codes each label by its position in ``values``.

    Attributes
    ----------
    label
        The input's name.
    values
        The labels, in the user's type and in order of first appearance, so that nothing depends on
        how they are spelt or sorted.
    """

    label: str
    values: pd.Index

    def read(self, labels: Any) -> Floats:
        """Return the codes of one label or many, and refuse any that the data did not hold."""
        given = as_series(self.label, labels if np.ndim(labels) else [labels])[0].tolist()
        known = self.values.tolist()
        codes = {value: code for code, value in enumerate(known)}
        for value in given:
            if value not in codes:
                more = f" and {len(known) - _MOST_NAMED:,} more" * (len(known) > _MOST_NAMED)
                raise ValueError(
                    f"'{self.label}' has no level {value!r} in the data that "
                    f"were fitted. Use one of {known[:_MOST_NAMED]}{more}."
                )
        return np.array([codes[value] for value in given], dtype=float)

    def from_numbers(self, numbers: Floats) -> pd.Series:
        """Return the labels that have these codes."""
        return pd.Series(self.values[numbers.astype(int)], name=self.label)

    def ranks(self, numbers: Floats) -> Integers:
        """Return each code's place when their labels are sorted, as a figure shows them."""
        return pd.factorize(self.from_numbers(numbers), sort=True)[0]
