"""The posterior of the curve: a model, and values of its hyperparameters to average over."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from pm_multihyp.arrays import SMALL_STEP, Floats, Point
from pm_multihyp.inference.estimate import Estimate, median_of, thinned_points
from pm_multihyp.kernel import Chain
from pm_multihyp.model.pilot import RESOLUTION
from pm_multihyp.model.spec import Spec
from pm_multihyp.results.mixture import Mixture
from pm_multihyp.results.query import Query, cell_of

_MAX_COMPONENTS = 1000


@dataclass(frozen=True)
class Posterior:
    """The curve's normal posterior given each draw of the hyperparameters, on the link scale.

    ``samples`` have chain and draw as their first axes. Subclasses serve the other methods.
    """

    spec: Spec
    samples: Point

    # Whether the variance can be split into that within draws and that between them.
    splits_variance: ClassVar[bool] = True

    def some(self, most: int | None = None) -> list[Point]:
        """Return every draw, or at most so many, evenly thinned."""
        return thinned_points(self.samples, most)

    @cached_property
    def points(self) -> list[Point]:
        """The draws that predictions average over."""
        return self.some(_MAX_COMPONENTS)

    def components(self, most: int | None = None) -> list[Point]:
        """Return the point behind each component of a `mixture`, or of a coarser one."""
        return self.some(most) if most else self.points

    @cached_property
    def typical(self) -> Point:
        """The mode, or the median of each hyperparameter."""
        return median_of(self.samples)

    def held_at(self, point: Point) -> Point:
        """Return the hyperparameters whose normal posterior the curve has about this draw."""
        return point

    @cached_property
    def effective_parameters(self) -> float:
        """γ, the trace of the matrix that takes the data to the fitted values, averaged."""
        chains = map(self.spec.chain, self.components(200))
        return float(np.mean([chain.moments().leverage.sum() for chain in chains]))

    def moments(self, point: Point, query: Query, derivative: int) -> Floats:
        """Return the mean and variance of a derivative at the query's x, given a point."""
        moments = self._chain(point, query).moments()
        mean, variance = (own[query.place, derivative] for own in (moments.mean, moments.variance))
        return np.array([mean + self.spec.spline.centre * (derivative == 0), variance])

    def mixture(self, x: Floats, derivative: int = 0) -> Mixture:
        """Return the posterior of the curve, or of a derivative, at each x."""
        query = Query(self.spec, x)
        moments = [self.moments(point, query, derivative) for point in self.components()]
        means, variances = np.stack(moments, axis=1)
        widening = self._widening(query, derivative)
        return Mixture(means, np.sqrt(variances + widening), widening)

    def mean_at(self, point: Point, query: Query) -> Floats:
        """Return the curve's mean at the query's x given a draw, less a part that all share."""
        return self._mean_states(self.spec.chain(point), query)[:, 0]

    def draw(self, point: Point, query: Query, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Given a point, draw the spline's states at the query's x, and each reading's signal."""
        states, signal = self._chain(self.held_at(point), query).sample(rng)
        states = states[query.place, : self.spec.spline.order]
        states[:, 0] += self.spec.spline.centre
        return states, signal + self.spec.spline.centre

    def draws(
        self, x: Floats, count: int, rng: np.random.Generator
    ) -> Iterator[tuple[Floats, Point]]:
        """Yield joint draws of the states, (x, order), and the point behind each."""
        query = Query(self.spec, x)
        for index in np.resize(rng.permutation(len(self.points)), count):
            yield self.draw(self.points[index], query, rng)[0], self.points[index]

    def log_alpha(self, x: Floats, points: list[Point] | None = None) -> Floats:
        """Return log α at each x, one row a point."""
        spline = self.spec.spline
        site = cell_of(spline.nodes, x) + 1 if spline.continuous else Query(self.spec, x).place
        return np.array([spline.log_alpha(point)[site] for point in points or self.points])

    def sigma(self, x: Floats, points: list[Point] | None = None) -> Floats:
        """Return the noise's sd at each x, one row a point. Beyond the data it holds its value."""
        nodes, at_nodes = self.spec.spline.nodes, self.spec.log_sigma_at_nodes
        return np.exp([np.interp(x, nodes, at_nodes(point)) for point in points or self.points])

    def mean_sigma(self, point: Point) -> float:
        """Return the geometric mean of the inferred noise over the data."""
        return float(np.exp(self.spec.log_sigma_at_nodes(point)[self.spec.readings.node].mean()))

    def _chain(self, point: Point, query: Query) -> Chain:
        return query.extend(self.spec.chain(point))

    def _mean_states(self, chain: Chain, query: Query) -> Floats:
        return query.extend(chain).solve()[0][query.place, : self.spec.spline.order]

    def _widening(self, query: Query, derivative: int) -> Floats | float:
        return 0.0


class SampledCurves(Posterior):
    """NUTS for another family, whose draws also hold the curve at the data, as ``latent``."""

    splits_variance = False

    def _chain(self, point: Point, query: Query) -> Chain:
        """Let the sampled curve take the data's place, all but exactly."""
        spline, chain = self.spec.spline, self.spec.chain(point)
        exact = np.full(len(chain.node), np.log(RESOLUTION * spline.amplitude))
        return query.extend(chain._replace(value=point["latent"] - spline.centre, log_sigma=exact))


@dataclass(frozen=True)
class PluggedIn(Posterior):
    """ML-II, whose every draw is the ``mode``."""

    mode: Point

    @classmethod
    def at(cls, spec: Spec, mode: Point) -> "PluggedIn":
        """Return it with one draw."""
        return cls(spec, {name: value[None, None] for name, value in mode.items()}, mode)

    def components(self, most: int | None = None) -> list[Point]:
        """Return the mode alone."""
        return [self.mode]

    @cached_property
    def typical(self) -> Point:
        """The mode."""
        return self.mode

    def held_at(self, point: Point) -> Point:
        """Return the mode."""
        return self.mode

    def repeated(self, draws: int) -> "PluggedIn":
        """Return it with this many draws."""
        samples = {name: np.repeat(one, draws, axis=1) for name, one in self.samples.items()}
        return replace(self, samples=samples)


class Linearised(PluggedIn):
    """Laplace's method: the curve keeps the mode's covariance, and its mean is linear in a draw."""

    def mean_at(self, point: Point, query: Query) -> Floats:
        """Return how far it is from the mode's."""
        return self._change(point, query)[:, 0]

    def draw(self, point: Point, query: Query, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Move a draw at the mode by the change in the curve's mean."""
        states, signal = super().draw(point, query, rng)
        change = self._change(point, query.with_readings())
        return states + change[: len(states)], signal + change[len(states) :, 0]

    def _widening(self, query: Query, derivative: int) -> Floats:
        squares = (self._change(point, query)[:, derivative] ** 2 for point in self.points)
        return np.asarray(sum(squares) / len(self.points))

    def _change(self, point: Point, query: Query) -> Floats:
        """Return how far the states' mean moves from the mode to a point, to first order."""
        there, here = (
            self.spec.chain(
                {name: at + step * (point[name] - at) for name, at in self.mode.items()}
            )
            for step in (SMALL_STEP, -SMALL_STEP)
        )
        return (self._mean_states(there, query) - self._mean_states(here, query)) / (2 * SMALL_STEP)


def posterior_of(spec: Spec, estimate: Estimate) -> Posterior:
    """Return the curve's posterior in the form that suits the estimate's method."""
    if estimate.mode is not None:
        return Linearised(spec, estimate.samples, estimate.mode)
    if estimate.method == "evidence":
        return PluggedIn.at(spec, thinned_points(estimate.samples)[0])
    return sampled(spec, estimate.samples)


def sampled(spec: Spec, samples: Point) -> Posterior:
    """Return the curve's posterior given draws by NUTS."""
    return (Posterior if spec.readings.is_exact else SampledCurves)(spec, samples)
