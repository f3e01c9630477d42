"""Coverage where little is known: plain curves, few points, binary data, rare counts, and jumps.

Usage: small_truths.py METHOD REPLICATES [FIRST_SEED [CASE ...]]

It also counts the fits that report a jump, an outlier or correlation that is not there.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy import special

import pm_multihyp as mh


def normal(curve, count, sd):
    def make(rng):
        x = np.linspace(0, 1, count)
        return x, curve(x), rng.normal(curve(x), sd), "gaussian"

    return make


def binary(rng):
    x = np.linspace(0, 1, 200)
    chance = special.expit(1.5 * np.sin(5 * x))
    return x, chance, rng.binomial(1, chance), "bernoulli"


def rare(rng):
    x = np.linspace(0, 1, 200)
    rate = 0.3 * np.exp(np.sin(5 * x))
    return x, rate, rng.poisson(rate), "poisson"


def jump_at(rng):
    """The first number that a replicate draws."""
    return rng.uniform(0.2, 0.8)


def jumping(sds):
    def make(rng):
        at = jump_at(rng)
        return normal(lambda x: np.sin(4 * x) + 0.3 * sds * (x > at), 200, 0.3)(rng)

    return make


CASES = {
    "line": normal(lambda x: 2 * x, 100, 0.5),
    "gentle_15": normal(lambda x: np.sin(4 * x), 15, 0.3),
    "gentle_64": normal(lambda x: np.sin(4 * x), 64, 0.3),
    "wave_300": normal(lambda x: np.sin(9 * x), 300, 0.3),
    "binary": binary,
    "rare": rare,
    "jump_3": jumping(3),
    "jump_6": jumping(6),
}


def score(case, seed, method):
    x, truth, y, family = CASES[case](np.random.default_rng([seed, *case.encode()]))
    with warnings.catch_warnings(action="ignore", category=mh.ConvergenceWarning):
        fit = mh.fit(x, y, family=family, method=method, random_seed=seed, progressbar=False)
    band, jumps = fit.predict(), fit.jumps
    inside = ((band["lower"] <= truth) & (truth <= band["upper"])).to_numpy()
    found = {"case": case, "coverage": inside.mean(), "converged": fit.converged}
    found["jumps"] = len(jumps) > 0
    found["outliers"] = len(fit.outliers) > 0
    found["correlated"] = "correlation_length" in fit.summary().table.index
    found["varying"] = fit.noise_model == "varying"
    if case.startswith("jump"):
        at = jump_at(np.random.default_rng([seed, *case.encode()]))
        found["beside"] = inside[np.argsort(np.abs(x - at))[:4]].mean()
        held = (jumps["lower"] <= at) & (jumps["upper"] >= at)
        found["place"] = held.any() if len(jumps) else np.nan
    return found


if __name__ == "__main__":
    method, replicates, *more = sys.argv[1:]
    first, cases = int(more[0]) if more else 1000, more[1:] or CASES
    seeds = range(first, first + int(replicates))
    table = pd.DataFrame([score(case, seed, method) for case in cases for seed in seeds])
    by_case = table.set_index("case").astype(float).groupby("case", sort=False)
    print((100 * by_case.mean().assign(error=by_case["coverage"].sem())).round(1).to_string())
