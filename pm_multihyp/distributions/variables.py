"""The random variables behind the distributions: their draws, densities and support points.

All have the same parameters: a `Chain`'s arrays, with the values' mean in place of the values.
"""

from collections.abc import Sequence
from math import comb
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.distributions.shape_utils import implicit_size_from_params, rv_size_is_none
from pymc.logprob.abstract import _logprob
from pymc.pytensorf import normalize_rng_param, rvs_in_graph
from pytensor.graph import Apply, Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param

from pm_multihyp.distributions import in_jax  # noqa: F401 (It registers the Ops.)
from pm_multihyp.distributions.ops import PLAIN, SplineDraw, SplineEvidence
from pm_multihyp.kernel import Chain


def standard_normals(size: Any, rng: Any) -> tuple[Any, TensorVariable]:
    """Return the next random state and the draws, for use inside a symbolic random variable."""
    next_rng, draws = pm.Normal.dist(size=size, rng=rng, return_next_rng=True)
    return next_rng, draws


def drawable(log_alpha: Any, width: Any, end_rows: Any) -> TensorVariable:
    """Return log α within the limits past which a prior draw would overflow.

    A vague hyperprior has such tails. At the limits, a cell's step has an sd of 1e87 or 1e-87.
    """
    usual = (2 * end_rows.shape[0] - 1) * pt.log(width)
    return pt.minimum(pt.maximum(log_alpha, usual - 400), usual + 400)


def rv_inputs(rng: Any, size: Any, parameters: Any) -> tuple[list[Any], list[Any]]:
    """Return a random variable's inputs, and placeholders for them in its inner graph."""
    outer = [normalize_rng_param(rng), normalize_size_param(size), *map(pt.as_tensor, parameters)]
    return outer, [variable.type() for variable in outer]


def unbatched_inputs(rng: Any, size: Any, parameters: Any) -> tuple[list[Any], list[Any]]:
    """Return `rv_inputs` for a variable that cannot be batched."""
    outer, inner = rv_inputs(rng, size, parameters)
    if not rv_size_is_none(outer[1]) and pt.get_vector_length(outer[1]):
        raise NotImplementedError("This variable has no batches.")
    return outer, inner


class ChainRV(SymbolicRandomVariable):
    """A variable with no batches, whose inputs are a chain's arrays and any further fields."""

    def dist_params(self, node: Apply) -> list[Any]:
        """Return what PyMC prints: α, and whatever else of the chain has hyperparameters."""
        chain = Chain.of(whole_chain(node.inputs[2:]), True)
        rest = chain.log_sigma, chain.log_rate, chain.loading, chain.prior_root
        return [chain.log_alpha, *(own for own in rest if _is_random(own))]


def _is_random(array: Any) -> bool:
    return isinstance(array, Variable) and bool(rvs_in_graph(array))


def whole_chain(arrays: Sequence[Any]) -> list[Any]:
    """Return `Chain.arrays` and any `Chain.further`, given them or only the first seven."""
    return [*arrays, *map(pt.as_tensor, PLAIN[len(arrays) - 7 :])]


class SplineRV(SymbolicRandomVariable):
    """Values of a random curve at its nodes, plus a mean and independent noise."""

    extended_signature = "[rng],[size],(c),(c),(p,p),(p),(m),(m),(m)->[rng],(m)"
    continuous = False

    @classmethod
    def rv_op(cls, *parameters: Any, size: Any = None, rng: Any = None) -> TensorVariable:
        """Build the variable."""
        outer, inner = rv_inputs(rng, size, parameters)
        rng, size, log_alpha, width, end_rows, end_log_weight, node, mean, log_sigma = inner
        if rv_size_is_none(size):
            size = implicit_size_from_params(*inner[2:], ndims_params=(1, 1, 2, 1, 1, 1, 1))
        rng, normals = standard_normals((*size, width.shape[0] + 1, end_rows.shape[0]), rng)
        rng, noise = standard_normals((*size, node.shape[0]), rng)
        nothing = pt.zeros(0)
        log_alpha = drawable(log_alpha, width, end_rows)
        chain = log_alpha, width, end_rows, end_log_weight, nothing, nothing, nothing
        states = SplineDraw.apply(*chain, *PLAIN, normals, continuous=cls.continuous)
        values = mean + states[..., node, 0] + pt.exp(log_sigma) * noise
        return cls(inputs=inner, outputs=[rng, values])(*outer)


class ExpSumSplineRV(SplineRV):
    """The curve itself, on the grid."""

    name = "exp_sum_spline"
    _print_name = ("ExpSumSpline", "\\operatorname{ExpSumSpline}")


class MarginalSplineRV(SplineRV):
    """Noisy values under the grid prior."""

    name = "marginal_spline"
    _print_name = ("MarginalSpline", "\\operatorname{MarginalSpline}")


class ContinuousMarginalSplineRV(MarginalSplineRV):
    """Noisy values under the continuous prior."""

    continuous = True


def is_empty(array: Any) -> bool:
    """Whether an array or a PyTensor variable is known to have no entries."""
    return 0 in getattr(array, "type", array).shape


def first_differences(order: int) -> np.ndarray:
    """Return the matrix that takes the first ``order`` values to the first node's state."""
    return np.array([[(-1.0) ** (k - j) * comb(k, j) for j in range(order)] for k in range(order)])


def check_length(value: TensorVariable, length: Any) -> TensorVariable:
    """Refuse a value of another length, which PyMC would let pass."""
    message = (
        "An array's length differs from the spline's, which is fixed when the model is built. For "
        "data of another length build the model again; to predict, use mh.fit_model(model).predict."
    )
    return CheckAndRaise(ValueError, message)(value, pt.eq(value.shape[-1], length))


def normal_logp(value: TensorVariable, log_precision: Any) -> TensorVariable:
    """Return the log density of zero-mean normals."""
    return (log_precision - np.log(2 * np.pi) - pt.exp(log_precision) * value**2) / 2


@_logprob.register(ExpSumSplineRV)
def _curve_logp(op: Any, values: Any, rng: Any, size: Any, *parameters: Any, **_: Any) -> Any:
    log_alpha, _width, end_rows, end_log_weight, node, _mean, _log_sigma = parameters
    curve, order = check_length(values[0], node.shape[0]), end_rows.type.shape[0]
    steps = pt.diff(curve, n=order, axis=-1)
    inside = normal_logp(steps, log_alpha[..., : steps.shape[-1]])
    flat = pt.isinf(end_log_weight)
    start = curve[..., :order] @ (end_rows @ first_differences(order)).T
    ends = pt.where(flat, 0.0, normal_logp(start, pt.where(flat, 0.0, end_log_weight)))
    return inside.sum(-1) + ends.sum(-1)


@_logprob.register(MarginalSplineRV)
def _marginal_logp(op: Any, values: Any, rng: Any, size: Any, *parameters: Any, **_: Any) -> Any:
    *spline, node, mean, log_sigma = parameters
    residual = check_length(values[0], node.shape[0]) - mean
    chain = *spline, node, residual, log_sigma, *PLAIN
    return SplineEvidence.apply(*chain, continuous=op.continuous)[0]


@_support_point.register(SplineRV)
def _mean(op: Any, variable: TensorVariable, *inputs: Any) -> TensorVariable:
    _rng, size, *parameters = inputs
    if rv_size_is_none(size):
        size = implicit_size_from_params(*parameters, ndims_params=op.ndims_params)
    mean = parameters[-2]
    return pt.broadcast_to(mean, (*size, mean.shape[-1]))
