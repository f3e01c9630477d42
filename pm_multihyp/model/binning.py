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

    def merged(self) -> tuple[Lines, Floats]:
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
    """What noise alone loses in each first merger: as it came out, and a robust local value.

    ``level`` is the local mean, by which louder stretches count for more in a total.
    """

    loss: Floats
    typical: Floats
    level: Floats
    is_known: bool

    @classmethod
    def of(cls, loss: Floats, floor: float | None) -> Yardstick:
        """Measure noise that is at least ``floor``. Without one, the noise is known to be 1."""
        if floor is None:
            exact = np.full(len(loss), 2.0)
            return cls(exact, exact, exact, True)
        runs = np.pad(loss, (0, -len(loss) % _NOISE_RUN), "reflect").reshape(-1, _NOISE_RUN)
        local = np.maximum([np.median(runs, axis=1) / np.log(2), runs.mean(axis=1)], 2 * floor**2)
        typical, level = np.repeat(local, _NOISE_RUN, axis=1)[:, : len(loss)]
        return cls(loss, typical, level / level.max(), False)

    def refuses(self, loss: Floats, tested: Any, span: int) -> Any:
        """Return which tested mergers, of ``span`` first ones each, lie in a run that fails."""
        measured, typical, level = (
            values[: span * len(loss)].reshape(-1, span).mean(axis=1) for values in self[:3]
        )
        totals = np.array([loss, measured, typical, level, level**2]) * tested
        run, refused = 1, np.zeros(len(loss), bool)
        while True:
            if (failed := self._fails(totals, span, _FALSE_ALARMS * run / len(loss))).any():
                refused |= np.repeat(failed, run)[: len(loss)]
                # One strong feature must not fail every longer run that holds it.
                totals[:, failed] = 0
            if run >= len(loss):
                return refused & tested
            totals = np.add.reduceat(totals, np.arange(0, totals.shape[1], 2), axis=1)
            run *= 2

    def _fails(self, totals: Floats, span: int, chance: float) -> Any:
        """Apply an F test to each run, with Satterthwaite's count of its mergers."""
        lost, measured, typical, level, level_squared = totals
        count = level**2 / np.maximum(level_squared, np.finfo(float).tiny)
        # A long run measures its own noise, which holds whatever the noise's distribution.
        noise = np.where(count * span >= _NOISE_RUN, np.maximum(measured, typical / 2), typical)
        failed = (lost - noise) * np.sqrt(count) > 3 * noise
        freedom = 1e9 if self.is_known else np.maximum(2 * span * count[failed], _NOISE_RUN)
        failed[failed] = (
            special.fdtrc(2 * count[failed], freedom, lost[failed] / noise[failed]) < chance
        )
        return failed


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
        refused = np.convolve(yardstick.refuses(loss, narrow, size // 2), np.ones(3), "same") > 0
        starts_bin[first[refused, None] + np.arange(0, size, max(size >> _MARGIN, 1))] = True
        starts_bin[first[~narrow, None] + np.array([0, size // 2])] = True
        starts_bin[len(loss) * size :: size // 2] = True
    starts_bin[:: max(size // 2, 1)] = True
    return 2 * np.flatnonzero(starts_bin)
