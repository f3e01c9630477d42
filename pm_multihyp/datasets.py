"""Noisy test signals, each with its truth.

"spike" imitates the zebra-finch action potential of MacKay and Takeuchi's paper, which is
not available; it has their 100 points and noise of 1000. "blocks", "bumps", "heavisine" and
"doppler" are those of Donoho and Johnstone (1994), scaled to a standard deviation of 7.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pm_multihyp.arrays import Floats
from pm_multihyp.checks import check_between, check_choice, check_count

__all__ = ["NAMES", "Signal", "load"]

_EVENTS = np.array([10, 13, 15, 23, 25, 40, 44, 65, 76, 78, 81]) / 100
_JUMPS = np.array([40, -50, 30, -40, 50, -42, 21, 43, -31, 21, -42]) / 10
_BUMP_HEIGHTS = np.array([40, 50, 30, 40, 50, 42, 21, 43, 31, 51, 42]) / 10
_BUMP_WIDTHS = np.array([5, 5, 6, 10, 10, 30, 10, 10, 5, 8, 5]) / 1000


def _bell(x: Floats, centre: float, width: float) -> Floats:
    return np.exp(-(((x - centre) / width) ** 2) / 2)


def _spike(x: Floats) -> Floats:
    """Make a fast peak, a trough, and a slow rebound."""
    return 9000 * _bell(x, 0.3, 0.013) - 5500 * _bell(x, 0.365, 0.022) + 1400 * _bell(x, 0.52, 0.06)


def _chirp(x: Floats, offset: float) -> Floats:
    return np.sqrt(x * (1 - x)) * np.sin(2 * np.pi * (1 + offset) / (x + offset))


def _blocks(x: Floats) -> Floats:
    return np.append(0, np.cumsum(_JUMPS))[np.searchsorted(_EVENTS, x, side="right")]


def _bumps(x: Floats) -> Floats:
    return np.sum(_BUMP_HEIGHTS / (1 + np.abs(x[:, None] - _EVENTS) / _BUMP_WIDTHS) ** 4, axis=1)


def _heavisine(x: Floats) -> Floats:
    return 4 * np.sin(4 * np.pi * x) - 2.0 * ((x > 0.3) & (x < 0.72))


def _with_sd_7(shape: Callable[[Floats], Floats]) -> Callable[[Floats], Floats]:
    return lambda x: shape(x) * 7 / shape(np.linspace(0, 1, 1024)).std()


# The curve on [0, 1], the usual number of points, and the usual noise.
_SIGNALS: dict[str, tuple[Callable[[Floats], Floats], int, float]] = {
    "spike": (_spike, 100, 1000.0),
    "doppler": (_with_sd_7(lambda x: _chirp(x, 0.05)), 1024, 1.0),
    "bumps": (_with_sd_7(_bumps), 1024, 1.0),
    "blocks": (_with_sd_7(_blocks), 1024, 1.0),
    "heavisine": (_with_sd_7(_heavisine), 1024, 1.0),
    "mexhat": (lambda x: np.sin(4 * x - 2) + 2 * np.exp(-480 * (x - 0.5) ** 2), 101, 0.3),
    "rc_doppler": (lambda x: _chirp(x, 0.125), 400, 0.2),
    "sine": (lambda x: np.sin(4 * np.pi * x), 200, 0.3),
    "peak_irregular": (
        lambda x: (2 * x - 1) * (0.8 * (2 * x - 1) ** 2 - 0.3) + 1.5 * _bell(x, 0.3, 0.01),
        300,
        0.1,
    ),
}
NAMES = tuple(_SIGNALS)


@dataclass(frozen=True)
class Signal:
    """Data y = truth + noise at increasing x, with the noise's standard deviation.

    Examples
    --------
    >>> sine = mh.datasets.load("sine")
    >>> print(np.std(sine.y - sine.truth).round(1), sine.sigma)
    0.3 0.3
    """

    x: Floats
    y: Floats
    truth: Floats
    sigma: float


def load(
    name: str = "spike", *, n: int | None = None, sigma: float | None = None, random_seed: Any = 0
) -> Signal:
    """Simulate one of the signals in `NAMES`.

    Parameters
    ----------
    name
        The signal. Its x are evenly spaced from 0 to 1, except that "peak_irregular" has random x
        with none from 0.6 to 0.7.
    n, sigma
        The number of points and the noise. Each signal has its usual ones.
    random_seed
        Seeds the noise and any random x.

    Examples
    --------
    >>> mh.datasets.load("doppler").y.shape
    (1024,)
    """
    check_choice("name", name, NAMES)
    curve, usual_n, usual_sigma = _SIGNALS[name]
    n, sigma = usual_n if n is None else n, usual_sigma if sigma is None else sigma
    check_count("n", n, 2)
    check_between("sigma", sigma, 0)
    rng, x = np.random.default_rng(random_seed), np.linspace(0, 1, n)
    if name == "peak_irregular":
        x = np.sort(rng.uniform(0.7, 1.6, n) % 1)
    truth = curve(x)
    return Signal(x, truth + rng.normal(0, sigma, n), truth, sigma)
