"""Coverage of the default model on each test signal, over fresh noise.

Usage: defaults.py [signal ...]
"""

import sys

import pandas as pd
from scipy import stats

import pm_multihyp as mh

SHARP_PARTS = {
    "spike": (0.27, 0.42),
    "peak_irregular": (0.27, 0.33),
    "rc_doppler": (0, 0.15),
    "doppler": (0, 0.15),
}


def study(name):
    signal = mh.datasets.load(name)
    options = {"replicates": 5 if len(signal.x) > 1000 else 20, "chains": 2, "draws": 500}
    found = mh.calibrate(signal.x, signal.truth, signal.sigma, random_seed=2027, **options)
    table = found.table.loc[["RMSE", "coverage", "coverage, standard error", "interval score"]].T
    if name in SHARP_PARTS:
        low, high = SHARP_PARTS[name]
        sharp = found.results["covered"][..., (low <= signal.x) & (signal.x <= high)].mean("point")
        table["sharp"] = sharp.mean("replicate")
        table["sharp, standard error"] = stats.sem(sharp.data, 1)
    return table


if __name__ == "__main__":
    for name in sys.argv[1:] or mh.datasets.NAMES:
        print(pd.concat({name: study(name)}).to_string(float_format="%.3f"), flush=True)
