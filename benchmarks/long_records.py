"""Pooled ML-II beside unpooled, on long records. Usage: long_records.py [seed] [kind ...]"""

import sys
import time
from unittest.mock import patch

import numpy as np
import pandas as pd

import pm_multihyp as mh


def bell(t, centre, sd):
    return np.exp(-(((t - centre) / sd) ** 2) / 2)


def even(n, rng):
    return np.arange(n, dtype=float)


def scattered(n, rng):
    return np.sort(rng.uniform(0, n, n))


def clustered(n, rng):
    return np.sort(n * (rng.integers(12, size=n) + 0.15 * rng.normal(size=n)) / 12)


def tied(n, rng):
    return np.sort(5.0 * rng.integers(n // 5, size=n))


# Each kind's number of points, x, and curve in units of the noise.
KINDS = {
    "fast cycle": (8193, even, lambda t: 6 * np.sin(t / 1.7)),
    "weak cycle": (40_000, even, lambda t: np.sin(t / 5000) + 0.5 * np.sin(t / 9)),
    "faint slow cycle": (100_000, scattered, lambda t: t / 1e5 + 0.1 * np.sin(t / 40)),
    "burst": (60_000, even, lambda t: np.sin(t / 9000) + 4 * np.sin(t / 4) * bell(t, 4e4, 300)),
    "beats": (20_000, even, lambda t: 2 * np.sin(t / 6) + 2 * np.sin(t / 6.02)),
    "chirp": (30_000, even, lambda t: 3 * np.sin((t / 600) ** 2)),
    "lone peak": (200_000, even, lambda t: np.sin(t / 3e4) + 6 * bell(t, 123_456, 4)),
    "faint peak": (50_000, scattered, lambda t: np.sin(t / 8000) + 1.5 * bell(t, 31_000, 12)),
    "train of peaks": (30_000, even, lambda t: 8 * bell(t % 611, 300, 2.5)),
    "steps": (50_000, even, lambda t: 2 * (t // 7001 % 2)),
    "random walk": (
        20_000,
        even,
        lambda t: np.cumsum(np.random.default_rng(1).normal(0, 0.05, len(t))),
    ),
    "clustered x": (
        40_000,
        clustered,
        lambda t: np.sin(t / 700) + 2 * np.sin(t / 5) * bell(t, 1e4, 90),
    ),
    "tied x": (60_000, tied, lambda t: np.sin(t / 6000) + np.sin(t / 15) * bell(t, 2e4, 2000)),
    "smooth": (200_000, scattered, lambda t: np.sin(t / 3e4) + 2 * bell(t, 6e4, 2000)),
}


def measure(x, y, truth):
    started = time.process_time()
    fit = mh.fit(x, y, method="evidence", progressbar=False)
    seconds, band = time.process_time() - started, fit.predict()
    return {
        "order": fit.order,
        "RMSE": np.sqrt(np.mean((band["mean"] - truth) ** 2)),
        "coverage": 100 * np.mean((band["lower"] <= truth) & (truth <= band["upper"])),
        "seconds": seconds,
        "fitted": fit.summary().facts["points"].rpartition(" ")[2],
    }


def side_by_side(kind, seed):
    (n, place, curve), rng = KINDS[kind], np.random.default_rng([seed, *kind.encode()])
    x = place(n, rng)
    y = rng.normal(truth := curve(x))
    pooled = measure(x, y, truth)
    with patch("pm_multihyp.model.planning.MOST_UNPOOLED", n):
        whole = pooled if pooled["fitted"] == f"{n:,}" else measure(x, y, truth)
    print(kind, pooled, whole, file=sys.stderr)
    return {
        "points": n,
        "fitted": pooled["fitted"],
        "orders": f"{pooled['order']}, {whole['order']}",
        "RMSE": pooled["RMSE"],
        "RMSE ratio": pooled["RMSE"] / whole["RMSE"],
        "coverage": pooled["coverage"],
        "coverage gap": pooled["coverage"] - whole["coverage"],
        "seconds": pooled["seconds"],
        "unpooled seconds": whole["seconds"],
    }


if __name__ == "__main__":
    seed = int(sys.argv[1]) if sys.argv[1:] else 0
    rows = {kind: side_by_side(kind, seed) for kind in sys.argv[2:] or KINDS}
    print(pd.DataFrame.from_dict(rows, "index").to_string(float_format="%.3f"))
