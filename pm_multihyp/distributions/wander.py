"""The hyperprior on basis coefficients, and the coordinates in which it is easy to fit.

The coefficients *wander* about a level as a first-order autoregression, each step with its scale.
Sampled as they are, they form a funnel where the data say little; sampled by their steps, they
form a thin sheet where the data say much. `Preconditioner` avoids both, coefficient by coefficient.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.distributions.transforms import _default_transform
from pymc.logprob.abstract import _logprob
from pymc.logprob.transforms import Transform
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param

from pm_multihyp.distributions.vector_ops import (
    gather_precision,
    previous,
    recur_backward,
    recur_forward,
)
from pm_multihyp.stacks import standard_normals


def _steps(log_scale: TensorVariable, log_range: TensorVariable) -> tuple[Any, Any]:
    """Return each coefficient's regression on the one before, and the log sd of its step."""
    count = log_scale.shape[0]
    rate = pt.exp(-log_range) / (count - 1)
    carry = pt.full((count,), pt.exp(-rate))[0].set(0.0)
    return carry, log_scale[1:].inc(pt.log(-pt.expm1(-2 * rate)) / 2)


class WanderRV(SymbolicRandomVariable):
    """The random variable behind `Wander`."""

    name = "wander"
    extended_signature = "[rng],[size],(),(h),(),(h),(h)->[rng],(h)"
    _print_name = ("Wander", "\\operatorname{Wander}")

    @classmethod
    def rv_op(cls, *parameters: Any, size: Any = None, rng: Any = None) -> TensorVariable:
        """Build the variable."""
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        if not rv_size_is_none(size) and pt.get_vector_length(size):
            raise NotImplementedError("Wander has no batches.")
        outer = [rng, size, *map(pt.as_tensor, parameters)]
        inner = [variable.type() for variable in outer]
        rng, _, level, log_scale, log_range, _, _ = inner
        carry, log_sd = _steps(log_scale, log_range)
        rng, steps = standard_normals((log_sd.shape[0],), rng)
        values = level + recur_forward(carry, pt.exp(log_sd) * steps)
        return cls(inputs=inner, outputs=[rng, values])(*outer)


class Wander(pm.Continuous):
    """Coefficients, evenly spaced from 0 to 1, that wander about ``level``.

    Each strays by about its own exp(log_scale). They are correlated over exp(log_range).
    ``precision`` and ``pull`` have one entry a coefficient. They are the stand-in likelihood of
    the default transform, `Preconditioner`, and do not change the distribution.
    """

    rv_type = WanderRV
    rv_op = WanderRV.rv_op

    @classmethod
    def dist(
        cls, level: Any, log_scale: Any, log_range: Any, precision: Any, pull: Any, **kwargs: Any
    ) -> Any:
        """Create the variable outside a model."""
        return super().dist([level, log_scale, log_range, precision, pull], **kwargs)


@_logprob.register(WanderRV)
def _wander_logp(op: Any, values: Any, rng: Any, size: Any, *parameters: Any, **_: Any) -> Any:
    level, log_scale, log_range, _precision, _pull = parameters
    carry, log_sd = _steps(log_scale, log_range)
    offset = values[0] - level
    squares = (offset - carry * previous(offset)) ** 2 / pt.exp(2 * log_sd)
    return -pt.sum(squares / 2 + log_sd + np.log(2 * np.pi) / 2)


@_support_point.register(WanderRV)
def _level(op: Any, variable: Any, rng: Any, size: Any, level: Any, *rest: Any) -> TensorVariable:
    return pt.full_like(rest[-1], level)


class Preconditioner(Transform):
    """Standardise a `Wander` under a stand-in likelihood, exp Σ (pull u - ½ precision u²).

    If the stand-in were exact, the transformed values would be standard
    normal whatever the level, scale and range. This is only a change of variables, so the
    posterior is exact for any stand-in; zeros give the usual non-centred form. Its log Jacobian
    is the Laplace approximation's log determinant, so a mode in these coordinates has the
    coefficients approximately integrated out.
    """

    name = "preconditioned"
    ndim_supp = 1

    def _conditionals(self, *inputs: Any) -> tuple[Any, Any, Any, Any]:
        """Return the level, and each offset's regression on the one before: slope, shift, sd."""
        level, log_scale, log_range, precision, pull = inputs[-5:]
        carry, log_sd = _steps(log_scale, log_range)
        variance = pt.exp(2 * log_sd)
        shrink = 1 / (1 + variance * gather_precision(carry**2, variance, precision))
        pull = recur_backward(carry * shrink, pull - precision * level)
        return level, carry * shrink, variance * shrink * pull, pt.sqrt(variance * shrink)

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        """Go from coefficients to standardised values."""
        level, slope, shift, sd = self._conditionals(*inputs)
        return (value - level - slope * previous(value - level) - shift) / sd

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        """Go from standardised values to coefficients."""
        level, slope, shift, sd = self._conditionals(*inputs)
        return level + recur_forward(slope, shift + sd * value)

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        """Return the log determinant of `backward`, which is triangular."""
        return pt.log(self._conditionals(*inputs)[-1]).sum()


@_default_transform.register(WanderRV)
def _precondition(op: Any, variable: Any) -> Transform:
    return Preconditioner()
