"""Where a variable's values lie along x, and the cells between them."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.tensor import TensorVariable

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.data.axis import Axis, tidy
from pm_multihyp.data.columns import as_series
from pm_multihyp.data.intake import read_query

# The share of x's range that a jump's own cell takes, and within which a node counts as an x.
_NARROW = 1e-12


def refuse_symbolic(x: Any) -> None:
    """Refuse x that could change, since the curve's nodes are laid out once."""
    if isinstance(x, Variable):
        raise ValueError(
            "x is a PyTensor variable, such as pm.Data, but the curve's nodes are fixed when the "
            "model is built. Pass its values. To predict at new x, use "
            "mh.fit_model(model).predict(x); for new data, build the model again."
        )


class Sites(NamedTuple):
    """The x of each value as the user holds it, and the nodes as distances from the least x."""

    given: pd.Series
    nodes: Floats

    @classmethod
    def of(cls, x: Any, nodes: Any = None) -> Sites:
        """Check x, and any nodes, which are the distinct x unless they are given."""
        refuse_symbolic(x)
        given = tidy(as_series("x", x)[0]).reset_index(drop=True).copy()
        numbers = Axis.of(given).to_numbers(given)
        if not np.isfinite(numbers).all():
            raise ValueError(f"x must hold {len(given)} finite numbers, one a value.")
        if nodes is None:
            return cls(given, np.unique(numbers))
        sites = cls(given, np.array(nodes, dtype=float))
        is_rising = sites.nodes.ndim == 1 and np.all(np.diff(sites.nodes) > 0)
        if not is_rising or np.abs(sites.nodes[sites.node] - numbers).max() > 1e-8 * numbers.max():
            raise ValueError(
                "nodes must rise, be measured from the least x, and include every x. Use those of "
                "mh.Defaults, or leave them out."
            )
        return sites

    @property
    def node(self) -> Integers:
        """The node of each value."""
        numbers, borders = Axis.of(self.given).to_numbers(self.given), self.nodes
        return np.searchsorted((borders[1:] + borders[:-1]) / 2, numbers)

    def averaged(self, by_value: TensorVariable) -> TensorVariable:
        """Go from one entry a value to one a node. A node that has none takes the next one's."""
        held, index, count = np.unique(self.node, return_inverse=True, return_counts=True)
        means = pt.zeros((*by_value.shape[:-1], len(held)))[..., index].inc(by_value) / count
        return means[..., np.searchsorted(held[:-1], np.arange(len(self.nodes)))]

    def broken(self, jumps: Any) -> tuple[Sites, Integers, Integers]:
        """Give each jump a cell too narrow to hold any x.

        Returns those sites; for each of their nodes, the old one at or after it; and those cells.
        """
        places = read_query(jumps, Axis.of(self.given), "jumps")[1]
        if np.any((places <= self.nodes[0]) | (places > self.nodes[-1])):
            raise ValueError("jumps holds an x that has no data on one side. Drop it.")
        if len(np.unique(places)) < len(places):
            raise ValueError("jumps holds an x twice. Drop one.")
        nodes = np.union1d(self.nodes, np.append(places, places - _NARROW * self.nodes[-1]))
        cells = np.searchsorted(nodes, places) - 1
        return self._replace(nodes=nodes), np.searchsorted(self.nodes, nodes), cells
