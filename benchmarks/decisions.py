"""Chosen measurements against evenly spaced ones, and final decisions under ML-II and NUTS."""

import warnings

import joblib
import numpy as np
import pandas as pd

import pm_multihyp as mh

REGION, SIGMA, START, END, REPLICATES = (0.5, 0.7), 0.3, 40, 200, 30
GRID = np.linspace(*REGION, 200)


def truth(x):
    return np.sin(5 * x) + 2.2 * np.exp(-(((x - 0.6) / 0.02) ** 2) / 2)


def fit(x, y, **options):
    with warnings.catch_warnings(action="ignore", category=mh.ConvergenceWarning):
        return mh.fit(x, y, progressbar=False, **{"method": "evidence"} | options)


def error(fitted):
    return np.mean((fitted.predict(GRID)["mean"] - truth(GRID)) ** 2)


def decide(x, y, seed):
    """Return the true utility of each method's choice, and what the method expected."""
    fits = {
        "ML-II": fit(x, y),
        "NUTS": fit(x, y, method="nuts", chains=2, draws=300, random_seed=seed),
    }
    goals = {
        "exponential": (mh.utility.Exponential(3), lambda y: -np.exp(-3 * y)),
        "target": (mh.utility.Target(1.5), lambda y: -((y - 1.5) ** 2)),
    }
    for method, fitted in fits.items():
        for name, (utility, function) in goals.items():
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                best = mh.best_input(fitted, utility)
            yield len(x), name, method, seed, function(truth(best.x)), best.expected_utility


def replicate(seed):
    rng, x = np.random.default_rng([2027, seed]), np.linspace(0, 1, START)
    y, errors = rng.normal(truth(x), SIGMA), {}
    decisions = list(decide(x, y, seed))
    while True:
        errors["chosen", len(x)] = error(fitted := fit(x, y))
        if len(x) >= END:
            break
        new = mh.next_inputs(fitted, REGION, n=10)["x"].to_numpy()
        x, y = np.append(x, new), np.append(y, rng.normal(truth(new), SIGMA))
    decisions += decide(x, y, seed)
    for n in (40, 70, 100, 150, 200, 300, 450, 700):
        even = np.linspace(0, 1, n)
        errors["even", n] = error(fit(even, rng.normal(truth(even), SIGMA)))
    return pd.Series(errors), decisions


if __name__ == "__main__":
    found = joblib.Parallel(-1)(joblib.delayed(replicate)(seed) for seed in range(REPLICATES))
    rmse = np.sqrt(pd.concat([errors for errors, _ in found], axis=1).mean(axis=1))
    for goal in (0.15, 0.12, 0.1, 0.08):
        needed = {
            name: np.interp(-goal, -rmse[name].cummin(), rmse[name].index, right=np.nan)
            for name in ("chosen", "even")
        }
        print(f"RMSE {goal}: {needed['chosen']:.0f} chosen, {needed['even']:.0f} evenly spaced")
    columns = ["N", "utility", "method", "seed", "realised", "expected"]
    table = pd.DataFrame([row for _, rows in found for row in rows], columns=columns).set_index(
        columns[:4]
    )
    print(table.groupby(columns[:3]).agg(["mean", "sem"]).to_string(float_format="%.4g"))
    gain = table["realised"].unstack("method").diff(axis=1)["NUTS"]
    print(
        "NUTS less ML-II:",
        gain.groupby(columns[:2]).agg(["mean", "sem"]).to_string(float_format="%.2g"),
    )
