"""The kernel as PyTensor Ops. Their first ten inputs are `Chain.arrays`."""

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
from pm_multihyp.kernel.chain import NO_COLUMNS, NO_RATES
from pm_multihyp.kernel.passes import specialise
from pm_multihyp.kernel.transition import LEGENDRE

_CHAIN = "(c),(c),(p,p),(p),(m),(m),(m),(d),(a,b),(j)"
_LOG_ALPHA, _WIDTH, _END_ROWS, _END_LOG_WEIGHT, _NODE, _VALUE, _LOG_SIGMA = range(7)
_LOG_RATE, _LOADING, _JUMP, _FURTHER = range(7, 11)

# What follows the first seven arrays of a chain that has no drifts and no jumps.
PLAIN = NO_RATES, NO_COLUMNS, NO_RATES


@register_jitable
def _one_side(arrays: Any) -> Any:
    """Return the kernel's arrays, in which the values are a matrix."""
    return arrays[:5] + (arrays[5][None, :],) + arrays[6:10]  # noqa: RUF005 (Numba cannot unpack)


class _KernelOp(Op):
    """An ``order`` of None is read from the inputs, so that one compiled graph serves them all."""

    __props__ = ("order", "continuous", "drifts", "anchor")
    method: str

    def __init__(self, order: int | None, continuous: bool, drifts: int, anchor: int) -> None:
        self.order, self.continuous, self.drifts, self.anchor = order, continuous, drifts, anchor

    @classmethod
    def apply(cls, *inputs: Any, continuous: bool, anchor: int = 0) -> Any:
        """Call the Op on inputs that may have batch dimensions in front."""
        tensors = [
            pt.as_tensor(value).astype("int64" if position == _NODE else "float64")
            for position, value in enumerate(inputs)
        ]
        order, drifts = (tensors[i].type.shape[-1] for i in (_END_ROWS, _LOG_RATE))
        op = cls(order, continuous, drifts, anchor)
        core_ndim = [2 if i in (_END_ROWS, _LOADING, _FURTHER) else 1 for i in range(len(tensors))]
        is_batch = [tensor.ndim for tensor in tensors] != core_ndim
        return (Blockwise(op) if is_batch else op)(*tensors)

    @staticmethod
    def call(kernel: Callable[..., Any], anchor: int) -> Callable[..., Any]:
        """Given a function of the tuple of the kernel's arguments, return one of the inputs."""
        raise NotImplementedError

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: list[list[Any]]) -> None:
        """Call the kernel from Python."""
        function = specialise(self.method, len(inputs[_END_ROWS]), self.continuous, self.drifts, 1)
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

    def gradients(self, inputs: Any, outputs: Any, cotangent: Any) -> dict[int, Any]:
        """Return the cotangents of the differentiable inputs, by position."""
        return {}


class SplineEvidence(_KernelOp):
    """The log evidence, followed by its gradients, so that one sweep serves both."""

    method = "evidence"
    gufunc_signature = f"{_CHAIN}->(),(c),(p),(m),(m),(d),(a,b)"
    _DIFFERENTIABLE = (_LOG_ALPHA, _END_LOG_WEIGHT, _VALUE, _LOG_SIGMA, _LOG_RATE, _LOADING)

    @staticmethod
    def call(kernel: Callable[..., Any], anchor: int) -> Callable[..., Any]:
        """Make the log evidence an array."""

        def evidence(*arrays: Any) -> Any:
            by = kernel((_one_side(arrays), anchor))
            return np.array(by[0]), by[1], by[2], by[3][0], by[4], by[5], by[6]

        return evidence

    def make_node(self, *inputs: TensorVariable) -> Apply:
        """Give each gradient its input's type."""
        return Apply(
            self, inputs, [pt.dscalar(), *(inputs[i].type() for i in self._DIFFERENTIABLE)]
        )

    def infer_shape(self, node: Apply, shapes: Any) -> list[Any]:
        """Give each gradient its input's shape."""
        return [(), *(shapes[i] for i in self._DIFFERENTIABLE)]

    def gradients(self, inputs: Any, outputs: Any, cotangent: Any) -> dict[int, Any]:
        """Reuse the gradient outputs."""
        return {i: cotangent * by for i, by in zip(self._DIFFERENTIABLE, outputs[1:], strict=True)}


class SplineDraw(_KernelOp):
    """The states drawn from standard normals, which are the last input."""

    method = "draw"
    gufunc_signature = f"{_CHAIN},(n,s)->(n,s)"

    @staticmethod
    def call(kernel: Callable[..., Any], anchor: int) -> Callable[..., Any]:
        """Pass no shifts."""

        def draw(*arrays: Any) -> Any:
            return kernel((_one_side(arrays), anchor, arrays[10], arrays[10][:0]))[0]

        return draw

    def make_node(self, *inputs: TensorVariable) -> Apply:
        """Give the states the normals' type."""
        return Apply(self, inputs, [inputs[_FURTHER].type()])

    def infer_shape(self, node: Apply, shapes: Any) -> list[Any]:
        """Give the states the normals' shape."""
        return [shapes[_FURTHER]]


