"""Build graphs in double precision, whatever PyTensor's ``floatX`` is."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock

import pytensor

# PyTensor's settings are shared by all threads.
_SETTINGS = RLock()


@contextmanager
def double_precision() -> Iterator[None]:
    """Set ``floatX`` to float64 for a block, or for a function if used as its decorator."""
    with _SETTINGS, pytensor.config.change_flags(floatX="float64"):
        yield
