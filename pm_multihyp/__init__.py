"""Curves whose smoothness varies along x: MacKay and Takeuchi's spline prior for PyMC."""

from importlib.metadata import version

import lazy_loader

# The public names are in __init__.pyi. Each loads on first use, which saves seconds.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = version("pm_multihyp")
