"""The hyperprior on basis coefficients, and the coordinates in which it is easy to fit.

The coefficients *wander* about a level as a first-order autoregression with Student-t steps.
Sampled as they are, they form a funnel where the data say little; sampled by their steps, they
form a thin sheet where the data say much. `Preconditioner` avoids both, coefficient by coefficient.
"""

from typing import Any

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
from scipy import stats

from pm_multihyp.distributions.vector_ops import (
    gather_precision,
    previous,
    recur_backward,
    recur_forward,
)
from pm_multihyp.stacks import draw_inside

DEGREES_OF_FREEDOM = 3.0
# This scale gives a step unit Fisher information, like the normal that `Preconditioner` assumes.
_STEP = {"nu": DEGREES_OF_FREEDOM, "sigma": ((DEGREES_OF_FREEDOM + 1) / (DEGREES_OF_FREEDOM + 3)) ** 0.5}
# How much Laplace's method, with unit curvature, overstates the log of one step's total mass.
LAPLACE_EXCESS = float(stats.t.logpdf(0, _STEP["nu"], scale=_STEP["sigma"]) - stats.norm.logpdf(0))


def _steps(
    log_scale: TensorVariable, log_range: TensorVariable, count: TensorVariable
) -> tuple[TensorVariable, TensorVariable]:
    """Return each coefficient's regression on the one before, and the variance of its step."""
    rate, first = pt.exp(-log_range) / (count - 1), pt.eq(pt.arange(count), 0)
    variance = pt.exp(2 * log_scale)
    return (
        pt.where(first, 0.0, pt.exp(-rate)),
        pt.where(first, variance, -variance * pt.expm1(-2 * rate)),
    )


class WanderRV(SymbolicRandomVariable):
    """The random variable behind `Wander`."""

    name = "wander"
    extended_signature = "[rng],[size],(),(),(),(h),(h)->[rng],(h)"
    _print_name = ("Wander", "\\operatorname{Wander}")

    @classmethod
    def rv_op(cls, *parameters: Any, size: Any = None, rng: Any = None) -> TensorVariable:
        """Build the variable."""
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        if not rv_size_is_none(size) and pt.get_vector_length(size):
            raise NotImplementedError("Wander has no batches.")
        outer = [rng, size, *map(pt.as_tensor, parameters)]
        inner = [variable.type() for variable in outer]
        rng, _, level, log_scale, log_range, precision, _ = inner
        count = precision.shape[0]
        carry, variance = _steps(log_scale, log_range, count)
        rng, steps = draw_inside(pm.StudentT, (count,), rng, **_STEP)
        values = level + recur_forward(carry, pt.sqrt(variance) * steps)
        return cls(inputs=inner, outputs=[rng, values])(*outer)


class Wander(pm.Continuous):
    """Coefficients, evenly spaced from 0 to 1, that wander about ``level``.

    They stray by about exp(log_scale), and are correlated over a distance of exp(log_range).
    ``precision`` and ``pull`` have one entry a coefficient. They are the stand-in likelihood of
    the default transform, `Preconditioner`, and do not change the distribution.
    """

    rv_type = WanderRV
    rv_op = WanderRV.rv_op

    @classmethod
    def dist(cls, level: Any, log_scale: Any, log_range: Any, precision: Any, pull: Any, **kwargs: Any) -> Any:
        """Create the variable outside a model."""
        return super().dist([level, log_scale, log_range, precision, pull], **kwargs)


@_logprob.register(WanderRV)
def _wander_logp(op: Any, values: Any, rng: Any, size: Any, *parameters: Any, **_: Any) -> Any:
    level, log_scale, log_range, precision = parameters[:4]
    count = precision.shape[0]
    carry, variance = _steps(log_scale, log_range, count)
    offset = values[0] - level
    steps = (offset - carry * previous(offset)) / pt.sqrt(variance)
    log_sd = (pt.log(variance[0]) + (count - 1) * pt.log(variance[-1])) / 2
    return pm.logp(pm.StudentT.dist(**_STEP), steps).sum() - log_sd


@_support_point.register(WanderRV)
def _level(op: Any, variable: Any, rng: Any, size: Any, level: Any, *rest: Any) -> TensorVariable:
    return pt.full_like(rest[-1], level)


class Preconditioner(Transform):
    """Standardise a `Wander` under a stand-in likelihood, exp Σ (pull u - ½ precision u²).

    If the steps were normal and the stand-in exact, the transformed values would be standard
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
        carry, variance = _steps(log_scale, log_range, precision.shape[0])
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
