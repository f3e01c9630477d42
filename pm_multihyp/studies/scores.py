"""How well a band describes a known truth."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pm_multihyp.arrays import Floats
from pm_multihyp.data.columns import as_floats, as_series


def read_truth(truth: Any, x: Any) -> Floats:
    """Return the true curve at x, from its values or from a function of x."""
    values = as_floats(as_series("truth", truth(np.asarray(x)) if callable(truth) else truth)[0])
    if len(values) != len(x) or np.isnan(values).any():
        raise ValueError(
            f"truth has {np.count_nonzero(~np.isnan(values))} values for {len(x)} x. "
            "Give one for each x, or a function of x."
        )
    return values


def score(band: Mapping[str, Any], truth: Floats, prob: float) -> dict[str, Floats]:
    """Return pointwise scores. The interval score is the width plus a penalty for missing."""
    mean, sd, lower, upper = (np.asarray(band[name]) for name in ("mean", "sd", "lower", "upper"))
    miss = np.maximum(lower - truth, 0) + np.maximum(truth - upper, 0)
    return {
        "squared_error": (mean - truth) ** 2,
        "covered": (miss == 0).astype(float),
        "chi2": ((mean - truth) / sd) ** 2,
        "width": upper - lower,
        "interval_score": upper - lower + 2 / (1 - prob) * miss,
    }
