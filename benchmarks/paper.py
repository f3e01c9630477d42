"""The interpolation paper's experiments. Usage: paper.py table|saving|shapes|covariance"""

import sys
import warnings

import joblib
import numpy as np
import pandas as pd

import pm_multihyp as mh

SHORT = {"draws": 300, "chains": 2, "random_seed": 2027, "progressbar": False}


def table():
    print(mh.paper.table_1(50, **SHORT).round(3).to_string())


def saving():
    print(mh.paper.data_saving(10, **SHORT | {"chains": 1}))


def _factors(apart, seed):
    """The second spike is taller by ``apart`` noise sds at its peak."""
    first, second = (mh.datasets.load("spike", random_seed=[2027, seed, i]) for i in range(2))
    taller = second.y + apart * second.sigma * second.truth / second.truth.max()
    found = mh.compare_shapes([(first.x, first.y), (second.x, taller)], sigma=first.sigma)
    return found[["log_bayes_factor", "standard_error"]].assign(apart=apart).reset_index()


def shapes():
    tasks = (
        joblib.delayed(_factors)(apart, seed)
        for apart in (0, 4, 6, 8, 10, 12)
        for seed in range(24)
    )
    found = pd.concat(joblib.Parallel(-1)(tasks))
    found["says two"] = found["log_bayes_factor"] > 0
    print(found.groupby(["apart", "model"]).mean().unstack().round(2).to_string())


CORRELATIONS = {
    "wave": lambda x: 0.8 * np.cos(2 * np.pi * x),
    "step": lambda x: 0.7 * np.tanh(10 * (x - 0.4)),
    "strong": lambda x: np.tanh(4 * x - 1),
}


def _covers(name, seed, method):
    rng, x = np.random.default_rng([2027, seed]), np.linspace(0, 1, 300)
    rho, z = CORRELATIONS[name](x), rng.normal(size=(2, 300))
    y = np.stack([(1 + x) * z[0], rho * z[0] + np.sqrt(1 - rho**2) * z[1]], axis=1)
    with warnings.catch_warnings(action="ignore", category=mh.ConvergenceWarning):
        band = mh.covariance.fit(x, y, method=method, **SHORT | {"chains": 1}).predict(
            correlation=True
        )
    return (
        name,
        method,
        np.mean((band["lower"] <= rho) & (rho <= band["upper"])),
        np.sqrt(np.mean((band["mean"] - rho) ** 2)),
    )


def covariance():
    tasks = (
        joblib.delayed(_covers)(name, seed, method)
        for name in CORRELATIONS
        for seed in range(10)
        for method in ("evidence", "nuts")
    )
    found = pd.DataFrame(
        joblib.Parallel(-1)(tasks), columns=["signal", "method", "coverage", "RMSE"]
    )
    print(found.groupby(["signal", "method"]).agg(["mean", "sem"]).round(3))


if __name__ == "__main__":
    globals()[sys.argv[1]]()
