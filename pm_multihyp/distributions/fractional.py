"""The grid prior at any real order p, by dense algebra: the paper's "continuum" of section 3.3.

D = (I − shift)ᵖ is the lower triangular matrix of its binomial series. Its determinant is one, so
the ends are pinned, about a *level* that may be free.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.logprob.abstract import _logprob
from pytensor.graph import Apply
from pytensor.tensor import TensorVariable
from scipy import linalg

from pm_multihyp.arrays import Floats
from pm_multihyp.distributions.evaluated import Evaluated
from pm_multihyp.distributions.variables import check_length, standard_normals, unbatched_inputs
from pm_multihyp.kernel import ORDERS
from pm_multihyp.likelihoods.replicates import HeldOut

MAX_NODES = 1000
_LOG_2PI = np.log(2 * np.pi)


def differences(order: Any, count: int) -> tuple[Floats, Floats]:
    """Return D, and its derivative with respect to the order, which is D log(I − shift)."""
    lag = np.arange(1.0, count)
    series = np.cumprod(np.append(1, (lag - 1 - order) / lag))
    slope = np.convolve(series, np.append(0, -1 / lag))[:count]
    return linalg.toeplitz(series, np.zeros(count)), linalg.toeplitz(slope, np.zeros(count))


@dataclass(frozen=True)
class Dense:
    """Noisy values of such a curve, as least squares for the curve and its level.

    Each row is one of the prior's inputs, a value, or the level's own prior, in sds. A NaN value is
    a gap. The unknown level is in units of ``level_sd``, which may be zero.
    """

    log_alpha: Floats
    order: Any
    level_sd: Any
    value: Floats
    log_sigma: Floats

    def evidence(self) -> tuple[Any, ...]:
        """Return the log density of the values, and its gradient for each of the fields."""
        count, (rows, _, inverse, mean, residual) = len(self.value), self._solution
        log_evidence = (self.log_alpha.sum() - residual @ residual) / 2 + self._log_volume
        log_evidence -= np.sum(self._seen * (self.log_sigma + _LOG_2PI / 2))
        spread = rows @ inverse
        by_log_weight = (1 - np.sum(spread**2, axis=1) - residual**2) / 2

        def along(change: Floats) -> float:
            """Return the slope as the prior's rows change so."""
            return float(
                residual[:count] @ change @ mean - np.sum(spread[:count] * (change @ inverse))
            )

        weighted, slope = (self._weighted(own) for own in self._differences)
        by_level = np.column_stack([0 * weighted, -weighted.sum(axis=1)])
        return (
            log_evidence,
            by_log_weight[:count],
            along(self._with_level(slope)),
            along(by_level),
            -residual[count:-1] * self._weight,
            -2 * self._seen * by_log_weight[count:-1],
        )

    def draw(self, rng: np.random.Generator) -> Floats:
        """Draw the curve from its posterior."""
        _, _, inverse, mean, _ = self._solution
        return np.asarray(mean + inverse @ rng.standard_normal(len(mean)))[:-1]

    def held_out(self, origin: Floats) -> HeldOut:
        """Predict each value, which is measured from ``origin``, from the others."""
        mean, noise, kept = self._solution[3][:-1], np.exp(2 * self.log_sigma), 1 - self.leverage
        value = self.value + origin
        return HeldOut(value, noise, value - (self.value - mean) / kept, noise / kept)

    @property
    def leverage(self) -> Floats:
        """The share that each value has in its own fitted value."""
        return np.asarray(np.sum(self._solution[2][:-1] ** 2, axis=1) * self._weight**2)

    @cached_property
    def _solution(self) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """The rows, their triangular factor and its inverse, the solution, and the residuals."""
        count = len(self.value)
        prior = self._with_level(self._weighted(self._differences[0]))
        rows = np.vstack([prior, np.diag(np.append(self._weight, 1.0))])
        target = np.concatenate([np.zeros(count), self._weight * np.nan_to_num(self.value), [0]])
        # Heavy rows first, and pivoting, keep a very stiff α from rounding the data away.
        first = np.argsort(-np.abs(rows).max(axis=1))
        basis, factor, pivots = linalg.qr(
            rows[first], mode="economic", pivoting=True, check_finite=False
        )
        inverse = linalg.lapack.dtrtri(factor)[0][np.argsort(pivots)]
        along, residual = target[first] @ basis, target.copy()
        residual[first] -= basis @ along
        return rows, factor, inverse, inverse @ along, residual

    @property
    def _log_volume(self) -> float:
        return float(-np.log(np.abs(self._solution[1].diagonal())).sum())

    @cached_property
    def _differences(self) -> tuple[Floats, Floats]:
        return differences(self.order, len(self.value))

    @property
    def _seen(self) -> Any:
        return ~np.isnan(self.value)

    @property
    def _weight(self) -> Floats:
        return np.asarray(self._seen * np.exp(-self.log_sigma))

    def _weighted(self, matrix: Floats) -> Floats:
        return np.exp(self.log_alpha / 2)[:, None] * matrix

    def _with_level(self, rows: Floats) -> Floats:
        return np.column_stack([rows, -self.level_sd * rows.sum(axis=1)])


