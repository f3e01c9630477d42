"""Where the data support a decision: where the curve is known better than by a blind guess.

Away from the data, the posterior's width comes from the prior, and so would an optimum found
there. A point is supported while the sd of y there is small beside all that y does over the data.
"""

from typing import Any

import numpy as np

from pm_multihyp.arrays import Floats
from pm_multihyp.results.space import Box, Space
from pm_multihyp.results.surface import Surface, in_pieces

_SDS_IN_RANGE = 3
# A stationary prior's sd levels off, so the data must also have lowered it at all.
_SHARE_OF_IGNORANCE = 0.99
_MOST_NAMED = 3


def widest_sd(surface: Surface, daring: float) -> float:
    """Return the largest sd of the curve, on the data's scale, at which a point is supported.

    That is a third of the range which the 95% band covers over the data. A utility that explores
    on purpose may go further, by as much again for each sd that it counts as a gain.
    """
    lowest, highest, at_data = np.inf, -np.inf, 0.0
    for points in in_pieces(surface.x):
        curve = surface.curve(points)
        band = surface.band(curve, points, False, 0.95)
        lowest, highest = min(lowest, band["lower"].min()), max(highest, band["upper"].max())
        at_data = max(at_data, curve.sd.max())
    informed = max(_SHARE_OF_IGNORANCE * surface.ignorance, at_data / _SHARE_OF_IGNORANCE)
    return (1 + daring) * min((highest - lowest) / _SDS_IN_RANGE, informed)


def describe_left_out(space: Space, box: Box, points: Floats, supported: Any) -> str:
    """Say which part of the box is not supported, given points that cover it. Empty if none."""
    if supported.all():
        return ""
    if box.is_line:
        changes = np.flatnonzero(np.diff(supported, prepend=True, append=True)).reshape(-1, 2)
        # A stretch is named by the supported points on either side of it, or by the bounds.
        ends = np.clip(changes - [1, 0], 0, len(points) - 1)
        axis = space.axes[j := box.sliding[0]]
        stretches = [
            "from {} to {}".format(*map(_shown, axis.from_numbers(points[pair, j])))
            for pair in ends
        ]
        more = f" and in {len(ends) - _MOST_NAMED:,} more stretches" * (len(ends) > _MOST_NAMED)
        part = f"{axis.label} {', '.join(stretches[:_MOST_NAMED])}{more}"
    else:
        part = f"about {max(1 - supported.mean(), 0.01):.0%} of the bounds"
    return f"Left out, since the data say too little about the curve there: {part}."


def _shown(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value).split(".")[0]
