"""Each point's distance under a precision that is computed only on a grid of x.

V takes an eigendecomposition and an integral, too costly for every point. But it is smooth
between the spline's knots, so short cubics that end at the knots reproduce it.
"""

from typing import NamedTuple

import numpy as np

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.internals.jit import compiled

# So many cubics follow V to about five digits: at least, over all x and between two knots.
_CUBICS, _CUBICS_AN_INTERVAL = 40, 4


class Grid(NamedTuple):
    """Places from 0 to 1, and for each point its four ``nodes`` among them and their weights."""

    places: Floats
    nodes: Integers
    weights: Floats

    @classmethod
    def around(cls, position: Floats, intervals: int) -> Grid:
        """Serve these positions, for a spline whose knots part 0 to 1 into equal ``intervals``."""
        cubics = intervals * max(-(-_CUBICS // intervals), _CUBICS_AN_INTERVAL)
        cubic = np.minimum((position * cubics).astype(int), cubics - 1)
        powers = np.vander(3 * (position * cubics - cubic), 4)
        used, nodes = np.unique(3 * cubic[:, None] + np.arange(4), return_inverse=True)
        weights = powers @ np.linalg.inv(np.vander(np.arange(4)))
        return cls(used / (3 * cubics), nodes.reshape(-1, 4), weights)

    @property
    def counts(self) -> Floats:
        """The weights that turn values on the grid into their sum over the points."""
        return np.bincount(self.nodes.ravel(), self.weights.ravel()).astype(float)

    def times(self, precision: Floats, residuals: Floats) -> Floats:
        """Return V⁻¹r for each point's residual r, given V⁻¹ on the grid."""
        return _times(self.nodes, self.weights, np.ascontiguousarray(precision), residuals)

    def gather(self, factors: Floats, residuals: Floats) -> Floats:
        """Return the gradient of Σ factor rᵀV⁻¹r with respect to V⁻¹ on the grid."""
        return _gather(self.nodes, self.weights, factors, residuals, len(self.places))


@compiled
def _times(nodes: Integers, weights: Floats, precision: Floats, residuals: Floats) -> Floats:
    count, k = residuals.shape
    products = np.zeros((count, k))
    for point in range(count):
        for corner in range(4):
            node, weight = nodes[point, corner], weights[point, corner]
            for row in range(k):
                total = 0.0
                for column in range(k):
                    total += precision[node, row, column] * residuals[point, column]
                products[point, row] += weight * total
    return products


@compiled
def _gather(
    nodes: Integers, weights: Floats, factors: Floats, residuals: Floats, size: int
) -> Floats:
    count, k = residuals.shape
    sums = np.zeros((size, k, k))
    for point in range(count):
        for corner in range(4):
            node, weight = nodes[point, corner], weights[point, corner] * factors[point]
            for row in range(k):
                weighted = weight * residuals[point, row]
                for column in range(k):
                    sums[node, row, column] += weighted * residuals[point, column]
    return sums
