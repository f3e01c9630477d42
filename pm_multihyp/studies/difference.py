"""The difference between two independent fits."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pm_multihyp.arrays import Floats, Point
from pm_multihyp.checks import check_between, check_choice, check_count
from pm_multihyp.data.intake import read_query
from pm_multihyp.fitting.curve import Fit
from pm_multihyp.likelihoods.links import IDENTITY, Link
from pm_multihyp.results import drawing, features
from pm_multihyp.results.answers import MAX_DRAWN
from pm_multihyp.results.grids import fine_grid, outline
from pm_multihyp.results.mixture import Mixture
from pm_multihyp.results.posterior import Posterior
from pm_multihyp.results.questions import Questions, View
from pm_multihyp.results.summary import Summary
from pm_multihyp.seeds import generator_for

_AT_ONCE = 10_000


@dataclass(frozen=True)
class _Side:
    """One fit's curve, through a ``link``, along another's x. Its own is shift + stretch × that."""

    curve: Posterior
    link: Link
    shift: float = 0.0
    stretch: float = 1.0

    @property
    def order(self) -> int:
        return self.curve.order if self.link is IDENTITY else min(self.curve.order, 2)

    def outer(self, x: Any) -> Floats:
        return (np.asarray(x) - self.shift) / self.stretch

    def inner(self, x: Any) -> Floats:
        return self.shift + self.stretch * np.asarray(x)

    def draws(self, x: Floats, count: int, rng: np.random.Generator) -> Iterator[Floats]:
        per_unit = self.stretch ** np.arange(self.order)
        drawn = self.curve.draws(self.inner(x), count, rng)
        return (features.through(self.link, states) * per_unit for states, _ in drawn)


@dataclass(frozen=True)
class _Subtracted:
    """The `Curve` that is one side less the other."""

    first: _Side
    second: _Side

    continuous = True
    link = IDENTITY

    @property
    def order(self) -> int:
        return min(self.first.order, self.second.order)

    def nodes_between(self, low: float, high: float) -> Floats:
        sides = self.first, self.second
        nodes = [own.outer(own.curve.nodes_between(*own.inner([low, high]))) for own in sides]
        return np.union1d(*nodes).clip(low, high)

    def draws(
        self, x: Floats, count: int, rng: np.random.Generator
    ) -> Iterator[tuple[Floats, Point]]:
        pairs = zip(self.first.draws(x, count, rng), self.second.draws(x, count, rng), strict=True)
        return ((one[:, : self.order] - other[:, : self.order], {}) for one, other in pairs)

    def mixture(self, x: Floats, derivative: int) -> Mixture:
        """Pair the sides' normal components at random. Through a link, take draws instead."""
        sides, rng = (self.first, self.second), np.random.default_rng(0)
        if any(own.link is not IDENTITY for own in sides):
            values = np.array([own[:, derivative] for own, _ in self.draws(x, features.DRAWS, rng)])
            return Mixture(values, np.zeros_like(values))
        one, other = (own.curve.mixture(own.inner(x), derivative) for own in sides)
        count, factor = max(len(one.means), len(other.means)), self.second.stretch**derivative
        i, j = (np.resize(rng.permutation(len(own.means)), count) for own in (one, other))
        return Mixture(
            one.means[i] - factor * other.means[j], np.hypot(one.sds[i], factor * other.sds[j])
        )


