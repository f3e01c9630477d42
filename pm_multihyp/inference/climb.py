"""Local maximisation and curvature of a function that returns its value and gradient."""

from collections.abc import Callable
from functools import lru_cache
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
    """Maximise by L-BFGS, moving at most ``reach``, until no gradient exceeds ``tolerance``.

    ``unit`` is a typical uncertainty of each coordinate, and gradients are measured in it. A
    coordinate with no reach is held fixed.
    """
    # SciPy starts where we have just been, and as a rule ends where it has just been.
    evaluated = lru_cache(1)(lambda entries: objective(np.frombuffer(entries).copy()))
    base = evaluated(start.tobytes())[0]
    if not np.isfinite(base):
        return Summit(start, -np.inf, False)

    # A tanh keeps each coordinate within reach. SciPy's bounds would take longer than the model.
    free = np.flatnonzero(np.broadcast_to(reach, start.shape))
    unit, reach = (np.broadcast_to(values, start.shape)[free] for values in (unit, reach))
    reach = np.minimum(reach, 1e8 * unit)

    def place(offset: Floats) -> tuple[Floats, Floats]:
        share, position = np.tanh(offset * unit / reach), start.copy()
        position[free] += reach * share
        return position, unit * (1 - share**2)

    def loss(offset: Floats) -> tuple[float, Floats]:
        position, stretch = place(offset)
        value, gradient = evaluated(position.tobytes())
        if np.isfinite(value) and np.isfinite(gradient).all():
            return base - value, -stretch * gradient[free]
        # The line search backs away from a steep bowl, but gives up on an infinity.
        return 1e3 * float(1 + offset @ offset), 2e3 * offset

    options = {"maxiter": steps, "gtol": tolerance, "ftol": 1e-3 * tolerance**2}
    with np.errstate(all="ignore"):
        result = optimize.minimize(
            loss, np.zeros(len(free)), jac=True, method="L-BFGS-B", options=options
        )
        # After a failed line search, SciPy reports the last trial's value beside an earlier x.
        position, stretch = place(result.x)
        value, gradient = evaluated(position.tobytes())
    converged = np.abs(stretch * gradient[free]).max() < max(10 * tolerance, 1e-2)
    return Summit(position, value, bool(converged))


def curvature(
    objective: Objective, position: Floats, among: Any = None, step: Any = 1e-5
) -> Floats:
    """Return minus the Hessian among the masked coordinates, by differences of the gradient."""
    chosen = np.arange(len(position)) if among is None else np.flatnonzero(among)
    rows, steps = np.empty((len(chosen), len(chosen))), np.broadcast_to(step, len(chosen))
    gradient = objective(position)[1]
    for row, coordinate, change in zip(rows, chosen, steps, strict=True):
        moved = position.copy()
        moved[coordinate] += change
        row[:] = (gradient - objective(moved)[1])[chosen] / change
    return (rows + rows.T) / 2
