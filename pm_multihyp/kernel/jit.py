"""How the kernel's functions are compiled and cached."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import binding
from numba.core import cgutils
from numba.extending import intrinsic

from pm_multihyp.arrays import Floats

F = TypeVar("F", bound=Callable[..., Any])

SOURCE_DIGEST = sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).hexdigest()[:12]

# NumPy asks for huge pages from this many floats up.
_HUGE = 2**19
# Once it has freed a block of this size, glibc keeps smaller ones for reuse. Until then, each sweep
# of 100,000 nodes would spend half its time on fresh pages. This block's pages are never touched.
np.empty(4_000_000)

# No fast-math: the recurrences are stable only in the order they are written in.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True}


def step(function: F) -> F:
    """Compile a small step that is inlined into its caller."""
    return cast(F, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def compiled(function: F, variant: str = "", signature: Any = None, nogil: bool = True) -> F:
    """Compile a function and keep it on disk.

    Numba watches only the file a function is defined in, and tells closures apart by name, so
    the name is made to carry the digest of the whole kernel and the closure's ``variant``.
    """
    function.__qualname__ = f"{function.__name__}_{variant}_{SOURCE_DIGEST}"
    dispatcher = numba.njit(nogil=nogil, **_OPTIONS)(function)
    # With nowhere to write, each process compiles for itself.
    with suppress(RuntimeError):
        dispatcher.enable_caching()
    if signature is not None:
        dispatcher.compile(signature)
        dispatcher.disable_compile()
    return cast(F, dispatcher)


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call compiled code. Numba wraps an interrupt that lands as it returns in a SystemError."""
    try:
        return function(*arguments)
    except SystemError as error:
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        raise cause from None


def linked(function: Any) -> Any:
    """Return a way to call a function of one signature by address, from other compiled code.

    A plain call would copy the whole kernel into the caller, and optimise it all over again.
    """
    [built] = function.overloads.values()
    name, kinds, result = function.__qualname__, built.signature.args, built.signature.return_type
    binding.add_symbol(name, built.library.get_pointer_to_function(built.fndesc.llvm_func_name))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given, convention = (
            context.cast(builder, values[0], signature.args[0], packed),
            context.call_conv,
        )
        kind = convention.get_function_type(result, kinds)
        callee = cgutils.get_or_insert_function(builder.module, kind, name)
        arguments = cgutils.unpack_tuple(builder, given)
        status, value = convention.call_function(builder, callee, result, kinds, arguments)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return value

    packed = numba.types.Tuple(kinds)
    return intrinsic(lambda typing, arguments: (result(arguments), emit))


@partial(compiled, nogil=False)
def _from_numpy(size: int) -> Floats:
    with numba.objmode(flat="float64[::1]"):
        flat = np.empty(size)
    return flat


@step
def reserve(shape: tuple[int, ...]) -> Floats:
    """Return an uninitialised array. NumPy's large ones get huge pages, which halves a sweep."""
    size = 1
    for length in shape:
        size *= length
    flat = np.empty(size) if size < _HUGE else _from_numpy(size)
    return flat.reshape(shape)
