"""New data and each observation's log likelihood, draw by draw, for ArviZ."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pm_multihyp.arrays import Floats, Integers, Point
from pm_multihyp.data.intake import Observations
from pm_multihyp.likelihoods.replicates import HeldOut, Replicates, replicate
from pm_multihyp.model.odds import Estimates, of_outliers
from pm_multihyp.model.readings import FamilyReadings
from pm_multihyp.results.posterior import PluggedIn, Posterior
from pm_multihyp.results.predictive import fresh_noise
from pm_multihyp.results.query import Query


def replicates(
    observations: Observations, posterior: Posterior, curves: Floats, stride: int, seed: int
) -> Iterator[Replicates]:
    """Yield them for every so many draws. ``curves`` holds the draws' curves, at some or all x."""
    spec, rng = posterior.spec, np.random.default_rng([seed, 1])
    data = (_Pooled if spec.readings.is_pooled else _Each)(observations, posterior)
    x, y = observations.x[rows := observations.rows], observations.y[rows]
    size = 1.0 if observations.size is None else observations.size[rows]
    rate = np.count_nonzero(spec.outliers.variance) / len(rows)
    has_more = spec.design_of(np.zeros(0, int)) or spec.has_shared_noise
    is_plain = not (has_more or "outlier_place" in posterior.samples)
    at_mode = data.estimates(posterior.mode) if isinstance(posterior, PluggedIn) else None
    for index, point in zip(np.ndindex(curves.shape[:2]), posterior.some(), strict=True):
        if index[1] % stride:
            continue
        if is_plain and curves.shape[2] == len(rows):
            curve = signal = curves[index]
        else:
            curve, signal = data.draw(point, rng)
        family = spec.readings.family_at(point, size, data.sigma(point))
        held_out, errors = at_mode or data.estimates(point)
        found = replicate(family, y, signal, held_out, rng)
        if not is_plain:
            noise = fresh_noise(posterior, x, posterior.held_at(point), rng)
            found = found._replace(from_curve=family.draw(curve + noise, rng))
        if rate:
            # An outlier's likelihood is that of either kind of point, not knowing which it is.
            either = np.logaddexp(np.log1p(-rate), np.log(rate) + errors.log_total())
            found = found._replace(log_likelihood=found.log_likelihood + either)
        yield found


@dataclass(frozen=True)
class _Each:
    """What a draw implies for each observation, in the user's order."""

    observations: Observations
    posterior: Posterior

    def sigma(self, point: Point) -> Floats:
        """Return the independent noise's σ."""
        spec = self.posterior.spec
        return np.exp(spec.noise.log_sigma(point, spec.readings.node))[self._unsorted]

    def estimates(self, point: Point) -> tuple[HeldOut, Estimates]:
        """Return the prediction from the others, as if it were no outlier, and its error."""
        spec = self.posterior.spec
        errors, signal = of_outliers(spec, point), spec.signal(point)
        value = spec.readings.for_kernel(signal).value + signal.centre
        noise = np.exp(2 * (signal.chain.log_sigma + spec.readings.log_inflation))
        held_out = HeldOut(value, noise, value - errors.size, errors.variance)
        return HeldOut._make(own[self._unsorted] for own in held_out), errors.take(self._unsorted)

    def draw(self, point: Point, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Return the curve with any terms, and all that the family's own noise is added to."""
        spec, (states, signal) = self.posterior.spec, self.posterior.draw(point, self._query, rng)
        if "latent" in point:
            signal = point["latent"]
        elif isinstance(spec.readings, FamilyReadings):
            signal = spec.readings.observed(spec.signal(self.posterior.held_at(point))).completed(
                signal, rng
            )
        return states[:, 0], signal[self._unsorted]

    @cached_property
    def _query(self) -> Query:
        spec = self.posterior.spec
        design = spec.design_of(self._unsorted)
        return Query(spec, self.observations.x[self.observations.rows], design=design)

    @cached_property
    def _unsorted(self) -> Integers:
        return places_in(self.posterior.spec.readings.rows, self.observations.rows)


class _Pooled(_Each):
    """The same for observations that the model has not seen one by one."""

    def sigma(self, point: Point) -> Floats:
        data = self.observations
        if data.sigma is not None:
            return data.sigma[data.rows]
        return np.asarray(self.posterior.independent_sd(data.x[data.rows], [point])[0])

    def estimates(self, point: Point) -> tuple[HeldOut, Estimates]:
        y, noise = self.observations.y[self.observations.rows], self.sigma(point) ** 2
        mean, variance = self.posterior.moments(point, self._query, 0)
        unexplained = np.maximum(1 - variance / noise, 1e-12)
        errors = Estimates((y - mean) / unexplained, noise / unexplained, noise)
        return HeldOut(y, noise, y - errors.size, errors.variance), errors

    def draw(self, point: Point, rng: np.random.Generator) -> tuple[Floats, Floats]:
        curve = self.posterior.draw(point, self._query, rng)[0][:, 0]
        return curve, curve


def places_in(rows: Integers, wanted: Integers) -> Integers:
    """Return where each of the wanted rows lies among the rows."""
    places = np.zeros(rows.max() + 1, int)
    places[rows] = np.arange(len(rows))
    return places[wanted]
