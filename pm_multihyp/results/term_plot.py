"""The figure of one term."""

from typing import cast

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pm_multihyp.likelihoods.links import IDENTITY
from pm_multihyp.model.terms import PreparedTerm
from pm_multihyp.results import drawing
from pm_multihyp.results.record import Record

_MOST_NAMED = 25
# How to name a time within a period of so many days.
_WITHIN_PERIOD = {1: "%H:%M", 7: "%a", 365: "%b"}


def plot_term(record: Record, part: PreparedTerm, band: pd.DataFrame, ax: Axes | None) -> Figure:
    """Draw a band along x or a column, or an interval for each label."""
    ax = ax or drawing.panels([2.6])[1][0]
    term, axis, link = part.term, record.observations.axis, record.spec.link
    colour = drawing.COLOURS[record.estimate.method]
    ax.axhline(0, color="0.8", linewidth=0.8, zorder=0)
    ax.set_ylabel(drawing.plain(term.name) + f"\n({link.name} scale)" * (link is not IDENTITY))
    ax.set_xlabel(drawing.plain(term.reads))
    if term.reads is None:
        drawing.draw_band(
            ax, x := drawing.plottable(axis, axis.to_numbers(band["x"])), band, colour
        )
        drawing.label_x(ax, axis)
        if x.dtype.kind == "M":
            days = round((x.max() - x.min()) / pd.Timedelta("1D"))
            concise = dates.ConciseDateFormatter(ax.xaxis.get_major_locator(), x.dt.tz)
            within = _WITHIN_PERIOD.get(days)
            ax.xaxis.set_major_formatter(
                dates.DateFormatter(within, x.dt.tz) if within else concise
            )
    elif part.levels is None and band["x"].dtype != bool:
        drawing.draw_band(ax, band["x"], band, colour)
    else:
        _draw_labels(ax, band.sort_values("mean") if term.is_sample else band, colour)
    return cast(Figure, ax.figure)


def _draw_labels(ax: Axes, band: pd.DataFrame, colour: str) -> None:
    places = np.arange(len(band))
    ax.vlines(places, band["lower"], band["upper"], color=colour, alpha=0.5)
    ax.plot(places, band["mean"], ".", color=colour)
    ax.set_xlim(-0.5, len(band) - 0.5)
    named = places[:: -(-len(band) // _MOST_NAMED)]
    labels = [drawing.plain(label) for label in band["x"].iloc[named]]
    ax.set_xticks(named, labels, rotation=90 * (sum(map(len, labels)) > 70))
