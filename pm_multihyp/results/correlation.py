"""How a spline's values at different x vary together, on the link scale."""

import numpy as np
from scipy import sparse, stats

from pm_multihyp.arrays import Floats
from pm_multihyp.model.pilot import RESOLUTION
from pm_multihyp.results.posterior import Posterior
from pm_multihyp.results.query import Query

_COMPONENTS, _DRAWS = 32, 64


def covariance(
    posterior: Posterior, x: Floats, others: Floats, sums: sparse.csc_array
) -> tuple[Floats, Floats]:
    """Return the curve's covariance with weighted sums of itself, and its variance, at each x.

    ``sums`` has one row for each of the others and one column a sum. A column of the result is the
    response to pulls at all of its terms at once, so takes one solve however many there are.
    """
    spec, query = posterior.spec, Query(posterior.spec, np.append(x, others))
    here, there = np.split(query.place, [len(x)])
    faint, points = np.log(spec.spline.amplitude / RESOLUTION**2), posterior.some(_COMPONENTS)
    within, variance = np.zeros((sums.shape[1], len(x))), np.zeros(len(x))
    for point in (held := posterior.components(_COMPONENTS)):
        chain = query.extend(spec.chain(point))
        variance += chain.moments().variance[here, 0] / len(held)
        for row, start, stop in zip(within, sums.indptr[:-1], sums.indptr[1:], strict=True):
            pulled = chain._replace(
                node=np.append(chain.node, there[sums.indices[start:stop]]),
                value=np.append(0 * chain.value, np.exp(2 * faint) * sums.data[start:stop]),
                log_sigma=np.append(chain.log_sigma, np.full(stop - start, faint)),
                columns=np.pad(chain.columns, ((0, stop - start), (0, 0))),
            )
            row += pulled.solve()[0][here, 0] / len(held)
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
