"""What each family needs of the data: values in its support, and an exposure or trials."""

from typing import Any

import numpy as np
import pandas as pd

from pm_multihyp.arrays import Floats
from pm_multihyp.checks import check_choice
from pm_multihyp.data.columns import as_floats, as_series, refuse_first
from pm_multihyp.likelihoods.families import FAMILIES, Family
from pm_multihyp.likelihoods.links import IDENTITY


def named_size(family: str, sizes: dict[str, Any]) -> Any:
    """Return the exposure or trials, whichever the family takes, and refuse the other."""
    check_choice("family", family, FAMILIES)
    for name, value in sizes.items():
        if value is not None and name != FAMILIES[family].size_name:
            takers = [key for key, kind in FAMILIES.items() if kind.size_name == name]
            raise ValueError(f"family={family!r} takes no {name}. Drop it, or use one of {takers}.")
    return sizes.get(FAMILIES[family].size_name)


def check_noise(family: str, argument: str, given: bool) -> None:
    """Refuse an option about the noise for a family whose mean sets its spread."""
    if given and FAMILIES[family].link is not IDENTITY:
        raise ValueError(f"family={family!r} has no separate noise. Drop {argument}=.")


def read_size(kind: type[Family], column: pd.Series, needed: Any) -> Floats:
    """Return the exposures or trials. Where they are ``needed``, they cannot be missing."""
    size, whole = as_floats(column), kind.size_name == "trials"
    bad = (size < 0) | (whole & (size % 1 > 0)) | (np.isnan(size) & needed)
    rule = "a whole number" if whole else "a number"
    refuse_first(column, bad, f"but {kind.size_name} must be {rule} from 0 up. Correct that row")
    return size


def read_new_size(kind: type[Family], size: Any, count: int) -> Floats:
    """Return the exposure or trials of each of so many new observations."""
    column = as_series(kind.size_name, np.full(count, size) if np.ndim(size) == 0 else size)[0]
    if len(column) != count:
        raise ValueError(f"{kind.size_name} has {len(column)} values for {count} x. Give one each.")
    return read_size(kind, column, True)


def admitted(family: str, column: pd.Series, y: Floats, size: Floats | None) -> Floats:
    """Refuse y outside the support. A count of zero with no exposure or trials becomes a gap."""
    kind, present = FAMILIES[family], ~np.isnan(y)
    if size is None and kind.size_name == "trials":
        raise ValueError("family='binomial' needs trials=. For one trial a point, use 'bernoulli'.")
    outside = present & ~kind(1.0 if size is None else size).admits(y)
    why = f"but family={family!r} needs {kind.support}. Correct that row, or use another family"
    refuse_first(column, outside, why)
    if size is None:
        return y
    refuse_first(
        column, (size == 0) & (y > 0), f"but its {kind.size_name} is zero. Correct that row"
    )
    return np.where(size == 0, np.nan, y)
