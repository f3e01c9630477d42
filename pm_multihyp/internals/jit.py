"""How the kernel's functions are compiled and cached."""

from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, cast

import numba
from llvmlite import binding
from numba.core import cgutils, event
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

_PACKAGE = Path(__file__).parents[1]
# No function that is kept on disk under the digest depends on these files.
_OUTSIDE_DIGEST = "callback", "chain", "columns", "graphs", "layout", "loop"
_SOURCES = sorted(
    path
    for folder in ("kernel", "internals")
    for path in _PACKAGE.glob(f"{folder}/*.py")
    if path.stem not in _OUTSIDE_DIGEST
)
SOURCE_DIGEST = sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]

# No fast-math: the recurrences are stable only in the order they are written in.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True}


def step[F: Callable[..., Any]](function: F) -> F:
    """Compile a small step that is inlined into its caller."""
    return cast(F, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def helper[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that only other compiled code calls."""
    return cast(F, numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)(function))


def compiled[F: Callable[..., Any]](
    function: F, variant: str = "", signature: Any = None, nogil: bool = True
) -> F:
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


def compiling() -> Any:
    """Return a context that keeps other threads from compiling, and counts as compile time."""
    return global_compiler_lock


def timing_compiles(record: Callable[[float], Any]) -> Any:
    """Return a context that, on leaving, records the seconds for which that lock was held."""
    return event.install_timer("numba:compiler_lock", record)


class _Listener(event.Listener):
    def __init__(self, tell: Callable[[bool], Any]) -> None:
        self._tell, self._depth = tell, 0

    def on_start(self, _: Any) -> None:
        self._depth += 1
        self._tell(True)

    def on_end(self, _: Any) -> None:
        self._depth -= 1
        self._tell(self._depth > 0)


def watching_compiles(tell: Callable[[bool], Any]) -> Any:
    """Return a context that tells whether Numba is compiling, whenever that may have changed."""
    return event.install_listener("numba:compile", _Listener(tell))
