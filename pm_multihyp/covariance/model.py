"""The model of a covariance that varies along x, as V(U(x)) with a smooth U."""

from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pm_multihyp.arrays import Floats, Point
from pm_multihyp.basis import BSplines
from pm_multihyp.covariance.grid import Grid
from pm_multihyp.covariance.likelihood import HeavyTails
from pm_multihyp.covariance.representation import symmetric_basis
from pm_multihyp.covariance.sphere import SpherePrecision, integrate
from pm_multihyp.precision import double_precision

# The prior sd of each coefficient, where it is not one.
PRIOR_SDS = {"line": 2.5, "log_excess_nu": 1.5, "outlier_log_odds": 1.5}
# A vaguer prior lets few or heavy-tailed data flatten V to a line, with bands too narrow.
LOG_SCALE_PRIOR = -0.3, 0.7
# The prior means of log(ν - 2) and of an outlier's log odds.
_HEAVY_TAILS, _NORMAL_TAILS = (2.0, -7.0), (12.0, -300.0)
# Everything but the splines' two scales: what ML-II integrates out.
COEFFICIENTS = "line", "wiggles", "mean", "trend_weights", "log_excess_nu", "outlier_log_odds"


@double_precision()
def build_model(
    names: list[str],
    position: Floats,
    y: Floats,
    shapes: Floats,
    basis_size: int,
    heavy_tails: bool = True,
) -> pm.Model:
    """Write it for standardised residuals y about a trend, at positions from 0 to 1.

    The trend was fitted before V was known. Multiples of its ``shapes`` are fitted again here,
    which takes back its errors in any direction where V is small enough to show them.
    """
    k, entries = len(names), [", ".join(pair) for pair in combinations_with_replacement(names, 2)]
    coords: dict[str, Any] = {
        "entry": entries,
        "term": ["level", "slope"],
        "wiggle": range(basis_size - 2),
        "kind": ["variance", "correlation"],
        "column": names,
        "component": range(k),
    }
    grid = Grid.around(position, basis_size - BSplines.degree)
    with pm.Model(coords=coords, model=None) as model:
        pm.Normal("log_scale", *LOG_SCALE_PRIOR, dims="kind")
        pm.Normal("line", 0, PRIOR_SDS["line"], dims=("term", "entry"))
        pm.Normal("wiggles", shape=(basis_size - 2, len(entries)), dims=("wiggle", "entry"))
        mean = pm.Normal("mean", shape=k, dims="column")
        trend_weights = pm.Normal("trend_weights", shape=(k, k), dims=("component", "column"))
        tail_means = _HEAVY_TAILS if heavy_tails else _NORMAL_TAILS
        log_excess_nu = pm.Normal("log_excess_nu", tail_means[0], PRIOR_SDS["log_excess_nu"])
        outlier_log_odds = pm.Normal(
            "outlier_log_odds", tail_means[1], PRIOR_SDS["outlier_log_odds"]
        )

        symmetric, log_variance = _splines_at(model.named_vars, grid.places, k, pt)
        precision, covariance, log_determinant, _, _ = SpherePrecision(up_to_scale=True)(symmetric)
        shift = _diagonal_shift(covariance, log_variance, pt)
        precision *= pt.exp(shift)[:, None, None]
        log_determinant += k * shift
        residuals = y - mean - shapes @ trend_weights
        tails = HeavyTails(grid)(residuals, precision, log_excess_nu, outlier_log_odds)[0]
        pm.Potential("y", tails + log_determinant @ grid.counts / 2)
    return model


def covariance_at(point: Point, position: Floats, k: int) -> Floats:
    """Return V at positions from 0 to 1, for each draw. Zero coefficients give V = I."""
    symmetric, log_variance = _splines_at(point, position, k, np)
    covariance = integrate(symmetric, up_to_scale=True)[1]
    return covariance / np.exp(_diagonal_shift(covariance, log_variance, np))[..., None, None]


def _splines_at(point: Point, position: Floats, k: int, library: Any) -> tuple[Any, Any]:
    """Return U less its mean diagonal, and the log of the mean variance, in NumPy or PyTensor."""
    position = np.clip(position, 0, 1)
    count = getattr(point["wiggles"], "type", point["wiggles"]).shape[-2]
    # The wiggles are the B-spline curves whose second differences are independent.
    curves = np.linalg.pinv(np.diff(np.eye(count + 2), 2, axis=0)) * (10 / (count + 2)) ** 1.5
    wiggles, line = BSplines(count + 2).at(position) @ curves, np.vander(2 * position - 1, 2, True)
    basis = symmetric_basis(k)
    diagonal = np.trace(basis, axis1=1, axis2=2) / k
    scales = library.exp(point["log_scale"])[..., None, np.where(diagonal, 0, 1)]
    entries = line @ point["line"] + scales * (wiggles @ point["wiggles"])
    shape = library.tensordot(entries, basis - diagonal[:, None, None] * np.eye(k), 1)
    # U grows with V's condition number, not with its log. Stretching keeps the splines near log V,
    # where a smoothness prior does not pull strong correlations towards zero.
    stretch = library.exp(library.sqrt(36 + 2 * (shape**2).sum((-2, -1), keepdims=True)) - 6)
    return -(k + 2) / 2 * stretch * shape, entries @ diagonal


def _diagonal_shift(covariance: Any, log_variance: Any, library: Any) -> Any:
    """Return what to add to U's diagonal, which only scales V, to give it this mean variance."""
    return library.log(library.diagonal(covariance, 0, -2, -1).mean(-1)) - log_variance
