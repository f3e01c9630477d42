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
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.logprob.abstract import _logprob
from pytensor.tensor import TensorVariable

from pm_multihyp.distributions.evaluated import Evaluated
from pm_multihyp.distributions.ops import SplineEvidence, SplineSolve
from pm_multihyp.distributions.variables import normal_logp, unbatched_inputs
from pm_multihyp.kernel import Chain
from pm_multihyp.likelihoods.approximation import Observed
from pm_multihyp.likelihoods.families import FAMILIES
from pm_multihyp.stacks import standard_normals


def shifted_curve(shifts: Any, chain: Sequence[Any], continuous: bool) -> tuple[Any, Any]:
    """Return the curve at the data and the prior's inputs. ``chain`` holds a `Chain`'s arrays."""
    *spline, value, log_sigma = chain
    count, order = value.shape[0], spline[2].shape[0]
    moved = value + pt.exp(log_sigma) * shifts[:count]
    of_inputs = shifts[count:].reshape((-1, order))
    curve, inputs = SplineSolve.apply(*spline, moved, log_sigma, of_inputs, continuous=continuous)
    return curve, inputs


def _count_shifts(chain: Sequence[Any]) -> Any:
    _, width, end_rows, _, node, _, _ = chain
    return node.shape[0] + (width.shape[0] + 1) * end_rows.shape[0]


class ShiftsRV(SymbolicRandomVariable):
    """The random variable behind `GridShifts`."""

    name = "shifts"
    extended_signature = "[rng],[size],(c),(c),(p,p),(p),(m),(m),(m)->[rng],(k)"
    _print_name = ("Shifts", "\\operatorname{Shifts}")
    continuous = False

    @classmethod
    def rv_op(cls, *parameters: Any, size: Any = None, rng: Any = None) -> TensorVariable:
        """Draw a curve from the prior, and then one of the many shifts that lead to it."""
        outer, inner = unbatched_inputs(rng, size, parameters)
        rng, _, *spline, value, log_sigma = inner
        rng, wanted = standard_normals((_count_shifts(inner[2:]),), rng)
        rng, spare = standard_normals((wanted.shape[0],), rng)
        # Faint stand-ins, unlike gaps, leave the kernel's choice of the inputs' signs as it is.
        faint = [*spline, pt.zeros_like(value), pt.full_like(value, 100.0)]
        curve, inputs = shifted_curve(wanted[: value.shape[0]].set(0), faint, cls.continuous)
        effect, moved = shifted_curve(spare, inner[2:], cls.continuous)
        needed = [(curve - effect) / pt.exp(log_sigma), (inputs - moved).ravel()]
        return cls(inputs=inner, outputs=[rng, spare + pt.concatenate(needed)])(*outer)


class ContinuousShiftsRV(ShiftsRV):
    """The random variable behind `Shifts`."""

    continuous = True


class GridShifts(pm.Continuous):
    """The shifts of a chain on the grid, given as the list of its arrays."""

    rv_type = ShiftsRV
    rv_op = ShiftsRV.rv_op


class Shifts(pm.Continuous):
    """The same under the continuous prior."""

    rv_type = ContinuousShiftsRV
    rv_op = ContinuousShiftsRV.rv_op


@_logprob.register(ShiftsRV)
def _shifts_logp(op: Any, values: Any, rng: Any, size: Any, *chain: Any, **_: Any) -> Any:
    [shifts], (value, log_sigma) = values, chain[-2:]
    curve = shifted_curve(shifts, chain, op.continuous)[0]
    evidence = SplineEvidence.apply(*chain, continuous=op.continuous)[0]
    stand_in = normal_logp(value - curve, -2 * log_sigma).sum()
    return normal_logp(shifts, 0.0).sum() + evidence - stand_in


@_support_point.register(ShiftsRV)
def _unshifted(op: Any, variable: Any, rng: Any, size: Any, *chain: Any) -> TensorVariable:
    return pt.zeros((_count_shifts(chain),))


def declare_curve(chain: Chain, prefix: str = "") -> TensorVariable:
    """Add a symbolic chain's shifts to the model in context, and return its curve at the data."""
    arrays = [pt.as_tensor(array) for array in chain[:7]]
    shifts = (Shifts if chain.continuous else GridShifts)(f"{prefix}shifts", arrays)
    return shifted_curve(shifts, arrays, chain.continuous)[0]


class LaplaceEvidence(Evaluated):
    """`Observed.laplace`, given a `Chain`'s arrays, y, the centre, size, log σ and log tail.

    The chain's stand-ins only start the search for the mode, so they have no gradient.
    """

    __props__ = ("family", "continuous")
    differentiable = (0, 3, 10, 11)

    def __init__(self, family: str, continuous: bool) -> None:
        self.family, self.continuous = family, continuous

    def evaluate(self, *inputs: Any) -> Sequence[Any]:
        """Return the log evidence, and its gradient for each differentiable input."""
        *arrays, y, centre, size, log_sigma, log_tail = inputs
        family = FAMILIES[self.family](size, np.exp(log_sigma), np.exp(log_tail))
        chain = Chain(*arrays, continuous=self.continuous)  # type: ignore[misc]
        by, by_log_tail = Observed(chain, family, y, centre).laplace()
        return by.log_evidence, by.log_alpha, by.end_log_weight, by.log_sigma, by_log_tail
