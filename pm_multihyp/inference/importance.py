"""The integral of a density in a few dimensions, by importance sampling."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from pm_multihyp.arrays import Floats

_FREEDOM = 6
_ROUNDS = (500, 500, 2000)


class Integral(NamedTuple):
    """The log of an integral, and its Monte Carlo standard error."""

    log_value: float
    error: float


def integrate(
    log_density: Callable[[Floats], float],
    mean: Floats,
    covariance: Floats,
    rng: np.random.Generator,
) -> Integral:
    """Draw from a Student-t, which short rounds first move from this mean and covariance."""
    for count in _ROUNDS:
        proposal = stats.multivariate_t(mean, covariance, df=_FREEDOM, seed=rng)
        draws = proposal.rvs(count).reshape(count, len(mean))
        with np.errstate(all="ignore"):
            heights = np.nan_to_num([log_density(draw) for draw in draws], nan=-np.inf)
        log_ratios = heights - proposal.logpdf(draws)
        shares = special.softmax(log_ratios)
        # A few heavy draws say little about the shape, so the old one keeps a say.
        trust = 1 / (1 + 2 * len(mean) * shares @ shares)
        apart = draws - shares @ draws
        mean = mean + trust * (shares @ draws - mean)
        covariance = covariance + trust * (apart.T * shares @ apart - covariance)
    error = np.sqrt(max(shares @ shares - 1 / count, 0))
    return Integral(float(special.logsumexp(log_ratios) - np.log(count)), float(error))
