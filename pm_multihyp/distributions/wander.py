"""The hyperprior on basis coefficients, and the coordinates in which it is easy to fit.

The coefficients *wander* about a level as a first-order autoregression, each step with its scale.
Sampled as they are, they form a funnel where the data say little; sampled by their steps, they
form a thin sheet where the data say much. `Preconditioner` avoids both, coefficient by coefficient.
"""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.distributions.shape_utils import convert_shape
from pymc.distributions.transforms import _default_transform
from pymc.logprob.abstract import _logprob
from pymc.logprob.transforms import Transform
from pytensor.graph import ancestors, graph_replace
from pytensor.tensor import TensorVariable

from pm_multihyp.distributions import loops
from pm_multihyp.distributions.variables import standard_normals, unbatched_inputs


class WanderRV(SymbolicRandomVariable):
    """The random variable behind `Wander`."""

    name = "wander"
    extended_signature = "[rng],[size],(),(h),()->[rng],(h)"
    _print_name = ("Wander", "\\operatorname{Wander}")

    @classmethod
    def rv_op(cls, *parameters: Any, size: Any = None, rng: Any = None) -> TensorVariable:
        """Build the variable."""
        outer, inner = unbatched_inputs(rng, size, parameters)
        rng, _, level, scale, log_range = inner
        rng, white = standard_normals((scale.shape[0],), rng)
        nothing = pt.zeros_like(white)
        values = loops.colour(white, level, scale, log_range, nothing, nothing)[0]
        return cls(inputs=inner, outputs=[rng, pt.specify_shape(values, white.shape)])(*outer)


class Wander(pm.Continuous):
    """The hyperprior of `fit`: coefficients u that wander about a level, for ``psi @ u``.

    They are a first-order autoregression, evenly spaced from 0 to 1. `maximize_evidence` integrates
    them out when it chooses the other variables, so that the scale neither collapses nor inflates.

    Parameters
    ----------
    level : tensor_like, scalar
        Their mean.
    scale : tensor_like
        How far each strays: a scalar, which needs ``shape`` or ``dims``, or one a coefficient.
    log_range : tensor_like, scalar
        The log of the share of the way from 0 to 1 over which they are correlated.

    Examples
    --------
    >>> data = mh.datasets.load("spike")
    >>> psi = mh.basis.BSplines(30, degree=1)(data.x)
    >>> with pm.Model():
    ...     u = mh.Wander("u", pm.Normal("level", -10, 5), pm.LogNormal("scale", 1), -2, shape=30)
    ...     t = mh.MarginalSpline("t", psi @ u, data.sigma, observed=data.y)
    """

    rv_type = WanderRV
    rv_op = WanderRV.rv_op

    @classmethod
    def dist(cls, level: Any, scale: Any, log_range: Any, **kwargs: Any) -> Any:
        """Create the variable outside a model."""
        level, scale, log_range = (
            pt.as_tensor(p).astype("float64") for p in (level, scale, log_range)
        )
        shape = convert_shape(kwargs.pop("shape", None))
        if level.ndim or log_range.ndim or len(shape or tuple(scale.shape)) != 1:
            raise ValueError(
                "Wander is one vector. Give it a scalar level and log_range, and either one "
                "scale a coefficient or shape=."
            )
        scale = scale if scale.ndim else pt.full(shape, scale)
        return super().dist([level, scale, log_range], **kwargs)


class Hint(NamedTuple):
    """A normal guess at the likelihood of a `Wander`, exp Σ (pull u - ½ precision u²).

    It only chooses coordinates, and does not change the distribution. It starts empty.
    """

    precision: Any = np.zeros(0)
    pull: Any = np.zeros(0)


def hint_of(model: pm.Model, variable: TensorVariable) -> Hint:
    """Return the hint of a model's `Wander`."""
    hint: Hint = model.root.rvs_to_transforms[variable].hint
    return hint


def set_hint(model: pm.Model, variable: TensorVariable, hint: Hint) -> None:
    """Give a `Wander` the coordinates that suit this hint, for any sampler."""
    model.rvs_to_transforms[variable] = Preconditioner(hint)


@_logprob.register(WanderRV)
def _wander_logp(op: Any, values: Any, rng: Any, size: Any, *parameters: Any, **_: Any) -> Any:
    return loops.wander_logp(values[0], *parameters)


@_support_point.register(WanderRV)
def _level(op: Any, variable: Any, rng: Any, size: Any, level: Any, *rest: Any) -> TensorVariable:
    return pt.full_like(rest[0], level)


class Preconditioner(Transform):
    """Standardise a `Wander` under its prior times its `Hint`.

    If the hint were exact, the transformed values would be standard normal whatever the level,
    scale and range. This is only a change of variables, so the posterior is exact for any hint; an
    empty one gives the usual non-centred form. Its log Jacobian
    is the Laplace approximation's log determinant, so a mode in these coordinates has the
    coefficients approximately integrated out.
    """

    name = "preconditioned"
    ndim_supp = 1

    def __init__(self, hint: Hint) -> None:
        self.hint = hint

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        """Go from coefficients to standardised values."""
        return value.type.filter_variable(loops.whiten(value, *inputs[-3:], *self.hint))

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        """Go from standardised values to coefficients."""
        return value.type.filter_variable(loops.colour(value, *inputs[-3:], *self.hint)[0])

    def substituted(self, value: TensorVariable, graph: list[Any]) -> tuple[list[Any], Any]:
        """Put this hint into a graph, in place of the one with which it colours the value.

        Returns the new graph, and the coefficients in it. PyMC lets a transform hold only
        constants, so a hint that is to vary has to be put in afterwards.
        """
        nodes = (own.owner for own in ancestors(graph) if own.owner)
        old = [node for node in nodes if node.op == loops.colour and node.inputs[0] is value]
        new = loops.colour(*old[0].inputs[:4], *self.hint)
        pairs = {own: fresh for node in old for own, fresh in zip(node.outputs, new, strict=True)}
        return graph_replace(graph, pairs, strict=False), new[0]

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        """Return the log determinant of `backward`, which is triangular."""
        return loops.colour(value, *inputs[-3:], *self.hint)[1]


@_default_transform.register(WanderRV)
def _precondition(op: Any, variable: Any) -> Transform:
    return Preconditioner(Hint())
