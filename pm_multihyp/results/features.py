"""Questions about the whole curve, answered from its joint draws."""

from collections.abc import Iterator
from math import comb, factorial

import numpy as np

from pm_multihyp.arrays import Floats
from pm_multihyp.likelihoods.links import IDENTITY, Link
from pm_multihyp.model.nodes import midpoints
from pm_multihyp.results.grids import Curve, fine_grid
from pm_multihyp.results.monotone import Monotone
from pm_multihyp.results.posterior import Posterior

DRAWS = 2000


def through(link: Link, states: Floats) -> Floats:
    """Return the states on the data's scale, which under a link are only the value and slope."""
    if link is IDENTITY:
        return states
    return np.hstack([link.inverse(states[:, :1]), link.slope(states[:, :1]) * states[:, 1:2]])


def simultaneous_factor(
    curve: Curve, grid: Floats, mean: Floats, sd: Floats, derivative: int, prob: float
) -> float:
    """Return k such that the curve stays within mean ± k sd all along the grid."""
    sd = np.maximum(sd, np.finfo(float).tiny)
    worst = [np.max(np.abs(states[:, derivative] - mean) / sd) for states in _draws(curve, grid)]
    return float(np.quantile(worst, prob))


def integral_draws(curve: Curve, low: float, high: float) -> Floats:
    """Draw the integral of the curve: exactly for a spline, or else by Simpson's rule."""
    if isinstance(curve, Posterior) and curve.link is IDENTITY and not isinstance(curve, Monotone):
        return _spline_integrals(curve, low, high)
    grid = fine_grid(curve, low, high)
    halved = np.append(np.column_stack([grid[:-1], midpoints(grid)[1:]]), grid[-1])
    values = (curve.link.inverse(states[:, 0]) for states in _draws(curve, halved, 2 * DRAWS))
    return np.array([np.diff(grid) @ (f[:-1:2] + 4 * f[1::2] + f[2::2]) / 6 for f in values])


def _spline_integrals(posterior: Posterior, low: float, high: float) -> Floats:
    """Given the states at a cell's ends, its integral is normal.

    The mean is Hermite's rule, and the variance is that of a bridge.
    """
    p, rng = posterior.order, np.random.default_rng(0)
    grid = np.union1d(posterior.nodes_between(low, high), [low, high])
    width, k = np.diff(grid), np.arange(p)
    rule = [comb(p, j + 1) / (comb(2 * p, j + 1) * factorial(j + 1)) for j in range(p)]
    weights = rule * width[:, None] ** (k + 1)
    bridge = width ** (2 * p + 1) * factorial(p) ** 2 / (factorial(2 * p) * factorial(2 * p + 1))
    totals = []
    for states, point in posterior.draws(grid, 2 * DRAWS, rng):
        [log_alpha] = posterior.log_alpha(midpoints(grid)[1:], [posterior.held_at(point)])
        mean = np.sum(weights * (states[:-1] + (-1.0) ** k * states[1:]))
        totals.append(mean + np.sqrt(bridge @ np.exp(-log_alpha)) * rng.standard_normal())
    return np.array(totals)


def peak_draws(
    curve: Curve, low: float, high: float, sign: float, derivative: int, link: Link
) -> Floats:
    """Draw the position and height of the greatest value of sign × a derivative, one row a draw."""
    grid, found = fine_grid(curve, low, high), []
    for states in _draws(curve, grid):
        values, *slopes = (through(link, states) if derivative else states)[:, derivative:].T
        top = np.argmax(sign * values)
        position, height = grid[top], values[top]
        if curve.continuous and slopes:
            # Between grid points, the peak is where the slope passes through zero.
            left = top - int(sign * slopes[0][top] < 0)
            if 0 <= left < len(grid) - 1 and slopes[0][left] * slopes[0][left + 1] < 0:
                position = _zero_between(grid, slopes[0], left)
            height += (position - grid[top]) * slopes[0][top] / 2
        found.append((position, height if derivative else link.inverse(height)))
    return np.array(found)


def crossing_draws(curve: Curve, low: float, high: float, level: float, direction: str) -> Floats:
    """Draw where the curve first passes the level; NaN where it never does."""
    grid, found = fine_grid(curve, low, high), []
    for states in _draws(curve, grid):
        excess = states[:, 0] - level
        change = np.diff((excess > 0).astype(int))
        passes = {"up": change > 0, "down": change < 0, "either": change != 0}[direction]
        found.append(_zero_between(grid, excess, np.argmax(passes)) if passes.any() else np.nan)
    return np.array(found)


def _draws(curve: Curve, grid: Floats, count: int = DRAWS) -> Iterator[Floats]:
    return (states for states, _ in curve.draws(grid, count, np.random.default_rng(0)))


def _zero_between(grid: Floats, values: Floats, left: np.intp) -> float:
    share = values[left] / (values[left] - values[left + 1])
    return float(grid[left] + share * (grid[left + 1] - grid[left]))
