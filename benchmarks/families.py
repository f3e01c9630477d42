"""Counts, binary data and outliers.

Usage: families.py calibration|agreement [family ...] | accuracy|sampling [N ...] | outliers
"""

import sys
import time
import warnings

import arviz_stats as azs
import joblib
import numpy as np
import nutpie
import pandas as pd
import peers
import pymc as pm
import pytensor.tensor as pt
from scipy import special, stats

import pm_multihyp as mh

SIZES = {
    "poisson": {"exposure": 2.0},
    "negative_binomial": {"exposure": 5.0},
    "binomial": {"trials": 6},
}
FAMILIES = ["poisson", "negative_binomial", "binomial", "bernoulli", "student_t"]
# The family, and the curve on the link scale given a wave with one sharp peak.
SIGNALS = {
    "low counts": ("poisson", lambda shape: shape),
    "high counts": ("poisson", lambda shape: shape + 4),
    "binary": ("bernoulli", lambda shape: 2 * shape - 1),
}


def quietly(*data, **options):
    with warnings.catch_warnings(action="ignore", category=mh.ConvergenceWarning):
        return mh.fit(*data, progressbar=False, **options)


def simulate(name, n, seed):
    family, curve = SIGNALS[name]
    rng, x = np.random.default_rng([2027, n, seed]), np.linspace(0, 1, n)
    f = curve(0.7 * np.sin(6 * x) + 2.5 * np.exp(-(((x - 0.65) / 0.015) ** 2) / 2))
    y = rng.poisson(np.exp(f)) if family == "poisson" else rng.binomial(1, special.expit(f))
    return family, x, y, f


def calibration(*families):
    """Simulation-based calibration: the least p-value over the scalars and five points."""
    for family in families or FAMILIES:
        noise = {"noise": "constant"} if family == "student_t" else {}
        prior = mh.SplinePrior(amplitude=0.25, noise_scale=0.3)
        options = {"order": 1, "prior": prior, "chains": 1, "draws": 300, "tune": 80, **noise}
        study = mh.calibrate(
            np.arange(20),
            methods=["nuts"],
            replicates=100,
            family=family,
            random_seed=2027,
            progressbar=False,
            **SIZES.get(family, {}),
            **options,
        )
        print(family, study.uniformity()["NUTS"].round(3).to_dict(), flush=True)


