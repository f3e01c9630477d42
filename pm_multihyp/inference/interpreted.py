"""A PyTensor mode that runs on NumPy alone, for graphs that would not repay compiling."""

from functools import reduce
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile import Mode
from pytensor.graph import Apply, Op
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.tensor.elemwise import Elemwise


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


class _Direct(Op):
    """An elementwise Op as a bare call to NumPy. PyTensor's own checks take longer than that."""

    __props__ = ("function", "kind")

    def __init__(self, function: Any, kind: Any) -> None:
        self.function, self.kind = function, kind

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, inputs, [self.kind()])

    def perform(self, node: Apply, inputs: Any, outputs: list[list[Any]]) -> None:
        outputs[0][0] = np.asarray(self.function(*inputs), self.kind.dtype)


@node_rewriter([Elemwise])
def _call_directly(graph: Any, node: Any) -> list[Any] | None:
    """Leave those of other precisions, whose casting NumPy might do differently."""
    name, *counts = getattr(node.op.scalar_op, "nfunc_spec", None) or [""]
    if counts != [len(node.inputs), 1] or all(own.dtype != "float64" for own in node.inputs):
        return None
    function = resolve_name(name if "." in name else f"numpy.{name}")
    return [_Direct(function, node.out.type)(*node.inputs)]


# Fused Ops run one element at a time too, and the last two rewrites look for a BLAS to link to.
_LEFT_OUT = "fusion", "add_mul_fusion", "cxx_only", "c_blas", "local_usmm"
# Ours come after the rewrites that would undo them, and before those that work in place.
_OURS = (in2out(_vectorise), 48), (in2out(_call_directly), 49.4)
INTERPRETED = Mode("py", "fast_run").excluding(*_LEFT_OUT).register(*_OURS)
