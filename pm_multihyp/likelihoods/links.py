"""Links between the data's scale and the curve's."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from pm_multihyp.arrays import Floats
from pm_multihyp.quadrature import normal_nodes


class Link(NamedTuple):
    """``apply`` takes a mean within ``limits`` to the curve. ``slope`` is that of ``inverse``."""

    name: str
    limits: tuple[float, float]
    apply: Callable[[Any], Any]
    inverse: Callable[[Any], Any]
    slope: Callable[[Any], Any]


def _exp(curve: Floats) -> Floats:
    """Stay finite, even when squared, far beyond the data."""
    return np.exp(np.minimum(curve, 300.0))


IDENTITY = Link("identity", (-np.inf, np.inf), np.asarray, np.asarray, np.ones_like)
LOG = Link("log", (0, np.inf), partial(special.xlogy, 1), _exp, _exp)
LOGIT = Link(
    "logit", (0, 1), special.logit, special.expit, lambda f: special.expit(f) * special.expit(-f)
)


def averaged(link: Link, sd: float) -> Link:
    """Return the link whose inverse is the mean of this one's, over normal noise of this sd."""
    grid, (nodes, shares) = np.linspace(-20, 20, 2001), normal_nodes(61)
    # Beyond the grid, the noise only shifts the curve.
    shift = link.apply(shares @ link.inverse(grid + sd * nodes[:, None])) - grid
    stretch = 1 + np.gradient(shift, grid)

    def apply(mean: Any) -> Any:
        return (moved := link.apply(mean)) - np.interp(moved, grid + shift, shift)

    def inverse(curve: Any) -> Any:
        return link.inverse(curve + np.interp(curve, grid, shift))

    def slope(curve: Any) -> Any:
        return link.slope(curve + np.interp(curve, grid, shift)) * np.interp(curve, grid, stretch)

    return Link(link.name, link.limits, apply, inverse, slope)
