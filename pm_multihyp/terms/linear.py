"""The effect of a number, or of a category."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pm_multihyp.arrays import Floats
from pm_multihyp.terms.term import Context, Named, Term


@dataclass(frozen=True)
class Linear(Term):
    """A slope for a column of numbers or booleans, or a shift for each of a column's categories.

    Parameters
    ----------
    column
        Its name in ``data``. Text and pandas' categoricals are categories.

    Examples
    --------
    >>> rng, x = np.random.default_rng(0), np.arange(100)
    >>> frame = {"x": x, "rain": (rain := rng.random(100)), "y": rng.normal(x / 50 + 2 * rain, 0.1)}
    >>> terms = [mh.terms.Linear("rain")]
    >>> fit = mh.fit("x", "y", data=frame, terms=terms, method="evidence", order=2, sigma=0.1)
    >>> print(fit.terms["rain"].effects["mean"]["per unit"].round(1))
    2.0
    """

    column: str

    @property
    def priors(self) -> dict[str, tuple[float, float]]:
        """One coefficient says little of its own scale, which must not shrink it to nothing."""
        return {"log_scale": (0.0, 1.0)}

    def is_grouped_by(self, column: pd.Series) -> bool:
        """Refuse text that may be meant as numbers."""
        if isinstance(column.dtype, pd.CategoricalDtype):
            return True
        if pd.api.types.infer_dtype(column) not in ("string", "mixed", "mixed-integer"):
            return False
        if pd.to_numeric(column.drop_duplicates(), errors="coerce").notna().mean() > 0.5:
            raise ValueError(
                f"'{self.column}' holds numbers as text, which could be amounts or categories. "
                "Convert it with pd.to_numeric, or with .astype('category')."
            )
        return True

    def learn(self, context: Context) -> dict[str, Any]:
        """Standardise numbers."""
        values = context.values
        return {} if values is None else {"centre": values.mean(), "sd": values.std() or 1.0}

    def features(self, x: Floats, values: Any, learned: Named) -> Floats:
        """Return one feature: the number, or a constant for each category."""
        feature = (values - learned["centre"]) / learned["sd"] if learned else np.ones(len(x))
        return feature[:, None]

    def root(self, library: Any, point: Named, learned: Named) -> Any:
        """Return its scale."""
        return library.exp(point["log_scale"]) * np.ones(1)

    def effects(self, learned: Named, levels: pd.Index | None) -> dict[str, Floats]:
        """Return the slope, or each category's shift from the first."""
        if levels is None:
            return {"per unit": np.ones(1) / learned["sd"]}
        first, *others = np.eye(len(levels))
        pairs = zip(levels[1:], others, strict=True)
        return {f"{level} against {levels[0]}": own - first for level, own in pairs}
