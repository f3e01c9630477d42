"""A first guess at the noise from differences of the data, before any curve is fitted."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.model.nodes import is_tied

# Double precision cannot resolve noise much below this share of the curve's size.
RESOLUTION = 1e-7
_NORMAL_QUARTILE = 0.6745
_LONG_RUN = 5
_MAX_WINDOWS = 20_000
_OUTLYING = 3.5
_LOCAL = 25
_MOST_REAL, _LEAST_REAL, _MOST_HELD, _BESIDE_FLOOR = 0.6, 20, 0.8, 0.1


class Shared(NamedTuple):
    """The least sd and length of the noise that the recording makes neighbours share."""

    sd: float = 0.0
    length: float = 0.0


class Pilot(NamedTuple):
    """What the data say of the noise before any fit.

    Attributes
    ----------
    sigma, floor
        A guess at the noise, and a level that its independent part cannot be under.
    padding
        Which points say nothing about noise: long runs of one value, as from padding or clipping.
        Left to vote, they would drive the noise to zero.
    step, shared
        What the values were rounded to, if anything; and what the recording makes them share.
    """

    sigma: float
    floor: float
    padding: Any = False
    step: float = 0.0
    shared: Shared = Shared()

    @property
    def least_jump(self) -> float:
        """The size under which a jump may be only one step of the recording."""
        return max(1.5 * self.step, 5 * self.shared.sd)


def guess_noise(x: Floats, y: Floats, amplitude: float) -> Pilot:
    """Guess from data sorted by x."""
    step = _rounding_step(y)
    floor = max(step / np.sqrt(12), RESOLUTION * amplitude)
    if (shared := _shared_noise(x, y, step, amplitude)).sd:
        return Pilot(_BESIDE_FLOOR * max(shared.sd, floor), floor, False, step, shared)
    run, tie = (np.cumsum(np.diff(values, prepend=np.nan) != 0) for values in (y, x))
    in_run = np.bincount(run)[run] >= _LONG_RUN
    # Replicates that differ do say something about noise, even if some agree.
    in_run &= np.bincount(tie, ~in_run)[tie] == 0
    sigma = _roughness(x[~in_run], y[~in_run])
    # Nor does a copied row, unless rounding could have made it by chance.
    if (is_copy := _copies(x, y)).any():
        without = _roughness(x[kept := ~in_run & ~is_copy], y[kept])
        sigma = without if without > 5 * step else sigma
    # Coarse rounding makes long runs by itself, and the floor already answers for it.
    return Pilot(max(sigma, floor), floor, in_run & (sigma > step), step)


def less_columns(y: Floats, columns: Floats) -> Floats:
    """Take out what these columns explain of y's second differences, which is not noise."""
    return np.asarray(y - columns @ np.linalg.lstsq(np.diff(columns, 2, axis=0), np.diff(y, 2))[0])


def without_outliers(x: Floats, y: Floats) -> Floats:
    """Replace each value that is far from the median of the five around it by that median."""
    apart = apart_from_neighbours(y)
    return np.where(np.abs(apart) > _OUTLYING * _roughness(x, y), y - apart, y)


def local_noise(x: Floats, y: Floats) -> Floats:
    """Return a robust local sd at each point."""
    local = (
        ndimage.median_filter(np.abs(_off_line(x, y)), _LOCAL, mode="reflect") / _NORMAL_QUARTILE
    )
    return np.pad(local, 1, "edge")


def suspects(x: Floats, y: Floats, sigma: Floats | float) -> Integers:
    """Return the points that are further from their neighbours than normal noise would put any.

    That noise has the sd ``sigma``, or more where the points about it scatter more.
    """
    most_noise = np.abs(apart_from_neighbours(y)) / (np.sqrt(2 * np.log(len(y))) + 1.5)
    far = np.flatnonzero(most_noise > sigma)
    return far[most_noise[far] > local_noise(x, y)[far]] if len(far) else far


def apart_from_neighbours(y: Floats) -> Floats:
    """Return how far each value is from the median of the five around it."""
    return np.asarray(y - ndimage.median_filter(y, 5, mode="mirror"))


