"""A log density that NumPy computes together with its gradient, as a PyTensor Op."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op
from pytensor.tensor.type import discrete_dtypes

from pm_multihyp.internals.graphs import runs_in_python


class Evaluated(Op):
    """The log density, followed by its gradient for the input at each ``differentiable`` place."""

    differentiable: tuple[int, ...]

    def evaluate(self, *inputs: Any) -> Sequence[Any]:
        """Return the outputs."""
        raise NotImplementedError

    def make_node(self, *inputs: Any) -> Apply:
        """Compute in double precision, and give each gradient its input's type."""
        given = map(pt.as_tensor, inputs)
        tensors = [
            own.astype("int64" if own.dtype in discrete_dtypes else "float64") for own in given
        ]
        gradients = (tensors[i].type() for i in self.differentiable)
        return Apply(self, tensors, [pt.dscalar(), *gradients])

    def infer_shape(self, node: Apply, shapes: Any) -> list[Any]:
        """Give each gradient its input's shape."""
        return [(), *(shapes[i] for i in self.differentiable)]

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: list[list[Any]]) -> None:
        """Store the outputs as arrays."""
        for output, result in zip(outputs, self.evaluate(*inputs), strict=True):
            output[0] = np.asarray(result, order="C")

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        """Mark the other inputs as having no gradient."""
        return [[i in self.differentiable] * len(node.outputs) for i in range(len(node.inputs))]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        """Reuse the gradient outputs, and refuse to differentiate those in turn."""
        results = [DisconnectedType()() for _ in inputs]
        first_only = all(isinstance(by.type, DisconnectedType) for by in cotangents[1:])
        for i, by in zip(self.differentiable, outputs[1:], strict=True):
            results[i] = cotangents[0] * by if first_only else grad_not_implemented(self, i, by)
        return results


runs_in_python(Evaluated)
