"""Time and peak memory of ML-II with `predict` and `plot`, at 100,000 and 1,000,000 points."""

import time
import tracemalloc

import numpy as np

import pm_multihyp as mh


def run(n):
    rng = np.random.default_rng(n)
    x = rng.uniform(size=n)
    truth = np.sin(6 * x) + 2 * np.exp(-0.5 * ((x - 0.3) / 0.01) ** 2)
    tracemalloc.start()
    started = time.process_time()
    fit = mh.fit(x, rng.normal(truth), method="evidence", progressbar=False)
    error = fit.predict()["mean"] - truth
    fit.plot().canvas.draw()
    seconds, peak = time.process_time() - started, tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    print(f"N = {n:,}: {seconds:.1f} CPU s, {peak:.0f} MB, RMSE {np.sqrt(np.mean(error**2)):.4f}")
    return np.array([seconds, peak])


if __name__ == "__main__":
    run(1000)
    small, large = run(100_000), run(1_000_000)
    print("Growth in time and memory:", np.round(large / small, 1))