def _shared_noise(x: Floats, y: Floats, step: float, amplitude: float) -> Shared:
    """Find the noise of a record in which many values only repeat or interpolate their neighbours.

    Such data seem to have no noise, and the curve would pass through them all. In truth the error
    of one real reading, or that of rounding, lasts for a whole stretch.
    """
    tolerance, is_new_x = max(step, 1e-3 * RESOLUTION * amplitude), np.diff(x, prepend=-np.inf) > 0
    x, y = x[is_new_x], y[is_new_x]
    held = np.abs(np.diff(y, prepend=np.inf)) < tolerance / 2
    between = np.pad(np.abs(_off_line(x, y)) < tolerance, 1)
    for real in (~held, ~between):
        if np.mean(real) < _MOST_REAL and len(np.unique(y[real])) >= _LEAST_REAL:
            sd, apart = _roughness(x[real], y[real]), np.median(np.diff(x[real]))
            # Noise that is not far over the rounding makes such values by chance.
            if sd > 5 * tolerance and apart > 1.5 * np.median(np.diff(x)):
                return Shared(sd, apart / 2)
    if step and np.mean(held) > _MOST_HELD:
        plateau = np.cumsum(np.diff(ndimage.median_filter(y, 5), prepend=np.nan) != 0)
        length = np.median(np.bincount(plateau)[plateau]) * np.median(np.diff(x))
        return Shared(step / np.sqrt(12), length / 4)
    return Shared()


def _copies(x: Floats, y: Floats) -> Any:
    """Mark each row that repeats an earlier one."""
    marked = is_tied(x)
    marked[marked] = pd.DataFrame({"x": x[marked], "y": y[marked]}).duplicated()
    return marked


def _off_line(x: Floats, y: Floats) -> Floats:
    """Return how far each inner point lies off its neighbours' line, scaled to unit noise."""
    before, span = x[1:-1] - x[:-2], x[2:] - x[:-2]
    share = np.divide(before, span, out=np.full(len(span), 0.5), where=span > 0)
    off = y[1:-1] - (1 - share) * y[:-2] - share * y[2:]
    return np.asarray(off / np.sqrt(2 - 2 * share * (1 - share)))


def _rounding_step(y: Floats) -> float:
    """Return the step that the values were rounded to, or zero if there is no sign of one."""
    gaps = np.diff(np.unique(y))
    if not 3 <= len(gaps) < len(y) - 1:
        return 0.0
    multiples = gaps[gaps < 100 * gaps.min()] / gaps.min()
    on_lattice = len(multiples) >= 3 and np.abs(multiples - np.round(multiples)).max() < 0.05
    return float(gaps.min()) if on_lattice else 0.0


def _roughness(x: Floats, y: Floats) -> float:
    """Return the least, over orders 2 to 4, robust size of unit-noise divided differences."""
    if len(x) < 2:
        return 0.0
    group = np.cumsum(np.diff(x, prepend=-np.inf) > 1e-8 * np.ptp(x)) - 1
    count = np.bincount(group)
    place, mean = np.bincount(group, x) / count, np.bincount(group, y) / count
    tied = count[group] > 1
    scatter = (y - mean[group])[tied] / np.sqrt(1 - 1 / count[group][tied])
    sizes: list[float] = []
    for order in (2, 3, 4):
        if len(place) <= order or (sizes and len(place) < order + 12):
            break
        stride = 1 + len(place) // _MAX_WINDOWS
        at, value, n = (sliding_window_view(v, order + 1)[::stride] for v in (place, mean, count))
        apart = (at[:, :, None] - at[:, None, :]) / np.ptp(at, axis=1)[:, None, None]
        weight = 1 / np.prod(apart + np.eye(order + 1), axis=2)
        difference = (weight * (value - value[:, :1])).sum(1) / np.sqrt((weight**2 / n).sum(1))
        sizes.append(np.median(np.abs(np.concatenate([difference, scatter]))))
    return float(min(sizes, default=0.0) / _NORMAL_QUARTILE)
