"""Problems that each lean on some rule of the search: narrow features, flawed noise, few points.

PROBLEMS[name](rng) gives x, y and the truth. FEATURES are curves in units of the noise's sd.
"""

import numpy as np
from scipy import signal

ROWS = np.arange(300.0)


def bell(x, centre, sd):
    return np.exp(-(((x - centre) / sd) ** 2) / 2)


def white(sd):
    return lambda x, curve, rng: rng.normal(0, sd, len(x))


def sized(sd):
    return lambda x, curve, rng: rng.normal(0, sd(x, curve))


def spoiled(sd, share, size):
    return lambda x, curve, rng: rng.normal(0, sd * np.where(rng.random(len(x)) < share, size, 1))


def autoregression(sd, rho):
    def noise(x, curve, rng):
        inputs = rng.normal(0, sd * np.sqrt(1 - rho**2), len(x) + 200)
        return signal.lfilter([1], [1, -rho], inputs)[200:]

    return noise


def problem(count, curve, *noises, scattered=False):
    def make(rng):
        x = np.sort(rng.uniform(size=count)) if scattered else np.linspace(0, 1, count)
        truth = curve(x)
        return x, truth + sum(noise(x, truth, rng) for noise in noises), truth

    return make


def on_a_wave(feature):
    """Put a feature, which is a function of the rows from its centre, at a random place."""

    def make(rng):
        truth = 3 * np.sin(ROWS / 50 + rng.uniform(0, 6)) + feature(ROWS - rng.integers(40, 260))
        return ROWS, rng.normal(truth), truth

    return make


def two_peaks(x):
    return np.cos(4 * x) + 2 * bell(x, 0.62, 0.02) - 1.5 * bell(x, 0.2, 0.008)


def spectrum(x):
    centres = 0.05 + 0.9 * (0.618 * np.arange(1, 13) % 1)
    return np.sin(3 * x) + bell(x[:, None], centres, 0.0021) @ (4 + 5 * np.arange(12) % 17)


def tall_peaks(x):
    return 1 + 30 * bell(x, 0.3, 0.03) + 10 * bell(x, 0.7, 0.01)


def counted_lines(x):
    return 15 + 9000 * bell(x, 0.3, 0.006) + 4000 * bell(x, 0.85, 0.007)


FEATURES = {
    "box": lambda k: 5.0 * (np.abs(k) <= 1),
    "bell": lambda k: 5 * bell(k, 0, 1.274),
    "dip": lambda k: -8 * np.maximum(1 - np.abs(k) / 2, 0),
    "flare": lambda k: 10 * np.exp(-np.abs(k) / 4) * (k >= 0),
    "transit": lambda k: -2.5 * np.clip(6 - np.abs(k), 0, 2),
    "fast cycle": lambda k: 5 * np.cos(2 * np.pi * k / 6),
    "faint cycle": lambda k: 1.5 * np.cos(2 * np.pi * k / 15),
    "late rise": lambda k: 3 * np.maximum(ROWS - 296, 0),
}
PROBLEMS = {name: on_a_wave(feature) for name, feature in FEATURES.items()} | {
    "line": problem(100, lambda x: 2 * x, white(0.5)),
    "few points": problem(15, lambda x: np.sin(4 * x), white(0.3)),
    "gentle": problem(64, lambda x: np.sin(4 * x), white(0.3)),
    "kinks": problem(250, lambda x: 3 * abs(x - 0.4) + 4 * np.maximum(x - 0.8, 0), white(0.15)),
    "chirp": problem(500, lambda x: np.sin(50 * x**2), white(0.35)),
    "hump": problem(90, lambda x: np.sin(4 * x) + 2 * bell(x, 0.55, 0.035), white(0.3)),
    "peaks": problem(350, two_peaks, white(0.2)),
    "peaks, outliers": problem(350, two_peaks, spoiled(0.2, 0.04, 15)),
    "peaks, AR": problem(500, two_peaks, autoregression(0.2, 0.5)),
    "spectrum, outliers": problem(500, spectrum, spoiled(0.5, 0.015, 25)),
    "wave, outliers": problem(150, lambda x: np.sin(8 * x), spoiled(0.2, 0.06, 12)),
    "trend, AR": problem(250, lambda x: np.exp(2 * x) / 3, autoregression(0.3, 0.8)),
    "wave, AR, outliers": problem(
        400, lambda x: np.sin(7 * x), autoregression(0.25, 0.6), spoiled(0.03, 0.02, 100)
    ),
    "proportional": problem(400, tall_peaks, sized(lambda x, curve: 0.07 * curve)),
    "counted": problem(900, counted_lines, sized(lambda x, curve: np.sqrt(curve))),
    "fan": problem(200, lambda x: np.sin(9 * x), sized(lambda x, curve: 0.05 + 0.6 * x**2)),
    "small step": problem(200, lambda x: np.sin(4 * x) + 0.9 * (x > 0.43), white(0.3)),
    "saw": problem(400, lambda x: 3 * (3.3 * x % 1), white(0.25), scattered=True),
}
