"""Expectations under a normal distribution, and other evenly spread points."""

import numpy as np
from scipy import special

from pm_multihyp.arrays import Floats

_REACH = 6.0


def normal_nodes(count: int = 25) -> tuple[Floats, Floats]:
    """Return standard normal values and their weights.

    They are evenly spaced, which is as exact as Gauss's rule for smooth functions and far better
    for kinks and steps.
    """
    nodes = np.linspace(-_REACH, _REACH, count)
    return nodes, special.softmax(-(nodes**2) / 2)


def evenly_mixed(shape: tuple[int, ...]) -> Floats:
    """Return multiples of the golden ratio modulo one, any run of which fills (0, 1) evenly."""
    return np.arange(np.prod(shape)).reshape(shape) * (5**0.5 - 1) / 2 % 1
