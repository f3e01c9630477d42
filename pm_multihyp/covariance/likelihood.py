"""The log likelihood of heavy-tailed vectors, each with the covariance at its own x.

Most vectors are Student-t, with ν > 2 degrees of freedom and covariance V. The rest are gross
outliers, from a wide Cauchy. Without those, a few wild rows would drive ν to 2, and so inflate V
everywhere. Both densities depend on a residual r only through its squared distance rᵀV⁻¹r.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from pm_multihyp.arrays import Floats
from pm_multihyp.covariance.grid import Grid
from pm_multihyp.distributions.evaluated import Evaluated

# The outliers' scale, in sds of the other vectors.
OUTLIER_SCALE = 10.0


class HeavyTails(Evaluated):
    """The log likelihood but for V's determinants, followed by its gradient for each input.

    The inputs are the residuals, one row a point; V⁻¹ on the grid; log(ν - 2); and the log odds
    of an outlier. As a graph, this would take twice as long to build and to run.
    """

    differentiable = (0, 1, 2, 3)

    def __init__(self, grid: Grid) -> None:
        self.grid = grid

    def evaluate(self, *inputs: Any) -> Sequence[Any]:
        """Sum over the points."""
        return _log_likelihood(self.grid, *inputs)


class _StudentT(NamedTuple):
    """Each point's log density, its slope in the squared distance q, and log(1 + q / width)."""

    log_density: Floats
    slope: Floats
    log_ratio: Floats

    @classmethod
    def at(cls, squares: Floats, k: int, nu: float, width: float) -> _StudentT:
        """``width`` is ν times the squared scale, so ν - 2 for unit variance."""
        power, log_ratio = (nu + k) / 2, np.log1p(squares / width)
        constant = np.log(special.poch(nu / 2, k / 2)) - k / 2 * np.log(np.pi * width)
        return cls(constant - power * log_ratio, -power / (width + squares), log_ratio)


def _log_likelihood(
    grid: Grid, residuals: Floats, precision: Floats, log_excess_nu: Any, log_odds: Any
) -> tuple[Any, ...]:
    residuals, (count, k) = np.ascontiguousarray(residuals), residuals.shape
    excess = np.exp(log_excess_nu)
    nu, pulls = 2 + excess, grid.times(precision, residuals)
    # At an optimiser's wild steps, the interpolated precision need not be positive.
    squares = np.abs(np.einsum("ij,ij->i", pulls, residuals))
    usual = _StudentT.at(squares, k, nu, excess)
    outlying = _StudentT.at(squares, k, 1, OUTLIER_SCALE**2)

    # The Cauchy's tail is the heavier, so these odds do not overflow.
    odds_of_usual = np.exp(usual.log_density - outlying.log_density - log_odds)
    value = np.sum(outlying.log_density + np.log1p(odds_of_usual))
    value += count * special.log_expit(log_odds)

    is_outlier = 1 / (1 + odds_of_usual)
    slope = usual.slope + is_outlier * (outlying.slope - usual.slope)
    by_nu = (special.digamma((nu + k) / 2) - special.digamma(nu / 2) - usual.log_ratio) / 2
    by_log_width = -k / 2 - squares * usual.slope
    return (
        value,
        2 * slope[:, None] * pulls,
        grid.gather(slope, residuals),
        (1 - is_outlier) @ (excess * by_nu + by_log_width),
        is_outlier.sum() - count * special.expit(log_odds),
    )
