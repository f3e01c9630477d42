"""The seam between PyTensor's graphs and Numba."""

import warnings
from collections.abc import Callable
from threading import Lock
from typing import Any

import numpy as np
from pytensor.compile import Mode, optdb
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.link.numba.dispatch.basic import (
    generate_fallback_impl,
    numba_funcify,
    register_funcify_default_op_cache_key,
)
from pytensor.tensor.blockwise import Blockwise

# For graphs that run once.
UNCOMPILED = Mode("py", "fast_compile")
# Decorates a function from an Op to its Numba function and a key for PyTensor's disk cache.
compiles = register_funcify_default_op_cache_key


def runs_in_python(op_type: type) -> None:
    """Let compiled graphs call an Op's ``perform``, without PyTensor's warning that it is slow."""

    @numba_funcify.register(op_type)
    def fall_back(op: Any, node: Any, **_: Any) -> Any:
        with warnings.catch_warnings(action="ignore"):
            return generate_fallback_impl(op, node)


def when_jax_is_used(op_types: list[type], translate: Callable[..., Any]) -> None:
    """Register a function from these Ops to JAX, once a graph that has one is rewritten for JAX.

    To do so at once would import JAX, which is optional and takes seconds.
    """

    @node_rewriter([*op_types, Blockwise])
    def register(graph: Any, node: Any) -> None:
        from pytensor.link.jax.dispatch import jax_funcify

        for op_type in op_types:
            jax_funcify.register(op_type)(translate)

    optdb.register("pm_multihyp_in_jax", in2out(register), "jax", position=100)


def bare_function(function: Any) -> Any:
    """Return the Numba code inside a PyTensor function, for threads to run side by side.

    It has no shared workspace, checks nothing, and releases the interpreter's lock.
    """
    function.vm.jit_fn.targetoptions["nogil"] = True
    return function.vm.jit_fn


def guarded(function: Any) -> Callable[..., Any]:
    """Let threads share a function that has one workspace.

    It may also overflow on a wild step, from which optimisers and samplers back away by themselves.
    """
    lock = Lock()

    def run(*arguments: Any) -> Any:
        with lock, np.errstate(all="ignore"):
            return function(*arguments)

    return run