def by_hand(family, y, order, amplitude=1.0, centred=False, size=1.0):
    """`fit`'s default hyperprior on a unit grid, in plain PyMC, with one coefficient a cell."""
    n, h = len(y), min(len(y) - 1, 1024)
    level, log_range = pm.Normal("level", 0, 5 * order), pm.Normal("log_range", -1.5, 2)
    scale = pt.exp(pm.Normal("log_scale", 1.2, 1) + pt.arcsinh(pm.Normal("local", shape=h)))
    carry = pt.exp(-pt.exp(-log_range) / (h - 1))
    u = scale * pm.Normal("steps", shape=h) * pt.full(h, pt.sqrt(1 - carry**2))[0].set(1)
    # The autoregression, by doubling, which is faster than a scan.
    for k in range(int(np.ceil(np.log2(h)))):
        u = u[2**k :].inc(carry ** (2**k) * u[: -(2**k)])
    offset = (2 * order - 1) * np.log(n - 1) - 2 * np.log(amplitude) - 4 * order
    alpha = pt.exp(offset + level + u[np.arange(n - order) * h // (n - order)])
    sd = (alpha + (family != "student_t") / (3 * amplitude) ** 2) ** -0.5
    sd = pt.concatenate([5 * amplitude * (10 / (n - 1)) ** np.arange(order), sd])
    if family == "student_t":
        sd = sd[0].set(1e3 * amplitude)
    if centred:
        f = pm.Flat("f", shape=n)
        steps = pt.concatenate([pt.diff(f, k)[:1] for k in range(order)] + [pt.diff(f, order)])
        pm.Potential("prior", pm.logp(pm.Normal.dist(0, sd), steps))
    else:
        f = sd * pm.Normal("z", shape=n)
        for k in reversed(range(order)):
            f = f[k:].set(f[k:].cumsum())
        pm.Deterministic("f", f)
    if family == "poisson":
        pm.Poisson("y", size * pt.exp(f), observed=y)
    elif family == "negative_binomial":
        pm.NegativeBinomial(
            "y", size * pt.exp(f), pt.exp(pm.Normal("log_concentration", 2.5, 2)), observed=y
        )
    elif family == "student_t":
        pm.StudentT(
            "y", nu=2 + pt.exp(pm.Normal("log_excess_nu", 0.7, 1)), mu=f, sigma=1.0, observed=y
        )
    else:
        pm.Binomial("y", size, logit_p=f, observed=y)


def run_by_hand(*model, settings, **options):
    with pm.Model() as written:
        by_hand(*model, **options)
    compiled = nutpie.compile_pymc_model(
        written, var_names=["f", "level", "log_scale", "log_range"]
    )
    started = time.process_time()
    trace = nutpie.sample(
        compiled, chains=2, seed=0, progress_bar=False, save_warmup=False, **settings
    )
    return trace, time.process_time() - started


def agreement(*families):
    """Against a long run of plain PyMC on 17 points, at order 1: the largest gap in any CDF."""
    y = np.array([0, 1, 0, 0, 2, 1, 1, 4, 6, 5, 1, 0, 1, 2, 0, 0, 1])
    for family in families or FAMILIES:
        data, sizes = y > 0 if family == "bernoulli" else y, SIZES.get(family, {})
        options = sizes | ({"sigma": 1.0} if family == "student_t" else {})
        ours = quietly(
            np.arange(17),
            data,
            family=family,
            order=1,
            prior=mh.SplinePrior(amplitude=0.25),
            draws=1500,
            random_seed=0,
            **options,
        )
        settings = {"draws": 5000, "tune": 1000, "target_accept": 0.97, "cores": 1}
        plain = run_by_hand(
            family, 1 * data, 1, 0.25, size=[*sizes.values(), 1][0], settings=settings
        )[0]
        gaps = {}
        for name, own in (("f", "curve"), ("level", "level"), ("log_scale", "log_scale")):
            a, b = plain["posterior"][name].to_numpy(), ours.idata["posterior"][own].to_numpy()
            a, b = (draws.reshape(-1, *draws.shape[2:]) for draws in (a, b))
            gaps[own] = np.max(stats.ks_2samp(a, b, method="asymp").statistic)
        print(family, pd.Series(gaps).round(3).to_dict(), flush=True)


def sampling(*sizes):
    """Smallest ESS a CPU second, over the curve and the scalars, without compiling."""
    for n in map(int, sizes or (200, 2000)):
        for name in SIGNALS:
            family, x, y, _ = simulate(name, n, 0)
            quietly(x[::9], y[::9], family=family, order=2, draws=10, tune=20, chains=1)
            started = time.process_time()
            fit = quietly(x, y, family=family, random_seed=0)
            seconds = time.process_time() - started
            rate, rivals = fit.diagnostics["ess"] / seconds, []
            for centred in (True, False):
                settings = {"draws": 400, "tune": 400, "cores": 1}
                trace, spent = run_by_hand(family, y, 2, centred=centred, settings=settings)
                ess = azs.ess(trace, var_names=["f", "level", "log_scale", "log_range"])
                least = min(float(v.min()) for v in ess.data_vars.values())
                print(f"  by hand, centred={centred}: ESS {least:.1f} in {spent:.0f} s")
                rivals.append(least / spent)
            print(
                n,
                name,
                f"order {fit.order}, {seconds:.0f} s",
                fit.diagnostics,
                f"ESS/s {rate:.1f} against",
                np.round(rivals, 3),
                f"ratio {rate / np.nanmax(rivals):.0f}",
                flush=True,
            )


def _scores(name, n, seed):
    family, x, y, f = simulate(name, n, seed)
    inverse, rows = np.exp if family == "poisson" else special.expit, []
    bands = {}
    for label, options in {
        "NUTS": {"draws": 300, "chains": 2},
        "ML-II": {"method": "evidence"},
    }.items():
        fit = quietly(x, y, family=family, random_seed=seed, **options)
        bands[label] = {scale: fit.predict(scale=scale) for scale in ("link", "data")}
    for setting in (peers.default, peers.expert):
        link = peers.mgcv(setting(n, "poisson" if family == "poisson" else "binomial"), x, y)[0]
        link = link.assign(
            lower=link["mean"] - 1.96 * link["sd"], upper=link["mean"] + 1.96 * link["sd"]
        )
        bands[f"mgcv, {setting.__name__}"] = {"link": link, "data": inverse(link.clip(upper=100))}
    for label, by_scale in bands.items():
        for (scale, band), truth in zip(by_scale.items(), (f, inverse(f)), strict=True):
            miss = np.maximum(band["lower"] - truth, 0) + np.maximum(truth - band["upper"], 0)
            score = np.mean(band["upper"] - band["lower"] + 40 * miss)
            rows.append(
                (
                    name,
                    scale,
                    label,
                    np.mean((band["mean"] - truth) ** 2),
                    score,
                    np.mean(miss == 0),
                )
            )
    return rows


def accuracy(*sizes):
    """MSE and interval score over those of mgcv's better setting, and coverage."""
    for n in map(int, sizes or (200, 2000)):
        tasks = [
            joblib.delayed(_scores)(name, n, seed)
            for name in SIGNALS
            for seed in range(8 if n < 1000 else 3)
        ]
        rows = [row for found in joblib.Parallel(-1)(tasks) for row in found]
        table = pd.DataFrame(
            rows, columns=["signal", "scale", "fit", "MSE", "interval", "coverage"]
        )
        means = table.groupby(["fit", "signal", "scale"]).mean()
        best = np.minimum(means.loc["mgcv, default"], means.loc["mgcv, expert"]).assign(coverage=1)
        print(
            n,
            pd.concat({fit: means.loc[fit] / best for fit in ("NUTS", "ML-II")}, axis=1).round(2),
            flush=True,
        )


def _spoiled(name, seed, method):
    data, rng = mh.datasets.load(name, random_seed=[2027, seed]), np.random.default_rng(seed)
    rows, y = rng.choice(len(data.y), len(data.y) // 20, replace=False), data.y.copy()
    y[rows] += data.sigma * rng.choice([-1, 1], len(rows)) * rng.uniform(8, 30, len(rows))
    options = {"method": method, "draws": 300, "chains": 2, "random_seed": seed}
    fits = quietly(data.x, y, family="student_t", **options), quietly(data.x, data.y, **options)
    means, top = [fit.predict()["mean"] for fit in fits], data.truth.argmax()
    return (
        name,
        method,
        *(np.sqrt(np.mean((m - data.truth) ** 2)) for m in means),
        *(m[top] / data.truth[top] for m in means),
    )


def outliers(*methods):
    """With 5% of points moved by 8 to 30 σ, against the default on the clean data."""
    names = "spike", "mexhat", "peak_irregular", "sine"
    tasks = [
        joblib.delayed(_spoiled)(n, s, m)
        for n in names
        for s in range(8)
        for m in methods or ("evidence", "nuts")
    ]
    table = pd.DataFrame(
        joblib.Parallel(-1)(tasks),
        columns=["signal", "method", "RMSE", "clean RMSE", "peak", "clean peak"],
    )
    means = table.groupby(["method", "signal"]).mean()
    print(means.assign(ratio=means["RMSE"] / means["clean RMSE"]).round(3))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
