"""Time every public feature at a small and a large size, beside its peer, on fresh inputs.

Usage: speed.py [part ...], with parts from PARTS. Run it on an idle machine. Times are CPU seconds
without compiling, unless a row says otherwise. It needs the "benchmark" extra, and R with mgcv.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import marginal_peers
import matplotlib.pyplot as plt
import numpy as np
import peers
from celerite2 import backprop, terms
from numba.core import event
from scipy.interpolate import make_smoothing_spline

import pm_multihyp as mh
from pm_multihyp.kernel import continuous_layout, grid_layout

RNG = np.random.default_rng()
SIGNALS = "doppler", "bumps", "blocks", "heavisine"
FIXED = {"order": 2, "noise": "constant"}


def seconds(work, repeats=1, clock=time.process_time):
    """Return the median time. If there are repeats, an untimed call comes first."""
    times = []
    for _ in range(repeats + (repeats > 1)):
        started = clock()
        work()
        times.append(clock() - started)
    return np.median(times[-repeats:])


def row(what, ours, peer="", theirs=np.nan):
    against = f"{peer} | {theirs:.3g} | {theirs / ours:.3g}" if peer else " | | "
    print(f"| {what} | {ours:.3g} | {against} |", flush=True)


def fit(*data, **options):
    return mh.fit(*data, **{"method": "evidence", "progressbar": False} | options)


def peak(n):
    x = RNG.uniform(size=n)
    truth = np.sin(6 * x) + 2 * np.exp(-0.5 * ((x - 0.3) / 0.01) ** 2)
    return x, RNG.normal(truth), truth


def celerite_gradient(x, y):
    """Return celerite2's value-and-gradient pass, with all its buffers made beforehand."""
    n, matrices = len(x), terms.Matern32Term(sigma=1.0, rho=0.1).get_celerite_matrices(x, 1 + 0 * x)
    (c, a, u, v), y = matrices, y[:, None].copy()
    d, w, s, z, f = (np.empty(shape) for shape in (n, (n, 2), (n, 2, 2), (n, 1), (n, 2, 1)))
    by_x, by_c, by_a, by_u, by_v, by_w, by_y = map(np.empty_like, (x, c, a, u, v, w, y))

    def run():
        backprop.factor_fwd(x, c, a, u, v, d, w, s)
        backprop.solve_lower_fwd(x, c, u, w, y, z, f)
        by_z = -z / d[:, None]
        backprop.solve_lower_rev(x, c, u, w, y, z, f, by_z, by_x, by_c, by_u, by_w, by_y)
        by_d = (by_z[:, 0] ** 2 - 1 / d) / 2
        backprop.factor_rev(x, c, a, u, v, d, w, s, by_d, by_w, by_x, by_c, by_a, by_u, by_v)
        return (by_z[:, 0] @ z[:, 0] - np.log(d).sum()) / 2

    return run


