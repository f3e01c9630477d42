"""Linear-time Gaussian computations for the spline, in NumPy and Numba. Knows nothing of PyMC."""

from pm_multihyp.kernel.chain import Chain, Evidence, specialise
from pm_multihyp.kernel.jit import SOURCE_DIGEST, call, linked
from pm_multihyp.kernel.layout import Boundary, Layout, continuous_layout, grid_layout
from pm_multihyp.kernel.transition import ORDERS

__all__ = [
    "ORDERS",
    "SOURCE_DIGEST",
    "Boundary",
    "Chain",
    "Evidence",
    "Layout",
    "call",
    "continuous_layout",
    "grid_layout",
    "linked",
    "specialise",
]
