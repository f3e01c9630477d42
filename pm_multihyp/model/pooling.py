"""Replace each bin of many neighbouring points by two that say the same about a straight line.

The two lie at the bin's Gauss nodes, on its least-squares line, and share its weight. Only the
curve's bending inside a bin is lost, and the scatter about the line is kept for the noise's sake.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.model.nodes import position

MOST_UNPOOLED = 8192
_BINS = 1024
_PARTS = 4
# In sds. Pure noise passes this about once in ten million points.
_ALARM = 5.5


@dataclass(frozen=True)
class Scatter:
    """For each pooled point, the degrees of freedom and squares left out; and the bins' edges."""

    freedom: Any
    squares: Any
    constant: Any
    edges: Any = None

    def log_density(self, log_sigma: Any, library: Any) -> Any:
        """Return what they add to the log evidence, in NumPy or PyTensor."""
        misfit = self.squares * library.exp(-2 * log_sigma) / 2
        return self.constant - library.sum(self.freedom * log_sigma + misfit)

    def slope(self, log_sigma: Floats) -> Floats:
        """Return its gradient."""
        return np.asarray(self.squares * np.exp(-2 * log_sigma) - self.freedom)


class Pooled(NamedTuple):
    """The points that stand for the data. Each one's noise is σ exp(log_inflation)."""

    x: Floats
    y: Floats
    fixed_sigma: Floats
    log_inflation: Any
    scatter: Scatter | None


class Sorted(NamedTuple):
    """Data sorted by x, with the noise where it is not inferred and NaN elsewhere."""

    x: Floats
    y: Floats
    fixed_sigma: Floats

    def first_edges(self) -> Integers:
        """Return the rows at which bins start, and the last ends: even, but fine at any feature."""
        n, is_fixed = len(self.x), ~np.isnan(self.fixed_sigma)
        sample = np.linspace(0, n - 1, 8 * _BINS).astype(int)
        places = np.interp(
            np.arange(1, _BINS) / _BINS, position(self.x[sample], self.x), self.x[sample]
        )
        changes = np.flatnonzero(is_fixed[1:] != is_fixed[:-1]) + 1
        edges = np.unique(np.concatenate([[0, n], np.searchsorted(self.x, places), changes]))
        while (hiding := self._hide_features(edges)).any():
            edges = split(edges, hiding)
        return edges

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

    def _hide_features(self, edges: Integers) -> Any:
        """Return which bins hold a run of 1, 2, 4, ... points that strays from their line."""
        count, weight = np.diff(edges), self._weights(edges)[0]
        z = self._lines(edges, weight)[-1] * np.sqrt(weight)
        noise = np.sqrt(np.pi / 2) * _summing(edges)(np.abs(z)) / np.maximum(count - 2, 1)
        z /= np.repeat(np.maximum(noise, 1e-9 * np.ptp(self.y) or 1.0), count)
        hiding, run = np.zeros(len(count), bool), 1
        while run < count.max() and len(z):
            starts = np.flatnonzero(np.abs(z) > _ALARM * np.sqrt(run)) * run
            hiding[np.searchsorted(edges, [starts, starts + run - 1], side="right") - 1] = True
            z, run = z[:-1:2] + z[1::2], 2 * run
        return hiding & (count > 2)


def split(edges: Integers, chosen: Any) -> Integers:
    """Cut the chosen bins in four. Bins of two points are exact, so none is cut finer."""
    start, count = edges[:-1][chosen, None], np.diff(edges)[chosen, None]
    return np.union1d(edges, start + 2 * ((count + 1) // 2 * np.arange(_PARTS) // _PARTS))


def _summing(edges: Integers) -> Any:
    return lambda values: np.add.reduceat(values, edges[:-1])
