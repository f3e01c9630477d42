"""The seam between PyTensor's graphs and Numba."""

import warnings
from typing import Any

from pytensor.compile import Mode
from pytensor.link.numba.dispatch.basic import (
    generate_fallback_impl,
    numba_funcify,
    register_funcify_default_op_cache_key,
)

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


def bare_function(function: Any) -> Any:
    """Return the Numba code inside a PyTensor function, for threads to run side by side.

    It has no shared workspace, checks nothing, and releases the interpreter's lock.
    """
    function.vm.jit_fn.targetoptions["nogil"] = True
    return function.vm.jit_fn
