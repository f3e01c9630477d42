"""How often `fit_gp`'s 95% predictive bands cover new data, on pure noise and on real signals.

Run as `python benchmarks/gp.py [ML-II replicates] [NUTS replicates]`. NUTS fits pure noise only.
"""

import sys
import warnings

import numpy as np
import pandas as pd

import pm_multihyp as mh

SEED, NEW_POINTS = 3359, 1000


def nothing(x):
    return np.zeros(len(x))


def two_inputs(x):
    return np.sin(5 * x[:, 0]) + 4 * (x[:, 1] - 0.5) ** 2


def hills(x):
    return np.sin(10 * x[:, 0]) * np.cos(8 * x[:, 1])


def plane(x):
    return x.sum(axis=1)


NOISE = [(nothing, n, inputs, 1.0) for n, inputs in ((15, 3), (30, 5), (30, 10), (60, 8))]
SIGNALS = [
    (two_inputs, 15, 3, 0.05),
    (two_inputs, 30, 8, 0.1),
    (two_inputs, 30, 8, 0.0),
    (hills, 60, 8, 0.05),
    (plane, 30, 10, 0.2),
]


def score(truth, n, inputs, sigma, method, seed):
    rng = np.random.default_rng([SEED, n, inputs, seed])
    x = rng.uniform(size=(n + NEW_POINTS, inputs))
    y = rng.normal(truth(x), sigma)
    options = {"draws": 200, "chains": 1, "random_seed": seed, "progressbar": False}
    # One short chain seldom passes the checks of convergence.
    with warnings.catch_warnings(action="ignore", category=mh.ConvergenceWarning):
        fit = mh.fit_gp(x[:n], y[:n], method=method, **options)
    band = fit.predict(x[n:], pred_noise=True)
    return {
        "coverage": np.mean((band["lower"] < y[n:]) & (y[n:] < band["upper"])),
        "RMSE": np.sqrt(np.mean((band["mean"] - truth(x[n:])) ** 2)),
        "fitted σ": float(fit.summary().facts["noise σ"]),
    }


def main(ml2_replicates=20, nuts_replicates=2):
    runs = ("evidence", NOISE + SIGNALS, ml2_replicates), ("nuts", NOISE, nuts_replicates)
    for method, cases, replicates in runs:
        for truth, n, inputs, sigma in cases if replicates else ():
            scores = pd.DataFrame(
                score(truth, n, inputs, sigma, method, seed) for seed in range(replicates)
            )
            print(
                f"{method:8} {truth.__name__:10} {n} × {inputs:<2} σ {sigma:<4}  "
                f"coverage {scores['coverage'].mean():.1%} ± {scores['coverage'].sem():.1%}  "
                f"RMSE {scores['RMSE'].mean():.3f}  least fitted σ {scores['fitted σ'].min():.2g}",
                flush=True,
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
