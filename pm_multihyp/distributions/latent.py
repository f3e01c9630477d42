"""The curve under any likelihood: sampled exactly, or integrated out by Laplace's method.

To be sampled, the curve is written as the kernel's posterior mean for normal stand-in data, after
*shifts* have moved each stand-in and each of the prior's inputs. Standard normal shifts would give
an exact draw from the stand-ins' posterior. Their actual distribution, `Shifts`, divides the
stand-ins out again, so that the curve has exactly its prior, whatever the stand-ins are. The
closer those are to the real likelihood, the closer the shifts' posterior is to a standard normal.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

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
    drawable,
    is_empty,
    normal_logp,
    standard_normals,
    unbatched_inputs,
    whole_chain,
)
from pm_multihyp.kernel import Chain
from pm_multihyp.kernel.loop import Opening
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

    def check(self) -> None:
        """Raise an error if the rest of the model does not suit the curve. A curve may set this."""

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
    op.check()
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
    arrays[0] = drawable(*arrays[:3])
    if all(map(is_empty, arrays[7:])):
        shifts = (Shifts if chain.continuous else GridShifts)(f"{prefix}shifts", arrays[:7])
    else:
        shifts = SignalShifts(f"{prefix}shifts", arrays)
    return shifted_curve(shifts, arrays, chain.continuous)[0]


class Latent(NamedTuple):
    """What sampling a signal takes, beside its chain.

    That is the spline's order, and about the precision and pull that data give any coefficients.
    """

    order: int
    hint: Any


def declare_signal(chain: Chain, latent: Latent) -> TensorVariable:
    """Do as `declare_curve` does, for a chain that may have columns or be closed."""
    beside: Any = 0.0
    if not is_empty(chain.columns):
        beside = chain.columns @ _declare_coefficients(chain.prior_root, *latent.hint)
        chain = chain._replace(value=chain.value - beside)
    return beside + (_declare_closed(chain, latent.order) if chain.closed else declare_curve(chain))


def _declare_coefficients(prior_root: Any, information: Any, pull: Any) -> TensorVariable:
    """Add a variable that measures them from the hint's posterior, in its sds, and return them."""
    precision = pt.eye(pull.shape[0]) + prior_root.T @ information @ prior_root
    factor = pt.linalg.cholesky(precision)
    centre = pt.linalg.solve_triangular(factor, pull @ prior_root, lower=True)
    shifts = pm.MvNormal("coefficient_shifts", -centre, cov=factor.T @ factor)
    standard = pt.linalg.solve_triangular(factor.T, centre + shifts, lower=False)
    return pm.Deterministic("coefficients", prior_root @ standard, dims="coefficient")


def _declare_closed(chain: Chain, order: int) -> TensorVariable:
    """Close the open curve that the shifts make, and reweigh them to give it the closed prior."""
    opening, log_weight = Opening(chain, order, pt), -2 * chain.log_sigma
    opened, count = opening.opened, opening.count

    def mean_given(value: Any) -> Any:
        arrays = opened._replace(value=value).arrays
        return SplineSolve.apply(
            *arrays, pt.zeros((opened.width.shape[0] + 1, _state_size(arrays))), continuous=True
        )[0]

    responses = pt.stack(
        [mean_given(opening.pulling(0 * chain.value, own)) for own in np.eye(order)]
    )
    factor = pt.linalg.cholesky(responses[:, -count:] @ opening.weights.T)
    responses = pt.linalg.solve_triangular(factor, responses[:, :-count], lower=True)
    drawn = declare_curve(opened)
    gap = pt.linalg.solve_triangular(factor, opening.weights @ drawn[-count:], lower=True)
    curve = drawn[:-count] - gap @ responses
    closing = normal_logp(responses @ (pt.exp(log_weight) * chain.value), 0.0).sum()
    closing -= pt.log(pt.diag(factor)).sum() + opening.log_prior
    before, after = (normal_logp(chain.value - own, log_weight) for own in (drawn[:-count], curve))
    pm.Potential("closure", closing + (before - after).sum())
    return curve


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
    """`Observed.laplace`, given a chain's fields, y, the centre, size, excess, log σ and log tail.

    The chain's stand-ins only start the search for the mode, so they have no gradient.
    """

    __props__ = ("family", "continuous")
    differentiable = (0, 3, 7, 8, 11, 16, 17, 18)

    def __init__(self, family: str, continuous: bool) -> None:
        self.family, self.continuous = family, continuous

    def evaluate(self, *inputs: Any) -> Sequence[Any]:
        """Return the log evidence, and its gradient for each differentiable input."""
        *arrays, y, centre, size, excess, log_sigma, log_tail = inputs
        family = FAMILIES[self.family](size, np.exp(log_sigma), np.exp(log_tail))
        return Observed(Chain.of(arrays, self.continuous), family, y, centre, excess).laplace()