class SplineSolve(_KernelOp):
    """`Chain.solve` at the shifts, which are the last input.

    The outputs are the signal at the data, the inputs, the states, and the node from which the
    inputs lead outward. The signal's gradient takes one more solve, with its cotangent as the
    data's pull.
    """

    method = "draw"

    @staticmethod
    def call(kernel: Callable[..., Any], anchor: int) -> Callable[..., Any]:
        """Pass no normals."""

        def solve(*arrays: Any) -> Any:
            states, inputs, middle = kernel((_one_side(arrays), anchor, arrays[10][:0], arrays[10]))
            signal, order = states[:, 0], len(arrays[2])
            for drift in range(len(arrays[7])):
                signal = signal + arrays[8][:, drift] * states[:, order + drift]
            return signal[arrays[4]], inputs, states, np.array(middle)

        return solve

    def make_node(self, *inputs: TensorVariable) -> Apply:
        """Give the signal the values' type."""
        outputs = [inputs[_VALUE].type(), pt.dmatrix(), pt.dmatrix(), pt.lscalar()]
        return Apply(self, inputs, outputs)

    def infer_shape(self, node: Apply, shapes: Any) -> list[Any]:
        """Give the inputs and the states one row a node."""
        by_node = shapes[_WIDTH][0] + 1, shapes[_END_ROWS][0] + self.drifts
        return [shapes[_VALUE], by_node, by_node, ()]

    def gradients(self, inputs: Any, outputs: Any, cotangent: Any) -> dict[int, Any]:
        """With λ the response to the cotangent, each gradient is a product with λ or its inputs."""
        *chain, shifts = inputs
        value, (signal, solved, states, middle) = chain[_VALUE], outputs
        weight, order = pt.exp(-2 * chain[_LOG_SIGMA]), chain[_END_ROWS].shape[0]
        chain[_VALUE] = cotangent / weight
        response, by_shifts, responding, _ = self(*chain, shifts[:0])
        by_log_weight = by_shifts * (shifts / 2 - solved)
        by_log_alpha = by_log_weight[1:, :order].sum(axis=1)
        if chain[_JUMP].type.shape != (0,):
            by_log_alpha -= by_log_weight[1:, order - 1] * _share_of_jump(chain)
        found = {
            _LOG_ALPHA: by_log_alpha,
            _END_LOG_WEIGHT: by_log_weight[0, :order],
            _VALUE: weight * response,
            _LOG_SIGMA: -2 * weight * response * (value - signal),
            _FURTHER: by_shifts,
        }
        if self.drifts:
            node, drift, its_response = chain[_NODE], states[:, order:], responding[:, order:]
            by_loading = (cotangent - weight * response)[:, None] * drift[node]
            by_loading += (weight * (value - signal))[:, None] * its_response[node]
            found[_LOADING] = pt.zeros_like(drift)[node].inc(by_loading)
            decay = chain[_WIDTH][:, None] * pt.exp(chain[_LOG_RATE])
            carry, variance = pt.exp(-decay), -pt.expm1(-2 * decay)
            inner = (cells := pt.arange(decay.shape[0])) + (cells < middle)
            through_mean = by_shifts[1:, order:] * drift[inner]
            through_mean += (solved - shifts)[1:, order:] * its_response[inner]
            by_carry = through_mean * pt.sqrt(variance) + 2 * carry * by_log_weight[1:, order:]
            found[_LOG_RATE] = -(by_carry * carry * decay / variance).sum(axis=0)
        return found


def _share_of_jump(chain: Sequence[Any]) -> Any:
    """Return the jump's share of the variance of each cell's last input."""
    order, jump = chain[_END_ROWS].shape[0], chain[_JUMP]
    loading = pt.as_tensor(LEGENDRE.diagonal().copy())[order - 1]
    own = (2 * order - 1) * loading**2 * chain[_WIDTH] ** (2 * order - 1)
    return jump / (jump + own * pt.exp(-chain[_LOG_ALPHA]))


# PyTensor's disk cache does not see the kernel's source or this file, so they go into the key.
CACHE_KEY = int(sha256(SOURCE_DIGEST.encode() + Path(__file__).read_bytes()).hexdigest()[:12], 16)


@compiles(_KernelOp)
def _jit_kernel(op: _KernelOp, **_: Any) -> tuple[Any, int]:
    first, second, third, fourth = (
        linked(specialise(op.method, op.order or order, op.continuous, op.drifts, 1))
        for order in ORDERS
    )

    def any_order(arguments: Any) -> Any:
        order = len(arguments[0][_END_ROWS])
        if order <= 2:
            return first(arguments) if order == 1 else second(arguments)
        return third(arguments) if order == 3 else fourth(arguments)

    return helper(op.call(helper(any_order), op.anchor)), CACHE_KEY
