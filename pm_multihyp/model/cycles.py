"""Find a regular cycle that the curve leaves in the residuals."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from pm_multihyp.kernel import Chain
from pm_multihyp.model.odds import noise_of
from pm_multihyp.model.spec import Spec

# A cycle stands so far above the spectrum beside it, for each log of the number of frequencies.
_LINE = 3.0
# Under so many nodes a period, a curve would only be joining the dots.
_LEAST_PERIOD = 4


class Cycle(NamedTuple):
    """Its period, in nodes with data and in x, and its share of the residuals' variance."""

    nodes: float
    period: float
    share: float


def cycle_left(spec: Spec, chain: Chain) -> Cycle | None:
    """Return the residuals' strongest cycle, if it stands out from the spectrum about it."""
    chain = chain.gathered()
    x = spec.spline.nodes[chain.node]
    residuals = (chain.value - chain.solve()[0][chain.node, 0]) / np.sqrt(noise_of(chain))
    even = np.interp(np.linspace(x[0], x[-1], len(x)), x, residuals)
    power = np.abs(np.fft.rfft(even, 2 * len(x))) ** 2
    slowest, quickest = 8, 2 * len(x) // _LEAST_PERIOD + 1
    if slowest >= quickest or not power.any():
        return None
    # The curve has taken the slowest frequencies out, which makes those beside them look strong.
    beside = ndimage.median_filter(power, 41, mode="mirror") / np.log(2)
    beside = ndimage.maximum_filter1d(beside, 21)
    top = slowest + np.argmax((power / (beside + 1e-12 * power.max()))[slowest:quickest])
    if not power[top] > _LINE * np.log(len(x)) * beside[top]:
        return None
    nodes, share = 2 * len(x) / top, power[top - 3 : top + 4].sum() / power.sum()
    return Cycle(float(nodes), float(nodes * np.ptp(x) / (len(x) - 1)), float(share))
