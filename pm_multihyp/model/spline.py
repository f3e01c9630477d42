"""The curve's prior: nodes, order, boundary and stiffness."""

from dataclasses import dataclass, field, replace
from math import factorial
from typing import Any, NamedTuple

import numpy as np
import pymc as pm

from pm_multihyp.arrays import Floats
from pm_multihyp.distributions.marginal import WIDE
from pm_multihyp.kernel import Boundary, Layout, continuous_layout, grid_layout
from pm_multihyp.model.algebra import Values, log_add
from pm_multihyp.model.field import Field
from pm_multihyp.model.lifting import OutsideGraph, Structure
from pm_multihyp.model.nodes import local_spacing, midpoints
from pm_multihyp.model.seam import folded

# How many amplitudes a restrained curve may stray from its course from one point to the next.
_LEAP = 3.0
# Data are sparse where their spacing is over this share of their range.
_SPARSE = 1 / 8
# As shares of ``within``: the sds of a typical curve's straying from its start, and of that start.
_STRAY, _START = 0.035, 0.15


class Ends(NamedTuple):
    """Wide ends let each Taylor term reach ``scale`` amplitudes over this ``span`` of the range."""

    scale: float = WIDE
    span: float = 1.0


@dataclass(frozen=True)
class Spline:
    """A spline about ``centre``, of about the size ``amplitude``. All units are the user's.

    Attributes
    ----------
    stiffness
        How log α varies. See `Layout` for where a node's α acts.
    closed
        Whether the last node is the first again, one period on.
    spacing, leap
        If a spacing is given for each node, α is never so small that the curve would stray from its
        course by more than ``leap`` amplitudes over that distance.
    within
        If given, the amplitudes within which the prior is to keep nine curves in ten.
    scale_prior, layout, offset, level_sd, least_log_alpha
        What the other fields imply: the prior of how far u strays; the kernel's cells and boundary;
        the log α at u = 0, as a rule for a curve that changes by its amplitude over about a tenth
        of x; a prior sd for u's level, which as a rule allows any smoothing length; and the log of
        what is added to α, if anything.
    """

    stiffness: Field
    order: int
    nodes: OutsideGraph[Floats]
    continuous: OutsideGraph[bool]
    boundary: OutsideGraph[Boundary]
    centre: float
    amplitude: float
    ends: OutsideGraph[Ends] = Ends()
    spacing: OutsideGraph[Floats | None] = None
    leap: OutsideGraph[Floats | float] = _LEAP
    closed: OutsideGraph[bool] = False
    within: OutsideGraph[float | None] = None

    scale_prior: Structure[tuple[float, float]] = field(init=False)
    layout: Layout = field(init=False)
    offset: float = field(init=False)
    level_sd: float = field(init=False)
    least_log_alpha: Floats | None = field(init=False)

    def __post_init__(self) -> None:
        power, log_size = 2 * self.order - 1, 2 * np.log(self.amplitude)
        span = np.ptp(self.nodes) if self.continuous else len(self.nodes) - 1
        least = None
        if self.spacing is not None:
            least = power * np.log(self.spacing) - log_size - 2 * np.log(self.leap)
        looseness, level_sd, scale_prior = 4.0 * self.order, 5.0 * self.order, (1.2, 1.0)
        if self.within:
            # The variance at the far end is exp(looseness) / divisor, in squared amplitudes.
            divisor = power * factorial(self.order - 1) ** 2
            looseness = np.log(divisor * (_STRAY * self.within) ** 2)
            level_sd, scale_prior = 1.5, (0.0, 0.5)
        vars(self).update(
            scale_prior=scale_prior,
            layout=self._lay_out(),
            offset=float(power * np.log(span) - log_size - looseness),
            level_sd=level_sd,
            least_log_alpha=least,
        )

    @property
    def sites(self) -> Floats:
        """The x at which each row of the basis is taken."""
        return midpoints(self.nodes) if self.continuous else self.nodes

    def fold(self, x: Floats) -> Floats:
        """Return the x, moved by whole periods to lie among the nodes if the curve is closed."""
        return folded(x, self.nodes[0], np.ptp(self.nodes)) if self.closed else x

    def nodes_between(self, low: float, high: float) -> Floats:
        """Return the nodes in this range. Those of a closed curve recur."""
        nodes = self.nodes
        if self.closed:
            first, last = (np.array([low, high]) - nodes[0]) // np.ptp(nodes)
            nodes = (np.arange(first, last + 1)[:, None] * np.ptp(nodes) + nodes[:-1]).ravel()
        return nodes[(low <= nodes) & (nodes <= high)]

    def declare(self) -> None:
        """Add the hyperparameters of the stiffness to the model in context."""
        stiffness, prefix = self.stiffness, self.stiffness.prefix
        if stiffness.hyperprior == "wander":
            level = pm.Normal(f"{prefix}level", 0, self.level_sd)
            stiffness.declare_wander(level, self.scale_prior, (-1.5, 2.0), abrupt=True)
        elif stiffness.hyperprior == "normal":
            pm.Normal(f"{prefix}u", 0, self.level_sd, **stiffness.along_basis)
        else:
            pm.Flat(f"{prefix}u", **stiffness.along_basis)

    def log_alpha(self, point: Values) -> Any:
        """Return log α at the sites."""
        log_alpha = self.offset + self.stiffness.at_nodes(point)
        least = self.least_log_alpha
        return log_alpha if least is None else log_add(log_alpha, least)

    def restrained(self, x: Floats) -> Spline:
        """Return the spline with narrower ends, and a limit on how loose it is between these x.

        Counts often bound the curve on one side only. It could then run off to thousands, where
        its value means nothing and a sampler is lost.
        """
        spacing = np.ones(len(self.nodes))
        if self.continuous:
            spacing = np.minimum(local_spacing(self.nodes, x), np.diff(np.unique(x)).mean())
        return replace(self, ends=Ends(5.0, 0.1), spacing=spacing)

    def steadied(self, x: Floats) -> Spline:
        """Return the spline with a limit on how far it swings between sparse, sorted x: doses.

        No datum says that α is not tiny there. The limit grows as the spacing shrinks, and a lone
        gap among closer x has none, since the curve beside it may really be steep.
        """
        if np.diff(x).max() <= _SPARSE * (x[-1] - x[0]):
            return self
        gaps = np.diff(distinct := np.unique(x))
        beside = np.pad(gaps, 1)
        spacing = np.minimum(gaps, 2 * np.maximum(beside[:-2], beside[2:]))
        if spacing.max() <= _SPARSE * np.ptp(x):
            return self
        spacing = spacing[(np.searchsorted(distinct, self.sites) - 1).clip(0, len(gaps) - 1)]
        return replace(self, spacing=spacing, leap=_LEAP * np.ptp(x) / (2 * spacing))

    def _lay_out(self) -> Layout:
        scale, span = Ends(_START * self.within / np.sqrt(self.order)) if self.within else self.ends
        ends = self.order, self.boundary, scale * self.amplitude
        if self.continuous:
            layout = continuous_layout(self.nodes, *ends)
        else:
            layout = grid_layout(len(self.nodes), *ends)
        shorter = 2 * np.arange(self.order) * np.log(span) * (self.boundary == "wide")
        return layout._replace(end_offset=layout.end_offset + shorter, closed=self.closed)
