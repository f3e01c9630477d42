"""The answer of `best_input`, as a table and a figure."""

from dataclasses import dataclass
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pm_multihyp.arrays import Floats
from pm_multihyp.data.levels import Levels
from pm_multihyp.decisions.problem import Problem
from pm_multihyp.results import drawing
from pm_multihyp.results.summary import Summary


@dataclass(frozen=True, repr=False)
class Decision:
    """The result of `best_input`. It prints as a table of the local optima.

    Attributes
    ----------
    results
        The expected utility, and the mean, sd, lower and upper of y, with one row an optimum.
    notes
        What to know before acting on it, such as any part of the bounds that was left out.
    """

    _problem: Problem
    _points: Floats
    results: pd.DataFrame
    notes: list[str]
    _method: str
    _y_label: str
    _prob: float

    @property
    def inputs(self) -> pd.DataFrame:
        """The inputs of each optimum, best first."""
        return self._problem.surface.space.table(self._points)

    @property
    def x(self) -> Any:
        """The best input: one x, or a Series with one value for each named input."""
        space = self._problem.surface.space
        # A row of mixed columns would otherwise turn a whole-number label into a float.
        best = (self.inputs.astype(object) if space.levels else self.inputs).iloc[0].rename("x")
        return best if space.named else best.iloc[0]

    @property
    def expected_utility(self) -> float:
        """The expected utility there, less the cost."""
        return float(self.results["expected_utility"].iloc[0])

    @property
    def prediction(self) -> pd.Series:
        """The mean, sd, lower and upper of y there."""
        return self.results.drop(columns="expected_utility").iloc[0].rename(self._y_label)

    @property
    def optima(self) -> pd.DataFrame:
        """The inputs and results of up to 20 optima that real dips set apart, best first."""
        return pd.concat([self.inputs, self.results], axis=1).rename_axis("optimum")

    def plot(self) -> Figure:
        """Plot y and the expected utility along each free input, through the best point.

        What the data do not support is left blank.
        """
        free = self._problem.box.free
        figure = plt.figure(figsize=(max(8, 2.6 * len(free)), 5), layout="constrained")
        axes = figure.subplots(2, len(free), sharex="col", sharey="row", squeeze=False)
        marked = self._points if len(free) == 1 else self._points[:1]
        drawn = [self._draw_along(j, marked, *pair) for j, pair in zip(free, axes.T, strict=True)]
        merits = np.concatenate(drawn)
        # One draw can make a utility plunge, which would flatten the rest.
        low, best = np.quantile(merits[np.isfinite(merits)], [0.05, 1], method="lower")
        if low < best:
            axes[1, 0].set_ylim(low - (best - low) / 5, best + (best - low) / 8)
        axes[1, 0].set_ylabel(self._problem.utility.merit_name)
        figure.legend(
            *axes[1, 0].get_legend_handles_labels(),
            loc="outside upper right",
            ncols=2,
            frameon=False,
        )
        axes[0, 0].set_ylabel(drawing.plain(f"{self._y_label}, {100 * self._prob:g}% band"))
        return figure

    def _draw_along(self, j: int, marked: Floats, top: Axes, bottom: Axes) -> Floats:
        """Draw the panels of the j-th input, and return the merits drawn."""
        problem, colour = self._problem, drawing.COLOURS[self._method]
        axis, line = problem.surface.space.axes[j], self._line(j, marked)
        points = np.where(np.arange(marked.shape[1]) == j, line[:, None], marked[0])
        band, merits = problem.profile(points, self._prob)
        if isinstance(axis, Levels):
            x = pd.Series(axis.ranks(line))
            top.vlines(x, band["lower"], band["upper"], color=colour, alpha=0.25, linewidth=8)
            top.plot(x, band["mean"], "o", color=colour)
            bottom.plot(x, merits, "o", color=colour)
            labels = [drawing.plain(label) for label in axis.from_numbers(line)]
            bottom.set_xticks(x, labels, rotation=90 * (sum(map(len, labels)) > 20))
            bottom.set(xlabel=drawing.plain(axis.label), xlim=(-0.5, len(line) - 0.5))
        else:
            x = drawing.plottable(axis, line)
            with plt.rc_context({"date.converter": "concise"}):
                drawing.draw_band(top, x, band, colour)
                bottom.plot(x, merits, color=colour)
            drawing.label_x(bottom, axis)
        at = np.searchsorted(line, marked[:, j])
        top.axvline(x.iloc[at[0]], color="k", linestyle=":", linewidth=1)
        if len(at) > 1:
            bottom.plot(
                x.iloc[at[1:]], merits[at[1:]], "ko", fillstyle="none", label="other optima"
            )
        bottom.plot(x.iloc[at[:1]], merits[at[:1]], "k*", markersize=12, label="best")
        return merits

    def _line(self, j: int, marked: Floats) -> Floats:
        """Return the values of the j-th input to draw at."""
        box = self._problem.box
        if j in box.levels:
            return box.levels[j]
        detail = self._problem.surface.landmarks(box)[:, j]
        return np.union1d(
            np.linspace(box.ends[0, j], box.ends[1, j], 400), np.append(detail, marked[:, j])
        )

    @property
    def _summary(self) -> Summary:
        utility = type(self._problem.utility).__name__
        title = f"The best inputs for {self._y_label}, under the utility {utility}"
        return Summary(title, {}, self.optima, self.notes)

    def __repr__(self) -> str:
        return repr(self._summary)

    def _repr_html_(self) -> str:
        return self._summary._repr_html_()
