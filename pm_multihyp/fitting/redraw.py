"""Give each draw of the hyperparameters its own jumps and outliers.

A sampler cannot move an event, so the hyperparameters are drawn given those that the search found.
Each event is then drawn again from its odds: whether it exists, where, and how large.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from pm_multihyp.arrays import Floats, Point
from pm_multihyp.inference.estimate import Estimate, shape_of
from pm_multihyp.model import odds
from pm_multihyp.model.readings import FamilyReadings
from pm_multihyp.model.spec import Spec
from pm_multihyp.results.posterior import posterior_of

# A jump is left where it is if all its alternatives together have a smaller chance than this.
_NEGLIGIBLE = 1e-4


def with_own_events(spec: Spec, estimate: Estimate, rng: np.random.Generator) -> Estimate:
    """Return the estimate with each draw's events among its samples."""
    if (spec.jumps.is_empty or spec.jumps.stated) and spec.outliers.is_empty:
        return estimate
    posterior, found = posterior_of(spec, estimate), []
    doubtful = _doubtful_jumps(spec, posterior.typical)
    for point in posterior.some():
        events = _redrawn(spec, held := posterior.held_at(point), doubtful, rng)
        if "latent" in point:
            events["latent"] = point["latent"] + _mean(spec, held | events) - _mean(spec, held)
        found.append(events)
    shape = shape_of(estimate.samples)
    drawn = {name: np.reshape([own[name] for own in found], (*shape, -1)) for name in found[0]}
    return replace(estimate, samples=estimate.samples | drawn)


def _doubtful_jumps(spec: Spec, point: Point) -> list[int]:
    if spec.jumps.stated:
        return []
    by_cell = (
        special.logsumexp(odds.whereabouts(spec, point, slot).log_odds, axis=0)
        for slot in range(len(spec.jumps.place))
    )
    chances = (special.softmax(np.append(own, 0))[:-1].max() for own in by_cell)
    return [slot for slot, chance in enumerate(chances) if chance < 1 - _NEGLIGIBLE]


def _redrawn(spec: Spec, point: Point, doubtful: list[int], rng: np.random.Generator) -> Point:
    events: Point = {}
    if not spec.jumps.is_empty:
        place, variance = map(np.copy, spec.jumps.at(point))
        events |= spec.jumps.as_values(place, variance)
        for slot in doubtful:
            cells, estimates, log_odds = odds.whereabouts(spec, point | events, slot)
            scale, cell = divmod(_choose(log_odds.reshape(-1, 1), rng).item(), len(cells))
            place[slot], variance[slot] = cells[cell], _variance(scale, estimates.take(cell))
    if not spec.outliers.is_empty:
        estimates, log_odds = odds.outlier_odds(spec, point | events)
        variance = _variance(_choose(log_odds, rng), estimates)
        events |= spec.outliers.as_values(spec.outliers.place, variance)
    return events


def _choose(log_odds: Floats, rng: np.random.Generator) -> np.ndarray:
    """Draw a row in each column, or one past the last row for no event."""
    with_none = np.pad(log_odds, ((0, 1), (0, 0)))
    return np.asarray(np.argmax(with_none + rng.gumbel(size=with_none.shape), axis=0))


def _variance(scale: np.ndarray | int, estimates: odds.Estimates) -> Floats:
    return estimates.variance_at(np.append(odds.SCALES, 0)[scale])


def _mean(spec: Spec, point: Point) -> Floats:
    """Return the mean on the link scale at each reading. A sampled curve moves as this does."""
    assert isinstance(spec.readings, FamilyReadings)
    return spec.readings.observed(spec.signal(point)).marginals()[0]
