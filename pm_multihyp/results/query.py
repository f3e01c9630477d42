"""Ask a spline about new x, by adding nodes that carry no data and so change nothing."""

import copy
from typing import Any

import numpy as np

from pm_multihyp.arrays import Floats
from pm_multihyp.kernel import Chain
from pm_multihyp.model.nodes import nearest
from pm_multihyp.model.spec import Spec


class Query:
    """A spline's nodes with new x among them.

    Each x asks about the curve or, where it is ``measured``, about what a reading there would see:
    the curve and the drifts.

    Attributes
    ----------
    place
        The node of each x.
    """

    def __init__(self, spec: Spec, x: Floats, measured: Any = False) -> None:
        old = spec.spline.nodes
        if not spec.spline.continuous:
            on_grid = old[nearest(old, x)]
            if np.any(np.abs(on_grid - x) > 1e-3 * (old[1] - old[0])):
                raise ValueError(
                    "The grid prior defines the curve only on the data's grid. Refit with "
                    "grid=False to predict between or beyond its nodes."
                )
            x = on_grid
        nodes = np.union1d(old, x)
        self.place = np.searchsorted(nodes, x)
        self.measured, self._order = np.broadcast_to(measured, len(x)), spec.spline.order
        self._x, self._old = x, old
        self._moved = np.searchsorted(nodes, old)
        self._node = self._moved[spec.readings.node]
        self._cell = cell_of(old, nodes[:-1])
        self._width = np.diff(nodes) if spec.spline.continuous else spec.spline.layout.width
        inside = (old[0] <= nodes[:-1]) & (nodes[1:] <= old[-1])
        self._share = inside * np.diff(nodes) / np.diff(old)[self._cell]

    def extend(self, chain: Chain) -> Chain:
        """Add the new nodes to one of the spec's chains. Split cells keep their α.

        A jump may lie anywhere in its cell, so the parts share its variance by their widths.
        """
        log_alpha, anchor, loading = chain.log_alpha[self._cell], int(self._moved[0]), chain.loading
        if len(loading):
            loading = np.zeros((len(self._width) + 1, loading.shape[1]))
            for own, old in zip(loading.T, chain.loading.T, strict=True):
                own[self.place[self.measured]] = np.interp(self._x[self.measured], self._old, old)
            loading[self._moved] = chain.loading
        if len(chain.jump):
            chain = chain._replace(jump=chain.jump[self._cell] * self._share)
        return chain._replace(
            log_alpha=log_alpha, width=self._width, node=self._node, anchor=anchor, loading=loading
        )

    def read(self, extended: Chain, states: Floats) -> Floats:
        """Return the spline's states at each x, with the drifts added where it is measured."""
        found = states[self.place, : self._order]
        if extended.log_rate.size and self.measured.any():
            drifts = extended.loading[self.place] * states[self.place, self._order :]
            found[:, 0] += self.measured * drifts.sum(axis=1)
        return found

    def moments(self, extended: Chain, derivative: int = 0) -> tuple[Floats, Floats]:
        """Return the mean and variance of the same, or of a derivative."""
        count, asked = len(extended.node), self.place[self.measured & bool(extended.log_rate.size)]
        if len(asked):
            # A gap with no noise of its own is predicted just as its signal is.
            extended = extended.with_readings(asked, np.nan, -np.inf)
        found = extended.moments()
        mean, variance = (own[self.place, derivative] for own in (found.mean, found.variance))
        if len(asked):
            mean[self.measured] = found.held_out_mean[count:]
            variance[self.measured] = found.held_out_variance[count:]
        return mean, variance

    def with_readings(self) -> Query:
        """Return the query that asks about each reading's signal too, after its own x."""
        longer = copy.copy(self)
        longer.place = np.append(self.place, self._node)
        longer.measured = np.append(self.measured, np.ones(len(self._node), bool))
        longer._x = np.append(self._x, self._old[np.searchsorted(self._moved, self._node)])
        return longer


def cell_of(nodes: Floats, x: Floats) -> np.ndarray:
    """Return the cell that starts at or before each x; beyond the nodes, the end cell."""
    return np.clip(np.searchsorted(nodes, x, side="right") - 1, 0, len(nodes) - 2)
