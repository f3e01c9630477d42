"""The model of a covariance that varies along x, as V(U(x)) with a smooth U."""

from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pm_multihyp.arrays import Floats, Point
from pm_multihyp.basis import BSplines
from pm_multihyp.covariance.representation import symmetric_basis
from pm_multihyp.covariance.sphere import SpherePrecision, integrate

_LINE_SD = 2.5
# U hardly changes across so narrow a bin, so the vectors in it can share one V.
_BINS_A_FUNCTION = 24


def build_model(names: list[str], position: Floats, y: Floats, basis_size: int) -> pm.Model:
    """Write it for standardised vectors y, at positions from 0 to 1."""
    entries = [", ".join(pair) for pair in combinations_with_replacement(names, 2)]
    coords: dict[str, Any] = {
        "entry": entries,
        "term": ["level", "slope"],
        "wiggle": range(basis_size - 2),
    }
    coords |= {"kind": ["variance", "correlation"], "column": names}
    position, count, total, scatter = _pool(position, y, _BINS_A_FUNCTION * basis_size)
    with pm.Model(coords=coords, model=None) as model:
        pm.Normal("log_scale", -0.5, 1.5, dims="kind")
        pm.Normal("line", 0, _LINE_SD, dims=("term", "entry"))
        pm.Normal("wiggles", shape=(basis_size - 2, len(entries)), dims=("wiggle", "entry"))
        mean = pm.Normal("mean", dims="column")
        symmetric, log_variance = _splines_at(model.named_vars, position, len(names), pt)
        precision, covariance, log_determinant, _, _ = SpherePrecision(up_to_scale=True)(symmetric)
        shift = _diagonal_shift(covariance, log_variance, pt)
        about_mean = scatter + (count[:, None] * mean - 2 * total)[..., None] * mean
        misfit = (precision * about_mean).sum((1, 2)) @ pt.exp(shift)
        log_determinant += len(names) * shift
        pm.Potential("y", (log_determinant @ count - misfit - y.size * np.log(2 * np.pi)) / 2)
    return model


def covariance_at(point: Point, position: Floats, k: int) -> Floats:
    """Return V at positions from 0 to 1, for each draw. Zero coefficients give V = I."""
    symmetric, log_variance = _splines_at(point, position, k, np)
    covariance = integrate(symmetric, up_to_scale=True)[1]
    return covariance / np.exp(_diagonal_shift(covariance, log_variance, np))[..., None, None]


def _pool(position: Floats, y: Floats, bins: int) -> tuple[Floats, ...]:
    """Return the mean position, the count, and the sums of y and y yᵀ, in each bin with any."""
    _, index, count = np.unique(np.round(position * bins), return_inverse=True, return_counts=True)
    scatter = np.zeros((len(count), y.shape[1], y.shape[1]))
    np.add.at(scatter, index, y[:, :, None] * y[:, None, :])
    total = np.stack([np.bincount(index, column) for column in y.T], axis=1)
    return np.bincount(index, position) / count, count.astype(float), total, scatter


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
