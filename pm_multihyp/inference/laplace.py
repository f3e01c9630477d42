"""Laplace's approximation: the normal that matches a density's curvature at its mode."""

from typing import Any, NamedTuple

import numpy as np

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.inference.climb import curvature
from pm_multihyp.inference.density import Density

# Where two modes are about to merge the curvature vanishes, though the mass stays local.
_LEAST_CURVATURE = 0.01


def axes_and_sds(bends: Floats) -> tuple[Floats, Floats]:
    """Return the principal axes of the normal that has this curvature, and its sd along each."""
    # A climb that failed can end where the density is not finite nearby.
    eigenvalues, axes = np.linalg.eigh(np.nan_to_num(bends, nan=0, posinf=0, neginf=0))
    return axes, np.maximum(np.abs(eigenvalues), _LEAST_CURVATURE) ** -0.5


class Normal(NamedTuple):
    """A normal whose ``coupled`` entries have covariance root rootᵀ. The rest are standard.

    ``log_integral`` is its estimate of the log of the density's total mass.
    """

    mean: Floats
    coupled: Integers
    root: Floats
    log_integral: float

    @classmethod
    def at_mode(cls, density: Density, coupled: Any) -> Normal:
        """Match the density among the masked entries, or all, at its start: a mode."""
        mode = density.start
        axes, sds = axes_and_sds(curvature(density, mode, coupled))
        log_integral = density(mode)[0] + np.log(sds).sum() + len(mode) * np.log(2 * np.pi) / 2
        return cls(
            mode,
            np.arange(len(mode))[slice(None) if coupled is None else coupled],
            axes * sds,
            float(log_integral),
        )

    def colour(self, white: Floats) -> Floats:
        """Turn a standard normal vector into a draw."""
        offset = white.copy()
        offset[self.coupled] = self.root.dot(white[self.coupled])
        return self.mean + offset

    def whiten(self, flat: Floats) -> Floats:
        """Invert `colour`."""
        white = flat - self.mean
        white[self.coupled] = np.linalg.solve(self.root, white[self.coupled])
        return white

    def pareto_k(self, density: Density, whites: Floats) -> float:
        """Return the tail index of the importance ratios. Above 0.7, the normal misses mass."""
        from arviz_stats.base import array_stats  # ML-II needs this module but not ArviZ.

        ratios = np.array([density(self.colour(white))[0] + white @ white / 2 for white in whites])
        return float(array_stats.psislw(-ratios[np.isfinite(ratios)])[1])
