"""The answer of `best_input`, as a table and a figure."""

from dataclasses import dataclass
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pm_multihyp.arrays import Floats
from pm_multihyp.decisions.problem import Problem
from pm_multihyp.results import drawing
from pm_multihyp.results.summary import Summary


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
        best = self.table.iloc[:, :-5].iloc[0].rename("x")
        return best if space.named else best.iloc[0]

    @property
    def expected_utility(self) -> float:
        """The expected utility there, less the cost."""
        return float(self.table.iloc[0, -5])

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
        free = np.flatnonzero(np.ptp(self.problem.box, axis=0)).tolist()
        figure = plt.figure(figsize=(max(8, 2.6 * len(free)), 5), layout="constrained")
        axes = figure.subplots(2, len(free), sharex="col", sharey="row", squeeze=False)
        marked = self.points if len(free) == 1 else self.points[:1]
        merits = [self._draw_along(j, marked, *pair) for j, pair in zip(free, axes.T, strict=True)]
        # One draw can make a utility plunge, which would flatten the rest.
        low, best = np.quantile(np.concatenate(merits), [0.05, 1])
        axes[1, 0].set_ylim(low - (best - low) / 5, best + (best - low) / 8)
        axes[1, 0].set_ylabel(self.problem.utility.merit_name)
        axes[1, 0].legend(frameon=False)
        axes[0, 0].set_ylabel(drawing.plain(f"{self.y_label}, {100 * self.prob:g}% band"))
        return figure

    def _draw_along(self, j: int, marked: Floats, top: Axes, bottom: Axes) -> Floats:
        """Draw the panels of the j-th input, and return the merits drawn."""
        surface, box, colour = self.problem.surface, self.problem.box, drawing.COLOURS[self.method]
        line = np.union1d(np.linspace(box[0, j], box[1, j], 400), marked[:, j])
        points = np.where(np.arange(box.shape[1]) == j, line[:, None], marked[0])
        merits = self.problem.merits(points)
        x, at = drawing.plottable(surface.space.axes[j], line), np.searchsorted(line, marked[:, j])
        drawing.draw_band(top, x, self.problem.band(points, self.prob), colour)
        top.axvline(x.iloc[at[0]], color="k", linestyle=":", linewidth=1)
        bottom.plot(x, merits, color=colour)
        if len(at) > 1:
            bottom.plot(
                x.iloc[at[1:]], merits[at[1:]], "ko", fillstyle="none", label="other optima"
            )
        bottom.plot(x.iloc[at[:1]], merits[at[:1]], "k*", markersize=12, label="best")
        drawing.label_x(bottom, surface.space.axes[j])
        return merits
