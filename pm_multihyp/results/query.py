"""Ask a spline about new x, by adding nodes that carry no data and so change nothing."""

import copy

import numpy as np

from pm_multihyp.arrays import Floats
from pm_multihyp.kernel import Chain
from pm_multihyp.model.nodes import nearest
from pm_multihyp.model.spec import Spec


class Query:
    """A spline's nodes with new x among them.

    Attributes
    ----------
    place
        The node of each x.
    """

    def __init__(self, spec: Spec, x: Floats) -> None:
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
            loading[self._moved] = chain.loading
        if len(chain.jump):
            chain = chain._replace(jump=chain.jump[self._cell] * self._share)
        return chain._replace(
            log_alpha=log_alpha, width=self._width, node=self._node, anchor=anchor, loading=loading
        )

    def with_readings(self) -> "Query":
        """Return the query that asks about each reading's x too, after its own."""
        longer = copy.copy(self)
        longer.place = np.append(self.place, self._node)
        return longer


def cell_of(nodes: Floats, x: Floats) -> np.ndarray:
    """Return the cell that starts at or before each x; beyond the nodes, the end cell."""
    return np.clip(np.searchsorted(nodes, x, side="right") - 1, 0, len(nodes) - 2)
