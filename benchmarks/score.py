"""The defaults beside the best other tool for each problem, on the same noise draws.

Usage: score.py METHOD clean|noisy [--fresh REPLICATES] [--cases CASE ...]

The other tools' scores are stored in the CSV files here. With --fresh the draws are new, so the
coverage means more and the ratios less.
"""

import argparse
import warnings
from pathlib import Path

import clean_problems
import joblib
import noisy_problems
import numpy as np
import pandas as pd

import pm_multihyp as mh

PROBLEMS = {"clean": clean_problems, "noisy": noisy_problems}
FIRST_FRESH_SEED = 5000


def score_band(band, truth):
    """Return the mean squared error, and the 95% band's interval score and coverage."""
    missed = np.maximum(band["lower"] - truth, 0) + np.maximum(truth - band["upper"], 0)
    return {
        "mse": np.mean((band["mean"] - truth) ** 2),
        "interval_score": np.mean(band["upper"] - band["lower"] + 40 * missed),
        "coverage": np.mean(missed == 0),
    }


def score(make, case, seed, method):
    x, y, truth = make(case, seed)[:3]
    with warnings.catch_warnings(action="ignore", category=mh.ConvergenceWarning):
        fit = mh.fit(x, y, method=method, random_seed=seed, progressbar=False)
    return {"case": case, "converged": fit.converged} | score_band(fit.predict(x), truth)


def best_of(peers):
    """Return each case's lowest scores, over tools and settings."""
    settings = peers.assign(mse=peers["rmse"] ** 2).groupby(["case", "peer", "setting"])
    return settings[["mse", "interval_score"]].mean().groupby("case").min()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("method")
    parser.add_argument("problems", choices=PROBLEMS)
    parser.add_argument("--fresh", type=int, default=0)
    parser.add_argument("--cases", nargs="+")
    asked = parser.parse_args()

    problems = PROBLEMS[asked.problems]
    peers = pd.read_csv(Path(__file__).with_name(f"{asked.problems}_peers.csv"))
    seeds = range(FIRST_FRESH_SEED, FIRST_FRESH_SEED + asked.fresh) or peers["seed"].unique()
    rows = joblib.Parallel(n_jobs=-1)(
        joblib.delayed(score)(problems.make, case, int(seed), asked.method)
        for case in asked.cases or problems.CASES
        for seed in seeds
    )
    ours = pd.DataFrame(rows).groupby("case").mean()
    ratios = (ours / best_of(peers))[["mse", "interval_score"]].dropna()
    shares = 100 * ours[["coverage", "converged"]]
    table = ratios.join(shares)
    table.loc["mean"] = pd.concat([np.exp(np.log(ratios).mean()), shares.mean()])
    print(table.to_string(float_format="%.3g"))
