"""Utilities u(y), all to be maximised. Equations are those of MacKay's note on optimal inputs.

Each is averaged over the fit's posterior, which under NUTS is a mixture of normals.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy import special

from pm_multihyp.arrays import Floats
from pm_multihyp.checks import check_between, check_callable
from pm_multihyp.results.mixture import Mixture
from pm_multihyp.results.space import Space
from pm_multihyp.results.surface import Noise, Surface

__all__ = ["Custom", "Exponential", "Log", "Mean", "MeanPlusSd", "SecondOrder", "Target", "Utility"]

_MAY_BE_NEGATIVE = 0.01
_FEW_DRAWS = 0.05
_STEP = 1e-6
_ANYWHERE = np.array([[-np.inf], [np.inf]])
# The largest |βy| at which exp(-βy) and a cost can be added without one rounding the other away.
_LARGEST_EXPONENT = 30


@dataclass(frozen=True, kw_only=True)
class Utility(ABC):
    """What all utilities share.

    Parameters
    ----------
    minimize
        Prefer small y: the utility is applied to -y.
    cost
        A function of x, in units of utility, that is subtracted (section 4.2). It is given many x
        at once: an array or index for a spline, or a DataFrame with one column an input.

    Examples
    --------
    >>> data = mh.datasets.load("sine", sigma=0.05)
    >>> fit = mh.fit(data.x, data.y, method="evidence", order=3, progressbar=False)
    >>> print(mh.best_input(fit, mh.utility.Mean(minimize=True, cost=lambda x: x)).x.round(1))
    0.4
    """

    minimize: bool = False
    cost: Callable[[Any], Any] | None = None
    _noise: ClassVar[Noise] = Noise.MOMENTS

    def __post_init__(self) -> None:
        if self.cost is not None:
            check_callable("cost", self.cost)

    def expected(self, fit: Any, x: Any, *, pred_noise: bool = False) -> Floats:
        """Return the expected utility less the cost, at each x.

        ``pred_noise`` takes y as a new measurement, not as the curve.
        """
        points, noise = fit.surface.space.read(x), self.noise(pred_noise)
        return self.net(fit.surface.belief(points, noise), fit.surface.space, points)

    def gradient(self, fit: Any, x: Any, *, pred_noise: bool = False) -> Floats:
        """Return the gradient of `expected`, with one row an x and one column an input."""
        slope = partial(differentiate, self.net, fit.surface, self.noise(pred_noise), _ANYWHERE)
        return np.array([slope(point)[1] for point in fit.surface.space.read(x)])

    def noise(self, pred_noise: bool) -> Noise:
        """Return how much of a measurement's noise the expectation depends on."""
        return self._noise if pred_noise else Noise.NONE

    def net(self, belief: Mixture, space: Space, points: Floats) -> Floats:
        """Return the expected utility less the cost, given the belief at these points."""
        value = self.expect(self.oriented(belief))
        if self.cost is not None:
            cost = np.asarray(self.cost(space.argument(points)), dtype=float)
            if cost.shape not in ((), value.shape) or np.isnan(cost).any():
                raise ValueError("cost must return one number for each x that it is given.")
            value = value - cost
        if np.isnan(value).any():
            raise ValueError("The utility is NaN for some likely y. Define it for every y.")
        return value

    def merit(self, belief: Mixture, space: Space, points: Floats) -> Floats:
        """Return something that rises with `net`, and is safe to search on."""
        return self.net(belief, space, points)

    @property
    def merit_name(self) -> str:
        """What `merit` is."""
        return "expected utility"

    def oriented(self, belief: Mixture) -> Mixture:
        """Return the belief about the quantity of which more is better."""
        return belief._replace(means=-belief.means) if self.minimize else belief

    @abstractmethod
    def expect(self, belief: Mixture) -> Floats:
        """Return the expectation of u at each place."""

    def notes(self, belief: Mixture) -> list[str]:
        """Return what a user should know about the expectation at the one place."""
        return []

    def doubts(self, belief: Mixture) -> list[str]:
        """Return any reasons not to trust it, or raise if it means nothing."""
        return []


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

    def oriented(self, belief: Mixture) -> Mixture:
        return belief

    def expect(self, belief: Mixture) -> Floats:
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

    def expect(self, belief: Mixture) -> Floats:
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

    def expect(self, belief: Mixture) -> Floats:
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
    _noise = Noise.WHOLE

    def __post_init__(self) -> None:
        super().__post_init__()
        check_between("beta", self.beta, 0)

    def certainty_equivalent(self, belief: Mixture) -> Floats:
        """Return the sure y that is worth as much. For one normal that is μ - βσ²/2."""
        return (np.log(len(belief.means)) - special.logsumexp(self._logs(belief), 0)) / self.beta

    def expect(self, belief: Mixture) -> Floats:
        return -np.exp(np.minimum(-self.beta * self.certainty_equivalent(belief), 700))

    def merit(self, belief: Mixture, space: Space, points: Floats) -> Floats:
        """Use equation 14, which cannot overflow, unless there is a cost to add."""
        if self.cost is None:
            return self.certainty_equivalent(self.oriented(belief))
        return self.net(belief, space, points)

    @property
    def merit_name(self) -> str:
        return "certainty equivalent" if self.cost is None else super().merit_name

    def doubts(self, belief: Mixture) -> list[str]:
        exponent = -self.beta * self.certainty_equivalent(self.oriented(belief)).item()
        if self.cost is not None and abs(exponent) > _LARGEST_EXPONENT:
            raise ValueError(
                f"The utility is about -exp({exponent:.0f}), too far from 1 to weigh against a "
                "cost. Subtract a typical value from y before fitting, or use a smaller beta."
            )
        shares = special.softmax(self._logs(self.oriented(belief)))
        if (effective := 1 / np.sum(shares**2)) > _FEW_DRAWS * len(shares):
            return []
        return [
            f"A few draws dominate the exponential utility: in effect {effective:.1f} of "
            f"{len(shares):,}. Its true expectation may be far lower. Use a smaller beta."
        ]

    def _logs(self, belief: Mixture) -> Floats:
        return (self.beta * belief.sds) ** 2 / 2 - self.beta * belief.means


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
    _noise = Noise.WHOLE

    def __post_init__(self) -> None:
        super().__post_init__()
        check_between("scale", self.scale, 0)

    def oriented(self, belief: Mixture) -> Mixture:
        return belief

    def expect(self, belief: Mixture) -> Floats:
        if (chance := belief.cdf(np.zeros(1)).max()) > _MAY_BE_NEGATIVE:
            raise ValueError(
                f"Log needs a positive y, but at some x it has a {chance:.0%} chance of being zero "
                "or negative. Narrow bounds=, or use Exponential."
            )
        # The rare components that do reach zero count as if they stopped at one sd.
        means = np.maximum(belief.means, np.maximum(belief.sds, 1e-3 * belief.sd))
        value = np.mean(np.log(means / self.scale) - (belief.sds / means) ** 2 / 2, axis=0)
        return np.asarray(-value if self.minimize else value)

    def notes(self, belief: Mixture) -> list[str]:
        ratio = (belief.sd / belief.mean).item()
        return [
            f"This is a second-order approximation, good for σ/μ up to 0.1. Here it is {ratio:.2g}."
        ]


