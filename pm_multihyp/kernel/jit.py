"""How the kernel's functions are compiled and cached."""

from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

SOURCE_DIGEST = sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).hexdigest()[:12]

# No fast-math: the recurrences are stable only in the order they are written in.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True}


def step(function: F) -> F:
    """Compile a small step that is inlined into its caller."""
    return cast(F, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def compiled(function: F, variant: str = "") -> F:
    """Compile a function and keep it on disk.

    Numba watches only the file a function is defined in, and tells closures apart by name, so
    the name is made to carry the digest of the whole kernel and the closure's ``variant``.
    """
    function.__qualname__ = f"{function.__name__}_{variant}_{SOURCE_DIGEST}"
    return cast(F, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))
