"""The loops of `kernel.vectors` as differentiable PyTensor Ops."""

from collections.abc import Sequence
from typing import Any

import pytensor.tensor as pt
from pytensor.gradient import grad_not_implemented
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import register_funcify_default_op_cache_key
from pytensor.tensor import TensorVariable

from pm_multihyp.distributions.ops import CACHE_KEY
from pm_multihyp.kernel import vectors


def previous(vector: TensorVariable) -> TensorVariable:
    """Move each entry one place later, starting from zero."""
    return pt.concatenate([pt.zeros(1), vector[:-1]])


class VectorLoop(Op):
    """The function of that name in `kernel.vectors`."""

    __props__ = ("loop",)

    def __init__(self, loop: str) -> None:
        self.loop = loop

    def make_node(self, *inputs: Any) -> Apply:
        """Give the result the last input's type."""
        tensors = [pt.as_tensor(value) for value in inputs]
        return Apply(self, tensors, [tensors[-1].type()])

    def infer_shape(self, *arguments: Any) -> list[Any]:
        """Give the result the last input's shape."""
        return [arguments[-1][-1]]

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: list[list[Any]]) -> None:
        """Run the loop."""
        outputs[0][0] = getattr(vectors, self.loop)(*inputs)

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        """Each loop's adjoint is another of the loops."""
        [result], [cotangent] = outputs, cotangents
        match self.loop, inputs:
            case "recur_forward", [gain, _]:
                total = recur_backward(gain, cotangent)
                return [total * previous(result), total]
            case "recur_backward", [gain, _]:
                total = recur_forward(gain, cotangent)
                return [previous(total) * result, total]
            case "gather_precision", [decay, variance, _]:
                shrink = 1 / (1 + variance * result)
                total = recur_forward(decay * shrink**2, cotangent)
                by_decay = previous(total) * result * shrink
                return [by_decay, -by_decay * decay * result * shrink, total]
        entries, rows, columns, vector, _ = inputs
        fixed = [grad_not_implemented(self, i, inputs[i]) for i in range(3)]
        by_vector = add_product(entries, columns, rows, cotangent, pt.zeros_like(vector))
        return [*fixed, by_vector, cotangent]

    L_op = pullback


recur_forward = VectorLoop("recur_forward")
recur_backward = VectorLoop("recur_backward")
gather_precision = VectorLoop("gather_precision")
add_product = VectorLoop("add_product")


@register_funcify_default_op_cache_key(VectorLoop)
def _jit_loop(op: VectorLoop, **_: Any) -> tuple[Any, int]:
    return getattr(vectors, op.loop), CACHE_KEY
