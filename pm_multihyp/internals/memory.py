"""Allocate the kernel's large arrays without paying for fresh pages on every sweep."""

from functools import partial

import numba
import numpy as np

from pm_multihyp.arrays import Floats
from pm_multihyp.internals.jit import compiled, step

# NumPy asks for huge pages from this many floats up.
_HUGE = 2**19
# Once it has freed a block of this size, glibc keeps smaller ones for reuse. Until then, each sweep
# of 100,000 nodes would spend half its time on fresh pages. This block's pages are never touched.
np.empty(4_000_000)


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
