"""The Ops under JAX, for NumPyro and BlackJAX. They call back into the one kernel."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor
from pytensor.graph import Apply

from pm_multihyp.distributions.evaluated import Evaluated
from pm_multihyp.distributions.loops import Loop
from pm_multihyp.distributions.ops import SplineDraw, SplineEvidence, SplineSolve
from pm_multihyp.internals.graphs import UNCOMPILED, guarded, when_jax_is_used


def _on_host(function: Callable[..., Any], kinds: Any, *arguments: Any) -> Any:
    """Call a function of NumPy arrays, whose results have these shapes and types."""
    import jax

    def run(*arrays: Any) -> list[Any]:
        # A sampler backs away from an overflow by itself.
        with np.errstate(all="ignore"):
            return [np.asarray(own) for own in function(*map(np.array, arrays))]

    kinds = [jax.ShapeDtypeStruct(own.shape, own.dtype) for own in kinds]
    return jax.pure_callback(run, kinds, *arguments, vmap_method="sequential")


def _translate(op: Any, node: Apply, **_: Any) -> Callable[..., Any]:
    """Return the Op as a JAX function, whose gradient is that of the Op's own pullback."""
    import jax

    def perform(*inputs: Any) -> list[Any]:
        outputs: list[list[Any]] = [[None] for _ in node.outputs]
        op.perform(node, inputs, outputs)
        return [own for [own] in outputs]

    @jax.custom_vjp
    def function(*inputs: Any) -> list[Any]:
        # JAX needs the results' shapes in advance. They depend only on the inputs' shapes.
        harmless = (np.full(own.shape, own.dtype.kind == "f", own.dtype) for own in inputs)
        with np.errstate(all="ignore"):
            kinds = [np.asarray(own) for own in perform(*harmless)]
        return list(_on_host(perform, kinds, *inputs))

    def forward(*inputs: Any) -> tuple[list[Any], Any]:
        values = [own.value for own in inputs]
        wanted = dict.fromkeys(i for i, own in enumerate(inputs) if own.perturbed)
        return (outputs := function(*values)), (values, outputs, wanted)

    def backward(saved: Any, cotangents: list[Any]) -> tuple[Any, ...]:
        (inputs, outputs, wanted), zero = saved, jax.custom_derivatives.SymbolicZero
        given = {i: own for i, own in enumerate(cotangents) if not isinstance(own, zero)}
        pullback, kinds = _pullback(node, (*wanted,), (*given,)), [inputs[i] for i in wanted]
        found = _on_host(pullback, kinds, *inputs, *outputs, *given.values())
        return tuple(map(dict(zip(wanted, found, strict=True)).get, range(len(inputs))))

    function.defvjp(forward, backward, symbolic_zeros=True)

    def call(*inputs: Any) -> Any:
        pairs = zip(inputs, node.inputs, strict=True)
        outputs = function(*(jax.numpy.asarray(value, own.dtype) for value, own in pairs))
        return tuple(outputs) if outputs[1:] else outputs[0]

    return call


def _pullback(node: Apply, wanted: tuple[int, ...], given: tuple[int, ...]) -> Callable[..., Any]:
    """Return (*inputs, *outputs, *the given outputs' cotangents) → those of the wanted inputs."""
    inputs = [own.type() for own in node.inputs]
    outputs = node.op(*inputs, return_list=True)
    cotangents = {outputs[i]: outputs[i].type() for i in given}
    gradients = pytensor.grad(
        None, [inputs[i] for i in wanted], known_grads=cotangents, disconnected_inputs="ignore"
    )
    arguments = [*inputs, *outputs, *cotangents.values()]
    function = pytensor.function(arguments, gradients, UNCOMPILED, on_unused_input="ignore")
    return guarded(function)


when_jax_is_used([SplineEvidence, SplineDraw, SplineSolve, Loop, Evaluated], _translate)