@dataclass(frozen=True)
class Custom(Utility):
    """Your own elementwise ``function`` of an array of y, averaged by quadrature.

    Examples
    --------
    >>> data = mh.datasets.load("sine", sigma=0.05)
    >>> fit = mh.fit(data.x, 2 + data.y, method="evidence", order=3, progressbar=False)
    >>> print(mh.best_input(fit, mh.utility.Custom(lambda y: y < 1.1), (0, 0.5)).x.round(1))
    0.4
    """

    function: Callable[[Floats], Any]
    _noise = Noise.WHOLE

    def __post_init__(self) -> None:
        super().__post_init__()
        check_callable("function", self.function)

    def expect(self, belief: Mixture) -> Floats:
        return belief.expect(self.function)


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

    _noise = Noise.MOMENTS

    def expect(self, belief: Mixture) -> Floats:
        below, at, above = (self.function(belief.means + z * belief.sds) for z in (-0.02, 0, 0.02))
        bend = below - 2 * at + above
        if np.any(bend > 1e-12 * (np.abs(at) + np.abs(above - below))):
            raise ValueError("function is not concave over the likely y. Use Custom instead.")
        return np.asarray(np.mean(at + bend / 0.02**2 / 2, axis=0))

    def notes(self, belief: Mixture) -> list[str]:
        return ["This is a second-order approximation, good while u is near a parabola over ±σ."]


def differentiate(
    value_of: Callable[[Mixture, Space, Floats], Floats],
    surface: Surface,
    noise: Noise,
    box: Floats,
    point: Floats,
) -> tuple[float, Floats]:
    """Return a function of the belief and its gradient, by moving the belief along its slopes."""
    belief, by_mean, by_sd = surface.slopes(point, noise)
    steps = _STEP * np.ptp(surface.space.extent, axis=0)
    # A cost may be undefined outside the box.
    near = np.clip(point + np.vstack([0 * steps, np.diag(steps), -np.diag(steps)]), *box)
    moves = near - point
    moved = Mixture(belief.means + by_mean @ moves.T, np.abs(belief.sds + by_sd @ moves.T))
    values = value_of(moved, surface.space, near)
    ahead, behind = np.split(values[1:], 2)
    spans = np.ptp(near, axis=0)
    return float(values[0]), (ahead - behind) / np.where(spans > 0, spans, 1)
