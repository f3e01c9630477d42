"""Random numbers that are independent between fits, even when their seeds are the same."""

from typing import Any
from zlib import crc32

import numpy as np

from pm_multihyp.arrays import Floats


def separate_seeds(random_seed: Any, count: int) -> list[int]:
    """Return one seed for each of so many tasks."""
    return list(map(int, np.random.default_rng(random_seed).integers(2**63, size=count)))


def generator_for(data: Floats, random_seed: Any) -> np.random.Generator:
    """Return a generator that depends on the data too.

    Draws from two fits are often subtracted. If they shared their normals, most of the
    difference's spread would cancel.
    """
    return np.random.default_rng([*separate_seeds(random_seed, 1), crc32(data.tobytes())])
