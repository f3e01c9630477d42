"""The input with the highest expected utility."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pm_multihyp.arrays import Floats
from pm_multihyp.checks import check_between
from pm_multihyp.decisions import search
from pm_multihyp.results import drawing
from pm_multihyp.results.summary import Summary
from pm_multihyp.results.surface import Surface
from pm_multihyp.utility import Utility, differentiate

_SCATTERED = 1024
_MOST_OPTIMA = 20
_AT_ONCE = 5000


@dataclass(frozen=True)
class Problem:
    """A utility to maximise over a box."""

    surface: Surface
    utility: Utility
    box: Floats
    noisy: bool

    def merits(self, points: Floats) -> Floats:
        """Return what the search climbs, at each point."""
        pieces = np.array_split(points, 1 + len(points) // _AT_ONCE)
        return np.concatenate(
            [
                self.utility.merit(self.surface.belief(some, self.noisy), self.surface.space, some)
                for some in pieces
            ]
        )

    def optima(self) -> Floats:
        """Return the local maxima, best first."""
        points = np.vstack([search.scatter(self.box, _SCATTERED), self.surface.landmarks(self.box)])
        if np.count_nonzero(np.ptp(self.box, axis=0)) == 1:
            found = search.zoom(self.merits, points)
        else:
            slope = partial(differentiate, self.utility.merit, self.surface, noisy=self.noisy)
            found = search.ascend(self.merits, slope, points, self.box)
        return found[np.argsort(-self.merits(found), kind="stable")[:_MOST_OPTIMA]]


@dataclass(frozen=True, repr=False)
class Decision(Summary):
    """The result of `best_input`. It prints as a table of the local optima."""

    problem: Problem
    points: Floats
    method: str
    y_label: str
    prob: float

    @property
    def x(self) -> Any:
        """The best input: one x, or a Series with one value for each named input."""
        space = self.problem.surface.space
        return (
            self.table[space.names].iloc[0].rename("x") if space.named else self.table["x"].iloc[0]
        )

    @property
    def expected_utility(self) -> float:
        """The expected utility there, less the cost."""
        return float(self.table["expected_utility"].iloc[0])

    @property
    def prediction(self) -> pd.Series:
        """The mean, sd, lower and upper of y there."""
        return self.table.iloc[:, -4:].iloc[0].rename(self.y_label)

    @property
    def optima(self) -> pd.DataFrame:
        """The same for up to 20 local optima, best first."""
        return self.table

    def plot(self) -> Figure:
        """Plot y and the expected utility along each free input, through the best point."""
        surface, utility, box, noisy = vars(self.problem).values()
        free, colour = np.flatnonzero(np.ptp(box, axis=0)), drawing.COLOURS[self.method]
        size = (max(8, 2.6 * len(free)), 5)
        figure, axes = plt.subplots(
            2,
            len(free),
            sharex="col",
            sharey="row",
            squeeze=False,
            figsize=size,
            layout="constrained",
        )
        for (top, bottom), j in zip(axes.T, free, strict=True):
            marked, axis = self.points if len(free) == 1 else self.points[:1], surface.space.axes[j]
            line = np.union1d(np.linspace(box[0, j], box[1, j], 400), marked[:, j])
            points = np.where(np.arange(box.shape[1]) == j, line[:, None], self.points[0])
            belief, x = surface.belief(points, noisy), drawing.plottable(axis, line)
            drawing.draw_band(top, x, belief.band(self.prob), colour)
            values, at = (
                utility.net(belief, surface.space, points),
                np.searchsorted(line, marked[:, j]),
            )
            bottom.plot(x, values, color=colour)
            if len(at) > 1:
                bottom.plot(
                    x.iloc[at[1:]],
                    values[at[1:]],
                    "o",
                    color="0.3",
                    fillstyle="none",
                    label="other optima",
                )
            bottom.plot(x.iloc[at[:1]], values[at[:1]], "k*", markersize=12, label="best")
            top.axvline(x.iloc[at[0]], color="k", linestyle=":", linewidth=1)
            drawing.label_x(bottom, axis)
        axes[0, 0].set_ylabel(drawing.plain(f"{self.y_label}, {100 * self.prob:g}% band"))
        axes[1, 0].set_ylabel("expected utility")
        axes[1, 0].legend(frameon=False)
        return figure


def surface_of(fit: Any) -> Surface:
    """Return a fit's surface, and refuse anything else."""
    if not hasattr(type(fit), "surface"):
        raise ValueError(f"fit is a {type(fit).__name__}. Pass the result of mh.fit or mh.fit_gp.")
    surface: Surface = fit.surface
    return surface


def best_input(
    fit: Any,
    utility: Utility,
    bounds: Any = None,
    *,
    fixed: Mapping[str, Any] | None = None,
    pred_noise: bool = False,
    prob: float = 0.95,
) -> Decision:
    """Find the input that maximises the expected utility.

    Parameters
    ----------
    fit
        The result of `fit` or `fit_gp`, by any method.
    utility
        One from `pm_multihyp.utility`.
    bounds
        The lowest and highest x to consider, by default the data's. For several inputs, a dict of
        such pairs by name, or one pair for each input in order.
    fixed
        The value of each input that cannot be chosen, by name.
    pred_noise
        Take y as a new measurement, noise included, not as the curve.
    prob
        The probability in the reported intervals.

    Returns
    -------
    Decision

    Warns
    -----
    UserWarning
        If a few draws dominate an exponential utility.

    Examples
    --------
    >>> spike = mh.datasets.load("spike")
    >>> fit = mh.fit(spike.x, spike.y, method="evidence", progressbar=False)
    >>> print(round(mh.best_input(fit, mh.utility.Mean()).x, 2))
    0.3
    """
    check_between("prob", prob, 0, 1)
    if not isinstance(utility, Utility):
        raise ValueError("utility must come from mh.utility, such as Mean() or Custom(function).")
    surface = surface_of(fit)
    problem = Problem(surface, utility, surface.space.box("bounds", bounds, fixed), pred_noise)
    points = problem.optima()
    belief = surface.belief(points, pred_noise)
    found = {"expected_utility": utility.net(belief, surface.space, points), **belief.band(prob)}
    table = pd.concat([surface.space.table(points), pd.DataFrame(found)], axis=1).rename_axis(
        "optimum"
    )
    best = surface.belief(points[:1], pred_noise)
    for doubt in (doubts := utility.doubts(best)):
        warnings.warn(doubt, UserWarning, stacklevel=2)
    title = f"The best inputs for {fit.y_label}, under the utility {type(utility).__name__}"
    notes = doubts + utility.notes(best) + ["The fit has NOT converged."] * (not fit.converged)
    return Decision(title, {}, table, notes, problem, points, fit.method, fit.y_label, prob)