def kernel():
    for n in (1000, 10_000, 100_000, 1_000_000):
        x, y, repeats = np.sort(RNG.uniform(size=n)), RNG.normal(size=n), max(9, 10**6 // n)
        theirs = seconds(celerite_gradient(x, y), repeats)
        for name, layout in {
            "grid": grid_layout(n, 2, "wide", 1.0),
            "continuous": continuous_layout(x, 2, "wide", 1.0),
        }.items():
            chain = layout.chain(RNG.normal(size=n), np.arange(n), y, np.zeros(n))
            row(f"Kernel, {name}, N = {n:,}", seconds(chain.evidence, repeats), "celerite2", theirs)


def distribution():
    for name in ("spike", "doppler"):
        data = mh.datasets.load(name, random_seed=RNG)
        costs = marginal_peers.seconds_a_sample(data)
        ours = costs.pop("MarginalSpline")
        for peer, theirs in costs.items():
            row(f"`MarginalSpline`, an effective sample, N = {len(data.x):,}", ours, peer, theirs)


def evidence():
    for name in SIGNALS:
        x, y = (data := mh.datasets.load(name, random_seed=RNG)).x, data.y
        theirs = peers.mgcv(peers.expert(len(x)), x, y)[1]
        fixed = seconds(lambda: fit(x, y, **FIXED), 3)
        row(f"ML-II, {name}", seconds(lambda: fit(x, y), 3), "mgcv", theirs)
        row(f"ML-II, order and noise fixed, {name}", fixed, "mgcv", theirs)
        row(
            f"ML-II, order and noise fixed, {name}",
            fixed,
            "SciPy",
            seconds(lambda: make_smoothing_spline(x, y), 2),
        )


def nuts():
    for name in ("spike", *SIGNALS):
        data, fits = mh.datasets.load(name, random_seed=RNG), {}
        fits["ML-II"] = fit(data.x, data.y)
        fit(data.x, data.y, method="nuts", draws=10, tune=20, chains=1).predict()
        ours = seconds(lambda: fits.update(NUTS=fit(data.x, data.y, method="nuts")))
        theirs = peers.mgcv(peers.expert(len(data.x)), data.x, data.y)[1]
        row(
            f"NUTS, {name}" + ", NOT converged" * (not fits["NUTS"].converged), ours, "mgcv", theirs
        )
        if name in ("spike", "bumps"):
            afterwards(name, fits, ours)


def afterwards(name, fits, fitting):
    full = fits["NUTS"]
    with tempfile.TemporaryDirectory() as folder:
        calls = {
            "predict": full.predict,
            "compare": lambda: mh.compare(fits),
            "plot": lambda: (full.plot().canvas.draw(), plt.close()),
            "best_input": lambda: mh.best_input(full, mh.utility.MeanPlusSd(-1)),
            "next_inputs": lambda: mh.next_inputs(full, (0.2, 0.4), n=10),
            "save": lambda: full.save(Path(folder, "fit.nc")),
        }
        for call, work in calls.items():
            row(f"`{call}`, {name}", seconds(work, 2), "the NUTS fit", fitting)


def large():
    x, y, truth = peak(1_000_000)
    band, theirs = peers.mgcv(
        'bam(y ~ s(x, bs="ad", k=200, m=10), data=d, discrete=TRUE)', x, y, False
    )
    errors = [
        np.sqrt(np.mean((b["mean"] - truth) ** 2)) for b in (fit(x, y, **FIXED).predict(), band)
    ]
    what = f"ML-II, fixed, N = 1,000,000, RMSE {errors[0]:.4f}"
    row(what, seconds(lambda: fit(x, y, **FIXED), 3), f"mgcv `bam`, RMSE {errors[1]:.4f}", theirs)
    row("ML-II, N = 1,000,000", seconds(lambda: fit(x, y), 2))
    small, fits = seconds(lambda: fit(*peak(10_000)[:2], method="nuts", **FIXED)), []
    row(
        "NUTS, fixed, N = 1,000,000",
        ours := seconds(lambda: fits.append(fit(x, y, method="nuts", **FIXED))),
        "ours at 10,000",
        small,
    )
    row("`predict`, N = 1,000,000", seconds(fits[0].predict), "the NUTS fit", ours)


def start():
    script = """from time import process_time as now
import pymc; before = now()
import pm_multihyp as mh; mh.fit; loaded = now()
data = mh.datasets.load("bumps", random_seed=None)
mh.fit(data.x, data.y, method="evidence", progressbar=False)
print(before, now() - loaded, now() - before)"""
    runs = [subprocess.check_output([sys.executable, "-c", script]).split() for _ in range(4)]
    theirs, first, both = np.median(np.array(runs[1:], float), axis=0)
    row("First ML-II fit in a process, N = 1,024", first, "`import pymc`", theirs)
    row("The same with our own imports", both, "`import pymc`", theirs)
    fit(*peak(2000)[:2], method="nuts", draws=10, tune=20, **FIXED)
    with event.install_recorder("numba:compile") as compiled:
        for method in ("evidence", "laplace", "nuts"):
            fit(*peak(9000)[:2], method=method, draws=10, tune=20, **FIXED)
    row("Functions compiled by later fits (a count)", len(compiled.buffer))


def many():
    signals = [mh.datasets.load("sine", random_seed=RNG) for _ in range(1000)]
    x, ys, clock = signals[0].x, [signal.y for signal in signals], time.perf_counter
    fit(x, ys[0])
    ours = seconds(lambda: mh.fit_many(x, ys, method="evidence", progressbar=False), clock=clock)
    row(
        "`fit_many`, 1,000 curves of 200, wall time",
        ours,
        "our own loop",
        seconds(lambda: [fit(x, y) for y in ys], clock=clock),
    )


def others():
    for n in (200, 2000):
        x, y, truth = peak(n)
        counts = RNG.poisson(np.exp(truth))
        pairs = RNG.normal(size=(n, 2))
        inputs = RNG.uniform(size=(n // 5, 4))
        theirs = peers.mgcv(peers.expert(n, "poisson"), x, counts)[1]
        row(
            f"ML-II, Poisson, N = {n:,}",
            seconds(lambda: fit(x, counts, family="poisson"), 2),
            "mgcv",
            theirs,
        )
        for what, work in _other_calls(x, y, pairs, inputs).items():
            row(what, seconds(work))


def _other_calls(x, y, pairs, inputs):
    n, quiet = len(x), {"method": "evidence", "progressbar": False}
    return {
        f"Laplace, N = {n:,}": lambda: fit(x, y, method="laplace"),
        f"ML-II, Student-t, N = {n:,}": lambda: fit(x, y, family="student_t"),
        f"`compare_shapes`, N = {n:,}": lambda: mh.compare_shapes(
            [(x[::2], y[::2]), (x[1::2], y[1::2])]
        ),
        f"`covariance.fit`, ML-II, N = {n:,}": lambda: mh.covariance.fit(x, pairs, **quiet),
        f"`fit_gp`, ML-II, {len(inputs)} by 4": lambda: mh.fit_gp(
            inputs, np.sin(5 * inputs[:, 0]) + y[::5] / 9, **quiet
        ),
    }


PARTS = kernel, evidence, nuts, large, start, many, others, distribution

if __name__ == "__main__":
    warnings.simplefilter("ignore", mh.ConvergenceWarning)
    print("| What | Ours | Peer | Theirs | Theirs ÷ ours |\n|---|---|---|---|---|")
    for part in PARTS:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
