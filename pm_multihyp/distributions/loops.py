"""The loops of `kernel.coefficients` as differentiable PyTensor Ops."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op

from pm_multihyp.distributions.ops import CACHE_KEY
from pm_multihyp.internals.graphs import compiles
from pm_multihyp.internals.jit import call, helper
from pm_multihyp.kernel import coefficients


class Loop(Op):
    """The function of that name, whose outputs have these numbers of dimensions.

    Its adjoint gives the cotangents of the first ``differentiable`` inputs. An output with two
    dimensions is working space for the adjoint.
    """

    __props__ = ("loop", "ndims", "differentiable")

    def __init__(self, loop: str, ndims: tuple[int, ...], differentiable: int = 0) -> None:
        self.loop, self.ndims, self.differentiable = loop, ndims, differentiable

    def make_node(self, *inputs: Any) -> Apply:
        """Return floats."""
        outputs = [pt.tensor(dtype="float64", shape=(None,) * ndim) for ndim in self.ndims]
        return Apply(self, [pt.as_tensor(value) for value in inputs], outputs)

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: list[list[Any]]) -> None:
        """Run the loop."""
        results = call(getattr(coefficients, self.loop), *map(np.asarray, inputs))
        for output, result in zip(outputs, results, strict=True):
            output[0] = result

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        """Run the adjoint."""
        results = [grad_not_implemented(self, i, tensor) for i, tensor in enumerate(inputs)]
        if self.differentiable:
            given = [
                pt.zeros_like(output) if isinstance(by.type, DisconnectedType) else by
                for output, by in zip(outputs, cotangents, strict=True)
                if output.ndim < 2
            ]
            ndims = tuple(tensor.ndim for tensor in inputs[: self.differentiable])
            adjoint = Loop(f"{self.loop}_adjoint", ndims)
            results[: len(ndims)] = adjoint(*inputs, *outputs, *given, return_list=True)
        return results


wander_logp = Loop("wander_logp", (0,), 4)
colour = Loop("colour", (1, 0, 2), 4)
whiten = Loop("whiten", (1,))
expand = Loop("expand", (1,), 1)


@compiles(Loop)
def _jit_loop(op: Loop, **_: Any) -> tuple[Any, int]:
    loop = getattr(coefficients, op.loop)

    def only_output(*inputs: Any) -> Any:
        return loop(*inputs)[0]

    return loop if op.ndims[1:] else helper(only_output), CACHE_KEY
