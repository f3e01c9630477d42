"""Replace each bin of many neighbouring points by two that say the same about a straight line.

The two lie at the bin's Gauss nodes, on its least-squares line, and share its weight. Only the
curve's bending inside a bin is lost, and the scatter about the line is kept for the noise's sake.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pymc as pm

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.kernel import Chain
from pm_multihyp.model.binning import straight_bins
from pm_multihyp.model.lifting import OutsideGraph

MOST_UNPOOLED = 8192
_PARTS = 4
# Gauss's three-point rule for a standard normal.
_SPREAD, _SHARES = np.array([[-(3**0.5)], [0], [3**0.5]]), np.array([[1], [4], [1]]) / 6


@dataclass(frozen=True)
class Scatter:
    """For each pooled point, the degrees of freedom and squares left out; and the bins' edges."""

    freedom: Any
    squares: Any
    constant: Any
    edges: OutsideGraph[Any] = None

    def observe(self, log_sigma: Any) -> None:
        """Add the squares to the model in context, given log σ of each pooled point."""
        parameters = log_sigma[: self.freedom.shape[0]], self.freedom, self.constant
        pm.CustomDist(
            "scatter",
            *parameters,
            logp=_log_density,
            random=_draw,
            signature="(m),(m),()->(m)",
            class_name="Scatter",
            observed=self.squares,
        )

    def row_of(self, readings: Integers) -> Integers:
        """Return the sorted row that each reading is a copy of, or -1 if it stands for several."""
        start, count = self.edges[readings // 2], np.diff(self.edges)[readings // 2]
        is_copy = (count == 2) & (np.abs(self.freedom[readings]) < 1e-3)
        return np.where(is_copy, start + readings % 2, -1)

    def held_out(self, chain: Chain, log_sigma: Floats) -> tuple[Floats, Floats]:
        """Return leave-one-out log densities of the original points, and how many have each.

        Leaving out a pooled point would leave out half a bin, which favours other orders. So each
        is spread into three values again, with the mean and scatter of those it stands for.
        """
        _, _, mean, variance, _ = chain.moments()
        count, unexplained = self.freedom + 1, np.exp(2 * chain.log_sigma) / variance
        error = (chain.value - mean) * unexplained * np.exp(-chain.log_sigma)
        z = (error + _SPREAD * np.sqrt(self.squares) * np.exp(-log_sigma)) / np.sqrt(count)
        alike = np.maximum(count, 1)
        unexplained = (alike - 1 + unexplained) / alike
        deviance = z**2 / unexplained + np.log(2 * np.pi / unexplained)
        return -deviance / 2 - log_sigma, _SHARES * count


def _log_density(squares: Any, log_sigma: Any, freedom: Any, constant: Any) -> Any:
    """Return what the original points' log density has that the pooled points' lacks."""
    return constant - (freedom * log_sigma + squares * pm.math.exp(-2 * log_sigma) / 2).sum()


def _draw(log_sigma: Floats, freedom: Floats, constant: Any, rng: Any, size: Any) -> Any:
    return np.exp(2 * log_sigma) * 2 * rng.gamma(np.maximum(freedom, 0) / 2)


class Pooled(NamedTuple):
    """The points that stand for the data. Each one's noise is σ exp(log_inflation)."""

    x: Floats
    y: Floats
    fixed_sigma: Floats
    log_inflation: Floats
    scatter: Scatter | None


@dataclass(frozen=True)
class Sorted:
    """Data sorted by x, with the noise where it is not inferred and NaN elsewhere.

    *Edges* are the rows at which bins start, and the last one ends. They never part tied x.
    """

    x: Floats
    y: Floats
    fixed_sigma: Floats

    def first_edges(self, floor: float) -> Integers:
        """Return bins that hide no signal. Any noise that is inferred is at least ``floor``."""
        ties, is_fixed = self._tie_edges, ~np.isnan(self.fixed_sigma)
        weight = self.fixed_sigma**-2 if is_fixed.all() else np.ones(len(self.x))
        mass, total = _summing(ties)(weight), _summing(ties)(weight * self.y)
        starts = straight_bins(
            self.x[ties[:-1]], total / mass, mass, None if is_fixed.all() else floor
        )
        changes = np.flatnonzero(is_fixed[1:] != is_fixed[:-1]) + 1
        return np.unique(np.concatenate([ties[starts], changes, ties[-1:]]))

    def split(self, edges: Integers, chosen: Any) -> Integers:
        """Cut the chosen bins in four. Bins of two x are exact, so none is cut finer."""
        among_ties = np.searchsorted(self._tie_edges, edges)
        start, count = among_ties[:-1][chosen, None], np.diff(among_ties)[chosen, None]
        cuts = start + 2 * ((count + 1) // 2 * np.arange(_PARTS) // _PARTS)
        return np.union1d(edges, self._tie_edges[cuts])

    def pool(self, edges: Integers) -> Pooled:
        """Pool each bin."""
        count, total = np.diff(edges), _summing(edges)
        weight, sigma = self._weights(edges)
        mass, centre, offset, mean, slope, residual = self._lines(edges, weight)
        moment = weight * offset**2
        variance = total(moment) / mass
        # Where a bin's x are all tied, both points lie there.
        skew = total(moment * offset) / np.where(variance > 0, variance * mass, 1) / 2
        half = np.sqrt(skew**2 + variance)
        lean = skew / np.where(half > 0, half, 1)
        apart = np.stack([skew - half, skew + half], axis=1)
        share = np.stack([1 + lean, 1 - lean], axis=1).clip(1e-12) / 2
        pooled_weight = (share * mass[:, None]).ravel()
        constant = np.log(pooled_weight).sum() + (len(self.x) - share.size) * np.log(2 * np.pi)
        scatter = Scatter(
            freedom=(share * count[:, None]).ravel() - 1,
            squares=(share * total(weight * residual**2)[:, None]).ravel(),
            constant=float(-constant / 2),
            edges=edges,
        )
        low, high = self.x[edges[:-1], None], self.x[edges[1:] - 1, None]
        x, y = np.clip(centre[:, None] + apart, low, high), mean[:, None] + slope[:, None] * apart
        return Pooled(
            x.ravel(), y.ravel(), np.repeat(sigma, 2), -np.log(pooled_weight) / 2, scatter
        )

    def _weights(self, edges: Integers) -> tuple[Floats, Floats]:
        """Return each bin's geometric mean of the fixed noise, and weights relative to that."""
        if np.isnan(self.fixed_sigma).all():
            return np.ones(len(self.x)), np.full(len(edges) - 1, np.nan)
        sigma = np.exp(_summing(edges)(np.log(self.fixed_sigma)) / np.diff(edges))
        weight = (np.repeat(sigma, np.diff(edges)) / self.fixed_sigma) ** 2
        return np.nan_to_num(weight, nan=1.0), sigma

    def _lines(self, edges: Integers, weight: Floats) -> tuple[Floats, ...]:
        """Fit a line in each bin. Distances are taken from its first x, so that ties stay exact."""
        count, total, first = np.diff(edges), _summing(edges), self.x[edges[:-1]]
        offset, mass = self.x - np.repeat(first, count), total(weight)
        centre, mean = total(weight * offset) / mass, total(weight * self.y) / mass
        offset -= np.repeat(centre, count)
        residual, lever = self.y - np.repeat(mean, count), weight * offset
        slope = total(lever * residual) / np.maximum(total(lever * offset), np.finfo(float).tiny)
        residual -= np.repeat(slope, count) * offset
        return mass, first + centre, offset, mean, slope, residual

    @cached_property
    def _tie_edges(self) -> Integers:
        return np.flatnonzero(np.diff(self.x, prepend=-np.inf, append=np.inf))


def _summing(edges: Integers) -> Any:
    return lambda values: np.add.reduceat(values, edges[:-1])
