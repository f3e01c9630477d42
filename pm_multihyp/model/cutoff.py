"""The stiffness at which the curve keeps a given share of a cycle's height."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import ndimage

from pm_multihyp.arrays import Floats
from pm_multihyp.model.algebra import Values, library_of
from pm_multihyp.model.noise import NoiseModel
from pm_multihyp.model.readings import Readings


@dataclass(frozen=True)
class Cutoff:
    """The curve keeps 1 / (1 + α S ω²ᵖ) of a cycle, where S is the noise's spectrum at ω.

    Attributes
    ----------
    frequency, kept
        The cycle's ω, and the share that it keeps.
    spacing, per_weight
        About each node, the length of x for each reading, and for each unit of their weight.
    """

    frequency: float
    kept: float
    spacing: Floats
    per_weight: Floats

    @classmethod
    def of(cls, period: float, kept: float, nodes: Floats, readings: Readings) -> Cutoff:
        """Measure how densely these readings lie."""
        node, log_inflation = readings.node, readings.log_inflation
        width, count = np.gradient(nodes), np.bincount(node, minlength=len(nodes))
        weight = np.bincount(node, np.exp(-2 * log_inflation), len(nodes))
        size = max(9, round(period / np.median(width)))
        width, count, weight = (
            ndimage.uniform_filter1d(own + 0.01 * np.mean(own), size)
            for own in (width, count, weight)
        )
        return cls(2 * np.pi / period, kept, width / count, width / weight)

    def log_alpha(self, order: Any, noise: NoiseModel, point: Values, log_sigma: Any) -> Any:
        """Return it at each node, given the independent noise at the readings."""
        library = library_of(log_sigma, self.spacing)
        spectrum = self.per_weight * library.exp(2 * log_sigma.mean())
        spectrum += self.spacing * noise.overdispersion(point)
        if noise.correlation:
            length = library.exp(noise.correlation.log_length(point))
            spectrum += (
                noise.correlated_sd(point) ** 2 * 2 * length / (1 + (self.frequency * length) ** 2)
            )
        return library.log((1 / self.kept - 1) / spectrum) - 2 * order * library.log(self.frequency)
