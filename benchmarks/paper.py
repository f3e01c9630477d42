"""The interpolation paper's experiments. Usage: paper.py table|saving|shapes|unequal|orders"""

import sys
from pathlib import Path

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm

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


def _unequal(seed):
    """One shape, measured twice, with sizes and noises that differ up to twentyfold."""
    rng = np.random.default_rng([2027, seed])
    shape = ("sine", "mexhat", "spike", "rc_doppler")[seed % 4]
    size = np.std(mh.datasets.load(shape).truth)
    counts, sigmas = np.exp(rng.uniform(np.log([[20], [0.05]]), np.log([[400], [1]]), (2, 2)))
    sets = [
        mh.datasets.load(shape, n=int(n), sigma=size * sigma, random_seed=rng)
        for n, sigma in zip(counts, sigmas, strict=True)
    ]
    return mh.compare_shapes([(one.x, one.y) for one in sets])["log_bayes_factor"]


def unequal():
    factors = pd.DataFrame(joblib.Parallel(-1)(map(joblib.delayed(_unequal), range(100))))
    print("Share called different:", (factors > 0).mean().to_dict())
    print("Largest log Bayes factor:", factors.max().round(1).to_dict())


def orders():
    """The posterior of a real order p on the spike, with one α and with nine."""
    spike, ax = mh.datasets.load("spike"), plt.subplots(figsize=(6, 2.6), layout="constrained")[1]
    for label, basis in {"one α": mh.basis.Constant(), "nine humps": mh.basis.Humps(9)}.items():
        with pm.Model():
            log_alpha = basis(spike.x) @ pm.Normal("u", -12, 5, shape=basis.size)
            order = pm.Uniform("p", 0, 4)
            mh.MarginalSpline("t", log_alpha, spike.sigma, order=order, observed=spike.y)
            fit = mh.fit_model(random_seed=0, progressbar=False)
        print(label, fit.summary().table.loc["p"].round(2).to_dict(), fit.diagnostics)
        draws = np.ravel(fit.idata["posterior"]["p"])
        ax.hist(draws, np.linspace(0, 4, 61), density=True, alpha=0.6, label=label)
    ax.set(xlabel="order p", ylabel="posterior density")
    ax.legend(frameon=False)
    ax.figure.savefig(Path(__file__).parents[1] / "docs" / "orders.png", dpi=110)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
