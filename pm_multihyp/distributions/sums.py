"""The three ways of the paper's section 4.1 to build a normal prior from matrices C_c."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.distributions.shape_utils import implicit_size_from_params, rv_size_is_none
from pymc.logprob.abstract import _logprob
from pytensor.tensor import TensorConstant, TensorVariable
from scipy import sparse

from pm_multihyp.arrays import Floats
from pm_multihyp.distributions.variables import check_length, rv_inputs, standard_normals

MAX_ENTRIES = 100_000_000
_ROUNDING = 1e-10


def _root(weights: Any, matrices: Any) -> TensorVariable:
    """Return the lower Cholesky factor of Σ weight_c C_c, or NaN if there is none."""
    return pt.linalg.cholesky(pt.tensordot(weights, matrices, axes=1))


class PrecisionSumRV(SymbolicRandomVariable):
    """A zero-mean normal whose precision is a weighted sum of matrices."""

    name = "sum_normal"
    extended_signature = "[rng],[size],(c),(c,k,k)->[rng],(k)"
    _print_name = ("SumNormal", "\\operatorname{SumNormal}")
    is_precision = True

    @classmethod
    def rv_op(cls, *parameters: Any, size: Any = None, rng: Any = None) -> TensorVariable:
        """Build the variable."""
        outer, inner = rv_inputs(rng, size, parameters)
        rng, size, weights, matrices = inner
        rng, white = standard_normals(_shape(size, weights, matrices), rng)
        root = _root(weights, matrices)
        if cls.is_precision:
            value = pt.linalg.solve_triangular(root.mT, white, lower=False, b_ndim=1)
        else:
            value = (root @ white[..., None])[..., 0]
        return cls(inputs=inner, outputs=[rng, value])(*outer)


class CovarianceSumRV(PrecisionSumRV):
    """The same with the covariance as the sum."""

    name = "covariance_sum_normal"
    _print_name = ("CovarianceSumNormal", "\\operatorname{CovarianceSumNormal}")
    is_precision = False


def _shape(size: Any, weights: Any, matrices: Any) -> tuple[Any, ...]:
    if rv_size_is_none(size):
        size = implicit_size_from_params(weights, matrices, ndims_params=(1, 3))
    return (*size, matrices.type.shape[-1])


@_logprob.register(PrecisionSumRV)
def _logp(op: Any, values: Any, rng: Any, size: Any, weights: Any, matrices: Any, **_: Any) -> Any:
    length, root = matrices.type.shape[-1], _root(weights, matrices)
    value = check_length(values[0], length)
    log_diagonal = pt.log(pt.diagonal(root, 0, -2, -1)).sum(-1)
    if op.is_precision:
        white = (root.mT @ value[..., None])[..., 0]
    else:
        white = pt.linalg.solve_triangular(root, value, lower=True, b_ndim=1, check_finite=False)
    logp = (log_diagonal if op.is_precision else -log_diagonal) - (white**2).sum(-1) / 2
    valid = pt.all(weights >= 0), pt.all(abs(log_diagonal) < np.inf)
    message = "the weights must not be negative, and must give a positive definite sum"
    return check_parameters(logp - length * np.log(2 * np.pi) / 2, *valid, msg=message)


@_support_point.register(PrecisionSumRV)
def _zero(op: Any, variable: Any, rng: Any, size: Any, *parameters: Any) -> TensorVariable:
    return pt.zeros(_shape(size, *parameters))


class SumNormal(pm.Continuous):
    """A zero-mean normal with precision Σ α_c C_c: the paper's sum model, equation 10.

    Each term can only add stiffness. The density is log-concave in α, but not in log α.

    Parameters
    ----------
    alpha : tensor_like, shape (..., terms)
        Non-negative weights.
    matrices : array_like, shape (terms, k, k)
        Symmetric positive semi-definite matrices whose sum is positive definite.

    Examples
    --------
    >>> matrices = [np.diag([1, 1, 0]), np.diag([0, 1, 1])]
    >>> with pm.Model():
    ...     alpha = pm.HalfFlat("alpha", shape=2)
    ...     w = mh.SumNormal("w", alpha=alpha, matrices=matrices, observed=[0.01, 2.0, 0.1])
    ...     mh.maximize_evidence(progressbar=False)["alpha"].round(3)
    array([0.375, 0.374])
    """

    rv_type = PrecisionSumRV
    rv_op = PrecisionSumRV.rv_op

    @classmethod
    def dist(cls, alpha: Any, matrices: ArrayLike, **kwargs: Any) -> TensorVariable:
        """Create the variable outside a model."""
        return super().dist(_parameters("alpha", alpha, matrices), **kwargs)


class CovarianceSumNormal(pm.Continuous):
    """A zero-mean normal with covariance Σ θ_c C_c: the paper's equation 11.

    Each term can only add flexibility. The terms compete, so there may be several optima.

    Parameters
    ----------
    theta, matrices
        As ``alpha`` and ``matrices`` of `SumNormal`.

    Examples
    --------
    >>> w = mh.CovarianceSumNormal.dist(theta=[1.0, 3.0], matrices=[np.eye(2), np.ones((2, 2))])
    >>> pm.draw(w, 5).shape
    (5, 2)
    """

    rv_type = CovarianceSumRV
    rv_op = CovarianceSumRV.rv_op

    @classmethod
    def dist(cls, theta: Any, matrices: ArrayLike, **kwargs: Any) -> TensorVariable:
        """Create the variable outside a model."""
        return super().dist(_parameters("theta", theta, matrices), **kwargs)


class ExpSumNormal(pm.Continuous):
    """A zero-mean normal with precision Σ exp(log α_c) C_c: the paper's equation 13.

    With ``log_alpha = psi @ u``, each coefficient adds stiffness as it rises and flexibility as it
    falls. Where the matrices overlap, the density need not be log-concave in u.

    Parameters
    ----------
    log_alpha : tensor_like, shape (..., terms)
        The logs of the weights.
    matrices
        As for `SumNormal`.

    Examples
    --------
    >>> psi, matrices = np.array([[1, 0], [1, 1], [0, 1]]), [np.diag(row) for row in np.eye(3)]
    >>> with pm.Model():
    ...     w = mh.ExpSumNormal("w", log_alpha=psi @ pm.Normal("u", shape=2), matrices=matrices)
    """

    rv_type = PrecisionSumRV
    rv_op = PrecisionSumRV.rv_op

    @classmethod
    def dist(cls, log_alpha: Any, matrices: ArrayLike, **kwargs: Any) -> TensorVariable:
        """Create the variable outside a model."""
        alpha = pt.exp(pt.as_tensor(log_alpha).astype("float64"))
        return super().dist(_parameters("log_alpha", alpha, matrices), **kwargs)


def _parameters(name: str, weights: Any, matrices: Any) -> list[Any]:
    stack, weights = _read_matrices(matrices), pt.atleast_1d(pt.as_tensor(weights))
    if weights.type.shape[-1] not in (None, len(stack)):
        raise ValueError(
            f"{name} has {weights.type.shape[-1]} entries for {len(stack)} matrices. Give one each."
        )
    if isinstance(weights, TensorConstant) and not np.all(weights.data >= 0):
        raise ValueError(f"{name} holds a negative or missing weight. Use numbers from 0 up.")
    return [weights.astype("float64"), stack]


def _read_matrices(matrices: Any) -> Floats:
    """Return the matrices as one array, or say which is invalid and why."""
    if isinstance(matrices, TensorVariable):
        raise ValueError("matrices must be fixed numbers. Put what is learned in the weights.")
    shapes = sorted({np.shape(matrix) for matrix in matrices})
    if len(shapes) != 1 or len(shapes[0]) != 2 or not shapes[0][0] == shapes[0][1] > 0:
        raise ValueError(f"matrices has items of shape {shapes}. Give square matrices of one size.")
    if len(matrices) * np.prod(shapes[0]) > MAX_ENTRIES:
        raise ValueError(
            f"matrices has over {MAX_ENTRIES:,} entries in all. For a long curve use ExpSumSpline."
        )
    stack = np.array([m.toarray() if sparse.issparse(m) else m for m in matrices], dtype=float)
    total = np.zeros(shapes[0])
    for c, matrix in enumerate(stack):
        size = np.abs(matrix).max()
        if not np.isfinite(size):
            raise ValueError(f"matrices[{c}] holds NaN or infinity. Use finite numbers.")
        if np.abs(matrix - matrix.T).max() > _ROUNDING * size:
            raise ValueError(f"matrices[{c}] is not symmetric. Use (C + C.T) / 2 if that is meant.")
        if (least := np.linalg.eigvalsh(matrix)[0]) < -_ROUNDING * size:
            raise ValueError(
                f"matrices[{c}] has the eigenvalue {least:.3g}. It must be positive semi-definite."
            )
        total += matrix / (size or 1.0)
    scale = np.sqrt(np.where(total.diagonal() > 0, total.diagonal(), 1))
    if (rank := np.linalg.matrix_rank(total / np.outer(scale, scale), hermitian=True)) < len(total):
        raise ValueError(
            f"The matrices' sum has rank {rank} of {len(total)}, so there is no density. Add a "
            "matrix that covers the other directions, such as the identity."
        )
    return stack
