"""Utilities u(y), all to be maximised. Equations are those of MacKay's note on optimal inputs.

Each is averaged over the fit's posterior, which under NUTS is a mixture of normals.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from pm_multihyp.arrays import Floats
from pm_multihyp.checks import check_between, check_callable
from pm_multihyp.decisions.expectation import Utility
from pm_multihyp.decisions.functions import apply_to_y
from pm_multihyp.results.counts import Count
from pm_multihyp.results.mixture import Mixture
from pm_multihyp.results.space import Space
from pm_multihyp.results.surface import Belief, Outcome

__all__ = ["Custom", "Exponential", "Log", "Mean", "MeanPlusSd", "SecondOrder", "Target", "Utility"]

_MAY_BE_NEGATIVE = 0.01
_FEW_DRAWS = 0.05
# The largest |βy| at which exp(-βy) and a cost can be added without one rounding the other away.
_LARGEST_EXPONENT = 30


@dataclass(frozen=True)
class Target(Utility):
    """Hit ``z``: u = -(y - z)², minus the loss of equations 7 to 9. ``minimize`` has no effect.

    Examples
    --------
    >>> data = mh.datasets.load("sine", sigma=0.05)
    >>> fit = mh.fit(data.x, 2 + data.y, method="evidence", order=3, progressbar=False)
    >>> print(mh.best_input(fit, mh.utility.Target(3.0), (0, 0.5)).x.round(1))
    0.1
    """

    z: float

    def __post_init__(self) -> None:
        super().__post_init__()
        check_between("z", self.z, -np.inf)

    def oriented(self, belief: Belief) -> Belief:
        return belief

    def expect(self, belief: Belief) -> Floats:
        return -((belief.mean - self.z) ** 2) - belief.sd**2


@dataclass(frozen=True)
class Mean(Utility):
    """u = y, equations 10 and 11. It ignores the error bars.

    Examples
    --------
    >>> data = mh.datasets.load("sine", sigma=0.05)
    >>> fit = mh.fit(data.x, 2 + data.y, method="evidence", order=3, progressbar=False)
    >>> print(mh.best_input(fit, mh.utility.Mean(minimize=True), (0, 0.5)).x.round(1))
    0.4
    """

    def expect(self, belief: Belief) -> Floats:
        return belief.mean


@dataclass(frozen=True)
class MeanPlusSd(Utility):
    """The mean plus ``multiple`` sds, equation 19. A negative multiple is cautious.

    Examples
    --------
    >>> data = mh.datasets.load("sine", sigma=0.05)
    >>> fit = mh.fit(data.x, 2 + data.y, method="evidence", order=3, progressbar=False)
    >>> print(mh.best_input(fit, mh.utility.MeanPlusSd(-2), (0, 0.5)).x.round(1))
    0.1
    """

    multiple: float

    def __post_init__(self) -> None:
        super().__post_init__()
        check_between("multiple", self.multiple, -np.inf)

    @property
    def daring(self) -> float:
        return max(self.multiple, 0.0)

    def expect(self, belief: Belief) -> Floats:
        return belief.mean + self.multiple * belief.sd


@dataclass(frozen=True)
class Exponential(Utility):
    """u = -exp(-βy), equations 12 to 14. The aversion to risk ``beta`` is in units of 1/y.

    Examples
    --------
    >>> data = mh.datasets.load("sine", sigma=0.05)
    >>> fit = mh.fit(data.x, 2 + data.y, method="evidence", order=3, progressbar=False)
    >>> print(mh.best_input(fit, mh.utility.Exponential(beta=2), (0, 0.5)).x.round(1))
    0.1
    """

    beta: float
    _measurement = Outcome.MEASUREMENT

    def __post_init__(self) -> None:
        super().__post_init__()
        check_between("beta", self.beta, 0)

    def certainty_equivalent(self, belief: Belief) -> Floats:
        """Return the sure y that is worth as much. For one normal that is μ - βσ²/2."""
        logs = belief.cumulants(-self.beta)
        return (np.log(len(logs)) - special.logsumexp(logs, 0)) / self.beta

    def expect(self, belief: Belief) -> Floats:
        return -np.exp(np.minimum(-self.beta * self.certainty_equivalent(belief), 700))

    def merit(self, belief: Belief, space: Space, points: Floats) -> Floats:
        """Use equation 14, which cannot overflow, unless there is a cost to add."""
        if self.cost is None:
            return self.certainty_equivalent(self.oriented(belief))
        return self.net(belief, space, points)

    @property
    def merit_name(self) -> str:
        return "certainty equivalent" if self.cost is None else super().merit_name

    def refusal(self, belief: Belief) -> str:
        exponent = -self.beta * self.certainty_equivalent(self.oriented(belief)).item()
        if self.cost is None or abs(exponent) <= _LARGEST_EXPONENT:
            return ""
        return (
            f"The utility is about -exp({exponent:.0f}), too far from 1 to weigh against a "
            "cost. Subtract a typical value from y before fitting, or use a smaller beta."
        )

    def doubts(self, belief: Belief) -> list[str]:
        shares = special.softmax(self.oriented(belief).cumulants(-self.beta))
        if (effective := 1 / np.sum(shares**2)) > _FEW_DRAWS * len(shares):
            return []
        return [
            f"A few draws dominate the exponential utility: in effect {effective:.1f} of "
            f"{len(shares):,}. Its true expectation may be far lower. Use a smaller beta."
        ]


@dataclass(frozen=True)
class Log(Utility):
    """u = log(y / ``scale``) for a positive y, by the approximation of equation 18.

    It is good while σ/μ is under about 0.1. With ``minimize``, u = -log(y / ``scale``).

    Examples
    --------
    >>> data = mh.datasets.load("sine", sigma=0.05)
    >>> fit = mh.fit(data.x, 2 + data.y, method="evidence", order=3, progressbar=False)
    >>> print(mh.best_input(fit, mh.utility.Log(), (0, 0.5)).x.round(1))
    0.1
    """

    scale: float = 1.0
    _measurement = Outcome.MEASUREMENT

    def __post_init__(self) -> None:
        super().__post_init__()
        check_between("scale", self.scale, 0)

    def oriented(self, belief: Belief) -> Belief:
        return belief

    def expect(self, belief: Belief) -> Floats:
        if (chance := belief.cdf(np.zeros(1)).max()) > _MAY_BE_NEGATIVE:
            raise ValueError(
                f"Log needs a positive y, but at some x it has a {chance:.0%} chance of being zero "
                "or negative. Narrow bounds=, or use Exponential."
            )
        if isinstance(belief, Count):
            value = belief.expect(lambda y: np.log(np.maximum(y, 0.5) / self.scale))
        else:
            # The rare components that do reach zero count as if they stopped at one sd.
            means = np.maximum(belief.means, np.maximum(belief.sds, 1e-3 * belief.sd))
            value = np.mean(np.log(means / self.scale) - (belief.sds / means) ** 2 / 2, axis=0)
        return np.asarray(-value if self.minimize else value)

    def notes(self, belief: Belief) -> list[str]:
        if isinstance(belief, Count):
            return ["The logarithm takes a count of zero as ½."]
        ratio = (belief.sd / belief.mean).item()
        return [
            f"This is a second-order approximation, good for σ/μ up to 0.1. Here it is {ratio:.2g}."
        ]


@dataclass(frozen=True)
class Custom(Utility):
    """Your own ``function`` of y, averaged by quadrature, or summed over counts.

    It may take one number at a time, though one that takes an array is much faster.

    Examples
    --------
    >>> data = mh.datasets.load("sine", sigma=0.05)
    >>> fit = mh.fit(data.x, 2 + data.y, method="evidence", order=3, progressbar=False)
    >>> print(mh.best_input(fit, mh.utility.Custom(lambda y: y < 1.1), (0, 0.5)).x.round(1))
    0.4
    """

    function: Callable[[Any], Any]
    _measurement = Outcome.MEASUREMENT

    def __post_init__(self) -> None:
        super().__post_init__()
        check_callable("function", self.function)

    def expect(self, belief: Belief) -> Floats:
        return belief.expect(partial(apply_to_y, self.function))


@dataclass(frozen=True)
class SecondOrder(Custom):
    """A smooth concave ``function``, by the approximation u(μ) + u″(μ) σ²/2 of equation 17.

    Examples
    --------
    >>> data = mh.datasets.load("sine", sigma=0.05)
    >>> fit = mh.fit(data.x, 2 + data.y, method="evidence", order=3, progressbar=False)
    >>> print(mh.best_input(fit, mh.utility.SecondOrder(np.sqrt), (0, 0.5)).x.round(1))
    0.1
    """

    _measurement = Outcome.MEASUREMENT_MOMENTS

    def expect(self, belief: Belief) -> Floats:
        assert isinstance(belief, Mixture)  # Two moments always come as normals.
        near = (belief.means + z * belief.sds for z in (-0.02, 0, 0.02))
        below, at, above = (apply_to_y(self.function, y) for y in near)
        bend = below - 2 * at + above
        if np.any(bend > 1e-12 * (np.abs(at) + np.abs(above - below))):
            raise ValueError("function is not concave over the likely y. Use Custom instead.")
        return np.asarray(np.mean(at + bend / 0.02**2 / 2, axis=0))

    def notes(self, belief: Belief) -> list[str]:
        return ["This is a second-order approximation, good while u is near a parabola over ±σ."]
