"""Smallest ESS a CPU second over nine u's: `MarginalSpline` against hand-written PyMC.

All three models have the same posterior and use nutpie with the same settings. Compiling is not
counted.
"""

import time

import arviz_stats as azs
import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

import pm_multihyp as mh
from pm_multihyp.stacks import as_datatree


def marginal(log_alpha, y, sigma):
    mh.MarginalSpline("t", log_alpha, sigma, order=2, observed=y)


def centred(log_alpha, y, sigma):
    f = pm.Flat("f", shape=len(y), initval=y)
    steps = pt.diff(pt.concatenate([pt.zeros(2), f]), n=2)
    pm.Potential("prior", pm.logp(pm.Normal.dist(0, pt.exp(-log_alpha / 2)), steps))
    pm.Normal("t", f, sigma, observed=y)


def non_centred(log_alpha, y, sigma):
    steps = pm.Normal("z", shape=len(y)) * pt.exp(-log_alpha / 2)
    pm.Normal("t", steps.cumsum().cumsum(), sigma, observed=y)


def measure(write, name, seed):
    data = mh.datasets.load(name, random_seed=seed)
    with pm.Model() as model:
        u = pm.Normal("u", 4, 5, shape=9)
        write(mh.basis.Humps(9)(data.x) @ u, data.y / data.sigma, 1.0)
    compiled = nutpie.compile_pymc_model(model, var_names=["u"])
    started = time.process_time()
    trace = as_datatree(nutpie.sample(compiled, chains=2, seed=seed, progress_bar=False))
    seconds = time.process_time() - started
    ess = float(azs.ess(trace, var_names="u")["u"].min())
    return {
        "N": len(data.y),
        "model": write.__name__,
        "CPU seconds": seconds,
        "ESS a second": ess / seconds,
        "R-hat": float(azs.rhat(trace, var_names="u")["u"].max()),
        "divergences": int(trace["sample_stats"]["diverging"].sum()),
    }


if __name__ == "__main__":
    runs = pd.DataFrame(
        measure(write, name, seed)
        for name in ("spike", "doppler")
        for write in (marginal, centred, non_centred)
        for seed in range(3)
    )
    table = runs.groupby(["N", "model"]).median()
    print(table.to_string(float_format="%.4g"))
    for n, rates in table["ESS a second"].unstack().iterrows():
        print(f"N = {n}: {rates['marginal'] / np.max(rates.drop('marginal')):.0f} times the better")
