"""The kernel as PyTensor Ops. Their first seven inputs are a `Chain`'s arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import register_funcify_default_op_cache_key
from pytensor.tensor import TensorVariable
from pytensor.tensor.blockwise import Blockwise

from pm_multihyp.kernel import ORDERS, SOURCE_DIGEST, specialise

_CHAIN = "(c),(c),(p,p),(p),(m),(m),(m)"
_LOG_ALPHA, _WIDTH, _END_ROWS, _END_LOG_WEIGHT, _NODE, _VALUE, _LOG_SIGMA, _NORMALS = range(8)


class _KernelOp(Op):
    """An ``order`` of None is read from the inputs, so that one compiled graph serves them all."""

    __props__ = ("order", "continuous")
    method: str

    def __init__(self, order: int | None, continuous: bool) -> None:
        self.order, self.continuous = order, continuous

    @classmethod
    def apply(cls, *inputs: Any, continuous: bool) -> Any:
        """Call the Op on inputs that may have batch dimensions in front."""
        tensors = [
            pt.as_tensor(value).astype("int64" if position == _NODE else "float64")
            for position, value in enumerate(inputs)
        ]
        op = cls(tensors[_END_ROWS].type.shape[-1], continuous)
        core_ndim = [2 if i in (_END_ROWS, _NORMALS) else 1 for i in range(len(tensors))]
        is_batch = [tensor.ndim for tensor in tensors] != core_ndim
        return (Blockwise(op) if is_batch else op)(*tensors)

    def run(self, inputs: Sequence[Any]) -> Any:
        """Call the kernel from Python."""
        arrays = tuple(np.require(array, requirements=["C", "W"]) for array in inputs)
        function = specialise(self.method, len(arrays[_END_ROWS]), self.continuous)
        return function(arrays[:_NORMALS], 0, *arrays[_NORMALS:])

    def jitted(self) -> Callable[..., Any]:
        """Return the kernel as a Numba function of the chain's arrays and the further inputs."""
        if self.order is not None:
            return specialise(self.method, self.order, self.continuous)
        first, second, third, fourth = (
            specialise(self.method, order, self.continuous) for order in ORDERS
        )

        def any_order(*arguments: Any) -> Any:
            order = len(arguments[0][_END_ROWS])
            if order <= 2:
                return first(*arguments) if order == 1 else second(*arguments)
            return third(*arguments) if order == 3 else fourth(*arguments)

        return numba.njit(any_order)


class SplineEvidence(_KernelOp):
    """The log evidence, followed by its gradients, so that one sweep serves both."""

    method = "evidence"
    gufunc_signature = f"{_CHAIN}->(),(c),(p),(m),(m)"
    _DIFFERENTIABLE = (_LOG_ALPHA, _END_LOG_WEIGHT, _VALUE, _LOG_SIGMA)

    def make_node(self, *inputs: TensorVariable) -> Apply:
        """Give each gradient its input's type."""
        return Apply(
            self, inputs, [pt.dscalar(), *(inputs[i].type() for i in self._DIFFERENTIABLE)]
        )

    def infer_shape(self, *arguments: Any) -> list[Any]:
        """Give each gradient its input's shape."""
        return [(), *(arguments[-1][i] for i in self._DIFFERENTIABLE)]

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: list[list[Any]]) -> None:
        """Run the kernel."""
        for output, result in zip(outputs, self.run(inputs), strict=True):
            output[0] = np.asarray(result)

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        """Mark the node indices as not differentiable."""
        return [[i != _NODE] * len(node.outputs) for i in range(len(node.inputs))]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        """Reuse the gradient outputs, and refuse to differentiate those in turn."""
        results = [grad_not_implemented(self, i, tensor) for i, tensor in enumerate(inputs)]
        results[_NODE] = DisconnectedType()()
        if all(isinstance(cotangent.type, DisconnectedType) for cotangent in cotangents[1:]):
            for i, gradient in zip(self._DIFFERENTIABLE, outputs[1:], strict=True):
                results[i] = cotangents[0] * gradient
        return results

    L_op = pullback


class SplineDraw(_KernelOp):
    """The states drawn from standard normals, which are the last input."""

    method = "draw"
    gufunc_signature = f"{_CHAIN},(n,p)->(n,p)"

    def make_node(self, *inputs: TensorVariable) -> Apply:
        """Give the states the normals' type."""
        return Apply(self, inputs, [inputs[_NORMALS].type()])

    def infer_shape(self, *arguments: Any) -> list[Any]:
        """Give the states the normals' shape."""
        return [arguments[-1][_NORMALS]]

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: list[list[Any]]) -> None:
        """Run the kernel."""
        outputs[0][0] = self.run(inputs)


# PyTensor's disk cache does not see the kernel's source, so its digest goes into the key.
CACHE_KEY = int(SOURCE_DIGEST, 16)


@register_funcify_default_op_cache_key(SplineEvidence)
def _jit_evidence(op: SplineEvidence, **_: Any) -> tuple[Any, int]:
    kernel = op.jitted()

    def evidence(*arrays: Any) -> Any:
        log_evidence, by_log_alpha, by_end, by_value, by_log_sigma = kernel(arrays, 0)
        return np.array(log_evidence), by_log_alpha, by_end, by_value, by_log_sigma

    return numba.njit(evidence, no_cpython_wrapper=True), CACHE_KEY


@register_funcify_default_op_cache_key(SplineDraw)
def _jit_draw(op: SplineDraw, **_: Any) -> tuple[Any, int]:
    kernel = op.jitted()

    def draw(*arrays: Any) -> Any:
        return kernel(arrays[:_NORMALS], 0, arrays[_NORMALS])

    return numba.njit(draw, no_cpython_wrapper=True), CACHE_KEY
