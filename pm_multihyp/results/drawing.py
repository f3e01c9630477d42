"""What all the figures share: colours, panels, labels and bands."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.data.axis import Axis
from pm_multihyp.inference.estimate import METHOD_NAMES
from pm_multihyp.results.grids import fine_grid, outline
from pm_multihyp.results.query import Query
from pm_multihyp.results.record import Record

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = {"evidence": "#D55E00", "laplace": "#009E73", "nuts": "#0072B2"}
SPARE_COLOURS = ["#CC79A7", "#E69F00", "#56B4E9", "#000000"]

_MOST_MARKERS = 20_000


def panels(heights: Sequence[float], share_x: bool = True) -> tuple[Figure, list[Axes]]:
    """Return a figure with a column of panels."""
    figure, axes = plt.subplots(
        len(heights),
        sharex=share_x,
        height_ratios=heights,
        figsize=(8, 0.6 + sum(heights)),
        layout="constrained",
        squeeze=False,
    )
    for ax in axes.flat:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, list(axes.flat)


def plain(text: Any) -> str:
    """Keep Matplotlib from reading a user's text as mathematics, or as a hidden legend entry."""
    text = str(text).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def colour_of(name: str) -> str:
    """Return the colour of a method, given the name it has in tables."""
    return next(COLOURS[method] for method, own in METHOD_NAMES.items() if own == name)


def colours_for(methods: Mapping[str, str]) -> dict[str, str]:
    """Give each label its method's colour, or a spare one if that is taken."""
    colours: dict[str, str] = {}
    for turn, (label, method) in enumerate(methods.items()):
        free = [c for c in (COLOURS[method], *SPARE_COLOURS) if c not in colours.values()]
        colours[label] = free[0] if free else f"C{turn}"
    return colours


def plot_places(record: Record) -> Floats:
    """Return x that show every peak and trough of the curve, and of the width of its band."""
    posterior, x = record.posterior, record.observations.x
    grid = fine_grid(posterior, *(record.view.extent if record.view.closed else (x.min(), x.max())))
    mean, variance = posterior.moments(posterior.typical, Query(posterior.spec, grid), 0)
    return grid[outline(grid, mean, variance)]


def plottable(axis: Axis, places: Floats) -> Any:
    """Return x in the user's type, as far as Matplotlib has an axis for it."""
    x = axis.from_numbers(places)
    if x.dtype.kind == "m":
        return x.dt.total_seconds() / (86_400 if axis.unit == "day" else 1)
    return x if x.dtype.kind == "M" else x.astype(float)


def label_x(ax: Axes, axis: Axis) -> None:
    """Name the x axis."""
    is_duration = axis.dtype.startswith("timedelta")
    ax.set_xlabel(plain(axis.label) + f" ({axis.unit}s)" * is_duration)


def data_as_shown(record: Record, rows: Integers) -> tuple[Floats, Floats]:
    """Return these rows' x within the curve's extent, and y as it compares with the curve."""
    return record.view.fold(record.observations.x[rows]), record.shown_y(rows)


def draw_data(ax: Axes, record: Record) -> None:
    """Scatter the data on the curve's scale. Of very many, draw a sample and the extremes."""
    observations, rows = record.observations, record.spec.readings.rows
    x, y = data_as_shown(record, rows)
    if len(rows) > _MOST_MARKERS:
        sample = np.random.default_rng(0).choice(len(rows), _MOST_MARKERS, replace=False)
        shown = np.union1d(sample, outline(record.spec.spline.fold(x), y))
        x, y = x[shown], y[shown]
    size = float(np.clip(50 / np.sqrt(len(x)), 1, 4))
    x = plottable(observations.axis, x)
    with plt.rc_context({"date.converter": "concise"}):
        ax.plot(x, y, ".", color="0.45", markersize=size, label=record.data_label, zorder=1)
    ax.set_ylabel(plain(record.curve_label))


def draw_band(ax: Axes, x: Any, band: Mapping[str, Any], colour: str, label: str = "") -> None:
    """Draw a mean and its interval."""
    ax.fill_between(x, band["lower"], band["upper"], color=colour, alpha=0.25, linewidth=0)
    ax.plot(x, band["mean"], color=colour, linewidth=1.3, label=label)
