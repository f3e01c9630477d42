"""Ask a spline about new x, by adding nodes that carry no data and so change nothing."""

import numpy as np

from pm_multihyp.arrays import Floats
from pm_multihyp.kernel import Chain
from pm_multihyp.model.design import Design
from pm_multihyp.model.nodes import nearest


class Query:
    """A design's nodes with new x among them.

    Attributes
    ----------
    place
        The node of each x.
    """

    def __init__(self, design: Design, x: Floats) -> None:
        old = design.nodes
        if not design.continuous:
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
        self._node = self._moved[design.node]
        self._cell = cell_of(old, nodes[:-1])
        self._width = np.diff(nodes) if design.continuous else design.layout.width

    def extend(self, chain: Chain) -> Chain:
        """Add the new nodes to one of the design's chains. Split cells keep their α."""
        log_alpha, anchor = chain.log_alpha[self._cell], int(self._moved[0])
        return chain._replace(
            log_alpha=log_alpha, width=self._width, node=self._node, anchor=anchor
        )


def cell_of(nodes: Floats, x: Floats) -> np.ndarray:
    """Return the cell that starts at or before each x; beyond the nodes, the end cell."""
    return np.clip(np.searchsorted(nodes, x, side="right") - 1, 0, len(nodes) - 2)
