"""The kernel as PyTensor Ops. Their first seven inputs are a `Chain`'s arrays."""

from collections.abc import Callable, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numba.extending import register_jitable
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op
from pytensor.tensor import TensorVariable
from pytensor.tensor.blockwise import Blockwise

from pm_multihyp.internals.graphs import compiles
from pm_multihyp.internals.jit import SOURCE_DIGEST, call, helper, linked
from pm_multihyp.kernel import ORDERS
from pm_multihyp.kernel.passes import specialise

_CHAIN = "(c),(c),(p,p),(p),(m),(m),(m)"
_LOG_ALPHA, _WIDTH, _END_ROWS, _END_LOG_WEIGHT, _NODE, _VALUE, _LOG_SIGMA, _FURTHER = range(8)


@register_jitable
def _plain(arrays: Any) -> Any:
    """Return the kernel's arrays for one side and no drifts."""
    cells, width, rows, ends, node, value, log_sigma = arrays[:7]
    return cells, width, rows, ends, node, value[None, :], log_sigma, ends[:0], rows[:0, :0]


class _KernelOp(Op):
    """An ``order`` of None is read from the inputs, so that one compiled graph serves them all."""

    __props__ = ("order", "continuous", "anchor")
    method: str

    def __init__(self, order: int | None, continuous: bool, anchor: int) -> None:
        self.order, self.continuous, self.anchor = order, continuous, anchor

    @classmethod
    def apply(cls, *inputs: Any, continuous: bool, anchor: int = 0) -> Any:
        """Call the Op on inputs that may have batch dimensions in front."""
        tensors = [
            pt.as_tensor(value).astype("int64" if position == _NODE else "float64")
            for position, value in enumerate(inputs)
        ]
        op = cls(tensors[_END_ROWS].type.shape[-1], continuous, anchor)
        core_ndim = [2 if i in (_END_ROWS, _FURTHER) else 1 for i in range(len(tensors))]
        is_batch = [tensor.ndim for tensor in tensors] != core_ndim
        return (Blockwise(op) if is_batch else op)(*tensors)

    @staticmethod
    def call(kernel: Callable[..., Any], anchor: int) -> Callable[..., Any]:
        """Given a function of the tuple of the kernel's arguments, return one of the inputs."""
        raise NotImplementedError

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: list[list[Any]]) -> None:
        """Call the kernel from Python."""
        function = specialise(self.method, len(inputs[_END_ROWS]), self.continuous, 0, 1)
        results = self.call(lambda arguments: call(function, *arguments), self.anchor)(*inputs)
        for output, result in zip(outputs, results if outputs[1:] else [results], strict=True):
            output[0] = result

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        """Mark the node indices as not differentiable."""
        return [[i != _NODE] * len(node.outputs) for i in range(len(node.inputs))]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        """Differentiate the first output, and refuse to differentiate the others."""
        results = [grad_not_implemented(self, i, tensor) for i, tensor in enumerate(inputs)]
        results[_NODE] = DisconnectedType()()
        if all(isinstance(cotangent.type, DisconnectedType) for cotangent in cotangents[1:]):
            for i, gradient in self.gradients(inputs, outputs, cotangents[0]).items():
                results[i] = gradient
        return results

    L_op = pullback

    def gradients(self, inputs: Any, outputs: Any, cotangent: Any) -> dict[int, Any]:
        """Return the cotangents of the differentiable inputs, by position."""
        return {}


class SplineEvidence(_KernelOp):
    """The log evidence, followed by its gradients, so that one sweep serves both."""

    method = "evidence"
    gufunc_signature = f"{_CHAIN}->(),(c),(p),(m),(m)"
    _DIFFERENTIABLE = (_LOG_ALPHA, _END_LOG_WEIGHT, _VALUE, _LOG_SIGMA)

    @staticmethod
    def call(kernel: Callable[..., Any], anchor: int) -> Callable[..., Any]:
        """Make the log evidence an array."""

        def evidence(*arrays: Any) -> Any:
            by = kernel((_plain(arrays), anchor))
            return np.array(by[0]), by[1], by[2], by[3][0], by[4]

        return evidence

    def make_node(self, *inputs: TensorVariable) -> Apply:
        """Give each gradient its input's type."""
        return Apply(
            self, inputs, [pt.dscalar(), *(inputs[i].type() for i in self._DIFFERENTIABLE)]
        )

    def infer_shape(self, *arguments: Any) -> list[Any]:
        """Give each gradient its input's shape."""
        return [(), *(arguments[-1][i] for i in self._DIFFERENTIABLE)]

    def gradients(self, inputs: Any, outputs: Any, cotangent: Any) -> dict[int, Any]:
        """Reuse the gradient outputs."""
        return {i: cotangent * by for i, by in zip(self._DIFFERENTIABLE, outputs[1:], strict=True)}


