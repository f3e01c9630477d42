"""A shape that repeats along x."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import ndimage

from pm_multihyp.arrays import Floats
from pm_multihyp.checks import check_count
from pm_multihyp.data.axis import read_length
from pm_multihyp.terms.term import Context, Named, Term

_FEWEST_HARMONICS, _USUAL_HARMONICS, _MOST_HARMONICS = 8, 24, 100
# A harmonic is seen in the data if its power is so many times that beside it.
_SEEN = 8.0
_FEWEST_CYCLES = 1.5


@dataclass(frozen=True)
class Season(Term):
    """A sum of harmonics. The k-th has the prior sd scale × k^(−decay), and the fit learns both.

    Parameters
    ----------
    period
        A distance in x; or for times a duration, such as "7D", "24h" or "1Y".
    harmonics
        How many. By default there are half as many again as the data show: from 8 to 24, or up
        to 100 if they are strong. There are never more than the spacing of x resolves.

    Examples
    --------
    >>> x = np.arange(140)
    >>> y = np.random.default_rng(0).normal(x / 50 + (x % 7 == 6), 0.1)
    >>> terms = [mh.terms.Season(7)]
    >>> fit = mh.fit(x, y, terms=terms, method="evidence", order=2, sigma=0.1)
    >>> print(fit.terms["7"].predict([5, 6])["mean"].diff()[1].round())
    1.0
    """

    period: Any
    harmonics: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["period"] = read_length("period", self.period)
        if self.harmonics is not None:
            check_count("harmonics", self.harmonics, 1)

    @property
    def priors(self) -> dict[str, tuple[float, float]]:
        """The decay is that of the harmonics' sds."""
        return {"log_scale": (-0.5, 1.5), "decay": (1.5, 1.0)}

    def learn(self, context: Context) -> dict[str, Any]:
        """Choose the harmonics. Those that a shorter season has are left to it."""
        period = context.axis.to_length("period", self.period)
        most = self._resolved(period, context.x)
        count = min(self.harmonics or _count_seen(period, most, context.x, context.y), most)
        harmonics = np.arange(1.0, count + 1)
        for other in context.others:
            if isinstance(other, Season):
                ratio = period / context.axis.to_length("period", other.period)
                if ratio > 1.01:
                    harmonics = harmonics[~_is_whole(harmonics / ratio)]
        return {"period": period, "harmonics": harmonics}

    def features(self, x: Floats, values: Any, learned: Named) -> Floats:
        """Return the cosines, and then the sines."""
        angle = 2 * np.pi * np.outer(x / learned["period"] % 1, learned["harmonics"])
        return np.hstack([np.cos(angle), np.sin(angle)])

    def root(self, library: Any, point: Named, learned: Named) -> Any:
        """Give each cosine and its sine one sd."""
        sds = library.exp(point["log_scale"] - point["decay"] * library.log(learned["harmonics"]))
        return library.concatenate([sds, sds])

    def shown(self, places: Floats, learned: Named) -> Floats:
        """Return one period."""
        return np.linspace(0, learned["period"], 421) + places.min()

    def _resolved(self, period: float, x: Floats) -> int:
        """Return the highest harmonic that these x can tell from the others."""
        if np.ptp(x) < _FEWEST_CYCLES * period:
            raise ValueError(
                f"The data span {np.ptp(x) / period:.2g} of the period {self.name}, so the curve "
                f"could stand in for it. Give at least {_FEWEST_CYCLES} periods, or drop the term."
            )
        gaps = np.diff(np.unique(x))
        step = np.median(gaps[gaps < 1.2 * np.quantile(gaps, 0.1, method="lower")])
        # Months and clock changes leave x nearly, but not quite, on a grid.
        on_grid = np.mean(_is_whole(gaps / step, 0.1)) > 0.9
        most = int(1.02 * period / step / 2) if on_grid else len(gaps) // 2
        if most < 1:
            raise ValueError(
                f"The period {self.name} is under two steps of x, so the data cannot resolve it. "
                "Use a longer period, or drop the term."
            )
        return most


def _is_whole(numbers: Floats, tolerance: float = 1e-6) -> Any:
    return np.abs(numbers - np.round(numbers)) < tolerance


def _count_seen(period: float, most: int, x: Floats, y: Floats) -> int:
    """Compare the power at each harmonic with that between the harmonics about it."""
    if (most := min(most, _MOST_HARMONICS)) <= _FEWEST_HARMONICS:
        return most
    # A trend would leak into every frequency.
    rest = y - ndimage.uniform_filter1d(y, max(round(len(x) * period / np.ptp(x)), 3))
    turn, power = np.exp(1j * np.pi * x / period), np.empty(2 * most)
    wave = np.ones(len(x), complex)
    for half in range(2 * most):
        wave *= turn
        along = rest @ wave / len(x)
        power[half] = abs(along) ** 2
        if half % 2:
            # At irregular x, so would a strong harmonic.
            rest = rest - 2 * (along.conjugate() * wave).real
    beside = ndimage.uniform_filter1d(power[::2], 9)
    variance = 2 * power[1::2] * (power[1::2] > _SEEN * beside)
    from_here = np.cumsum(variance[::-1])[::-1]
    seen, needed = np.sum(from_here > 0), np.sum(from_here > len(x) * np.median(beside) / 4)
    # Each harmonic costs time, so many are kept only if they would add much to the noise.
    count = min(1.5 * seen + 2, max(_USUAL_HARMONICS, 1.5 * needed))
    return int(np.clip(count, _FEWEST_HARMONICS, most))
