"""Expectations under a normal distribution."""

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
