"""Maximise over some variables Laplace's approximation to the integral over the others."""

from collections.abc import Sequence
from itertools import combinations_with_replacement, product

import numpy as np
from scipy import optimize

from pm_multihyp.arrays import Floats
from pm_multihyp.inference.climb import Summit, climb, curvature
from pm_multihyp.inference.density import Density
from pm_multihyp.inference.laplace import Normal, axes_and_sds

# The integral has no gradient, so its curvature comes from differences over steps this long.
_STEP = 0.05


class Integrating:
    """A density, with the named variables as its ``inner`` entries."""

    def __init__(self, density: Density, names: Sequence[str]) -> None:
        self.inner, self._plain, self._under_integral = density.entries_of(names), density, density
        if (program := density.program.integrating(names)) is not density.program:
            self._under_integral = Density(program, density.data, density.point_at(density.start))
        # A root of the inner entries' covariance, where it was last measured.
        self._root = np.eye(len(self.inner))[:, self.inner]

    def climb(self, start: Floats) -> Summit:
        """Find the best outer entries, and then put the inner ones at their mode as declared.

        Any `Wander` is held, with its own hyperparameters.
        """
        held = self._plain.entries_of(self._plain.program.of_wanders)
        summit = self._climb_outer(start, ~self.inner & ~held)
        mode = climb(self._plain, summit.position, reach=np.where(self.inner, np.inf, 0))
        return summit._replace(position=mode.position)

    def normal(self, mode: Floats) -> Normal:
        """Return Laplace's approximation, in which the inner entries follow the outer ones."""
        coupled = ~self._plain.entries_of(self._plain.program.standard)
        steps, centre = _STEP * np.eye(len(mode))[coupled & ~self.inner], self._integral(mode)
        inner_root = self._root.copy()
        bends, follows = np.zeros((len(steps), len(steps))), np.zeros((len(mode), len(steps)))
        for (i, j), (one, other) in product(
            combinations_with_replacement(range(len(steps)), 2), product((1, -1), repeat=2)
        ):
            moved = self._integral(centre.position + one * steps[i] + other * steps[j])
            bends[j, i] = bends[i, j] = bends[i, j] - one * other * moved.value / (2 * _STEP) ** 2
            follows[:, i] += (i == j and one == other) * one * moved.position / (4 * _STEP)
        axes, sds = axes_and_sds(bends)
        root = np.hstack([follows @ axes * sds, inner_root])[coupled]
        log_integral = (
            centre.value + np.log(sds).sum() + np.sum(~self.inner) * np.log(2 * np.pi) / 2
        )
        return Normal(centre.position, np.flatnonzero(coupled), root, float(log_integral))

    def _integral(self, base: Floats) -> Summit:
        """Climb where the last curvature is the identity, which takes only a few steps."""
        density, root, inner = self._under_integral, self._root, self.inner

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

    def _climb_outer(self, start: Floats, outer: np.ndarray) -> Summit:
        """Search without gradients, and start each inner climb from the best so far."""
        self._root = np.eye(len(start))[:, self.inner]
        best = self._integral(start)
        if not outer.any():
            return best

        def loss(entries: Floats) -> float:
            nonlocal best
            base = best.position.copy()
            base[outer] = entries
            summit = self._integral(base)
            best = max(best, summit, key=lambda own: own.value)
            return -summit.value

        result = optimize.minimize(
            loss, start[outer], method="COBYQA", options={"final_tr_radius": 1e-3}
        )
        return best._replace(converged=best.converged and result.success)
