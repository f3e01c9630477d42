"""The least stiffness that keeps anything quicker than a given period out of the curve."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import ndimage

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.model.algebra import Values, library_of
from pm_multihyp.model.noise import NoiseModel

# The share of its height that a cycle of just that period may keep.
_KEPT = 0.2


@dataclass(frozen=True)
class Slowness:
    """The curve keeps 1 / (1 + α S ω²ᵖ) of a cycle, where S is the noise's spectrum at ω.

    Attributes
    ----------
    frequency
        ω of the shortest period.
    spacing, per_weight
        About each node, the length of x for each reading, and for each unit of their weight.
    """

    frequency: float
    spacing: Floats
    per_weight: Floats

    @classmethod
    def of(cls, period: float, nodes: Floats, node: Integers, log_inflation: Floats) -> Slowness:
        """Measure how densely these readings lie."""
        width, count = np.gradient(nodes), np.bincount(node, minlength=len(nodes))
        weight = np.bincount(node, np.exp(-2 * log_inflation), len(nodes))
        size = max(9, round(period / np.median(width)))
        width, count, weight = (
            ndimage.uniform_filter1d(own + 0.01 * np.mean(own), size)
            for own in (width, count, weight)
        )
        return cls(2 * np.pi / period, width / count, width / weight)

    def least_log_alpha(self, order: Any, noise: NoiseModel, point: Values, log_sigma: Any) -> Any:
        """Return it at each node, given the independent noise at the readings."""
        library = library_of(log_sigma, self.spacing)
        spectrum = self.per_weight * library.exp(2 * log_sigma.mean())
        spectrum += self.spacing * noise.overdispersion(point)
        if noise.correlation:
            length = library.exp(noise.correlation.log_length(point))
            spectrum += (
                noise.correlated_sd(point) ** 2 * 2 * length / (1 + (self.frequency * length) ** 2)
            )
        return (
            np.log(1 / _KEPT - 1) - library.log(spectrum) - 2 * order * library.log(self.frequency)
        )
