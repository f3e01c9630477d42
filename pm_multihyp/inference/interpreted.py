"""A PyTensor mode that runs on NumPy alone, for graphs that would not repay compiling."""

from typing import Any

import pytensor.tensor as pt
from pytensor.compile import Mode
from pytensor.graph.rewriting.basic import in2out, node_rewriter


@node_rewriter([pt.clip, pt.softplus])
def _vectorise(graph: Any, node: Any) -> list[Any]:
    """Replace two Ops that would otherwise run one element at a time."""
    x, *limits = node.inputs
    if limits:
        return [pt.minimum(pt.maximum(x, limits[0]), limits[1])]
    return [pt.maximum(x, 0) + pt.log1p(pt.exp(-abs(x)))]


# That comes after the rewrites that would undo it, and before those that work in place.
INTERPRETED = (
    Mode("py", "fast_run").excluding("fusion", "cxx_only").register((in2out(_vectorise), 48))
)
