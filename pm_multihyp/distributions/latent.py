"""The curve under any likelihood: sampled exactly, or integrated out by Laplace's method.

To be sampled, the curve is written as the kernel's posterior mean for normal stand-in data, after
*shifts* have moved each stand-in and each of the prior's inputs. Standard normal shifts would give
an exact draw from the stand-ins' posterior. Their actual distribution, `Shifts`, divides the
stand-ins out again, so that the curve has exactly its prior, whatever the stand-ins are. The
closer those are to the real likelihood, the closer the shifts' posterior is to a standard normal.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import _support_point
from pymc.logprob.abstract import _logprob
from pytensor.tensor import TensorVariable

from pm_multihyp.distributions.evaluated import Evaluated
from pm_multihyp.distributions.ops import SplineEvidence, SplineSolve
from pm_multihyp.distributions.variables import (
    ChainRV,
    is_empty,
    normal_logp,
    standard_normals,
    unbatched_inputs,
    whole_chain,
)
from pm_multihyp.kernel import Chain
from pm_multihyp.likelihoods.approximation import Observed
from pm_multihyp.likelihoods.families import FAMILIES

# Where the values and their log σ lie among a chain's arrays.
_DATA = slice(5, 7)


def shifted_curve(shifts: Any, chain: Sequence[Any], continuous: bool) -> tuple[Any, Any]:
    """Return the signal at the data and the prior's inputs, given `Chain.arrays`."""
    value, log_sigma = chain[_DATA]
    moved = value + pt.exp(log_sigma) * shifts[: value.shape[0]]
    of_inputs = shifts[value.shape[0] :].reshape((-1, _state_size(chain)))
    chain = _with_data(chain, moved, log_sigma)
    curve, inputs, *_ = SplineSolve.apply(*chain, of_inputs, continuous=continuous)
    return curve, inputs


def _with_data(chain: Sequence[Any], value: Any, log_sigma: Any) -> list[Any]:
    return [*chain[: _DATA.start], value, log_sigma, *chain[_DATA.stop :]]


def _state_size(chain: Sequence[Any]) -> Any:
    return chain[2].shape[0] + chain[_DATA.stop].shape[0]


def _count_shifts(chain: Sequence[Any]) -> Any:
    _, width, _, _, node, *_ = chain
    return node.shape[0] + (width.shape[0] + 1) * _state_size(chain)


class ShiftsRV(ChainRV):
    """The random variable behind `GridShifts`."""

    name = "shifts"
    extended_signature = "[rng],[size],(c),(c),(p,p),(p),(m),(m),(m)->[rng],(k)"
    _print_name = ("Shifts", "\\operatorname{Shifts}")
    continuous = False

    @classmethod
    def rv_op(cls, *parameters: Any, size: Any = None, rng: Any = None) -> TensorVariable:
        """Draw a curve from the prior, and then one of the many shifts that lead to it."""
        outer, inner = unbatched_inputs(rng, size, parameters)
        rng, chain = inner[0], whole_chain(inner[2:])
        value, log_sigma = chain[_DATA]
        rng, wanted = standard_normals((_count_shifts(chain),), rng)
        rng, spare = standard_normals((wanted.shape[0],), rng)
        # Faint stand-ins, unlike gaps, leave the kernel's choice of the inputs' signs as it is.
        faint = _with_data(chain, pt.zeros_like(value), pt.full_like(value, 100.0))
        curve, inputs = shifted_curve(wanted[: value.shape[0]].set(0), faint, cls.continuous)
        effect, moved = shifted_curve(spare, chain, cls.continuous)
        needed = [(curve - effect) / pt.exp(log_sigma), (inputs - moved).ravel()]
        return cls(inputs=inner, outputs=[rng, spare + pt.concatenate(needed)])(*outer)


class ContinuousShiftsRV(ShiftsRV):
    """The random variable behind `Shifts`."""

    continuous = True


class SignalShiftsRV(ContinuousShiftsRV):
    """The random variable behind `SignalShifts`."""

    extended_signature = "[rng],[size],(c),(c),(p,p),(p),(m),(m),(m),(d),(a,b),(j)->[rng],(k)"


class GridShifts(pm.Continuous):
    """The shifts of a chain on the grid, given as the list of its first seven arrays."""

    rv_type = ShiftsRV
    rv_op = ShiftsRV.rv_op


class Shifts(pm.Continuous):
    """The same under the continuous prior."""

    rv_type = ContinuousShiftsRV
    rv_op = ContinuousShiftsRV.rv_op


class SignalShifts(pm.Continuous):
    """The same with drifts or jumps, given all of `Chain.arrays`."""

    rv_type = SignalShiftsRV
    rv_op = SignalShiftsRV.rv_op


@_logprob.register(ShiftsRV)
def _shifts_logp(op: Any, values: Any, rng: Any, size: Any, *arrays: Any, **_: Any) -> Any:
    chain = whole_chain(arrays)
    [shifts], (value, log_sigma) = values, chain[_DATA]
    curve = shifted_curve(shifts, chain, op.continuous)[0]
    evidence = SplineEvidence.apply(*chain, continuous=op.continuous)[0]
    stand_in = normal_logp(value - curve, -2 * log_sigma).sum()
    return normal_logp(shifts, 0.0).sum() + evidence - stand_in


@_support_point.register(ShiftsRV)
def _unshifted(op: Any, variable: Any, rng: Any, size: Any, *chain: Any) -> TensorVariable:
    return pt.zeros((_count_shifts(whole_chain(chain)),))


def declare_curve(chain: Chain, prefix: str = "") -> TensorVariable:
    """Add a symbolic chain's shifts to the model in context, and return its curve at the data."""
    arrays = [pt.as_tensor(array) for array in chain.arrays]
    if all(map(is_empty, arrays[7:])):
        shifts = (Shifts if chain.continuous else GridShifts)(f"{prefix}shifts", arrays[:7])
    else:
        shifts = SignalShifts(f"{prefix}shifts", arrays)
    return shifted_curve(shifts, arrays, chain.continuous)[0]


def declare_excess(curve: Any, stand_ins: Chain, excess: Any, places: Any) -> TensorVariable:
    """Add independent normals to the curve at some places, where they have the variance ``excess``.

    The model's variable measures each from its posterior given the stand-in, in posterior sds.
    """
    variance, noise = excess[places], pt.exp(2 * stand_ins.log_sigma[places])
    mean = (stand_ins.value - curve)[places] * pt.sqrt(variance) / (variance + noise)
    sd = pt.sqrt(noise / (variance + noise))
    shifts = pm.Normal("excess_shifts", -mean / sd, 1 / sd, shape=(places.shape[0],))
    return curve[places].inc(pt.sqrt(variance) * (mean + sd * shifts))


class LaplaceEvidence(Evaluated):
    """`Observed.laplace`, given `Chain.arrays`, y, the centre, size, excess, log σ and log tail.

    The chain's stand-ins only start the search for the mode, so they have no gradient.
    """

    __props__ = ("family", "continuous")
    differentiable = (0, 3, 7, 8, 13, 14, 15)

    def __init__(self, family: str, continuous: bool) -> None:
        self.family, self.continuous = family, continuous

    def evaluate(self, *inputs: Any) -> Sequence[Any]:
        """Return the log evidence, and its gradient for each differentiable input."""
        *arrays, y, centre, size, excess, log_sigma, log_tail = inputs
        family = FAMILIES[self.family](size, np.exp(log_sigma), np.exp(log_tail))
        return Observed(Chain.of(arrays, self.continuous), family, y, centre, excess).laplace()
