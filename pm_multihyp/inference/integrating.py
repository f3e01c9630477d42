"""Maximise over some variables Laplace's approximation to the integral over the others."""

from collections.abc import Sequence

import numpy as np
from scipy import optimize

from pm_multihyp.arrays import Floats
from pm_multihyp.inference.climb import Summit, climb, curvature
from pm_multihyp.inference.density import Density
from pm_multihyp.inference.program import Program


class Integrating:
    """A density, with the named variables as its ``inner`` entries."""

    def __init__(self, density: Density, names: Sequence[str]) -> None:
        self.inner, self._plain, self._under_integral = density.entries_of(names), density, density
        model = density.program.model
        if any(model.rvs_to_transforms[model[name]] for name in names):
            point = density.point_at(density.start)
            self._under_integral = Density(Program(model, integrated=names), density.data, point)

    def climb(self, start: Floats) -> Summit:
        """Find the best outer entries, and then put the inner ones at their mode as declared."""
        summit = _climb_outer(self._under_integral, start, self.inner)
        mode = climb(self._plain, summit.position, reach=np.where(self.inner, np.inf, 0))
        return summit._replace(position=mode.position)


def _climb_outer(density: Density, start: Floats, inner: np.ndarray) -> Summit:
    """Search without gradients, and start each inner climb from the best so far."""
    root = np.eye(len(start))[:, inner]

    def integrate(near: Floats, outer: Floats) -> Summit:
        """Climb where the last curvature is the identity, which takes only a few steps."""
        base = near.copy()
        base[~inner] = outer

        def whitened(white: Floats) -> tuple[float, Floats]:
            value, gradient = density(base + root @ white)
            return value, gradient @ root

        mode = climb(whitened, np.zeros(inner.sum()), tolerance=1e-6)
        if not np.isfinite(mode.value):
            return mode._replace(position=base)
        position = base + root @ mode.position
        eigenvalues, axes = np.linalg.eigh(curvature(density, position, inner))
        if not eigenvalues[0] > 0:
            return Summit(position, -np.inf, False)
        root[inner] = axes / np.sqrt(eigenvalues)
        occam = np.sum(np.log(2 * np.pi / eigenvalues)) / 2
        return Summit(position, mode.value + occam, mode.converged)

    best = integrate(start, start[~inner])
    if inner.all():
        return best

    def loss(outer: Floats) -> float:
        nonlocal best
        summit = integrate(best.position, outer)
        best = max(best, summit, key=lambda own: own.value)
        return -summit.value

    result = optimize.minimize(
        loss, start[~inner], method="COBYQA", options={"final_tr_radius": 1e-3}
    )
    return best._replace(converged=best.converged and result.success)
