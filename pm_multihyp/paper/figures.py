"""Figures 2 and 3: fits, their stiffness, and their errors beside their error bars."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from pm_multihyp.checks import check_choice
from pm_multihyp.fitting.curve import Fit
from pm_multihyp.paper.experiments import Key
from pm_multihyp.results import drawing
from pm_multihyp.studies.scores import read_truth


def plot_fits(fits: dict[Key, Fit], truth: Any, model: str = "adaptive") -> Figure:
    """Draw Figure 3 from the result of `fit_models`, or Figure 2 with ``model="traditional"``.

    As in the paper, bands are one sd wide on each side.

    Examples
    --------
    >>> spike = mh.datasets.load("spike")
    >>> figure = mh.paper.plot_fits(mh.paper.fit_models(spike, ["evidence"]), spike.truth)
    """
    check_choice("model", model, ("traditional", "adaptive"))
    heights = [3, 1.4, 0.8, 2] if model == "adaptive" else [3, 2]
    figure, axes = plt.subplots(
        len(heights),
        2,
        sharex=True,
        sharey="row",
        height_ratios=heights,
        figsize=(10, sum(heights) + 0.6),
        layout="constrained",
    )
    for (name, order, method), fit in fits.items():
        if name != model:
            continue
        (top, *middle, bottom) = axes[:, order - 1]
        colour = drawing.COLOURS[fit.method]
        band = fit.predict()
        x, mean, sd = band["x"], band["mean"], band["sd"]
        if not top.has_data():
            drawing.draw_data(top, fit._record)
            top.set_title(f"{model}, order {order}")
            drawing.label_x(bottom, fit._record.observations.axis)
        drawing.draw_band(
            top, x, {"mean": mean, "lower": mean - sd, "upper": mean + sd}, colour, method
        )
        error = mean - read_truth(truth, x)
        drawing.draw_band(bottom, x, {"mean": error, "lower": -sd, "upper": sd}, colour)
        if middle:
            drawing.draw_band(middle[0], x, fit.stiffness(prob=0.683), colour)
            middle[1].plot(
                x,
                np.asarray(fit._record.spec.spline.stiffness.psi.todense()),
                color="0.45",
                linewidth=0.7,
            )
    labels = ["log α", "basis ψ"] * (model == "adaptive") + ["error, and ± sd"]
    for ax, label in zip(axes[1:, 0], labels, strict=True):
        ax.set_ylabel(label)
    axes[0, 0].legend(frameon=False)
    return figure
