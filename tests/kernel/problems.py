"""Seeded small problems that are hard on floating point."""

from dataclasses import dataclass

import numpy as np

from pm_multihyp.kernel import continuous_layout, grid_layout
from tests import reference

DESIGNS = ("regular", "gaps", "ties", "near_ties", "far_first", "far_last")
END_SCALE = 30.0


@dataclass
class Problem:
    x: np.ndarray | None
    order: int
    boundary: str
    log_alpha: np.ndarray
    node: np.ndarray
    value: np.ndarray
    log_sigma: np.ndarray

    @property
    def layout(self):
        if self.x is None:
            return grid_layout(len(self.log_alpha), self.order, self.boundary, END_SCALE)
        return continuous_layout(self.x, self.order, self.boundary, END_SCALE)

    @property
    def chain(self):
        return self.layout.chain(self.log_alpha, self.node, self.value, self.log_sigma)

    def reference(self, *further):
        data = self.log_alpha, self.node, self.value, self.log_sigma
        return reference.solve(self.x, self.order, self.boundary, END_SCALE, *data, *further)


def make_problem(seed, order, continuous, boundary, design, stiffness):
    """``stiffness`` is α/β at about unit spacing; α and β vary around it."""
    rng = np.random.default_rng(seed)
    n = int(rng.integers(11, 14))
    x, node = np.cumsum(rng.uniform(0.3, 1.7, n)), np.arange(n)
    if design == "gaps":
        node = np.delete(node, [0, 4, 5, 6, n - 1])
    elif design == "ties":
        node = rng.permutation(np.concatenate([node, [0, 3, 3, n - 1]]))
    elif design == "near_ties":
        x[[1, 5, n - 1]] = x[[0, 4, n - 2]] + 1e-12
    elif design == "far_first":
        x[0] -= 1000 * np.ptp(x)
    elif design == "far_last":
        x[-1] += 1000 * np.ptp(x)
    log_sigma = np.log(0.1) + 0.5 * rng.normal(size=len(node))
    log_alpha = np.log(stiffness / 0.1**2) + rng.normal(size=n)
    value = np.sin(node / 2) + np.exp(log_sigma) * rng.normal(size=len(node))
    return Problem(x if continuous else None, order, boundary, log_alpha, node, value, log_sigma)
