"""The posterior of the curve: a design, and values of the hyperparameters to average over."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pm_multihyp.arrays import SMALL_STEP, Floats, Point
from pm_multihyp.kernel import Chain
from pm_multihyp.model.design import Design
from pm_multihyp.model.pilot import RESOLUTION
from pm_multihyp.results.mixture import Mixture
from pm_multihyp.results.query import Query, cell_of

_MAX_COMPONENTS = 1000


@dataclass(frozen=True)
class Posterior:
    """Every method's result takes this form. The curve is on the link scale.

    Attributes
    ----------
    samples
        The hyperparameters, each with chain and draw as its first axes. ML-II has one draw. Where
        NUTS samples the curve too, ``latent`` holds it at the data.
    mode
        If given, the curve's mean is taken as linear in the hyperparameters about this point, and
        its covariance as constant. That is how the Laplace approximation carries over to it.
    spread
        False if the samples only repeat the mode.
    """

    design: Design
    samples: Point
    mode: Point | None = None
    spread: bool = True

    def point_at(self, index: tuple[int, ...]) -> Point:
        """Return one chain's one draw."""
        return {name: values[index] for name, values in self.samples.items()}

    def some(self, most: int) -> list[Point]:
        """Return at most so many draws, evenly thinned."""
        every = list(np.ndindex(self.samples["u"].shape[:2]))
        return [self.point_at(index) for index in every[:: -(-len(every) // most)]]

    @cached_property
    def points(self) -> list[Point]:
        """The draws that predictions average over."""
        return self.some(_MAX_COMPONENTS)

    @property
    def components(self) -> list[Point]:
        """The point behind each component of a `mixture`."""
        return [self.mode] if self.mode else self.points

    @cached_property
    def typical(self) -> Point:
        """The mode, or the median of each hyperparameter."""
        if self.mode:
            return self.mode
        medians = {name: np.median([p[name] for p in self.points], axis=0) for name in self.samples}
        return {name: np.asarray(value) for name, value in medians.items()}

    @cached_property
    def effective_parameters(self) -> float:
        """γ, the trace of the matrix that takes the data to the fitted values, averaged."""
        points = [self.mode] if self.mode else self.some(200)
        return float(np.mean([leverage(self.design.chain(point)).sum() for point in points]))

    def moments(self, point: Point, query: Query, derivative: int) -> Floats:
        """Return the mean and variance of a derivative at the query's x, given a point."""
        mean, variance = (
            m[query.place, derivative] for m in self._chain(point, query).moments()[:2]
        )
        return np.array([mean + self.design.centre * (derivative == 0), variance])

    def mixture(self, x: Floats, derivative: int = 0) -> Mixture:
        """Return the posterior of the curve, or of a derivative, at each x."""
        query, widening = Query(self.design, x), np.zeros(len(x))
        moments = [self.moments(point, query, derivative) for point in self.components]
        means, variances = np.stack(moments, axis=1)
        for point in self.points if self.mode else ():
            widening += self._shift(point, query)[:, derivative] ** 2 / len(self.points)
        return Mixture(means, np.sqrt(variances + widening), widening)

    def draw_states(self, point: Point, query: Query, rng: np.random.Generator) -> Floats:
        """Draw the states at the query's x, (x, order), given a point."""
        chain = self._chain(self.mode or point, query)
        states = chain.draw(rng.standard_normal((len(chain.width) + 1, self.design.order)))
        states = states[query.place]
        states[:, 0] += self.design.centre
        return states + self._shift(point, query) if self.mode and self.spread else states

    def draws(
        self, x: Floats, count: int, rng: np.random.Generator
    ) -> Iterator[tuple[Floats, Point]]:
        """Yield joint draws of the states, and the point behind each."""
        query = Query(self.design, x)
        for index in np.resize(rng.permutation(len(self.points)), count):
            yield self.draw_states(self.points[index], query, rng), self.points[index]

    def log_alpha(self, x: Floats, points: list[Point] | None = None) -> Floats:
        """Return log α at each x, one row a point."""
        design = self.design
        site = cell_of(design.nodes, x) + 1 if design.continuous else Query(design, x).place
        return np.array([design.log_alpha(point)[site] for point in points or self.points])

    def sigma(self, x: Floats, points: list[Point] | None = None) -> Floats:
        """Return the noise's sd at each x, one row a point. Beyond the data it holds its value."""
        design, rows = self.design, points or self.points
        return np.exp([np.interp(x, design.nodes, design.log_sigma(point)) for point in rows])

    def mean_sigma(self, point: Point) -> float:
        """Return the geometric mean of the inferred noise over the data."""
        return float(np.exp(self.design.log_sigma(point)[self.design.node].mean()))

    def _chain(self, point: Point, query: Query) -> Chain:
        """Return the chain at a point. A sampled curve takes the data's place, all but exactly."""
        design, chain = self.design, self.design.chain(point)
        if "latent" in point:
            exact = np.full(len(design.y), np.log(RESOLUTION * design.amplitude))
            chain = chain._replace(value=point["latent"] - design.centre, log_sigma=exact)
        return query.extend(chain)

    def _shift(self, point: Point, query: Query) -> Floats:
        """Return how far the states' mean moves from the mode to a point, to first order."""
        there, here = (
            {name: at + step * (point[name] - at) for name, at in self.typical.items()}
            for step in (SMALL_STEP, -SMALL_STEP)
        )
        change = self._chain(there, query).solve()[0] - self._chain(here, query).solve()[0]
        return change[query.place] / (2 * SMALL_STEP)


def leverage(chain: Chain) -> Floats:
    """Return the share that each observation has in its own fitted value."""
    return np.asarray(chain.moments().variance[chain.node, 0] * np.exp(-2 * chain.log_sigma))
