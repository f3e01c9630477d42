"""The figure of one fit."""

from itertools import pairwise
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pm_multihyp.checks import check_between
from pm_multihyp.inference.estimate import METHOD_NAMES
from pm_multihyp.results import drawing
from pm_multihyp.results.effects import FittedTerms
from pm_multihyp.results.events import list_jumps, outlier_rows
from pm_multihyp.results.mixture import band_of_draws
from pm_multihyp.results.predictive import of_curve
from pm_multihyp.results.record import Record

_MOST_FUNCTIONS = 33


def plot_fit(record: Record, prob: float, ax: Axes | None) -> Figure:
    """See `Fit.plot`."""
    check_between("prob", prob, 0, 1)
    observations = record.observations
    posterior = record.posterior
    colour = drawing.COLOURS[record.estimate.method]
    places = drawing.plot_places(record)
    x = drawing.plottable(observations.axis, places)
    locals_: dict[str, Any] = {"log α": posterior.log_alpha}
    if posterior.spec.noise.name == "varying":
        locals_["noise σ"] = posterior.sigma
    terms, has_basis = FittedTerms.of(record).values(), bool(record.spec.lengths["basis"])
    heights = [3.2, *[1.2] * len(locals_), *[0.8] * has_basis]
    axes = [ax] if ax else drawing.panels(heights + [1.9] * len(terms), share_x=False)[1]
    axes, for_terms = axes[: len(heights)], axes[len(heights) :]

    drawing.draw_data(axes[0], record)
    label = (
        f"{METHOD_NAMES[record.estimate.method]}, {100 * prob:g}% band"
        + " (not converged)" * bool(record.estimate.faults)
    )
    drawing.draw_band(axes[0], x, of_curve(record.curve, places).band(prob), colour, label)
    _mark_events(axes[0], record)
    axes[0].legend(frameon=False)
    if ax is None:
        for panel, (name, values) in zip(axes[1:], locals_.items(), strict=False):
            drawing.draw_band(panel, x, band_of_draws(values(places), prob), colour)
            panel.set_ylabel(name)
        if has_basis:
            _draw_basis(axes[-1], record)
        for upper, lower in pairwise(axes):
            lower.sharex(axes[0])
            upper.tick_params(labelbottom=False)
            upper.xaxis.offsetText.set_visible(False)
        for term, panel in zip(terms, for_terms, strict=True):
            term.plot(prob=prob, ax=panel)
    drawing.label_x(axes[-1], observations.axis)
    return cast(Figure, axes[0].figure)


def _mark_events(ax: Axes, record: Record) -> None:
    """Ring the outliers, and rule a line at each jump."""
    data, rows = record.observations, outlier_rows(record).index
    if len(rows):
        x, y = drawing.data_as_shown(record, rows.to_numpy())
        x = drawing.plottable(data.axis, x)
        ax.plot(x, y, "o", color="k", fillstyle="none", markeredgewidth=0.8, label="outlier")
    places = data.axis.to_numbers(list_jumps(record)["x"])
    for turn, at in enumerate(drawing.plottable(data.axis, places)):
        ax.axvline(at, color="k", linestyle=":", linewidth=0.9, label="" if turn else "jump")


def _draw_basis(ax: Axes, record: Record) -> None:
    """Draw the basis functions, or every so many of them."""
    spec = record.spec
    every, sites = -(-spec.spline.stiffness.psi.shape[1] // _MOST_FUNCTIONS), spec.spline.sites
    rows = np.unique(np.linspace(0, len(sites) - 1, 5000).astype(int))
    sites = record.view.fold(sites)
    rows = rows[np.argsort(sites[rows])]
    psi = spec.spline.stiffness.psi[rows][:, ::every].toarray()
    ax.plot(
        drawing.plottable(record.observations.axis, sites[rows]), psi, color="0.45", linewidth=0.7
    )
    ax.set_ylabel("basis ψ" + f"\n(1 in {every})" * (every > 1))
