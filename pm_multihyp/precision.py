"""Build graphs in double precision, whatever PyTensor's ``floatX`` is."""

from collections.abc import Iterator
from contextlib import contextmanager

import pytensor

from pm_multihyp.internals.jit import compiling


@contextmanager
def double_precision() -> Iterator[None]:
    """Set ``floatX`` to float64 for a block, or for a function if used as its decorator."""
    # PyTensor's settings are shared by all threads. A second lock could deadlock with this one.
    with compiling(), pytensor.config.change_flags(floatX="float64"):
        yield
