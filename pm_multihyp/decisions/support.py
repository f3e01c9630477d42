"""Where the data support a decision: where the curve is known better than by a blind guess.

Away from the data, the posterior's width comes from the prior, and so would an optimum found
there. A point is supported while the sd of y there is small beside all that y does over the data.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pm_multihyp.arrays import Floats
from pm_multihyp.results.space import Box, Space
from pm_multihyp.results.surface import Surface, pieces_of

_SDS_IN_RANGE = 3
# Sds within this factor count as equal.
_MARGIN = 1.01
_MOST_NAMED = 3


class NoSupportError(ValueError):
    """The data support no part of the bounds."""


class Support(NamedTuple):
    """Two sds of the curve, on the data's scale.

    Attributes
    ----------
    widest
        The largest at which a point is supported: a third of the range that the 95% band covers
        over the data.
    measured
        The largest at a point that was measured, if that is less.
    """

    widest: float
    measured: float

    @classmethod
    def of(cls, surface: Surface) -> Support:
        """Take both from the posterior at the data."""
        bands = pd.concat(
            pd.DataFrame(surface.band(surface.curve(points), points, False, 0.95))
            for points in pieces_of(surface.x)
        )
        measured = _MARGIN * bands["sd"].max()
        # A stationary prior's sd levels off, so the data must also have lowered it at all.
        informed = max(surface.ignorance / _MARGIN, measured)
        widest = min((bands["upper"].max() - bands["lower"].min()) / _SDS_IN_RANGE, informed)
        return cls(widest, min(measured, widest))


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
