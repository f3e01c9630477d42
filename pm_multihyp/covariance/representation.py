"""V(U) by the integral or the finite sum, and its inverse."""

from collections.abc import Callable
from itertools import combinations_with_replacement
from typing import Any, Literal

import numpy as np
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable
from scipy import special

from pm_multihyp.arrays import Floats
from pm_multihyp.checks import check_choice, check_count
from pm_multihyp.covariance.sphere import SpherePrecision, from_eigenvalues, integrate, moments

MAX_SIZE = 10
_MAX_DIRECTIONS = 1_000_000

Convex = Callable[[Floats], tuple[float, Floats, Floats]]


def directions(
    k: int,
    count: int,
    kind: Literal["systematic", "random"] = "systematic",
    *,
    random_seed: Any = 0,
) -> Floats:
    """Return unit vectors in k dimensions, one a row, for the finite sum.

    Parameters
    ----------
    count
        How many, at least k (k + 1) / 2. Past two dimensions, "systematic" may return more.
    kind
        "systematic" directions are evenly spaced angles in two dimensions. In more, they point to
        whole-number points, and are unchanged by permuting or negating the axes.

    Examples
    --------
    >>> mh.covariance.directions(3, 9).shape
    (9, 3)
    """
    check_count("k", k, 1, MAX_SIZE)
    check_count("count", count, k * (k + 1) // 2, _MAX_DIRECTIONS)
    check_choice("kind", kind, ("systematic", "random"))
    if kind == "random":
        return _unit(np.random.default_rng(random_seed).standard_normal((count, k)))
    if k <= 2:
        angle = np.pi * np.arange(count) / count
        return (
            _unit(np.stack([np.cos(angle), np.sin(angle)], axis=1)) if k == 2 else np.ones((1, 1))
        )
    points, steps = np.zeros((1, k), int), np.vstack([np.eye(k), -np.eye(k)]).astype(int)
    while True:
        points = np.unique(np.vstack([points, (points[:, None] + steps).reshape(-1, k)]), axis=0)
        # Sorted, the later half holds one of each opposite pair.
        half = points[len(points) // 2 + 1 :]
        if len(primitive := half[np.gcd.reduce(half, axis=1) == 1]) >= count:
            return _unit(primitive)


def from_symmetric(symmetric: Any, directions: ArrayLike | None = None) -> Any:
    """Return the covariance V(U), which is positive definite for any symmetric U.

    V⁻¹ = ∫ exp(vᵀUv) v vᵀ dv over the unit sphere: the paper's equation 20. This is one-to-one and
    onto, and treats all directions alike. The likelihood is not log-concave in U.

    Parameters
    ----------
    symmetric
        U, shaped (..., k, k) with k up to 10. An array gives an array. A PyTensor variable gives a
        variable with first derivatives, and stands for its symmetric part.
    directions
        Unit vectors, one a row, such as those of `directions`. V⁻¹ is then the mean over them,
        equation 25. That tends to the integral divided by the sphere's area, and reaches only
        moderate condition numbers.

    Examples
    --------
    >>> (np.pi * mh.covariance.from_symmetric(np.zeros((2, 2)))).round(10)
    array([[1., 0.],
           [0., 1.]])
    """
    library: Any = pt if isinstance(symmetric, TensorVariable) else np
    if library is pt:
        _check_square("U", symmetric.type.shape)
        symmetric = (symmetric + symmetric.mT) / 2
    else:
        symmetric = _read_symmetric("U", symmetric)
    if directions is not None:
        units = _read_directions(
            directions, symmetric.type.shape if library is pt else symmetric.shape
        )
        exponents = ((units @ symmetric) * units).sum(-1)
        top = exponents.max(-1)[..., None]
        precision = (units.T * library.exp(exponents - top)[..., None, :]) @ units / len(units)
        return library.linalg.inv(precision) * library.exp(-top)[..., None]
    return (SpherePrecision() if library is pt else integrate)(symmetric)[1]


def to_symmetric(covariance: ArrayLike, directions: ArrayLike | None = None) -> Floats:
    """Return the U whose `from_symmetric` is this covariance, shaped (..., k, k).

    V⁻¹ is the gradient of a convex function of U, so Newton's method finds it.

    Raises
    ------
    ValueError
        If it is not positive definite, or the finite sum over ``directions`` cannot reach it.

    Examples
    --------
    >>> u = mh.covariance.to_symmetric([[1.0, 0.9], [0.9, 1.0]])
    >>> mh.covariance.from_symmetric(u).round(8)
    array([[1. , 0.9],
           [0.9, 1. ]])
    """
    matrices = _read_symmetric("V", covariance)
    if not np.all((least := np.linalg.eigvalsh(matrices)[..., 0]) > 0):
        raise ValueError(f"V has the eigenvalue {least.min():.3g}. It must be positive definite.")
    units = None if directions is None else _read_directions(directions, matrices.shape)
    one = _invert_integral if units is None else lambda matrix: _invert_sum(matrix, units)
    return np.asarray(np.vectorize(one, signature="(k,k)->(k,k)")(matrices))


def symmetric_basis(k: int) -> Floats:
    """Return k (k + 1) / 2 orthonormal symmetric matrices."""
    basis = np.zeros((k * (k + 1) // 2, k, k))
    for matrix, (i, j) in zip(basis, combinations_with_replacement(range(k), 2), strict=True):
        matrix[i, j] = matrix[j, i] = 1.0 if i == j else 0.5**0.5
    return basis


def _invert_integral(covariance: Floats) -> Floats:
    variances, axes = np.linalg.eigh(covariance)
    total = np.sum(1 / variances)

    def log_integral(eigenvalues: Floats) -> tuple[float, Floats, Floats]:
        top, zeroth, second, fourth = moments(eigenvalues)
        return float(top + np.log(zeroth)), second / zeroth, fourth / zeroth

    # Along a direction of large variance, the mean of w² is about 1 / (2 (largest λ - λ)).
    start = total * (variances[0] - variances) / 2
    return np.asarray(from_eigenvalues(_match(log_integral, 1 / variances, total, start), axes))


def _invert_sum(covariance: Floats, units: Floats) -> Floats:
    basis, precision = symmetric_basis(len(covariance)), np.linalg.inv(covariance)
    features = np.einsum("ci,bij,cj->cb", units, basis, units)

    def log_mean(entries: Floats) -> tuple[float, Floats, Floats]:
        shares = special.softmax(features @ entries)
        value = special.logsumexp(features @ entries) - np.log(len(units))
        return value, shares @ features, features.T * shares @ features

    identity, target = np.einsum("bii->b", basis), np.einsum("bij,ij->b", basis, precision)
    entries = _match(log_mean, target, np.trace(precision), np.zeros(len(basis)), identity)
    return np.tensordot(entries, basis, 1)


def _match(
    log_total: Convex, target: Floats, trace: float, at: Floats, identity: Any = 1.0
) -> Floats:
    """Find where the gradient of F is the target, given log F with F's derivatives over F.

    Adding to U's diagonal only scales F, so the shape is found first, on the log scale.
    """
    goal = target / trace
    for _ in range(200):
        value, mean, second = log_total(at)
        scale = np.sqrt(np.diag(second))
        step = np.linalg.lstsq(second / np.outer(scale, scale), (goal - mean) / scale)[0] / scale
        if np.abs((goal - mean) / scale).max() < 1e-8:
            return np.asarray(at + step + (np.log(trace) - value) * identity)
        if (goal - mean) @ step > 1e-6:
            while not log_total(at + step)[0] - goal @ step <= value:
                step /= 2
        at = at + step
    raise ValueError("These directions cannot reach V. Use more of them, or the integral.")


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def _check_square(name: str, shape: tuple[Any, ...]) -> None:
    if len(shape) < 2 or len(set(shape[-2:]) - {None}) > 1 or (shape[-1] or 1) > MAX_SIZE:
        raise ValueError(
            f"{name} has shape {shape}. It must be square, and {MAX_SIZE} wide at most."
        )


def _read_symmetric(name: str, value: Any) -> Floats:
    matrices = np.asarray(value, dtype=float)
    _check_square(name, matrices.shape)
    size = np.abs(matrices).max(axis=(-2, -1), keepdims=True)
    if not np.isfinite(size).all() or np.any(np.abs(matrices - matrices.mT) > 1e-8 * size):
        raise ValueError(f"{name} must be finite and symmetric.")
    return np.asarray((matrices + matrices.mT) / 2)


def _read_directions(given: Any, shape: tuple[Any, ...]) -> Floats:
    units = np.asarray(given, dtype=float)
    if units.ndim != 2 or shape[-1] not in (None, units.shape[1]):
        raise ValueError(f"directions has shape {units.shape}. Give one row of {shape[-1]} each.")
    if (
        not np.allclose(np.sum(units**2, axis=1), 1)
        or np.linalg.matrix_rank(units) < units.shape[1]
    ):
        raise ValueError("directions must be unit vectors that span the space.")
    return units
