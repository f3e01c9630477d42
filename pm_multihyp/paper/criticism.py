"""Section 3.2: whether the errors are as large as the error bars say."""

from typing import Any

import numpy as np
import pandas as pd

from pm_multihyp.checks import check_count
from pm_multihyp.fitting.curve import Fit
from pm_multihyp.studies.scores import read_truth

_DRAWS = 4000


def chi_square(fit: Fit, truth: Any, *, skip: int = 0, random_seed: Any = 0) -> pd.Series:
    """Compare χ² = Σ (error / sd)² with its distribution under the fit's own posterior.

    Neighbouring errors are correlated, so χ² scatters by √(2 tr R²) for correlations R, well over
    the √(2N) that the paper uses.

    Parameters
    ----------
    fit
        Any fit.
    truth
        The true curve, as values at the data's x or as a function of x.
    skip
        How many of the lowest x to leave out. The paper skips five, which pinned ends spoil.
    random_seed
        Seeds the joint draws that make the reference.

    Returns
    -------
    pandas.Series
        ``chi2``; the reference's ``expected`` value and ``sd``; ``sd_if_independent``; and
        ``p_value``, the chance of a χ² at least as large.

    Examples
    --------
    >>> spike = mh.datasets.load("spike")
    >>> check = mh.paper.chi_square(mh.fit(spike.x, spike.y, method="evidence"), spike.truth)
    >>> bool(check["sd"] > check["sd_if_independent"])
    True
    """
    data = fit._record.observations
    check_count("skip", skip, 0, len(data.x) - 1)
    kept, band = np.argsort(data.x)[skip:], fit.predict()
    mean, sd = band["mean"].to_numpy()[kept], band["sd"].to_numpy()[kept]
    curves = np.vstack(
        [read_truth(truth, data.given_x), fit.draw(draws=_DRAWS, random_seed=random_seed)]
    )
    found, *reference = np.sum(((curves[:, kept] - mean) / sd) ** 2, axis=1)
    return pd.Series(
        {
            "chi2": found,
            "expected": len(kept),
            "sd": np.std(reference),
            "sd_if_independent": np.sqrt(2 * len(kept)),
            "p_value": (1 + np.sum(reference >= found)) / (1 + _DRAWS),
        }
    )