class SplineDraw(_KernelOp):
    """The states drawn from standard normals, which are the last input."""

    method = "draw"
    gufunc_signature = f"{_CHAIN},(n,p)->(n,p)"

    @staticmethod
    def call(kernel: Callable[..., Any], anchor: int) -> Callable[..., Any]:
        """Pass no shifts."""

        def draw(*arrays: Any) -> Any:
            return kernel((_plain(arrays), anchor, arrays[7], arrays[7][:0]))[0]

        return draw

    def make_node(self, *inputs: TensorVariable) -> Apply:
        """Give the states the normals' type."""
        return Apply(self, inputs, [inputs[_FURTHER].type()])

    def infer_shape(self, *arguments: Any) -> list[Any]:
        """Give the states the normals' shape."""
        return [arguments[-1][_FURTHER]]


class SplineSolve(_KernelOp):
    """`Chain.solve` at the shifts, which are the last input: the curve at the data, and the inputs.

    The curve's gradient takes one more solve, with its cotangent as the data's pull.
    """

    method = "draw"

    @staticmethod
    def call(kernel: Callable[..., Any], anchor: int) -> Callable[..., Any]:
        """Pass no normals."""

        def solve(*arrays: Any) -> Any:
            states, inputs = kernel((_plain(arrays), anchor, arrays[7][:0], arrays[7]))
            return states[:, 0][arrays[4]], inputs

        return solve

    def make_node(self, *inputs: TensorVariable) -> Apply:
        """Give the curve the values' type, and the inputs that of their shifts."""
        return Apply(self, inputs, [inputs[_VALUE].type(), pt.dmatrix()])

    def infer_shape(self, *arguments: Any) -> list[Any]:
        """Give the inputs one row a node."""
        shapes = arguments[-1]
        return [shapes[_VALUE], (shapes[_WIDTH][0] + 1, shapes[_END_ROWS][0])]

    def gradients(self, inputs: Any, outputs: Any, cotangent: Any) -> dict[int, Any]:
        """With λ the response to the cotangent, each gradient is a product with λ or its inputs."""
        (*spline, value, log_sigma, shifts), (curve, solved) = inputs, outputs
        weight = pt.exp(-2 * log_sigma)
        response, by_shifts = self(*spline, cotangent / weight, log_sigma, shifts[:0])
        by_log_weight = by_shifts * (shifts / 2 - solved)
        return {
            _LOG_ALPHA: by_log_weight[1:].sum(axis=1),
            _END_LOG_WEIGHT: by_log_weight[0],
            _VALUE: weight * response,
            _LOG_SIGMA: -2 * weight * response * (value - curve),
            _FURTHER: by_shifts,
        }


# PyTensor's disk cache does not see the kernel's source or this file, so they go into the key.
CACHE_KEY = int(sha256(SOURCE_DIGEST.encode() + Path(__file__).read_bytes()).hexdigest()[:12], 16)


@compiles(_KernelOp)
def _jit_kernel(op: _KernelOp, **_: Any) -> tuple[Any, int]:
    first, second, third, fourth = (
        linked(specialise(op.method, op.order or order, op.continuous, 0, 1)) for order in ORDERS
    )

    def any_order(arguments: Any) -> Any:
        order = len(arguments[0][_END_ROWS])
        if order <= 2:
            return first(arguments) if order == 1 else second(arguments)
        return third(arguments) if order == 3 else fourth(arguments)

    return helper(op.call(helper(any_order), op.anchor)), CACHE_KEY
