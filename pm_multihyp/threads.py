"""Keep BLAS to one thread: the matrices here are small, and idle threads would spin."""

from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)


def one_thread() -> Any:
    """Return a context in which BLAS uses one thread. Leaving it restores the limit before."""
    return _controller().limit(limits=1)
