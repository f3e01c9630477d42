"""Starts for the search at which α is loose enough for bumps or cycles that a fit has missed.

A stiff curve feels almost no pull to loosen at a feature much quicker than it can follow. So a
climb from one α can end without the feature, and leave it to be taken for noise.
"""

from typing import Any

import numpy as np
from scipy import ndimage

from pm_multihyp.arrays import Floats, Point
from pm_multihyp.kernel import Chain
from pm_multihyp.likelihoods.replicates import HeldOut
from pm_multihyp.model.nodes import local_spacing
from pm_multihyp.model.odds import noise_of
from pm_multihyp.model.spec import Spec

# The sds of the bumps to look for, in nodes with data, and how far beyond the largest that noise
# usually makes one must be, in sds.
_WIDTHS, _MARGIN = (8.0, 3.0, 1.2), 0.3
# The hyperprior's scale and range at the start for bumps, which make a narrow dip in α cheap.
_LOG_SCALE, _RANGE_IN_STEPS = 2.0, 15.0
# A cycle stands so far above the spectrum beside it, for each log of the number of frequencies.
_LINE = 3.0
# Under so many nodes a period, a curve would only be joining the dots.
_LEAST_PERIOD = 4


def starts_for_missed(spec: Spec, point: Point) -> list[Point]:
    """Return a start for the residuals' bumps, if they have any, and one for their cycle."""
    if spec.spline.stiffness.hyperprior != "wander":
        return []
    chain = spec.chain(point).gathered()
    starts = _for_bumps(spec, point, chain), _for_cycle(spec, point, chain)
    return [point | start for start in starts if start]


def leaves_cycle(spec: Spec, point: Point) -> bool:
    """Whether the data have a regular cycle that is not in the curve."""
    return _cycle(spec, spec.chain(point).gathered())[1] > 0


def _for_bumps(spec: Spec, point: Point, chain: Chain) -> Point:
    value, _, mean, variance = HeldOut.of(chain)
    residuals, limit = (value - mean) / np.sqrt(variance), np.sqrt(2 * np.log(len(value))) + _MARGIN
    lengths = np.full(len(value), np.inf)
    for width in _WIDTHS:
        smoothed = ndimage.gaussian_filter1d(residuals, width, mode="constant")
        sds = np.abs(smoothed) * (4 * np.pi * width**2) ** 0.25
        sds = ndimage.maximum_filter1d(sds, 2 * round(1.5 * width) + 1)
        # A taller bump needs a looser α, in proportion to its height squared.
        lengths[sds > limit] = 0.6 * width * (limit / sds[sds > limit]) ** (1 / spec.spline.order)
    if np.isinf(lengths).all():
        return {}
    u = _loosened(spec, point["u"], chain, lengths)
    # Each step down or up gets the local scale that makes it cheapest.
    steps = np.abs(np.diff(u, prepend=u[0])) / np.exp(_LOG_SCALE) * np.sqrt(_RANGE_IN_STEPS / 2)
    scalars = {"log_scale": np.array(_LOG_SCALE), "log_range": np.log(_RANGE_IN_STEPS / len(u))}
    return scalars | {"u": u, "local": np.sqrt(steps / 2) * (steps > 1)}


def _for_cycle(spec: Spec, point: Point, chain: Chain) -> Point:
    period, share = _cycle(spec, chain)
    if not share:
        return {}
    quieter = np.log(max(1 - share, 1e-4)) / 2
    chain = chain._replace(log_sigma=chain.log_sigma + quieter)
    u = _loosened(spec, point["u"], chain, np.full(len(chain.node), period / 9))
    noise: Point = {
        name: point[name] + quieter for name in ("noise_level", "noise_u") if name in point
    }
    return noise | {"u": u, "level": np.array(u.mean()), "local": 0 * u, "log_scale": np.zeros(())}


def _cycle(spec: Spec, chain: Chain) -> tuple[float, float]:
    """Return the period, in nodes, of the residuals' strongest cycle, and its share of them.

    The share is zero if the cycle does not stand out from the spectrum about it.
    """
    chain, x = chain.without_columns(), spec.spline.nodes[chain.node]
    residuals = (chain.value - chain.solve()[0][chain.node, 0]) / np.sqrt(noise_of(chain))
    even = np.interp(np.linspace(x[0], x[-1], len(x)), x, residuals)
    power = np.abs(np.fft.rfft(even, 2 * len(x))) ** 2
    beside = ndimage.median_filter(power, 41, mode="mirror") / np.log(2)
    # The curve has taken the slowest frequencies out, which makes those beside them look strong.
    beside = ndimage.maximum_filter1d(beside, 21)
    slowest, quickest = 8, 2 * len(x) // _LEAST_PERIOD + 1
    if slowest >= quickest or not power.any():
        return np.inf, 0.0
    top = slowest + np.argmax(
        power[slowest:quickest] / (beside[slowest:quickest] + 1e-12 * power.max())
    )
    stands_out = power[top] > _LINE * np.log(len(x)) * beside[top]
    return 2 * len(x) / top, stands_out * float(power[top - 3 : top + 4].sum() / power.sum())


def _loosened(spec: Spec, u: Floats, chain: Chain, lengths: Any) -> Floats:
    """Lower the coefficients until the curve is smoothed over at most so many nodes about each."""
    spline, x = spec.spline, spec.spline.nodes[chain.node]
    spacing = local_spacing(x, x) if spline.continuous else 1.0
    log_alpha = 2 * spline.order * np.log(lengths * spacing) - np.log(spacing) - 2 * chain.log_sigma
    touching, u = spline.stiffness.psi[chain.node].tocoo(), u.copy()
    wanted = np.where(touching.data > 0.1, log_alpha[touching.row] - spline.offset, np.inf)
    np.minimum.at(u, touching.col, wanted)
    return u