class _Evidence(Evaluated):
    """`Dense.evidence`, given its fields."""

    __props__ = ()
    differentiable = (0, 1, 2, 3, 4)

    def evaluate(self, *inputs: Any) -> Sequence[Any]:
        return Dense(*inputs).evidence()


class _Prior(Evaluated):
    """The log density of a curve with no free level, given log α, the order and the curve."""

    __props__ = ()
    differentiable = (0, 1, 2)

    def evaluate(self, *inputs: Any) -> Sequence[Any]:
        log_alpha, order, curve = inputs
        matrix, slope = differences(order, len(curve))
        pull = np.exp(log_alpha) * (steps := matrix @ curve)
        log_density = np.sum(log_alpha - _LOG_2PI - pull * steps) / 2
        return log_density, (1 - pull * steps) / 2, -pull @ slope @ curve, -pull @ matrix


class FractionalRV(SymbolicRandomVariable):
    """A curve's values, given log α, the order, the level's sd, a mean and log σ."""

    name = "exp_sum_spline"
    extended_signature = "[rng],[size],(m),(),(),(m),(m)->[rng],(m)"
    _print_name = ("ExpSumSpline", "\\operatorname{ExpSumSpline}")

    @classmethod
    def rv_op(cls, *parameters: Any, size: Any = None, rng: Any = None) -> TensorVariable:
        """Sum the inputs by D⁻¹, which is the series of the opposite order."""
        outer, inner = unbatched_inputs(rng, size, parameters)
        rng, _, log_alpha, order, level_sd, mean, log_sigma = inner
        rng, normals = standard_normals((3, (count := mean.shape[0])), rng)
        lag = pt.arange(count)
        series = pt.cumprod(((lag - 1 + order) / pt.maximum(lag, 1))[0].set(1))
        summing = pt.tril(series[abs(lag[:, None] - lag)])
        curve = summing @ (pt.exp(-log_alpha / 2) * normals[0]) + level_sd * normals[1, 0]
        return cls(inputs=inner, outputs=[rng, mean + curve + pt.exp(log_sigma) * normals[2]])(
            *outer
        )

    def dist_params(self, node: Apply) -> list[Any]:
        """Return what PyMC prints: α and the order."""
        return list(node.inputs[2:4])


class MarginalFractionalRV(FractionalRV):
    """The same with noise."""

    name = "marginal_spline"
    _print_name = ("MarginalSpline", "\\operatorname{MarginalSpline}")


class Fractional(pm.Continuous):
    """`ExpSumSpline` at a real order, given the list of `FractionalRV`'s parameters."""

    rv_type = FractionalRV
    rv_op = FractionalRV.rv_op


class MarginalFractional(pm.Continuous):
    """`MarginalSpline` at a real order."""

    rv_type = MarginalFractionalRV
    rv_op = MarginalFractionalRV.rv_op


@_logprob.register(FractionalRV)
def _logp(op: Any, values: Any, rng: Any, size: Any, *parameters: Any, **_: Any) -> Any:
    log_alpha, order, level_sd, mean, log_sigma = parameters
    value = check_length(values[0], mean.shape[0]) - mean
    if isinstance(op, MarginalFractionalRV):
        log_density = _Evidence()(log_alpha, order, level_sd, value, log_sigma)[0]
    else:
        log_density = _Prior()(log_alpha, order, value)[0]
    message = f"0 < order <= {ORDERS[-1]}"
    return check_parameters(log_density, order > 0, order <= ORDERS[-1], msg=message)


@_support_point.register(FractionalRV)
def _mean(op: Any, variable: Any, rng: Any, size: Any, *parameters: Any) -> TensorVariable:
    return parameters[-2]
