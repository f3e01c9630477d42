"""Linear-time Gaussian computations for the spline, in NumPy and Numba. Knows nothing of PyMC."""

from pm_multihyp.kernel.chain import Chain, Evidence
from pm_multihyp.kernel.layout import Boundary, Layout, continuous_layout, grid_layout
from pm_multihyp.kernel.shape import ORDERS

__all__ = ["ORDERS", "Boundary", "Chain", "Evidence", "Layout", "continuous_layout", "grid_layout"]