class Difference(Questions):
    """The result of `difference`. It answers as a `Fit` does, over the x that both fits cover."""

    def __init__(self, view: View, given_x: pd.Series, method: str, seed: Floats) -> None:
        self._own_view, self._given_x, self._method, self._seed = view, given_x, method, seed

    @property
    def _view(self) -> View:
        return self._own_view

    def predict(
        self, x: Any = None, *, derivative: int = 0, prob: float = 0.95, simultaneous: bool = False
    ) -> pd.DataFrame:
        """Return x, mean, sd, lower and upper, as `Fit.predict` does.

        By default x is every distinct x of either fit that lies in the range of both.
        """
        check_between("prob", prob, 0, 1)
        self._view.link_for(derivative, "data")
        given, numbers = read_query(self._given_x if x is None else x, self._view.axis)
        band = self._band(numbers, derivative, prob)
        if simultaneous:
            band = _widened(band, self._factor(derivative, prob))
        band.insert(0, "x", given)
        band.attrs["unit"] = self._view.unit(-derivative)
        return band

    def draw(
        self, x: Any = None, *, draws: int = 1000, derivative: int = 0, random_seed: Any = None
    ) -> np.ndarray:
        """Return joint draws, with one row a draw and one column an x."""
        self._view.link_for(derivative, "data")
        numbers = read_query(self._given_x if x is None else x, self._view.axis)[1]
        check_count("draws", draws, 1, MAX_DRAWN // max(len(numbers), 1))
        drawn = self._view.curve.draws(numbers, draws, generator_for(self._seed, random_seed))
        return np.array([states[:, derivative] for states, _ in drawn])

    def regions(self, *, prob: float = 0.95) -> pd.DataFrame:
        """Return the stretches where the simultaneous band leaves out zero.

        Each has a ``start`` and an ``end``, the x at which its mean is ``largest``, and the
        ``mean``, ``lower`` and ``upper`` there.
        """
        check_between("prob", prob, 0, 1)
        band = _widened(self._band(self._grid, 0, prob), self._factor(0, prob))
        side = np.sign(band["mean"]) * (band["lower"] * band["upper"] > 0)
        runs = band["mean"].abs()[side != 0].groupby(side.diff().ne(0).cumsum())
        rows = [(own.index[0], own.index[-1], own.idxmax()) for _, own in runs]
        start, end, largest = np.reshape(np.array(rows, int), (-1, 3)).T
        places = {"start": start, "end": end, "largest": largest}
        table = pd.DataFrame(
            {name: self._view.axis.from_numbers(self._grid[own]) for name, own in places.items()}
        )
        return table.join(band.iloc[largest].drop(columns="sd").reset_index(drop=True))

    def summary(self) -> Summary:
        """Return the `regions` at 95%, with what they mean."""
        regions = self.regions()
        verdict = "only in the stretches above" if len(regions) else "nowhere"
        note = f"A 95% band for the whole difference leaves out zero {verdict}."
        return Summary(f"Difference in {self._view.label}", {}, regions, [note])

    def plot(self, *, prob: float = 0.95, ax: Axes | None = None) -> Figure:
        """Plot the band, the edges of the simultaneous band, and zero."""
        check_between("prob", prob, 0, 1)
        ax, colour = ax or drawing.panels([3.2])[1][0], drawing.COLOURS[self._method]
        band = self._band(self._grid, 0, prob)
        shown = outline(self._grid, band["mean"].to_numpy(), band["sd"].to_numpy())
        band, x = band.iloc[shown], drawing.plottable(self._view.axis, self._grid[shown])
        drawing.draw_band(ax, x, band, colour, f"{100 * prob:g}% band")
        whole = _widened(band, self._factor(0, prob))
        for edge, label in {"lower": "simultaneous", "upper": ""}.items():
            ax.plot(x, whole[edge], ":", color=colour, linewidth=1, label=label)
        ax.axhline(0, color="0.45", linewidth=0.8, zorder=0)
        ax.set_ylabel(f"difference in {drawing.plain(self._view.label)}")
        drawing.label_x(ax, self._view.axis)
        ax.legend(frameon=False)
        return cast(Figure, ax.figure)

    @cached_property
    def _grid(self) -> Floats:
        return fine_grid(self._view.curve, *self._view.extent)

    def _band(self, x: Floats, derivative: int, prob: float) -> pd.DataFrame:
        curve, pieces = (
            cast(_Subtracted, self._view.curve),
            np.array_split(x, 1 + len(x) // _AT_ONCE),
        )
        bands = [pd.DataFrame(curve.mixture(some, derivative).band(prob)) for some in pieces]
        return pd.concat(bands, ignore_index=True)

    def _factor(self, derivative: int, prob: float) -> float:
        mean, sd = self._band(self._grid, derivative, prob)[["mean", "sd"]].to_numpy().T
        return features.simultaneous_factor(
            self._view.curve, self._grid, mean, sd, derivative, prob
        )

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _widened(band: pd.DataFrame, factor: float) -> pd.DataFrame:
    margin = factor * band["sd"]
    return band.assign(
        lower=np.minimum(band["lower"], band["mean"] - margin),
        upper=np.maximum(band["upper"], band["mean"] + margin),
    )


def difference(a: Fit, b: Fit, *, scale: Literal["data", "link"] = "data") -> Difference:
    """Subtract one fitted curve from another, which was fitted to independent data.

    Parameters
    ----------
    a, b
        The fits. Their x, methods, orders and noise may differ. Any terms are left out, so each
        curve is that at its own terms' average.
    scale
        For counts, "data" subtracts the rates or probabilities. "link" gives their log ratio, or
        log odds ratio.

    Returns
    -------
    Difference
        The curve a − b, with its bands, slopes, peaks, crossings, integrals and plot.

    Examples
    --------
    >>> rng, x = np.random.default_rng(0), np.linspace(0, 10, 100)
    >>> ys = rng.normal([np.sin(x) + np.maximum(x - 6, 0), np.sin(x)], 0.2)
    >>> treated, control = (mh.fit(x, y, method="laplace") for y in ys)
    >>> mh.difference(treated, control).regions()[["start", "end"]].round().to_numpy().tolist()
    [[6.0, 10.0]]
    """
    check_choice("scale", scale, ("data", "link"))
    if not (isinstance(a, Fit) and isinstance(b, Fit)):
        raise ValueError("a and b must be fitted curves. Pass two results of mh.fit.")
    (one, other), (ours, theirs) = (a._view, b._view), (own._record.observations for own in (a, b))
    if np.array_equal([ours.x, ours.y], [theirs.x, theirs.y], equal_nan=True):
        raise ValueError("a and b have the same data, so are not independent. Use mh.compare.")
    if scale == "link" and one.curve.link.name != other.curve.link.name:
        raise ValueError("a and b have different links. Use scale='data'.")
    for view in (one, other):
        view.need_continuous("differences")
    links = [view.link_for(0, scale) for view in (one, other)]
    [shift] = other.axis.to_numbers(one.axis.from_numbers(np.zeros(1)))
    first = _Side(a._record.curve, links[0])
    second = _Side(b._record.curve, links[1], shift, one.axis.scale_to(other.axis))
    low, high = _shared_extent(one, other, second)
    given = pd.concat([ours.given_x, theirs.given_x], ignore_index=True)
    x = np.append(ours.x, second.outer(theirs.x))
    inside = (low - 1e-9 * (high - low) <= x) & (x <= high + 1e-9 * (high - low))
    given = given[inside].iloc[np.argsort(x[inside])].drop_duplicates()
    closed = (
        one.closed and other.closed and np.isclose(high - low, np.ptp(second.outer(other.extent)))
    )
    view = View(_Subtracted(first, second), one.axis, one.unit(0, scale), (low, high), bool(closed))
    return Difference(view, given, a.method, np.append(ours.y, theirs.y))


def _shared_extent(one: View, other: View, second: _Side) -> tuple[float, float]:
    """Return the range that both cover. A closed curve covers any."""
    extents = [(one.extent, one.closed), (second.outer(other.extent), other.closed)]
    lows, highs = np.transpose([ends for ends, closed in extents if not closed] or [one.extent])
    if not lows.max() < highs.min():
        raise ValueError("a and b have no range of x in common. Align their x before fitting.")
    return lows.max(), highs.min()
