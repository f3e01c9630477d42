"""Coverage under NUTS of the slope's band, the simultaneous band and the peak's position."""

import warnings

import joblib
import numpy as np
import pandas as pd

import pm_multihyp as mh

# The curve, its slope, and where it peaks within (0, 0.5).
SIGNALS = {
    "sine": (lambda x: np.sin(4 * np.pi * x), lambda x: 4 * np.pi * np.cos(4 * np.pi * x), 0.125),
    "bell": (
        lambda x: 2 * np.exp(-200 * (x - 0.3) ** 2),
        lambda x: -800 * (x - 0.3) * np.exp(-200 * (x - 0.3) ** 2),
        0.3,
    ),
}


def covers(name, seed):
    curve, slope, peak = SIGNALS[name]
    x = np.linspace(0, 1, 150)
    y = np.random.default_rng([2027, seed]).normal(curve(x), 0.25)
    options = {"chains": 1, "draws": 500, "random_seed": seed, "progressbar": False}
    with warnings.catch_warnings(action="ignore", category=mh.ConvergenceWarning):
        fit = mh.fit(x, y, **options)
        fit = fit if fit.order > 1 else mh.fit(x, y, order=2, **options)

    def inside(band, truth):
        return (band["lower"] <= truth) & (truth <= band["upper"])

    return {
        "signal": name,
        "slope": inside(fit.predict(derivative=1), slope(x)).mean(),
        "simultaneous": inside(fit.predict(simultaneous=True), curve(x)).all(),
        "peak": inside(fit.peak((0, 0.5))["x"], peak),
    }


if __name__ == "__main__":
    tasks = (joblib.delayed(covers)(name, seed) for name in SIGNALS for seed in range(40))
    table = pd.DataFrame(joblib.Parallel(-1)(tasks)).set_index("signal").astype(float)
    print(table.groupby("signal").agg(["mean", "sem"]).to_string(float_format="%.3f"))
