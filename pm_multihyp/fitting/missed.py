"""Starts for the search at which α is loose enough for bumps or cycles that a fit has missed.

A stiff curve feels almost no pull to loosen at a feature much quicker than it can follow. So a
climb from one α can end without the feature, and leave it to be taken for noise.
"""

from typing import Any

import numpy as np
from scipy import ndimage

from pm_multihyp.arrays import Floats, Point
from pm_multihyp.fitting.candidate import Candidate
from pm_multihyp.kernel import Chain
from pm_multihyp.likelihoods.replicates import HeldOut
from pm_multihyp.model.cycles import Cycle
from pm_multihyp.model.nodes import local_spacing
from pm_multihyp.model.spec import Spec

# The sds of the bumps to look for, in nodes with data, and how far beyond the largest that noise
# usually makes one must be, in sds.
_WIDTHS, _MARGIN = (8.0, 3.0, 1.2), 0.3
# The hyperprior's scale and range at the start for bumps, which make a narrow dip in α cheap.
_LOG_SCALE, _RANGE_IN_STEPS = 2.0, 15.0


def starts_for_missed(one: Candidate) -> list[Point]:
    """Return a start for the residuals' bumps, if they have any, and one for their cycle."""
    spec, point = one.spec, one.point
    if spec.spline.stiffness.hyperprior != "wander":
        return []
    chain = spec.chain(point).gathered()
    starts = (
        _for_bumps(spec, point, chain),
        one.cycle_left and _for_cycle(spec, point, chain, one.cycle_left),
    )
    return [point | start for start in starts if start]


def bump_lengths(spec: Spec, chain: Chain, places: int) -> Floats:
    """Return for each reading the smoothing length, in nodes, that a bump in the residuals needs.

    It is infinite where there is none that noise at so many ``places`` would not make.
    """
    value, _, mean, variance = HeldOut.of(chain)
    residuals, limit = (value - mean) / np.sqrt(variance), np.sqrt(2 * np.log(places)) + _MARGIN
    lengths = np.full(len(value), np.inf)
    for width in _WIDTHS:
        smoothed = ndimage.gaussian_filter1d(residuals, width, mode="constant")
        sds = np.abs(smoothed) * (4 * np.pi * width**2) ** 0.25
        sds = ndimage.maximum_filter1d(sds, 2 * round(1.5 * width) + 1)
        # A taller bump needs a looser α, in proportion to its height squared.
        lengths[sds > limit] = 0.6 * width * (limit / sds[sds > limit]) ** (1 / spec.spline.order)
    return lengths


def _for_bumps(spec: Spec, point: Point, chain: Chain) -> Point:
    if np.isinf(lengths := bump_lengths(spec, chain, len(chain.node))).all():
        return {}
    u = _loosened(spec, point["u"], chain, lengths)
    # Each step down or up gets the local scale that makes it cheapest.
    steps = np.abs(np.diff(u, prepend=u[0])) / np.exp(_LOG_SCALE) * np.sqrt(_RANGE_IN_STEPS / 2)
    scalars = {"log_scale": np.array(_LOG_SCALE), "log_range": np.log(_RANGE_IN_STEPS / len(u))}
    return scalars | {"u": u, "local": np.sqrt(steps / 2) * (steps > 1)}


def _for_cycle(spec: Spec, point: Point, chain: Chain, cycle: Cycle) -> Point:
    quieter = np.log(max(1 - cycle.share, 1e-4)) / 2
    chain = chain._replace(log_sigma=chain.log_sigma + quieter)
    u = _loosened(spec, point["u"], chain, np.full(len(chain.node), cycle.nodes / 9))
    noise: Point = {
        name: point[name] + quieter for name in ("noise_level", "noise_u") if name in point
    }
    return noise | {"u": u, "level": np.array(u.mean()), "local": 0 * u, "log_scale": np.zeros(())}


def _loosened(spec: Spec, u: Floats, chain: Chain, lengths: Any) -> Floats:
    """Lower the coefficients until the curve is smoothed over at most so many nodes about each."""
    spline, x = spec.spline, spec.spline.nodes[chain.node]
    spacing = local_spacing(x, x) if spline.continuous else 1.0
    log_alpha = 2 * spline.order * np.log(lengths * spacing) - np.log(spacing) - 2 * chain.log_sigma
    touching, u = spline.stiffness.psi[chain.node].tocoo(), u.copy()
    wanted = np.where(touching.data > 0.1, log_alpha[touching.row] - spline.offset, np.inf)
    np.minimum.at(u, touching.col, wanted)
    return u
