"""A PyTensor mode that runs on NumPy alone, for graphs that would not repay compiling."""

from functools import reduce
from typing import Any

import pytensor.tensor as pt
from pytensor.compile import Mode
from pytensor.graph.rewriting.basic import in2out, node_rewriter


@node_rewriter([pt.clip, pt.softplus, pt.add, pt.mul])
def _vectorise(graph: Any, node: Any) -> list[Any] | None:
    """Replace the Ops that would otherwise run one element at a time."""
    x, *others = node.inputs
    if node.op == pt.clip:
        return [pt.minimum(pt.maximum(x, others[0]), others[1])]
    if node.op == pt.softplus:
        return [pt.maximum(x, 0) + pt.log1p(pt.exp(-abs(x)))]
    widest_first = sorted(node.inputs, key=lambda value: value.dtype != node.out.dtype)
    return [reduce(node.op, widest_first)] if len(others) > 1 else None


# Fused Ops run one element at a time too, and the last two rewrites look for a BLAS to link to.
_LEFT_OUT = "fusion", "add_mul_fusion", "cxx_only", "c_blas", "local_usmm"
# Ours comes after the rewrites that would undo it, and before those that work in place.
INTERPRETED = Mode("py", "fast_run").excluding(*_LEFT_OUT).register((in2out(_vectorise), 48))
