"""ArviZ's checks on `Fit.idata` and on `recover_curve`'s trace, against exact answers."""

import arviz_plots as azp
import arviz_stats as azs
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import pm_multihyp as mh
from tests.helpers import PINNED_HYPERPARAMETER, ml2

N, SIGMA = 120, 0.3
LOG_ALPHA = np.where(np.arange(N) % 40 < 10, -3.0, 4.0)
PRIOR = np.linalg.inv(mh.ExpSumSpline.precision(LOG_ALPHA, order=1).toarray())
COVARIANCE = PRIOR + SIGMA**2 * np.eye(N)


def recovered(y, draws=1000):
    with pm.Model(coords={"time": np.arange(N) + 100}):
        log_alpha = LOG_ALPHA + pm.Normal("u", 0, 1e-4)
        mh.MarginalSpline(
            "t", log_alpha, SIGMA, order=1, boundary="pinned", observed=y, dims="time"
        )
        best = mh.maximize_evidence(starts=1, progressbar=False)
        return mh.recover_curve(best.to_trace(draws), "t", random_seed=0)


def refitted(y):
    """Each observed point's mean and sd given the others, by one dense solve a point."""
    rows, found = np.flatnonzero(~np.isnan(y)), []
    for row in rows:
        others = rows[rows != row]
        gain = np.linalg.solve(COVARIANCE[np.ix_(others, others)], COVARIANCE[others, row])
        found.append(
            (gain @ y[others], np.sqrt(COVARIANCE[row, row] - gain @ COVARIANCE[others, row]))
        )
    return y[rows], *np.transpose(found)


# Among 120 estimates of Pareto k from 1,000 draws, one may be high by chance.
@pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")
@pytest.mark.parametrize("gaps", [[], [3, 50]])
def test_after_recover_curve(gaps):
    y = np.random.default_rng(len(gaps)).multivariate_normal(np.zeros(N), COVARIANCE)
    y[gaps] = np.nan
    trace, (seen, mean, sd) = recovered(y), refitted(y)
    pit, exact = azs.loo_pit(trace)["t"], stats.norm.cdf(seen, mean, sd)
    assert_allclose(pit, exact, atol=0.08)
    assert stats.kstest(pit, "uniform").pvalue > 0.01
    rmse = np.sqrt(np.mean((seen - mean) ** 2))
    assert azs.loo_metrics(trace, round_to=6).mean == pytest.approx(rmse, rel=0.03)
    loo = azs.loo(trace)
    assert loo.n_data_points == N - len(gaps)
    assert loo.elpd == pytest.approx(stats.norm.logpdf(seen, mean, sd).sum(), abs=1)
    plain = trace["predictions"]["t"]
    assert plain["time"][0] == 100
    assert float(((plain - y) ** 2).mean()) < 2.3 * SIGMA**2 < rmse**2


@PINNED_HYPERPARAMETER
def test_every_method_agrees_with_the_exact_leave_one_out(any_fit, fits, spike):
    posterior = fits["evidence"]._record.posterior
    chain = posterior.spec.chain(posterior.typical)
    plugged_in = np.sqrt(np.mean((chain.value - chain.moments().held_out_mean) ** 2))
    rmse = azs.loo_metrics(any_fit.idata, round_to=6).mean
    assert 0.98 < rmse / plugged_in < (1.02 if any_fit.method == "evidence" else 1.2)
    assert stats.kstest(azs.loo_pit(any_fit.idata)["y"], "uniform").pvalue > 0.05
    plain, band = any_fit.idata["predictions"]["y"], any_fit.predict(pred_noise=True)
    assert_allclose(plain.mean(["chain", "draw"]), band["mean"], atol=0.3 * spike.sigma)
    assert_allclose(plain.std(["chain", "draw"]), band["sd"], rtol=0.2)


def test_effective_parameters_count_the_curve():
    data = mh.datasets.load("sine", random_seed=3)
    fit = ml2(data.x, data.y, order=2)
    assert azs.loo(fit.idata).p == pytest.approx(fit.effective_parameters, rel=0.2)


@PINNED_HYPERPARAMETER
def test_the_manuals_calls_run(fits):
    assert len(azs.compare({name: fit.idata for name, fit in fits.items()})) == 3
    azp.plot_ppc_dist(fits["nuts"].idata, group="predictions", num_samples=5)
    azp.plot_loo_pit(fits["nuts"].idata)


@pytest.mark.parametrize("family", ["poisson", "student_t"])
def test_other_families_agree_with_leaving_each_point_out(family):
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 60)
    y = rng.poisson(300 + 3000 * np.exp(-(((x - 0.4) / 0.04) ** 2)))
    noise = "auto" if family == "poisson" else "constant"
    fit = ml2(x, y, family=family, order=2, noise=noise, random_seed=0)
    posterior = fit._record.posterior
    exact = posterior.spec.held_out(posterior.typical)[0]
    assert_allclose(azs.loo(fit.idata, pointwise=True).elpd_i, exact, atol=0.25)
    assert azs.loo_metrics(fit.idata).mean > 1.1 * np.std(y - fit.predict()["mean"])


def test_a_plugged_in_trace_is_one_that_pymc_takes():
    y = np.random.default_rng(0).multivariate_normal(np.zeros(N), COVARIANCE)
    with pm.Model(coords={"time": range(N), "part": ["a", "b"]}):
        z, u = pm.Data("z", np.arange(N) % 2, dims="time"), pm.Normal("u", 0, 5, dims="part")
        mh.MarginalSpline("t", u[z], SIGMA, order=1, observed=y, dims="time")
        best = mh.maximize_evidence(starts=1, progressbar=False)
        for trace in (best.to_trace(5), mh.recover_curve(best.to_trace(5), "t")):
            assert trace["posterior"]["u"].sel(part="b")[0, 0] == best["u"][1]
            assert trace["constant_data"]["z"].dims == ("time",)
            pm.Deterministic(name := f"twice_{len(trace.children)}", 2 * u)
            new = pm.sample_posterior_predictive(trace, var_names=["t", name], progressbar=False)
            assert_allclose(new["posterior_predictive"][name][0, -1], 2 * best["u"])
