"""A start for the search in which α is loose at any narrow features that a fit has missed.

A stiff curve feels almost no pull to loosen at a feature much narrower than it can follow. So a
climb from one α can end without it, and leave it to be taken for noise.
"""

import numpy as np
from scipy import ndimage

from pm_multihyp.arrays import Point
from pm_multihyp.likelihoods.replicates import HeldOut
from pm_multihyp.model.nodes import local_spacing
from pm_multihyp.model.spec import Spec

# The sds of the bumps to look for, in nodes with data.
_WIDTHS = 1.2, 3.0, 8.0
# How many sds a bump must be beyond the largest that noise usually makes.
_MARGIN = 0.3
_LOG_SCALE, _RANGE_IN_STEPS = 2.0, 15.0


def loosened_at_bumps(spec: Spec, point: Point) -> Point | None:
    """Return the point with α loose wherever the residuals show a bump, or None if they do not."""
    if spec.spline.stiffness.hyperprior != "wander":
        return None
    chain, spline = spec.chain(point).gathered(), spec.spline
    value, noise, mean, variance = HeldOut.of(chain)
    residuals, x = (value - mean) / np.sqrt(variance), spline.nodes[chain.node]
    limit, loose = np.sqrt(2 * np.log(len(x))) + _MARGIN, np.full(len(x), np.inf)
    for width in _WIDTHS[::-1]:
        score = (
            ndimage.gaussian_filter1d(residuals, width, mode="constant")
            * (4 * np.pi * width**2) ** 0.25
        )
        near = ndimage.maximum_filter1d(np.abs(score) > limit, 2 * round(1.5 * width) + 1)
        if width == _WIDTHS[-1] or near.any():
            loose[near] = 2 * spline.order * np.log(0.6 * width)
    if np.isinf(loose).all():
        return None
    loose += (
        (2 * spline.order - 1) * np.log(local_spacing(x, x) if spline.continuous else 1)
        - np.log(noise)
        - spline.offset
    )
    u, touching = point["u"].copy(), spline.stiffness.psi[chain.node].tocoo()
    np.minimum.at(u, touching.col, np.where(touching.data > 0.1, loose[touching.row], np.inf))
    # Each step down or up gets the local scale that makes it cheapest.
    steps = np.abs(np.diff(u, prepend=u[0])) / np.exp(_LOG_SCALE) * np.sqrt(_RANGE_IN_STEPS / 2)
    log_range = np.log(_RANGE_IN_STEPS / len(u))
    return point | {
        "u": u,
        "local": np.sqrt(steps / 2) * (steps > 1),
        "log_scale": np.array(_LOG_SCALE),
        "log_range": np.array(log_range),
    }
