"""A monotone curve, made by projecting each draw of a free one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import interpolate, optimize

from pm_multihyp.arrays import Floats, Point
from pm_multihyp.model.terms import Design
from pm_multihyp.results.mixture import Mixture
from pm_multihyp.results.posterior import Posterior
from pm_multihyp.results.query import Query, cell_of

_DRAWS, _FEWEST_DRAWS, _MOST_VALUES = 2000, 200, 50_000_000


@dataclass(frozen=True)
class Monotone(Posterior):
    """At the nodes, each draw is the nearest monotone curve to a ``free`` one, in posterior sds.

    Monotone cubics join the nodes, and lines go on from the ends.
    """

    free: Posterior
    increasing: bool

    splits_variance = False

    @property
    def order(self) -> int:
        """The cubics have a slope, but no continuous curvature."""
        return min(self.free.order, 2)

    @cached_property
    def points(self) -> list[Point]:
        """The point behind each of the draws that predictions summarise."""
        count = np.clip(_MOST_VALUES // len(self.spec.spline.nodes), _FEWEST_DRAWS, _DRAWS)
        return [self.free.points[i % len(self.free.points)] for i in range(count)]

    def components(self, most: int | None = None) -> list[Point]:
        """Return the hyperparameters of those draws."""
        return [self.held_at(point) for point in self.points[:most]]

    @cached_property
    def typical(self) -> Point:
        """The free curve's."""
        return self.free.typical

    def held_at(self, point: Point) -> Point:
        """Return the free curve's."""
        return self.free.held_at(point)

    def mixture(
        self, x: Floats, derivative: int = 0, measured: bool = False, design: Design | None = None
    ) -> Mixture:
        """Return equally likely values, with no spread about them."""
        if measured or design:
            query, rng = Query(self.spec, x, measured, design), np.random.default_rng(0)
            values = np.array([self.draw(point, query, rng)[0][:, 0] for point in self.points])
        else:
            values = self._between_nodes(self._usual_draws, x)[..., derivative]
        return Mixture(values, np.zeros_like(values))

    def draw(self, point: Point, query: Query, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Replace the curve's part of a free draw. The readings' signal stays free."""
        count = len(query.x)
        states, signal = self.free.draw(point, query.with_curve(), rng)
        whole, curve, at_nodes = np.split(states[:, 0], [count, 2 * count])
        [projected] = self._between_nodes(self._projected(at_nodes)[None], query.x)
        projected[:, 0] += whole - curve
        return projected, signal

    @cached_property
    def _usual_draws(self) -> Floats:
        """The same draws serve every x, so that bands are monotone too."""
        query, rng = Query(self.spec, self.spec.spline.nodes), np.random.default_rng(0)
        draws = (self.free.draw(point, query, rng)[0][:, 0] for point in self.points)
        return np.array([self._projected(values) for values in draws])

    @cached_property
    def _weights(self) -> Floats:
        query = Query(self.spec, self.spec.spline.nodes)
        return np.asarray(1 / query.moments(query.extend(self.spec.chain(self.typical)))[1])

    def _projected(self, values: Floats) -> Floats:
        found = optimize.isotonic_regression(
            values, weights=self._weights, increasing=self.increasing
        )
        return np.asarray(found.x)

    def _between_nodes(self, draws: Floats, x: Floats) -> Floats:
        """Return the value and any slope, (draw, x, derivative)."""
        nodes = self.spec.spline.nodes
        inside = x.clip(nodes[0], nodes[-1])
        # Each cubic depends only on the four nodes about it.
        near = np.unique((cell_of(nodes, inside)[:, None] + [-1, 0, 1, 2]).clip(0, len(nodes) - 1))
        cubics = interpolate.PchipInterpolator(nodes[near], draws[:, near], axis=1)
        slope = cubics(inside, 1)
        return np.stack([cubics(inside) + slope * (x - inside), slope][: self.order], axis=-1)
