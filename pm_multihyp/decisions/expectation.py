"""What every utility shares: its expectation at given inputs, less a cost, and its gradient."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pm_multihyp.arrays import Floats
from pm_multihyp.checks import check_callable
from pm_multihyp.decisions.functions import apply_to_each
from pm_multihyp.results.mixture import Mixture
from pm_multihyp.results.space import Box, Space
from pm_multihyp.results.surface import Belief, Outcome, Surface

_STEP = 1e-6


@dataclass(frozen=True, kw_only=True)
class Utility(ABC):
    """What all utilities share.

    Parameters
    ----------
    minimize
        Prefer small y: the utility is applied to -y.
    cost
        A function of x, in units of utility, that is subtracted (section 4.2). It is given many x
        at once: an array or index for a spline, or a DataFrame with one column an input. A
        function that can take only one x, or one row, is called on each in turn.

    Examples
    --------
    >>> data = mh.datasets.load("sine", sigma=0.05)
    >>> fit = mh.fit(data.x, data.y, method="evidence", order=3, progressbar=False)
    >>> print(mh.best_input(fit, mh.utility.Mean(minimize=True, cost=lambda x: x)).x.round(1))
    0.4
    """

    minimize: bool = False
    cost: Callable[[Any], Any] | None = None
    _measurement: ClassVar[Outcome] = Outcome.MEASUREMENT_MOMENTS

    def __post_init__(self) -> None:
        if self.cost is not None:
            check_callable("cost", self.cost)

    def expected(self, fit: Any, x: Any, *, pred_noise: bool = False) -> Floats:
        """Return the expected utility less the cost, at each x.

        ``pred_noise`` takes y as a new measurement, not as the curve.
        """
        surface, points = fit._surface, fit._surface.space.read(x)
        belief = surface.belief(surface.curve(points), points, self.outcome(pred_noise))
        return self.net(belief, surface.space, points)

    def gradient(self, fit: Any, x: Any, *, pred_noise: bool = False) -> Floats:
        """Return the gradient of `expected`, with one row an x and one column an input.

        A category has no slope, so its column is zero.
        """
        surface, outcome = fit._surface, self.outcome(pred_noise)

        def net(curve: Mixture, points: Floats) -> Floats:
            return self.net(surface.belief(curve, points, outcome), surface.space, points)

        return np.array([differentiate(net, surface, at)[1] for at in surface.space.read(x)])

    def outcome(self, pred_noise: bool) -> Outcome:
        """Return how much of a measurement's distribution the expectation depends on."""
        return self._measurement if pred_noise else Outcome.CURVE

    def net(self, belief: Belief, space: Space, points: Floats) -> Floats:
        """Return the expected utility less the cost, given the belief at these points."""
        value = self.expect(self.oriented(belief))
        if self.cost is not None:
            cost = apply_to_each(self.cost, space.argument(points), "cost", "x")
            if np.isnan(cost).any():
                raise ValueError("cost must return one number for each x that it is given.")
            value = value - cost
        if np.isnan(value).any():
            raise ValueError("The utility is NaN for some likely y. Define it for every y.")
        return value

    def merit(self, belief: Belief, space: Space, points: Floats) -> Floats:
        """Return something that rises with `net`, and is safe to search on."""
        return self.net(belief, space, points)

    @property
    def merit_name(self) -> str:
        """What `merit` is."""
        return "expected utility"

    @property
    def daring(self) -> float:
        """How many sds of the unknown the utility counts as a gain, in order to explore."""
        return 0.0

    def oriented(self, belief: Belief) -> Belief:
        """Return the belief about the quantity of which more is better."""
        return belief.negated() if self.minimize else belief

    @abstractmethod
    def expect(self, belief: Belief) -> Floats:
        """Return the expectation of u at each place."""

    def notes(self, belief: Belief) -> list[str]:
        """Return what a user should know about the expectation at the one place."""
        return []

    def doubts(self, belief: Belief) -> list[str]:
        """Return any reasons not to trust it."""
        return []

    def refusal(self, belief: Belief) -> str:
        """Return why it means nothing at all, or an empty string."""
        return ""


def differentiate(
    value_of: Callable[[Mixture, Floats], Floats],
    surface: Surface,
    point: Floats,
    box: Box | None = None,
) -> tuple[Floats, Floats]:
    """Return a function of the curve and its gradient, by moving the curve along its slopes.

    ``value_of`` takes the curve at some points, and those points, which are its result's last axis.
    """
    curve, by_mean, by_sd = surface.slopes(point)
    steps = _STEP * np.ptp(surface.space.extent, axis=0)
    steps[list(surface.space.levels)] = 0
    near = point + np.vstack([0 * steps, np.diag(steps), -np.diag(steps)])
    if box is not None:
        # A cost may be undefined outside the box.
        near = box.clip(near)
    moves = near - point
    moved = Mixture(curve.means + by_mean @ moves.T, np.abs(curve.sds + by_sd @ moves.T))
    values = value_of(moved, near)
    ahead, behind = np.split(values[..., 1:], 2, axis=-1)
    spans = np.ptp(near, axis=0)
    return values[..., 0], (ahead - behind) / np.where(spans > 0, spans, 1)
