"""The posterior of the curve: a model, and values of its hyperparameters to average over."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from pm_multihyp.arrays import SMALL_STEP, Floats, Point
from pm_multihyp.inference.estimate import Estimate, median_of, thinned_points
from pm_multihyp.kernel import Chain
from pm_multihyp.kernel.chain import NO_RATES
from pm_multihyp.likelihoods.links import IDENTITY, Link, averaged
from pm_multihyp.model.pilot import RESOLUTION
from pm_multihyp.model.spec import Spec
from pm_multihyp.model.terms import Design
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

    @property
    def order(self) -> int:
        """The spline's."""
        return self.spec.spline.order

    @property
    def continuous(self) -> bool:
        """Whether the curve exists between its nodes."""
        return self.spec.spline.continuous

    def nodes_between(self, low: float, high: float) -> Floats:
        """Return the spline's nodes in this range."""
        return self.spec.spline.nodes_between(low, high)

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
    def link(self) -> Link:
        """The link from the curve to the data's scale, on average over any link-scale noise."""
        if self.spec.link is IDENTITY or not self.spec.has_shared_noise:
            return self.spec.link
        variance = np.mean(
            [self.spec.shared_sd_at_nodes(point)[0] ** 2 for point in self.components()]
        )
        return averaged(self.spec.link, float(np.sqrt(variance)))

    @cached_property
    def effective_parameters(self) -> float:
        """γ, the trace of the matrix that takes the data to the curve given any terms, averaged."""

        def count(chain: Chain) -> float:
            total = float(chain.moments().leverage.sum())
            if self.spec.noise.correlation:
                by_loading = chain._replace(value=0 * chain.value).evidence().loading
                total += float(chain.loading[:, 0] @ by_loading[:, 0])
            return total

        chains = map(self.spec.chain, self.components(200))
        return float(np.mean([count(chain.without_columns()) for chain in chains]))

    def moments(self, point: Point, query: Query, derivative: int) -> Floats:
        """Return the mean and variance of a derivative at the query's x, given a point."""
        mean, variance = query.moments(query.extend(self._chain(point)), derivative)
        if query.design and self.spec.terms:
            variance = variance + query.design.unseen_variance(self.spec.terms.prior_root(point))
        return np.array([mean + self._known(point, query) * (derivative == 0), variance])

    def mixture(
        self, x: Floats, derivative: int = 0, measured: bool = False, design: Design | None = None
    ) -> Mixture:
        """Return the posterior of the curve, or of a derivative, at each x. See also `Query`."""
        query = Query(self.spec, x, measured, design)
        moments = [self.moments(point, query, derivative) for point in self.components()]
        means, variances = np.stack(moments, axis=1)
        widening = self._widening(query, derivative)
        return Mixture(
            means, np.sqrt(variances + widening), np.mean(np.atleast_2d(widening), axis=0)
        )

    def mean_at(self, point: Point, query: Query) -> Floats:
        """Return the curve's mean at the query's x given a draw, less a part that all share."""
        return self._chain_mean(point, query)[:, 0] + self._moved(point, query)

    def draw(self, point: Point, query: Query, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Given a point, draw the states at the query's x, and each reading's signal."""
        chain, coefficients = query.extend(self._chain(held := self.held_at(point)), rng), NO_RATES
        if chain.columns.size:
            coefficients = chain.coefficients().draw(chain.value, rng)
        states, signal = (plain := chain.given(coefficients)).sample(rng)
        states = query.read(chain, states, coefficients)
        states[:, 0] += self._known(point, query)
        if query.design and self.spec.terms:
            states[:, 0] += query.design.draw_unseen(self.spec.terms.prior_root(held), rng)
        if chain.columns.size:
            signal += chain.value - plain.value
        return states, signal + self.spec.mean_of_readings(point)

    def draws(
        self,
        x: Floats,
        count: int,
        rng: np.random.Generator,
        measured: bool = False,
        design: Design | None = None,
    ) -> Iterator[tuple[Floats, Point]]:
        """Yield joint draws of the states, (x, order), and the point behind each."""
        query = Query(self.spec, x, measured, design)
        for index in np.resize(rng.permutation(len(self.points)), count):
            yield self.draw(self.points[index], query, rng)[0], self.points[index]

    def log_alpha(self, x: Floats, points: list[Point] | None = None) -> Floats:
        """Return log α at each x, one row a point."""
        x = (spline := self.spec.spline).fold(x)
        site = cell_of(spline.nodes, x) + 1 if spline.continuous else Query(self.spec, x).place
        return np.array([self.spec.log_alpha(point)[site] for point in points or self.points])

    def independent_sd(self, x: Floats, points: list[Point] | None = None) -> Floats:
        """Return the independent noise's sd at each x, one row a point."""
        return np.exp(self._along(self.spec.log_sigma_at_nodes, x, points))

    def shared_sd(self, x: Floats, points: list[Point] | None = None) -> Floats:
        """Return that of the noise which is correlated, or on the link scale."""
        return self._along(self.spec.shared_sd_at_nodes, x, points)

    def sigma(self, x: Floats, points: list[Point] | None = None) -> Floats:
        """Return that of the two together."""
        return np.hypot(self.independent_sd(x, points), self.shared_sd(x, points))

    def mean_sigma(self, point: Point) -> float:
        """Return the geometric mean of the inferred noise over the data."""
        spec = self.spec
        sigma = np.hypot(np.exp(spec.log_sigma_at_nodes(point)), spec.shared_sd_at_nodes(point))
        return float(np.exp(np.log(sigma[spec.readings.node]).mean()))

    def _along(
        self, at_nodes: Callable[[Point], Floats], x: Floats, points: list[Point] | None
    ) -> Floats:
        """Interpolate between the nodes, and hold the end values beyond them."""
        x, nodes = self.spec.spline.fold(x), self.spec.spline.nodes
        return np.array([np.interp(x, nodes, at_nodes(point)) for point in points or self.points])

    def _chain(self, point: Point) -> Chain:
        return self.spec.chain(point)

    def _known(self, point: Point, query: Query) -> Any:
        """Return the part of each value that the chain leaves out."""
        beside = query.design.known(point) if query.design and query.design.known else 0.0
        return self.spec.centre_at(point) * query.sees_curve + beside

    def _moved(self, point: Point, query: Query) -> Any:
        """Return how far that part is from where it is at the typical point."""
        return Posterior._known(self, point, query) - Posterior._known(self, self.typical, query)

    def _chain_mean(self, point: Point, query: Query) -> Floats:
        return query.mean(query.extend(self.spec.chain(point)))

    def _widening(self, query: Query, derivative: int) -> Floats | float:
        return 0.0


class SampledCurves(Posterior):
    """NUTS for another family, whose draws also hold the signal at the data, as ``latent``.

    With terms they hold the ``coefficients`` too.
    """

    splits_variance = False

    def _chain(self, point: Point) -> Chain:
        """Let the sampled curve take the data's place, all but exactly."""
        spline, signal = self.spec.spline, self.spec.signal(point)
        log_sigma = np.log((RESOLUTION * spline.amplitude) ** 2 + signal.excess) / 2
        value = point["latent"] - self.spec.centre_at(point)
        chain = signal.chain._replace(value=value, log_sigma=log_sigma)
        return chain.given(point.get("coefficients", NO_RATES))

    def _known(self, point: Point, query: Query) -> Any:
        beside = query.design.columns @ point.get("coefficients", NO_RATES) if query.design else 0.0
        return super()._known(point, query) + beside


@dataclass(frozen=True)
class PluggedIn(Posterior):
    """ML-II, whose every draw is the ``mode``."""

    mode: Point

    @classmethod
    def at(cls, spec: Spec, mode: Point) -> PluggedIn:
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

    @property
    def inflation_by_sigma(self) -> float:
        """The factor by which an unknown σ would widen every sd, as in Student's t."""
        if self.spec.noise.name in ("known", "none"):
            return 1.0
        freedom = max(len(self.spec.readings.rows) - self.effective_parameters, 4)
        return float(np.sqrt(freedom / (freedom - 2)))

    def repeated(self, draws: int) -> PluggedIn:
        """Return it with this many draws."""
        samples = {name: np.repeat(one, draws, axis=1) for name, one in self.samples.items()}
        return replace(self, samples=samples)


@dataclass(frozen=True)
class Linearised(PluggedIn):
    """Laplace's method: the curve keeps the mode's correlations, and its mean is linear in a draw.

    Draws may have their own events, and some may be about a ``rival_mode``. Every sd at a mode is
    multiplied by the ``inflation``.
    """

    rival_mode: Point | None = None
    inflation: float = 1.0

    def components(self, most: int | None = None) -> list[Point]:
        """Return the mode, or else each draw's mode with its events."""
        if self.samples.keys() == self.mode.keys():
            return [self.mode]
        return [self.held_at(point) for point in (self.some(most) if most else self.points)]

    def held_at(self, point: Point) -> Point:
        """Return the draw's mode, with its events."""
        names = (*self.spec.jumps.keys, *self.spec.outliers.keys)
        return self._mode_of(point) | {name: point[name] for name in names if name in point}

    def mean_at(self, point: Point, query: Query) -> Floats:
        """Move the mean at the mode to the draw."""
        mean = self._chain_mean(self.held_at(point), query) + self._change(point, query)
        return np.asarray(mean[:, 0] + self._moved(point, query))

    def draw(self, point: Point, query: Query, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Move a draw at the mode by the change in the curve's mean."""
        states, signal = super().draw(point, query, rng)
        change = self._change(point, query.with_readings())
        return states + change[: len(states)], signal + change[len(states) :, 0]

    def _widening(self, query: Query, derivative: int) -> Floats:
        """Return the variance of the mean's change, for each mode or each component."""
        total, count = np.zeros((2, len(query.place))), np.zeros((2, 1))
        for point, mode in zip(
            self.points, modes := [int(p.get("rival", 0)) for p in self.points], strict=True
        ):
            beside = 0.0 if derivative else self._moved(point, query)
            total[mode] += (self._change(point, query)[:, derivative] + beside) ** 2
            count[mode] += 1
        return np.asarray((total / np.maximum(count, 1))[0 if self.rival_mode is None else modes])

    def _chain(self, point: Point) -> Chain:
        return super()._chain(point).scaled(self.inflation)

    def _mode_of(self, point: Point) -> Point:
        return self.rival_mode if self.rival_mode and point["rival"] else self.mode

    def _change(self, point: Point, query: Query) -> Floats:
        """Return how far the states' mean moves from the mode to a point, to first order."""
        held, events = self.held_at(point), (*self.spec.jumps.keys, *self.spec.outliers.keys)
        way = {name: point[name] - at for name, at in held.items() if name not in events}
        there, here = (
            self.spec.chain(held | {name: held[name] + step * own for name, own in way.items()})
            for step in (SMALL_STEP, -SMALL_STEP)
        )
        return (query.mean(query.extend(there)) - query.mean(query.extend(here))) / (2 * SMALL_STEP)


def posterior_of(spec: Spec, estimate: Estimate) -> Posterior:
    """Return the curve's posterior in the form that suits the estimate's method."""
    if estimate.mode is not None:
        return Linearised(
            spec, estimate.samples, estimate.mode, estimate.rival_mode, estimate.inflation
        )
    if estimate.method == "evidence":
        return PluggedIn.at(spec, thinned_points(estimate.samples)[0])
    return sampled(spec, estimate.samples)


def sampled(spec: Spec, samples: Point) -> Posterior:
    """Return the curve's posterior given draws by NUTS."""
    return (Posterior if spec.readings.is_exact else SampledCurves)(spec, samples)
