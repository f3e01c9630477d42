"""Noisy readings of a whole `Chain`, with drifts, jumps and columns, as an observed variable."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import _support_point
from pymc.logprob.abstract import _logprob
from pytensor.graph import Apply, Op
from pytensor.tensor import TensorVariable

from pm_multihyp.distributions.evaluated import Evaluated
from pm_multihyp.distributions.ops import SplineEvidence
from pm_multihyp.distributions.splines import LaidOutContinuousSpline, LaidOutSpline
from pm_multihyp.distributions.variables import (
    ChainRV,
    drawable,
    is_empty,
    standard_normals,
    unbatched_inputs,
)
from pm_multihyp.internals.graphs import runs_in_python
from pm_multihyp.kernel import Chain

_VALUE = Chain._fields.index("value")


def declare_marginal(name: str, chain: Chain, centre: Any, y: Any, dims: str) -> None:
    """Observe y = centre + signal + noise in the model in context, with the signal integrated out.

    The chain holds variables, and its own values are not used.
    """
    marginal, parameters = marginal_of(chain._replace(value=pt.full_like(y, centre)))
    marginal(name, parameters, observed=y, dims=dims)


def marginal_of(chain: Chain) -> tuple[Any, list[Any]]:
    """Return the simplest distribution of a chain's readings, and its parameters.

    The chain's values stand for their mean.
    """
    arrays = [*chain.arrays, *chain.further]
    if chain.closed or not all(map(is_empty, arrays[7:-1])):
        return MarginalSignal, arrays
    return LaidOutContinuousSpline if chain.continuous else LaidOutSpline, arrays[:7]


class SignalEvidence(Evaluated):
    """`Chain.evidence`, given a continuous chain's `Chain.arrays` and `Chain.further`."""

    __props__ = ()
    differentiable = (0, 3, 5, 6, 7, 8, 11)

    def evaluate(self, *inputs: Any) -> Sequence[Any]:
        """Return the log evidence, and its gradient for each differentiable input."""
        return Chain.of(inputs, True).evidence()


class SignalDraw(Op):
    """A prior draw of the signal, given the same arrays and a seed."""

    __props__ = ()

    def make_node(self, *inputs: Any) -> Apply:
        """Return a vector."""
        return Apply(self, [pt.as_tensor(value) for value in inputs], [pt.dvector()])

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: list[list[Any]]) -> None:
        """Sample the chain with every value a gap."""
        chain, rng = Chain.of(inputs[:-1], True), np.random.default_rng(inputs[-1].view(np.uint64))
        outputs[0][0] = chain._replace(value=chain.value * np.nan).sample(rng)[1]


runs_in_python(SignalDraw)


class MarginalSignalRV(ChainRV):
    """The random variable behind `MarginalSignal`."""

    name = "marginal_signal"
    extended_signature = (
        "[rng],[size],(c),(c),(p,p),(p),(m),(m),(m),(d),(n,d),(j),(a,b),(b,b),()->[rng],(m)"
    )
    _print_name = ("MarginalSpline", "\\operatorname{MarginalSpline}")
    continuous = True

    @classmethod
    def rv_op(cls, *parameters: Any, size: Any = None, rng: Any = None) -> TensorVariable:
        """Add noise to a draw of the signal."""
        outer, inner = unbatched_inputs(rng, size, parameters)
        chain = Chain.of(inner[2:], True)
        rng, seed = standard_normals((2,), inner[0])
        rng, noise = standard_normals((chain.node.shape[0],), rng)
        log_alpha = drawable(chain.log_alpha, chain.width, chain.end_rows)
        signal = SignalDraw()(log_alpha, *inner[3:], seed)
        values = chain.value + signal + pt.exp(chain.log_sigma) * noise
        return cls(inputs=inner, outputs=[rng, values])(*outer)


class MarginalSignal(pm.Continuous):
    """`MarginalSpline` with drifts, jumps and columns, given arrays with a mean for the values."""

    rv_type = MarginalSignalRV
    rv_op = MarginalSignalRV.rv_op


def chain_of(arrays: Sequence[Any]) -> Chain:
    """Return the chain of `MarginalSignal`'s parameters, of which the last is a constant."""
    return Chain.of([*arrays[:-1], bool(arrays[-1].data)], True)


def is_one_sweep(chain: Chain) -> bool:
    """Whether a chain of variables has no columns and is open."""
    return is_empty(chain.columns) and not chain.closed


def log_evidence(chain: Chain) -> Any:
    """Return that of a continuous chain of variables."""
    if is_one_sweep(chain):
        return SplineEvidence.apply(*chain.arrays, continuous=True)[0]
    return SignalEvidence()(*chain.arrays, *chain.further)[0]


@_logprob.register(MarginalSignalRV)
def _logp(op: Any, values: Any, rng: Any, size: Any, *arrays: Any, **_: Any) -> TensorVariable:
    return log_evidence(chain_of(arrays)._replace(value=values[0] - arrays[_VALUE]))


@_support_point.register(MarginalSignalRV)
def _mean(op: Any, variable: Any, rng: Any, size: Any, *arrays: Any) -> TensorVariable:
    return arrays[_VALUE]
