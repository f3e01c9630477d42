"""Figures for teaching: what the prior expects, and what ML-II leaves out.

``COLOURS`` holds each method's colour, for figures of your own.
"""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from pm_multihyp.checks import check_choice, check_count
from pm_multihyp.fitting.curve import Fit
from pm_multihyp.inference.evidence import Optimum
from pm_multihyp.kernel import ORDERS, grid_layout
from pm_multihyp.results import drawing
from pm_multihyp.results.drawing import COLOURS

__all__ = ["COLOURS", "point_over_posterior", "prior_draws"]

_MOST_VIOLINS = 32


def prior_draws(
    log_alpha: ArrayLike, *, order: int = 2, draws: int = 4, random_seed: Any = None
) -> Figure:
    """Plot curves drawn from `ExpSumSpline` above the log α that made them.

    Each curve's best polynomial of degree ``order - 1`` is subtracted. The prior says nothing
    about it, and it would hide the wiggles.

    Examples
    --------
    >>> psi = mh.basis.Humps(5)(np.arange(200))
    >>> figure = mh.plots.prior_draws(psi @ [6, 6, -3, 6, 6], order=1)
    """
    check_choice("order", order, ORDERS)
    check_count("draws", draws, 1, 1000)
    values, rng = np.array(log_alpha, dtype=float), np.random.default_rng(random_seed)
    if values.ndim != 1 or len(values) <= order or not np.isfinite(values).all():
        raise ValueError(f"log_alpha must hold one finite number a node, for over {order} nodes.")
    nodes, nothing = np.arange(len(values)), np.zeros(0)
    chain = grid_layout(len(values), order, "pinned", 1.0).chain(
        values, nodes[:0], nothing, nothing
    )
    figure, (top, bottom) = drawing.panels([3, 1.2])
    for turn in range(draws):
        curve = chain.draw(rng.standard_normal((len(values), order)))[:, 0]
        trend = np.polynomial.Polynomial.fit(nodes, curve, order - 1)(nodes)
        top.plot(curve - trend, linewidth=1, color=drawing.SPARE_COLOURS[turn % 4])
    top.set_ylabel("prior draws, trend removed")
    bottom.plot(values, color="0.3")
    bottom.set(xlabel="node", ylabel="log α")
    return figure


def point_over_posterior(ml2: Fit | Optimum, full: Any, name: str = "u") -> Figure:
    """Plot the ML-II value of a hyperparameter over its posterior.

    Parameters
    ----------
    ml2
        A fit by ``method="evidence"``, or the result of `maximize_evidence`.
    full
        A fit by NUTS, or the result of ``pm.sample``.
    name
        The hyperparameter.

    Examples
    --------
    >>> spike = mh.datasets.load("spike")
    >>> fit = mh.fit(spike.x, spike.y, method="evidence", progressbar=False)
    >>> spread = mh.fit(spike.x, spike.y, method="laplace", progressbar=False)
    >>> figure = mh.plots.point_over_posterior(fit, spread)
    """
    point = ml2._record.posterior.typical if isinstance(ml2, Fit) else ml2.point
    samples = full._record.posterior.samples if isinstance(full, Fit) else full["posterior"]
    check_choice("name", name, [known for known in point if known in samples])
    best, draws = np.ravel(point[name]), np.asarray(samples[name])
    draws = draws.reshape(draws.shape[0] * draws.shape[1], -1)
    if draws.shape[1] != len(best) or len(draws) < 2:
        raise ValueError(f"full has no posterior draws of this {name}. Fit ml2's model by NUTS.")
    figure, [ax] = drawing.panels([3.4])
    index, colour = np.arange(len(best)), COLOURS["nuts"]
    lower, median, upper = np.quantile(draws, [0.025, 0.5, 0.975], axis=0)
    label, style = "NUTS: median and 95% interval", "-"
    if len(best) <= _MOST_VIOLINS:
        violins: Any = ax.violinplot(draws, index, widths=0.8, showextrema=False)["bodies"]
        for violin in violins:
            violin.set(facecolor=colour, alpha=0.25)
        ax.errorbar(
            index, median, [median - lower, upper - median], fmt="o", color=colour, label=label
        )
        style = "D"
    else:
        drawing.draw_band(
            ax, index, {"mean": median, "lower": lower, "upper": upper}, colour, label
        )
    ax.plot(index, best, style, color=COLOURS["evidence"], label="ML-II", zorder=3)
    ax.set(xlabel="coefficient", ylabel=drawing.plain(name))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.legend(frameon=False)
    return figure
