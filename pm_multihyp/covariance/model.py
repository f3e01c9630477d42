"""The model of a covariance that varies along x, as V(U(x)) with a smooth U."""

from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special

from pm_multihyp.arrays import Floats, Point
from pm_multihyp.basis import BSplines
from pm_multihyp.covariance.representation import symmetric_basis
from pm_multihyp.covariance.sphere import SpherePrecision

_LINE_SD = 5.0
# U hardly changes across so narrow a bin, so the vectors in it can share one V.
_BINS_A_FUNCTION = 24


def build_model(names: list[str], position: Floats, y: Floats, basis_size: int) -> pm.Model:
    """Write it for standardised vectors y, at positions from 0 to 1."""
    entries = [", ".join(pair) for pair in combinations_with_replacement(names, 2)]
    coords = {"entry": entries, "term": ["level", "slope"], "wiggle": range(basis_size - 2)}
    position, count, scatter = _pool(position, y, _BINS_A_FUNCTION * basis_size)
    with pm.Model(coords=coords, model=None) as model:
        pm.Normal("log_scale", 0, 1.5)
        pm.Normal("line", 0, _LINE_SD, dims=("term", "entry"))
        pm.Normal("wiggles", shape=(basis_size - 2, len(entries)), dims=("wiggle", "entry"))
        symmetric = symmetric_at(model.named_vars, position, len(names), pt)
        precision, _, log_determinant, _, _ = SpherePrecision()(symmetric)
        misfit = (precision * scatter).sum()
        pm.Potential("y", (log_determinant @ count - misfit - y.size * np.log(2 * np.pi)) / 2)
    return model


def _pool(position: Floats, y: Floats, bins: int) -> tuple[Floats, Floats, Floats]:
    """Return the mean position, the count and the sum of y yᵀ in each bin that holds any."""
    _, index, count = np.unique(np.round(position * bins), return_inverse=True, return_counts=True)
    scatter = np.zeros((len(count), y.shape[1], y.shape[1]))
    np.add.at(scatter, index, y[:, :, None] * y[:, None, :])
    return np.bincount(index, position) / count, count.astype(float), scatter


def symmetric_at(point: Point, position: Floats, k: int, library: Any) -> Any:
    """Return U at positions from 0 to 1, in NumPy or PyTensor. Zero coefficients give V = I."""
    position = np.clip(position, 0, 1)
    count = getattr(point["wiggles"], "type", point["wiggles"]).shape[-2]
    # The wiggles are the B-spline curves whose second differences are independent.
    curves = np.linalg.pinv(np.diff(np.eye(count + 2), 2, axis=0)) * (10 / (count + 2)) ** 1.5
    wiggles, line = BSplines(count + 2).at(position) @ curves, np.vander(2 * position - 1, 2, True)
    entries = line @ point["line"] + library.exp(point["log_scale"]) * (wiggles @ point["wiggles"])
    unit = special.gammaln(k / 2 + 1) - k / 2 * np.log(np.pi)
    return library.tensordot(entries, symmetric_basis(k), 1) + unit * np.eye(k)
