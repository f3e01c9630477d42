"""The precision P(U) = ∫ exp(vᵀUv) v vᵀ dv over the unit sphere, and its derivative.

With λ the eigenvalues of U, F = ∫ exp(Σ λⱼ wⱼ²) dw is 2π^(k/2) times the inverse Laplace transform
of Π (s - λⱼ)^(-1/2) at 1. P's eigenvalues are F's gradient (the paper's equation 23), and its
Hessian (equation 24) gives P's derivative with no division by gaps between eigenvalues.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op

from pm_multihyp.arrays import Floats
from pm_multihyp.internals.graphs import runs_in_python

# The trapezoid rule on a parabola that opens round the negative axis; the lower half is conjugate.
_ANGLES = (np.arange(20) + 0.5) * np.pi / 20
_CONTOUR = 40 * (0.1309 - 0.1194 * _ANGLES**2 + 0.25j * _ANGLES)
_WEIGHTS = 2 * np.exp(_CONTOUR) * (0.25 + 0.2388j * _ANGLES)


class Moments(NamedTuple):
    """F, its gradient and its Hessian, each divided by exp(largest λ), which is ``log_scale``."""

    log_scale: Floats
    zeroth: Floats
    second: Floats
    fourth: Floats


def moments(eigenvalues: Floats) -> Moments:
    """Integrate 1, wᵢ² and wᵢ²wⱼ² against exp(Σ λⱼ wⱼ²). Leading axes are batches."""
    k, top = eigenvalues.shape[-1], eigenvalues.max(axis=-1)
    half = 0.5 / (_CONTOUR[:, None] - (eigenvalues - top[..., None])[..., None, :])
    terms = 2 * (2 * np.pi) ** (k / 2) * _WEIGHTS * np.sqrt(half).prod(axis=-1)
    weighted = terms[..., None] * half
    fourth = (weighted.mT @ half).real * (1 + 2 * np.eye(k))
    return Moments(top, terms.sum(axis=-1).real, weighted.sum(axis=-2).real, fourth)


def from_eigenvalues(values: Any, axes: Any) -> Any:
    """Return the symmetric matrix with these eigenvalues and eigenvectors."""
    return (axes * values[..., None, :]) @ axes.mT


class SpherePrecision(Op):
    """P(U), its inverse V and its log determinant; then the eigenvectors and fourth moments.

    With ``up_to_scale``, P is divided by a factor that keeps it from overflowing. The gradient
    takes that factor as constant, so it is right only for results that P's scale does not affect.
    """

    __props__ = ("up_to_scale",)

    def __init__(self, up_to_scale: bool = False) -> None:
        self.up_to_scale = up_to_scale

    def make_node(self, symmetric: Any) -> Apply:
        """Give each matrix U's type."""
        matrix = pt.as_tensor(symmetric).astype("float64")
        scalar = pt.tensor(dtype="float64", shape=matrix.type.shape[:-2])
        return Apply(
            self, [matrix], [matrix.type(), matrix.type(), scalar, matrix.type(), matrix.type()]
        )

    def infer_shape(self, node: Apply, shapes: Any) -> list[Any]:
        """Give each matrix U's shape."""
        [shape] = shapes
        return [shape, shape, shape[:-2], shape, shape]

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: list[list[Any]]) -> None:
        """Integrate."""
        for output, result in zip(outputs, integrate(inputs[0], self.up_to_scale), strict=True):
            output[0] = np.asarray(result, order="C")

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        """P's derivative is its own adjoint, and nearly elementwise in the eigenvectors' basis."""
        used = [not isinstance(by.type, DisconnectedType) for by in cotangents]
        if any(used[3:]):
            return [grad_not_implemented(self, 0, inputs[0])]
        _, covariance, _, axes, fourth = outputs
        by_precision = cotangents[0] if used[0] else 0
        by_precision -= covariance @ cotangents[1] @ covariance if used[1] else 0
        by_precision += cotangents[2][..., None, None] * covariance if used[2] else 0
        turned, eye = axes.mT @ by_precision @ axes, pt.eye(axes.shape[-1])
        diagonal = (fourth * pt.diagonal(turned, 0, -2, -1)[..., None, :]).sum(-1)
        inner = fourth * (turned + turned.mT) * (1 - eye) + diagonal[..., None] * eye
        return [axes @ inner @ axes.mT]


def integrate(symmetric: Floats, up_to_scale: bool = False) -> tuple[Floats, ...]:
    """Return the outputs of `SpherePrecision`."""
    eigenvalues, axes = np.linalg.eigh(np.nan_to_num(symmetric))
    found = moments(eigenvalues)
    scale = np.exp(found.log_scale * (not up_to_scale))[..., None]
    precisions = scale * found.second
    matrices = (from_eigenvalues(values, axes) for values in (precisions, 1 / precisions))
    return *matrices, np.log(precisions).sum(-1), axes, scale[..., None] * found.fourth


runs_in_python(SpherePrecision)
