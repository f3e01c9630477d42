"""Choose the bins to pool: only those inside which the data are a straight line plus noise.

Neighbouring x are paired, the pairs are paired, and so on. Each *merger* replaces two lines by one,
and loses a sum of squares that is σ²χ²₂ if the curve is straight there. The first mergers, of four
x each, measure σ². The later ones see ever slower signals, which the first ones hardly see. A
merger is refused if its loss, or the total of any run of its neighbours, is too large for noise.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.model.nodes import position

# A bin spans at most this share of the basis, which is about one function of the finest default.
_WIDEST = 1.4 / 1024
# The share of a record of pure noise that each size of merger and of run may refuse by chance.
_FALSE_ALARMS = 1e-4
# The median of so many first mergers gives the local noise, with about as many degrees of freedom.
_NOISE_RUN = 128
# A signal that one size of merger sees still bends within bins that are this many halvings smaller.
_MARGIN = 3


class Lines(NamedTuple):
    """Least-squares lines through (x, y), with the weight of each one's height and slope."""

    weight: Floats
    x: Floats
    y: Floats
    slope_weight: Floats
    slope: Floats

    def merged(self) -> tuple["Lines", Floats]:
        """Merge the lines in pairs, dropping an odd last one, and return the squares lost.

        The new slope is the weighted mean of three: the two old ones, and the one between them.
        """
        left, right = Lines._make(f[:-1:2] for f in self), Lines._make(f[1::2] for f in self)
        weight, run, rise = left.weight + right.weight, right.x - left.x, right.y - left.y
        share = right.weight / weight
        weights = np.array([left.slope_weight, right.slope_weight, left.weight * share * run**2])
        slopes = np.array([left.slope, right.slope, rise / run])
        slope, slope_weight = np.average(slopes, 0, weights, returned=True)
        lines = Lines(weight, left.x + share * run, left.y + share * rise, slope_weight, slope)
        return lines, np.sum(weights * (slopes - slope) ** 2, axis=0)


class Yardstick(NamedTuple):
    """What noise alone loses in each first merger: as it came out, and a robust local value."""

    loss: Floats
    typical: Floats
    is_known: bool

    @classmethod
    def of(cls, loss: Floats, floor: float | None) -> "Yardstick":
        """Measure noise that is at least ``floor``. Without one, the noise is known to be 1."""
        if floor is None:
            return cls(np.full(len(loss), 2.0), np.full(len(loss), 2.0), True)
        runs = np.pad(loss, (0, -len(loss) % _NOISE_RUN), "reflect").reshape(-1, _NOISE_RUN)
        typical = np.maximum(np.median(runs, axis=1) / np.log(2), 2 * floor**2)
        return cls(loss, np.repeat(typical, _NOISE_RUN)[: len(loss)], False)

    def refuses(self, loss: Floats, tested: Any) -> Any:
        """Return which of the tested mergers of one size lie in a run that fails an F test."""
        span, run, refused = len(self.loss) // len(loss), 1, np.zeros(len(loss), bool)
        span = 2 ** int(np.log2(span))
        measured, typical = (
            values[: span * len(loss)].reshape(-1, span).mean(axis=1)
            for values in (self.loss, self.typical)
        )
        totals = np.array([np.ones(len(loss)), loss, measured, typical]) * tested
        while True:
            count, lost, measured, typical = totals
            # A long run measures its own noise, which holds whatever the noise's distribution.
            is_long = count * span >= _NOISE_RUN
            noise = np.where(is_long, np.maximum(measured, typical / 2), typical)
            chance = _FALSE_ALARMS * run / len(loss)
            for n in np.unique(count[(count > 0) & (lost > noise)]):
                freedom = 1e7 if self.is_known else 2 * n * span
                limit = special.fdtri(2 * n, max(freedom, _NOISE_RUN), 1 - chance)
                if (failed := (count == n) & (lost > limit * noise)).any():
                    refused |= np.repeat(failed, run)[: len(loss)]
            if run >= len(loss):
                return refused & tested
            totals, run = np.add.reduceat(totals, np.arange(0, len(count), 2), axis=1), 2 * run


def straight_bins(x: Floats, y: Floats, weight: Floats, floor: float | None) -> Integers:
    """Return the index at which each bin starts, for data at distinct and increasing x.

    The noise's variance is σ² / ``weight``, with σ unknown but at least ``floor``, or else 1.
    """
    place = position(x[::2], x)
    lines = Lines(weight, x, y, np.zeros(len(x)), np.zeros(len(x))).merged()[0]
    starts_bin, size, yardstick = np.zeros(len(place), bool), 1, None
    while len(lines.x) > 1:
        (lines, loss), size = lines.merged(), 2 * size
        first = size * np.arange(len(loss))
        narrow = place[first + size - 1] - place[first] < _WIDEST * (1 - 1 / size)
        if not narrow.any():
            break
        yardstick = yardstick or Yardstick.of(loss, floor)
        refused = np.convolve(yardstick.refuses(loss, narrow), np.ones(3), "same") > 0
        starts_bin[first[refused, None] + np.arange(0, size, max(size >> _MARGIN, 1))] = True
        starts_bin[first[~narrow, None] + [0, size // 2]] = True
        starts_bin[len(loss) * size :: size // 2] = True
    starts_bin[:: max(size // 2, 1)] = True
    return 2 * np.flatnonzero(starts_bin)
