"""Coverage of `covariance.fit`'s 95% bands.

Usage: covariance.py evidence|nuts REPLICATES [FIRST_SEED [CASE ...]]
"""

import sys
import warnings

import numpy as np
import pandas as pd

import pm_multihyp as mh

# Replicates take these numbers of points and columns in turn.
SIZES = [(300, 2), (150, 3), (2000, 2), (150, 2), (600, 3)]
CORRELATIONS = {
    "cosine": lambda x: 0.8 * np.cos(2 * np.pi * x),
    "switch": lambda x: 0.7 * np.tanh(10 * (x - 0.4)),
    "strong": lambda x: np.tanh(4 * x - 1),
    "none": lambda x: 0 * x,
}
# In noise sds, and shared by the columns.
TRENDS = {
    "line": lambda x: 1000 * x,
    "wave": lambda x: 3 * np.sin(2 * np.pi * x),
    "seasons": lambda x: 3 * np.sin(20 * np.pi * x),
    "step": lambda x: 50.0 * (x > 0.6),
    "peak": lambda x: 30 * np.exp(-(((x - 0.3) / 0.01) ** 2) / 2),
}
CASES = ["clean", *TRENDS, "joint_t", "independent_t", "outliers"]


def shocks(case, rng, count, columns):
    """Uncorrelated, with unit variance but for the outliers."""
    normal = rng.normal(size=(count, columns))
    if case == "joint_t":
        return normal * np.sqrt(2 / rng.chisquare(4, (count, 1)))
    if case == "independent_t":
        return rng.standard_t(4, (count, columns)) / np.sqrt(2)
    if case == "outliers":
        normal[rng.choice(count, 4, replace=False)] += 30 * rng.normal(size=(4, columns))
    return normal


def simulate(case, seed):
    """Return x, y and the true covariances."""
    rng, (count, columns) = np.random.default_rng([seed, *case.encode()]), SIZES[seed % len(SIZES)]
    x = np.linspace(0, 1, count)
    rho = list(CORRELATIONS.values())[seed % len(CORRELATIONS)](x)
    root = np.zeros((count, 3, 3))
    root[:, 0, 0], root[:, 1, 0], root[:, 1, 1] = 1 + x, rho, np.sqrt(1 - rho**2)
    root[:, 2] = 0.4, -0.3, 0.8
    root = root[:, :columns, :columns]
    y = (root @ shocks(case, rng, count, columns)[..., None])[..., 0]
    y += TRENDS.get(case, np.zeros_like)(x)[:, None] * [1, 0.8, -0.6][:columns]
    return x, y, root @ root.mT


def score(case, seed, method):
    x, y, covariance = simulate(case, seed)
    short = {"draws": 300, "chains": 1} if method == "nuts" else {}
    with warnings.catch_warnings(action="ignore", category=mh.ConvergenceWarning):
        fit = mh.covariance.fit(x, y, method=method, random_seed=seed, progressbar=False, **short)
    some = np.linspace(0, len(x) - 1, 50).astype(int)
    sds = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
    truths = {"covariance": covariance, "correlation": covariance / sds[:, None] / sds[..., None]}
    found = {"case": case}
    for name, matrices in truths.items():
        band = fit.predict(x[some], correlation=name == "correlation")
        rows, columns = np.triu_indices(y.shape[1], name == "correlation")
        truth = matrices[some][:, rows, columns].ravel()
        found[name] = 100 * np.mean((band["lower"] <= truth) & (truth <= band["upper"]))
    print(seed, y.shape, *found.values(), fit.converged, file=sys.stderr)
    return found


if __name__ == "__main__":
    method, replicates, *more = sys.argv[1:]
    first, cases = int(more[0]) if more else 1000, more[1:] or CASES
    seeds = range(first, first + int(replicates))
    table = pd.DataFrame([score(case, seed, method) for seed in seeds for case in cases])
    print(table.groupby("case", sort=False).agg(["mean", "sem"]).round(1))
    print(table.drop(columns="case").agg(["mean", "sem"]).round(1))
