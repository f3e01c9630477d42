"""What each group of the search's rules earns: ML-II without it, over ML-II with it.

Usage: ablation.py REPLICATES [GROUP ...]
"""

import sys
from contextlib import ExitStack
from unittest.mock import patch

import joblib
import numpy as np
import pandas as pd
from score import score_band
from varied_problems import PROBLEMS

import pm_multihyp as mh
from pm_multihyp.fitting.structure import _allowance


def unvetoed(part):
    return {"structure._allowance": lambda p, *rest: np.inf if p == part else _allowance(p, *rest)}


# What to replace in pm_multihyp.fitting, to switch each group off.
GROUPS = {
    "prediction for jumps": unvetoed("jumps"),
    "prediction for size": unvetoed("varying"),
    "prediction for correlation": unvetoed("correlated"),
    "start for bumps": {"missed._for_bumps": lambda *_: {}},
    "cycles": {"candidate.cycle_left": lambda *_: None},
    "unseen noise": {"structure.Search._with_unseen_noise": lambda *_: None},
    "suspects": {"structure.with_suspects": lambda spec, point: spec},
    "shoulders": {"events._FEATURE_ODDS": 1e-300},
    "handicaps": {"candidate._HANDICAP": {}, "candidate._EVIDENCE_WEIGHT": 0.0},
    "unsound orders": {"candidate._UNSOUND": 0.0},
    "second stiffening": {"fitter._STIFFER": {"outliers": (0.0,), "jumps": (1.0,)}},
}


def scores(group, replicates):
    """Return each problem's mean scores with the group switched off, if there is one."""
    rows = []
    with ExitStack() as stack:
        for name, replacement in GROUPS.get(group, {}).items():
            stack.enter_context(patch(f"pm_multihyp.fitting.{name}", replacement))
        for name, make in PROBLEMS.items():
            for seed in range(replicates):
                x, y, truth = make(np.random.default_rng([seed, *name.encode()]))
                fit = mh.fit(x, y, method="evidence", progressbar=False)
                rows.append({"problem": name} | score_band(fit.predict(x), truth))
    return pd.DataFrame(rows).groupby("problem")[["mse", "interval_score"]].mean()


if __name__ == "__main__":
    replicates, groups = int(sys.argv[1]), sys.argv[2:] or list(GROUPS)
    runs = joblib.Parallel(n_jobs=-1, return_as="generator")(
        joblib.delayed(scores)(group, replicates) for group in [None, *groups]
    )
    whole = next(runs)
    for group, without in zip(groups, runs, strict=True):
        ratios = without / whole
        mse, interval = np.exp(np.log(ratios).mean())
        own = ratios["mse"]
        print(
            f"{group}: MSE {mse:.3f}, interval score {interval:.3f}; "
            f"{own.idxmin()} {own.min():.2f}, {own.idxmax()} {own.max():.2f}",
            flush=True,
        )
