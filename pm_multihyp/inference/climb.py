"""Local maximisation and curvature of a function that returns its value and gradient."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from pm_multihyp.arrays import Floats

Objective = Callable[[Floats], tuple[float, Floats]]


class Summit(NamedTuple):
    """Where a climb ended, the value there, and whether it had stopped gaining."""

    position: Floats
    value: float
    converged: bool


def climb(
    objective: Objective,
    start: Floats,
    *,
    unit: Any = 1.0,
    reach: Any = np.inf,
    tolerance: float = 1e-5,
    steps: int = 2000,
) -> Summit:
    """Maximise by L-BFGS-B, moving at most ``reach``, until no gradient exceeds ``tolerance``.

    ``unit`` is a typical uncertainty of each coordinate, and gradients are measured in it. A
    coordinate with no reach is held fixed.
    """
    base = objective(start)[0]
    if not np.isfinite(base):
        return Summit(start, -np.inf, False)

    def loss(offset: Floats) -> tuple[float, Floats]:
        value, gradient = objective(start + unit * offset)
        if np.isfinite(value) and np.isfinite(gradient).all():
            return base - value, -unit * gradient
        # The line search backs away from a steep bowl, but gives up on an infinity.
        return 1e3 * float(1 + offset @ offset), 2e3 * offset

    limit = np.broadcast_to(reach / unit, start.shape)
    with np.errstate(all="ignore"):
        result = optimize.minimize(
            loss,
            np.zeros_like(start),
            jac=True,
            method="L-BFGS-B",
            bounds=optimize.Bounds(-limit, limit) if np.isfinite(limit).any() else None,
            options={"maxiter": steps, "gtol": tolerance, "ftol": 1e-3 * tolerance**2},
        )
    slope = np.clip(result.x - result.jac, -limit, limit) - result.x
    converged = np.abs(slope).max() < max(10 * tolerance, 1e-2)
    return Summit(start + unit * result.x, base - result.fun, bool(converged))


def curvature(objective: Objective, position: Floats, among: Any = None) -> Floats:
    """Return minus the Hessian among the masked coordinates, by differences of the gradient."""
    chosen = np.arange(len(position)) if among is None else np.flatnonzero(among)
    rows, step = np.empty((len(chosen), len(chosen))), 1e-6
    gradient = objective(position)[1]
    for row, coordinate in zip(rows, chosen, strict=True):
        moved = position.copy()
        moved[coordinate] += step
        row[:] = (gradient - objective(moved)[1])[chosen] / step
    return (rows + rows.T) / 2
