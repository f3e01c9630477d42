"""The hyperprior on basis coefficients, and the coordinates in which it is easy to fit.

The coefficients *wander* about a level as a first-order autoregression, each step with its scale.
Sampled as they are, they form a funnel where the data say little; sampled by their steps, they
form a thin sheet where the data say much. `Preconditioner` avoids both, coefficient by coefficient.
"""

from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.distributions.transforms import _default_transform
from pymc.logprob.abstract import _logprob
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable

from pm_multihyp.distributions import loops
from pm_multihyp.distributions.variables import unbatched_inputs
from pm_multihyp.stacks import standard_normals


class WanderRV(SymbolicRandomVariable):
    """The random variable behind `Wander`."""

    name = "wander"
    extended_signature = "[rng],[size],(),(h),(),(h),(h)->[rng],(h)"
    _print_name = ("Wander", "\\operatorname{Wander}")

    @classmethod
    def rv_op(cls, *parameters: Any, size: Any = None, rng: Any = None) -> TensorVariable:
        """Build the variable."""
        outer, inner = unbatched_inputs(rng, size, parameters)
        rng, _, level, scale, log_range, _, _ = inner
        rng, white = standard_normals((scale.shape[0],), rng)
        nothing = pt.zeros_like(white)
        values = loops.colour(white, level, scale, log_range, nothing, nothing)[0]
        return cls(inputs=inner, outputs=[rng, pt.specify_shape(values, white.shape)])(*outer)


class Wander(pm.Continuous):
    """Coefficients, evenly spaced from 0 to 1, that wander about ``level``.

    Each strays by about its own ``scale``. They are correlated over exp(log_range).
    ``precision`` and ``pull`` have one entry a coefficient. They are the stand-in likelihood of
    the default transform, `Preconditioner`, and do not change the distribution.
    """

    rv_type = WanderRV
    rv_op = WanderRV.rv_op

    @classmethod
    def dist(
        cls, level: Any, scale: Any, log_range: Any, precision: Any, pull: Any, **kwargs: Any
    ) -> Any:
        """Create the variable outside a model."""
        return super().dist([level, scale, log_range, precision, pull], **kwargs)


@_logprob.register(WanderRV)
def _wander_logp(op: Any, values: Any, rng: Any, size: Any, *parameters: Any, **_: Any) -> Any:
    return loops.wander_logp(values[0], *parameters[:3])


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

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        """Go from coefficients to standardised values."""
        return value.type.filter_variable(loops.whiten(value, *inputs[-5:]))

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        """Go from standardised values to coefficients."""
        return value.type.filter_variable(loops.colour(value, *inputs[-5:])[0])

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        """Return the log determinant of `backward`, which is triangular."""
        return loops.colour(value, *inputs[-5:])[1]


@_default_transform.register(WanderRV)
def _precondition(op: Any, variable: Any) -> Transform:
    return Preconditioner()
