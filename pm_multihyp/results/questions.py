"""Integrals, peaks and crossings, of any curve that can be drawn."""

from abc import ABC, abstractmethod
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from pm_multihyp.arrays import Floats
from pm_multihyp.checks import check_between, check_choice, check_count
from pm_multihyp.data.axis import Axis
from pm_multihyp.data.intake import read_query
from pm_multihyp.kernel import ORDERS
from pm_multihyp.likelihoods.links import IDENTITY, Link
from pm_multihyp.model.seam import folded
from pm_multihyp.results import features
from pm_multihyp.results.grids import Curve
from pm_multihyp.results.mixture import band_of_draws


class View(NamedTuple):
    """A curve as its user knows it.

    ``extent`` is the range of x that questions are about unless they say otherwise. If the curve is
    ``closed``, that is one period.
    """

    curve: Curve
    axis: Axis
    label: str
    extent: tuple[float, float]
    closed: bool

    def fold(self, x: Floats) -> Floats:
        """Return the x, moved into the extent if the curve is closed."""
        return folded(x, self.extent[0], self.extent[1] - self.extent[0]) if self.closed else x

    def interval(self, between: Any) -> tuple[float, float]:
        """Return the ends of a range of x as numbers."""
        ends = self.extent if between is None else read_query(between, self.axis, "between")[1]
        if len(ends) != 2 or not ends[0] < ends[1]:
            raise ValueError(f"between={between!r} is not a range. Give two x, the smaller first.")
        return ends[0], ends[1]

    def unit(self, power: int, scale: str = "data") -> str:
        """Name the unit of y times x to a power."""
        axis, y, link = self.axis, self.label, self.curve.link
        y = f"{link.name}({y})" if scale == "link" and link is not IDENTITY else y
        x = (axis.unit or f"unit of {axis.label}") + (f"^{-power}" if power < -1 else "")
        return y if power == 0 else f"{y} × {x}" if power > 0 else f"{y} per {x}"

    def link_for(self, derivative: int, scale: str) -> Link:
        """Refuse a derivative that does not exist, and return the link to undo."""
        check_count("derivative", derivative, 0, ORDERS[-1] - 1)
        check_choice("scale", scale, ("data", "link"))
        order, link = self.curve.order, self.curve.link
        if derivative:
            self.need_continuous("derivatives")
        if derivative >= order:
            raise ValueError(
                f"derivative={derivative} does not exist for a fit of order {order}. Refit with "
                f"order={derivative + 1} or more. (A monotone curve has only a slope.)"
            )
        if link is not IDENTITY and derivative > 1 and scale == "data":
            raise ValueError(
                f"derivative={derivative} is given on the link scale. Pass scale='link'."
            )
        return link if scale == "data" else IDENTITY

    def need_continuous(self, what: str) -> None:
        """Refuse the grid prior."""
        if not self.curve.continuous:
            raise ValueError(f"The grid prior has no {what}. Refit with grid=False.")


class Questions(ABC):
    """What can be asked of a whole curve. Ranges default to that of the data, or to one period."""

    @property
    @abstractmethod
    def _view(self) -> View: ...

    def integral(self, between: Any = None, *, prob: float = 0.95) -> pd.Series:
        """Return mean, sd, lower and upper of the area ``between`` two x, or under all."""
        check_between("prob", prob, 0, 1)
        (view := self._view).need_continuous("integrals")
        draws = features.integral_draws(view.curve, *view.interval(between))
        area = pd.Series(band_of_draws(draws, prob), name="integral")
        area.attrs["unit"] = view.unit(1)
        return area

    def peak(
        self,
        between: Any = None,
        *,
        prob: float = 0.95,
        lowest: bool = False,
        derivative: int = 0,
        scale: Literal["data", "link"] = "data",
    ) -> pd.DataFrame:
        """Return median, lower and upper of the x and height of the highest (or lowest) point.

        With ``derivative=1`` that is where the curve rises fastest. ``scale`` is as for `predict`.
        """
        check_between("prob", prob, 0, 1)
        link, sign = (view := self._view).link_for(derivative, scale), -1 if lowest else 1
        low, high = view.interval(between)
        x, height = features.peak_draws(view.curve, low, high, sign, derivative, link).T
        if view.closed and between is None:
            # The interval may then reach past an end of the period, but stays in one piece.
            x = folded(x, stats.circmean(x, high, low) - (high - low) / 2, high - low)
            x += view.fold(middle := np.median(x, keepdims=True)) - middle
        return _position_table(view.axis, x, prob).assign(height=_quantiles(height, prob))

    def crossing(
        self,
        level: float,
        between: Any = None,
        *,
        direction: Literal["either", "up", "down"] = "either",
        prob: float = 0.95,
    ) -> pd.DataFrame:
        """Return median, lower and upper of the first x at which the curve passes a level.

        They are conditional on its doing so, the chance of which is in the probability column.
        """
        link = (view := self._view).curve.link
        check_between("prob", prob, 0, 1)
        check_between("level", level, *link.limits)
        check_choice("direction", direction, ("either", "up", "down"))
        ends = view.interval(between)
        draws = features.crossing_draws(view.curve, *ends, link.apply(level), direction)
        crossed = ~np.isnan(draws)
        table = _position_table(view.axis, draws[crossed] if crossed.any() else draws, prob)
        return table.assign(probability=crossed.mean())


def _quantiles(draws: Floats, prob: float) -> Floats:
    return np.quantile(draws, [0.5, (1 - prob) / 2, (1 + prob) / 2])


def _position_table(axis: Axis, draws: Floats, prob: float) -> pd.DataFrame:
    x = axis.from_numbers(_quantiles(draws, prob))
    return x.to_frame("x").set_axis(["median", "lower", "upper"])
