"""Nodes, cells and boundary of a spline prior: everything about it that is not a hyperparameter."""

from math import comb, factorial
from typing import Any, Literal, NamedTuple

import numpy as np

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.kernel.chain import Chain
from pm_multihyp.kernel.transition import LEGENDRE

Boundary = Literal["pinned", "wide", "flat"]


class Layout(NamedTuple):
    """How one log α a node turns into a `Chain`.

    On the grid, a node's α weighs the difference that ends there. Under the continuous prior it
    is the stiffness of the cell that ends there. The first entries have no such cell: only
    pinned ends use them, for the step from zero to the first node.

    Attributes
    ----------
    width
        Each cell's width.
    source
        The entry of log α that each of the boundary's rows takes, and then each cell.
    end_rows, end_offset, end_tie
        The boundary's rows, whose log weights are ``end_offset + end_tie`` times that entry.
    continuous, closed
        Whether this is the continuous prior or the grid's, and whether the curve is closed.
    """

    width: Floats
    source: Integers
    end_rows: Floats
    end_offset: Floats
    end_tie: Floats
    continuous: bool
    closed: bool = False

    def split(self, log_alpha: Any) -> tuple[Any, Any]:
        """Return the log weights of the cells and the boundary, for NumPy or PyTensor input."""
        taken, order = log_alpha[..., self.source], self.end_offset.shape[0]
        return taken[..., order:], self.end_offset + self.end_tie * taken[..., :order]

    def chain(self, log_alpha: Floats, node: Integers, value: Floats, log_sigma: Floats) -> Chain:
        """Add a stiffness and observations."""
        cells, ends = self.split(log_alpha)
        arrays = cells, self.width, self.end_rows, ends, node, value, log_sigma
        return Chain(*arrays, self.continuous, closed=self.closed)


def grid_layout(n_nodes: int, order: int, boundary: Boundary, end_scale: float) -> Layout:
    """Lay out the paper's prior, with precision Dᵀ diag(α) D on unit spacing."""
    # The last order - 1 cells lead to differences beyond the grid, which no datum sees.
    cell_source = np.minimum(np.arange(n_nodes - 1) + order, n_nodes - 1)
    if boundary == "pinned":
        rows = np.zeros((order, order))
        for j, k in zip(*np.tril_indices(order), strict=True):
            rows[j, k] = (-1) ** (j - k) * comb(order - 1 - k, j - k)
        end_source, ends = np.arange(order), (rows, np.zeros(order), np.ones(order))
    else:
        end_source, ends = np.zeros(order, int), _free_ends(order, boundary, n_nodes - 1, end_scale)
    return Layout(np.ones(n_nodes - 1), np.append(end_source, cell_source), *ends, continuous=False)


def continuous_layout(nodes: Floats, order: int, boundary: Boundary, end_scale: float) -> Layout:
    """Lay out the prior exp(-½ ∫ α (y⁽ᵖ⁾)² dx), with α constant between increasing ``nodes``."""
    span = nodes[-1] - nodes[0]
    if boundary == "pinned":
        # As on the grid, the curve leaves zero one (mean) spacing before the first node.
        spacing, k = span / (len(nodes) - 1), np.arange(order)
        loading = LEGENDRE[:order, k[::-1]] * np.sqrt(2 * k + 1)[:, None]
        root = np.linalg.cholesky(loading.T @ loading) * spacing ** (order - k - 0.5)[:, None]
        rows = np.ascontiguousarray(np.linalg.inv(root / np.diag(root)))
        ends = rows, -2 * np.log(np.diag(root)), np.ones(order)
    else:
        ends = _free_ends(order, boundary, span, end_scale)
    source = np.append(np.zeros(order, int), np.arange(1, len(nodes)))
    return Layout(np.diff(nodes), source, *ends, continuous=True)


def _free_ends(
    order: int, boundary: Boundary, span: float, end_scale: float
) -> tuple[Floats, Floats, Floats]:
    """Let each Taylor term at the first node reach ``end_scale`` over the span, or be flat."""
    sd = np.array([end_scale * factorial(i) / span**i for i in range(order)])
    offset = -2 * np.log(sd) if boundary == "wide" else np.full(order, -np.inf)
    return np.eye(order), offset, np.zeros(order)
