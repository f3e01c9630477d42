"""The posterior of the curve: a design, and values of the hyperparameters to average over."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pm_multihyp.arrays import Floats
from pm_multihyp.model.design import Design
from pm_multihyp.results.mixture import Mixture
from pm_multihyp.results.query import Query, cell_of

Point = dict[str, Floats]

_MAX_COMPONENTS = 1000
_MAX_VALUES = 20_000_000
_SMALL_STEP = 1e-4


@dataclass(frozen=True)
class Posterior:
    """Every method's result takes this form.

    Attributes
    ----------
    samples
        The hyperparameters, each with chain and draw as its first axes. ML-II has one draw.
    mode
        If given, the curve's mean is taken as linear in the hyperparameters about this point, and
        its covariance as constant. That is how the Laplace approximation carries over to it.
    """

    design: Design
    samples: Point
    mode: Point | None = None

    @cached_property
    def points(self) -> list[Point]:
        """The draws that predictions average over, evenly thinned."""
        every = list(np.ndindex(self.samples["u"].shape[:2]))
        thinned = every[:: -(-len(every) // _MAX_COMPONENTS)]
        return [{name: values[at] for name, values in self.samples.items()} for at in thinned]

    @cached_property
    def typical(self) -> Point:
        """The mode, or the median of each hyperparameter."""
        return self.mode or {name: np.median(v, axis=(0, 1)) for name, v in self.samples.items()}

    @cached_property
    def effective_parameters(self) -> float:
        """γ, the trace of the matrix that takes the data to the fitted values, averaged."""
        points = [self.mode] if self.mode else self.points[:: 1 + len(self.points) // 200]
        leverages = [
            chain.moments().variance[chain.node, 0] @ np.exp(-2 * chain.log_sigma)
            for chain in map(self.design.chain, points)
        ]
        return float(np.mean(leverages))

    def mixture(self, x: Floats, derivative: int = 0, noise: Floats | None = None) -> Mixture:
        """Return the posterior of the curve, or of a derivative, at each x.

        With ``noise``, it is that of a new observation. ``noise`` holds each one's known sd, or
        NaN to use the model's.
        """
        query = Query(self.design, x)

        def moments(point: Point) -> Floats:
            found = query.extend(self.design.chain(point)).moments()
            return np.array([values[query.place, derivative] for values in found[:2]])

        points = [self.mode] if self.mode else self.points
        means, variances = np.stack([moments(point) for point in points], axis=1)
        widening = np.zeros(len(x))
        for point in self.points if self.mode else ():
            shift = (moments(self._nearby(point))[0] - means[0]) / _SMALL_STEP
            widening += shift**2 / len(self.points)
        if noise is not None:
            squares = np.where(np.isnan(noise), self.sigma(x, points), noise) ** 2
            variances = variances + squares
        centre = self.design.centre * (derivative == 0)
        return Mixture(means + centre, np.sqrt(variances + widening), widening)

    def in_pieces(
        self, summarise: Callable[[slice], Point], count: int, rows: int | None = None
    ) -> Point:
        """Summarise ``count`` places a few at a time, so that memory stays bounded.

        ``rows`` is the number of values held for each place, by default that of `mixture`.
        """
        size = _MAX_VALUES // (rows or (1 if self.mode else len(self.points)))
        pieces = [summarise(slice(start, start + size)) for start in range(0, max(count, 1), size)]
        return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}

    def draws(
        self, x: Floats, count: int, rng: np.random.Generator
    ) -> Iterator[tuple[Floats, Point]]:
        """Yield joint draws of the states, (x, order), and the point behind each."""
        query = Query(self.design, x)
        for index in np.resize(rng.permutation(len(self.points)), count):
            chain = query.extend(self.design.chain(self.mode or self.points[index]))
            states = chain.draw(rng.standard_normal((len(chain.width) + 1, self.design.order)))
            if self.mode:
                states += self.shift(self.points[index], query)
            states[:, 0] += self.design.centre
            yield states[query.place], self.points[index]

    def log_alpha(self, x: Floats, points: list[Point] | None = None) -> Floats:
        """Return log α at each x, one row a point."""
        design = self.design
        site = cell_of(design.nodes, x) + 1 if design.continuous else Query(design, x).place
        return np.array([design.log_alpha(point)[site] for point in points or self.points])

    def sigma(self, x: Floats, points: list[Point] | None = None) -> Floats:
        """Return the noise's sd at each x, one row a point. Beyond the data it holds its value."""
        design, rows = self.design, points or self.points
        return np.exp([np.interp(x, design.nodes, design.log_sigma(point)) for point in rows])

    def shift(self, point: Point, query: Query | None = None) -> Floats:
        """Return how far the states' mean moves from the mode to a point, to first order."""
        chains = [self.design.chain(self._nearby(point)), self.design.chain(self.typical)]
        there, here = (query.extend(chain) if query else chain for chain in chains)
        return (there.moments().mean - here.moments().mean) / _SMALL_STEP

    def _nearby(self, point: Point) -> Point:
        """Take a small step from the mode towards a point."""
        return {name: at + _SMALL_STEP * (point[name] - at) for name, at in self.typical.items()}
