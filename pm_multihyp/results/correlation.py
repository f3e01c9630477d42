"""How a spline's values at different x vary together, on the link scale."""

from typing import Any

import numpy as np
from scipy import sparse, stats

from pm_multihyp.arrays import Floats
from pm_multihyp.model.pilot import RESOLUTION
from pm_multihyp.results.posterior import Posterior
from pm_multihyp.results.query import Query

_COMPONENTS, _DRAWS = 32, 64


def covariance(
    posterior: Posterior,
    x: Floats,
    others: Floats,
    sums: sparse.csc_array,
    measured: tuple[Any, Any],
) -> tuple[Floats, Floats]:
    """Return the curve's covariance with weighted sums of itself, and its variance, at each x.

    ``sums`` has one row for each of the others and one column a sum. A column of the result is the
    response to pulls at all of its terms at once, so takes one solve however many there are.
    ``measured`` says which of the x and of the others have the correlated noise too.
    """
    spec, every = posterior.spec, np.append(x, others)
    is_measured = np.append(
        np.broadcast_to(measured[0], len(x)), np.broadcast_to(measured[1], len(others))
    )
    if spec.noise.correlation:
        # A pull acts on all that its node sees. So the curve alone gets nodes of its own.
        every = np.where(is_measured, every, every + 1e-11 * np.ptp(spec.spline.nodes))
    query = Query(spec, every, is_measured)
    there = query.place[len(x) :]
    faint, points = np.log(spec.spline.amplitude / RESOLUTION**2), posterior.some(_COMPONENTS)
    within, variance = np.zeros((sums.shape[1], len(x))), np.zeros(len(x))
    for point in (held := posterior.components(_COMPONENTS)):
        chain = query.extend(spec.chain(point))
        variance += query.moments(chain)[1][: len(x)] / len(held)
        for row, start, stop in zip(within, sums.indptr[:-1], sums.indptr[1:], strict=True):
            places, pulls = there[sums.indices[start:stop]], sums.data[start:stop]
            pulled = chain._replace(value=0 * chain.value).with_readings(
                places, np.exp(2 * faint) * pulls, faint
            )
            row += query.read(pulled, pulled.solve()[0])[: len(x), 0] / len(held)
    means = [posterior.mean_at(point, query) for point in points]
    apart, others_apart = np.hsplit(means - np.mean(means, axis=0), [len(x)])
    between = apart.T @ (others_apart @ sums) / len(means)
    return within.T + between, variance + np.mean(apart**2, axis=0)


def steps(posterior: Posterior, grid: Floats, correlation: float) -> Floats:
    """Walk along the grid, and stop each time the correlation with the last stop falls this low."""
    draws = posterior.draws(grid, _DRAWS, np.random.default_rng(0))
    values = np.array([states[:, 0] for states, _ in draws])
    values = stats.zscore(values - values[0], axis=0).T
    stops, ahead = [0], 1
    while ahead < len(grid):
        # The look ahead doubles, so that the whole walk takes linear time.
        window = values[ahead : 2 * ahead - stops[-1] + 8]
        lost = np.flatnonzero(window @ values[stops[-1]] < correlation * _DRAWS)
        if len(lost):
            stops.append(ahead + lost[0])
        ahead += lost[0] + 1 if len(lost) else len(window)
    return grid[stops]
