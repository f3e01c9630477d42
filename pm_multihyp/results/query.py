"""Ask a spline about new x, by adding nodes that carry no data and so change nothing."""

import copy
from typing import Any

import numpy as np

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.kernel import Chain
from pm_multihyp.kernel.chain import NO_RATES, Moments
from pm_multihyp.model.nodes import nearest
from pm_multihyp.model.spec import Spec
from pm_multihyp.model.terms import Design


class Query:
    """A spline's nodes with new x among them.

    Each x asks about the curve or, where it is ``measured``, about what a reading there would see:
    the curve and the drifts. Given a ``design``, each asks about the terms too.

    Attributes
    ----------
    x, place
        Each x, and its node.
    """

    def __init__(
        self, spec: Spec, x: Floats, measured: Any = False, design: Design | None = None
    ) -> None:
        old, x = spec.spline.nodes, spec.spline.fold(x)
        if not spec.spline.continuous:
            on_grid = old[nearest(old, x)]
            if np.any(np.abs(on_grid - x) > 1e-3 * (old[1] - old[0])):
                raise ValueError(
                    "The grid prior defines the curve only on the data's grid. Refit with "
                    "grid=False to predict between or beyond its nodes."
                )
            x = on_grid
        self._nodes = nodes = np.union1d(old, x)
        self.place = np.searchsorted(nodes, x)
        self.measured, self._order = np.broadcast_to(measured, len(x)), spec.spline.order
        self.x, self.design, self._old = x, design, old
        self._columns = spec.terms.columns if spec.terms else None
        self._moved = np.searchsorted(nodes, old)
        self._node = self._moved[spec.readings.node]
        self._cell = cell_of(old, nodes[:-1])
        self._width = np.diff(nodes) if spec.spline.continuous else spec.spline.layout.width
        inside = (old[0] <= nodes[:-1]) & (nodes[1:] <= old[-1])
        self._share = inside * np.diff(nodes) / np.diff(old)[self._cell]
        # How far each node is along its old cell.
        self._along = np.interp(nodes, old, np.arange(len(old))) % 1

    def extend(self, chain: Chain, rng: np.random.Generator | None = None) -> Chain:
        """Add the new nodes to one of the spec's chains. Split cells keep their α.

        A jump may lie anywhere in its cell. Its place is drawn by the ``rng``, or else the parts
        share its variance by their widths, which gives the right means.
        """
        log_alpha, anchor, loading = chain.log_alpha[self._cell], int(self._moved[0]), chain.loading
        if len(loading):
            loading = np.zeros((len(self._width) + 1, loading.shape[1]))
            for own, old in zip(loading.T, chain.loading.T, strict=True):
                own[self.place[self.measured]] = np.interp(self.x[self.measured], self._old, old)
            loading[self._moved] = chain.loading
        if len(chain.jump):
            share = self._share
            if rng is not None:
                at = rng.random(len(chain.jump))[self._cell]
                share = (share > 0) & (self._along[:-1] <= at) & (at < self._along[:-1] + share)
            chain = chain._replace(jump=chain.jump[self._cell] * share)
        return chain._replace(
            log_alpha=log_alpha, width=self._width, node=self._node, anchor=anchor, loading=loading
        )

    @property
    def sees_curve(self) -> bool:
        """Whether the curve is asked about, and not only the terms."""
        return self.design is None or self.design.with_curve

    def read(self, extended: Chain, states: Floats, coefficients: Floats = NO_RATES) -> Floats:
        """Return the spline's states at each x, with whatever else is asked added to the value."""
        found = states[self.place, : self._order] * self.sees_curve
        if extended.log_rate.size and self.measured.any():
            drifts = extended.loading[self.place] * states[self.place, self._order :]
            found[:, 0] += self.measured * drifts.sum(axis=1)
        if self.design and len(coefficients):
            found[:, 0] += self.design.columns @ coefficients
        return found

    def mean(self, extended: Chain) -> Floats:
        """Return the mean of the same."""
        coefficients = (
            extended.coefficients().mean(extended.value) if extended.columns.size else NO_RATES
        )
        return self.read(extended, extended.given(coefficients).solve()[0], coefficients)

    def moments(self, extended: Chain, derivative: int = 0) -> tuple[Floats, Floats]:
        """Return the mean and variance of its value, or of a derivative."""
        if not extended.columns.size:
            return self._plain_moments(extended, derivative)
        coefficients = extended.coefficients()
        fitted, root = coefficients.mean(extended.value), coefficients.root
        mean, variance = self._plain_moments(extended.given(fitted), derivative)
        if self.sees_curve:
            # Where the coefficients rise, the states fall to make up for it.
            responses = extended.responses(root)[0]
            moved = np.array([-self.read(extended, own)[:, derivative] for own in responses]).T
        else:
            moved = np.zeros((len(mean), len(root)))
        if self.design:
            mean, moved = mean + self.design.columns @ fitted, moved + self.design.columns @ root
        return mean, variance + np.sum(moved**2, axis=1)

    def with_readings(self) -> Query:
        """Return the query that asks about each reading's signal too, after its own x."""
        design = self.design
        if self._columns is not None:
            before = (
                np.zeros((len(self.x), self._columns.shape[1]))
                if design is None
                else design.columns
            )
            design = Design.of(np.vstack([before, self._columns]), self.sees_curve)
        return self._followed_by(self._node, True, design)

    def with_curve(self) -> Query:
        """Return the query that then asks about the curve alone, at its x and at the old nodes."""
        place = np.append(self.place, self._moved)
        return self._followed_by(place, False, self.design and self.design.padded((0, len(place))))

    def _followed_by(self, place: Integers, measured: bool, design: Design | None) -> Query:
        longer = copy.copy(self)
        longer.place, longer.design = np.append(self.place, place), design
        longer.measured = np.append(self.measured, np.full(len(place), measured))
        longer.x = np.append(self.x, self._nodes[place])
        return longer

    def _plain_moments(self, extended: Chain, derivative: int) -> tuple[Floats, Floats]:
        if not self.sees_curve:
            return np.zeros(len(self.x)), np.zeros(len(self.x))
        count, asked = len(extended.node), self.place[self.measured & bool(extended.log_rate.size)]
        if len(asked):
            # A gap with no noise of its own is predicted just as its signal is.
            extended = extended.with_readings(asked, np.nan, -np.inf)
        found = extended.moments()
        mean, variance = (own[self.place, derivative] for own in (found.mean, found.variance))
        if len(asked):
            mean[self.measured] = found.held_out_mean[count:]
            variance[self.measured] = found.held_out_variance[count:]
        if len(extended.jump) and not derivative:
            variance = variance - self._overstated(extended.jump, found)
        return mean, variance

    def _overstated(self, jump: Floats, found: Moments) -> Floats:
        """Return what sharing adds to the variance at each x, beyond what the jump's place does.

        Shared, a jump wanders across its cell by its prior variance. In truth it has one size.
        """
        cell = cell_of(self._old, self.x)
        prior = np.bincount(self._cell, jump, len(self._old) - 1)[cell]
        left, right = self._moved[cell], self._moved[cell + 1]
        square = (found.mean[right, 0] - found.mean[left, 0]) ** 2
        square += found.variance[right, 0] + found.variance[left, 0]
        along = self._along[self.place]
        return np.asarray(np.maximum(prior * (1 - 1e-9) - square, 0) * along * (1 - along))


def cell_of(nodes: Floats, x: Floats) -> np.ndarray:
    """Return the cell that starts at or before each x; beyond the nodes, the end cell."""
    return np.clip(np.searchsorted(nodes, x, side="right") - 1, 0, len(nodes) - 2)
