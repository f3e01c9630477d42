"""ArviZ's leave-one-out on a NUTS fit, beside leaving each point out and fitting again."""

import warnings

import arviz_stats as azs
import numpy as np
import pandas as pd
from scipy import stats

import pm_multihyp as mh

OPTIONS = {"order": 2, "noise": "constant", "random_seed": 0, "progressbar": False}


def refitted(x, y):
    """Each point's prediction by ML-II on the others."""
    return np.array(
        [
            mh.fit(x, np.where(x == at, np.nan, y), method="evidence", **OPTIONS)
            .predict(at)["mean"]
            .item()
            for at in x
        ]
    )


def side_by_side(name):
    data = mh.datasets.load(name, n=150, random_seed=2027)
    fit = mh.fit(data.x, data.y, draws=1000, **OPTIONS)
    loo = azs.loo(fit.idata)
    return {
        "in-sample RMSE": np.sqrt(np.mean((fit.predict()["mean"] - data.y) ** 2)) / data.sigma,
        "LOO RMSE": azs.loo_metrics(fit.idata, round_to=6).mean / data.sigma,
        "refitted RMSE": np.sqrt(np.mean((refitted(data.x, data.y) - data.y) ** 2)) / data.sigma,
        "LOO-PIT, p of uniformity": stats.kstest(azs.loo_pit(fit.idata)["y"], "uniform").pvalue,
        "loo's p": loo.p,
        "γ": fit.effective_parameters,
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    rows = {name: side_by_side(name) for name in ("sine", "mexhat", "spike", "doppler")}
    print(pd.DataFrame(rows).T.round(2).to_string())
