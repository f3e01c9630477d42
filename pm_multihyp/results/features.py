"""Questions about the whole curve, answered from its joint draws."""

from math import comb, factorial

import numpy as np

from pm_multihyp.arrays import Floats
from pm_multihyp.likelihoods.links import IDENTITY
from pm_multihyp.model.nodes import midpoints
from pm_multihyp.results.grids import fine_grid
from pm_multihyp.results.posterior import Posterior
from pm_multihyp.results.predictive import Places, summarise

DRAWS = 2000


def mean_and_sd(posterior: Posterior, x: Floats, derivative: int) -> tuple[Floats, Floats]:
    """Return those of a derivative on the link scale."""

    def summary(some: Places) -> dict[str, Floats]:
        mixture = posterior.mixture(some.x, derivative)
        return {"mean": mixture.mean, "sd": mixture.sd}

    mean, sd = summarise(posterior, Places.at(x), summary).values()
    return mean, sd


def simultaneous_factor(posterior: Posterior, derivative: int, prob: float) -> float:
    """Return k such that the whole curve, over the data's range, stays within mean ± k sd."""
    grid = fine_grid(posterior, *posterior.spec.spline.nodes[[0, -1]])
    mean, sd = mean_and_sd(posterior, grid, derivative)
    draws = posterior.draws(grid, DRAWS, np.random.default_rng(0))
    worst = [np.max(np.abs(states[:, derivative] - mean) / sd) for states, _ in draws]
    return float(np.quantile(worst, prob))


def integral_draws(posterior: Posterior, low: float, high: float) -> Floats:
    """Draw the integral of the curve exactly.

    Given the states at a cell's ends, its integral is normal: the mean is Hermite's rule, and the
    variance is that of a bridge. Under a link, Simpson's rule on a fine grid is used instead.
    """
    spec, rng = posterior.spec, np.random.default_rng(0)
    if spec.link is not IDENTITY:
        grid = fine_grid(posterior, low, high)
        if_halved = np.append(np.column_stack([grid[:-1], midpoints(grid)[1:]]), grid[-1])
        rates = (
            posterior.link.inverse(s[:, 0]) for s, _ in posterior.draws(if_halved, 2 * DRAWS, rng)
        )
        return np.array([np.diff(grid) @ (r[:-1:2] + 4 * r[1::2] + r[2::2]) / 6 for r in rates])
    p, nodes = spec.spline.order, spec.spline.nodes
    grid = np.union1d(nodes[(low < nodes) & (nodes < high)], [low, high])
    width, k = np.diff(grid), np.arange(p)
    rule = [comb(p, j + 1) / (comb(2 * p, j + 1) * factorial(j + 1)) for j in range(p)]
    weights = rule * width[:, None] ** (k + 1)
    bridge = width ** (2 * p + 1) * factorial(p) ** 2 / (factorial(2 * p) * factorial(2 * p + 1))
    totals = []
    for states, point in posterior.draws(grid, 2 * DRAWS, rng):
        variance = bridge @ np.exp(-posterior.log_alpha(grid[:-1], [posterior.held_at(point)])[0])
        mean = np.sum(weights * (states[:-1] + (-1.0) ** k * states[1:]))
        totals.append(mean + np.sqrt(variance) * rng.standard_normal())
    return np.array(totals)


def peak_draws(posterior: Posterior, low: float, high: float, sign: float) -> Floats:
    """Draw the position and height of the greatest value of sign × curve, one row a draw."""
    grid, found = fine_grid(posterior, low, high), []
    for states, _ in posterior.draws(grid, DRAWS, np.random.default_rng(0)):
        top = np.argmax(sign * states[:, 0])
        position = grid[top]
        if posterior.spec.spline.continuous and states.shape[1] > 1:
            # Between grid points, the peak is where the slope passes through zero.
            left = top - int(sign * states[top, 1] < 0)
            if 0 <= left < len(grid) - 1 and states[left, 1] * states[left + 1, 1] < 0:
                position = _zero_between(grid, states[:, 1], left)
        height = (
            states[top, 0] + (position - grid[top]) * states[top, min(1, states.shape[1] - 1)] / 2
        )
        found.append((position, height))
    return np.array(found)


def crossing_draws(
    posterior: Posterior, low: float, high: float, level: float, direction: str
) -> Floats:
    """Draw where the curve first passes the level; NaN where it never does."""
    grid, found = fine_grid(posterior, low, high), []
    for states, _ in posterior.draws(grid, DRAWS, np.random.default_rng(0)):
        excess = states[:, 0] - level
        change = np.diff((excess > 0).astype(int))
        passes = {"up": change > 0, "down": change < 0, "either": change != 0}[direction]
        found.append(_zero_between(grid, excess, np.argmax(passes)) if passes.any() else np.nan)
    return np.array(found)


def _zero_between(grid: Floats, values: Floats, left: np.intp) -> float:
    share = values[left] / (values[left] - values[left + 1])
    return float(grid[left] + share * (grid[left + 1] - grid[left]))
