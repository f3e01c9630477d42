"""Both distributions under PyMC's own samplers, against each other and against quadrature."""

import arviz_stats as azs
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import pm_multihyp as mh

N, SIGMA = 25, 0.3
DATA = np.cumsum(np.random.default_rng(5).normal(size=N))
SAMPLER = {"nuts_sampler": "nutpie", "chains": 2, "random_seed": 0, "progressbar": False}


@pytest.fixture(scope="module")
def marginal():
    with pm.Model(coords={"time": range(N)}) as model:
        u = pm.Normal("u", 0, 2)
        mh.MarginalSpline("t", u, SIGMA, order=1, boundary="pinned", observed=DATA, dims="time")
        return model, mh.recover_curve(pm.sample(2000, **SAMPLER), "t", random_seed=0)


def assert_means_agree(draws, expected, more_error=0.0):
    error = np.hypot(azs.mcse(draws.to_dataset(name="v"))["v"].to_numpy(), more_error)
    assert np.max(np.abs(draws.mean(["chain", "draw"]).to_numpy() - expected) / error) < 4.5


def test_one_alpha_agrees_with_quadrature(marginal):
    grid, walk = np.linspace(-3, 3, 400), np.minimum.outer(np.arange(N), np.arange(N)) + 1.0
    covariances = [walk * np.exp(-u) + SIGMA**2 * np.eye(N) for u in grid]
    weights = stats.norm.pdf(grid, 0, 2) * [
        stats.multivariate_normal.pdf(DATA, cov=c) for c in covariances
    ]
    means = [DATA - SIGMA**2 * np.linalg.solve(c, DATA) for c in covariances]
    posterior = marginal[1]["posterior"]
    assert_means_agree(posterior["u"], np.average(grid, weights=weights))
    assert_means_agree(posterior["u"] ** 2, np.average(grid**2, weights=weights))
    assert_means_agree(posterior["t_curve"], np.average(means, axis=0, weights=weights))


def test_agrees_with_sampling_the_curve(marginal):
    with pm.Model():
        f = mh.ExpSumSpline("f", pm.Normal("u", 0, 2), order=1, shape=N)
        pm.Normal("t", f, SIGMA, observed=DATA)
        latent = pm.sample(2000, **SAMPLER)["posterior"].to_dataset()
        replicates = pm.sample_posterior_predictive(latent, progressbar=False, random_seed=0)
    ours, errors = marginal[1]["posterior"], azs.mcse(latent)
    for name, own in (("u", "u"), ("f", "t_curve")):
        assert_means_agree(ours[own], latent[name].mean(["chain", "draw"]).data, errors[name].data)
        assert_allclose(ours[own].std(["chain", "draw"]), latent[name].std(["chain", "draw"]), 0.1)
    assert_allclose(replicates["posterior_predictive"]["t"].mean(["chain", "draw"]), DATA, atol=0.6)


def test_recovered_replicates_track_the_data_and_stock_ones_do_not(marginal):
    model, trace = marginal
    recovered = trace["predictions"]["t"]
    assert recovered.dims == ("chain", "draw", "time")
    assert float(((recovered - DATA) ** 2).mean()) < 3 * SIGMA**2
    assert azs.loo(trace).n_data_points == N
    with model:
        some = trace["posterior"].to_dataset().isel(draw=slice(200))
        stock = pm.sample_posterior_predictive(some, progressbar=False, random_seed=0)
        prior = pm.sample_prior_predictive(200, random_seed=0)
    assert float(stock["posterior_predictive"]["t"].isel(time=-1).std()) > 5 * SIGMA
    assert prior["prior_predictive"]["t"].shape == (1, 200, N)


def test_recovery_of_a_batch_with_gaps_and_a_mean():
    observed = np.stack([DATA + 5, 5 - DATA])
    observed[:, 3] = np.nan
    with pm.Model():
        mh.MarginalSpline("t", pm.Flat("u"), SIGMA, mean=5.0, order=1, observed=observed)
        best = mh.maximize_evidence(starts=1, progressbar=False)
        trace = mh.recover_curve(best.to_trace(400), "t", random_seed=0)
        with pytest.raises(ValueError, match=r"Use one of \['t'\]"):
            mh.recover_curve(trace, "u")
    curve = trace["posterior"]["t_curve"].mean(["chain", "draw"])
    assert_allclose(curve[0], -curve[1], atol=0.2)
    assert_allclose(np.delete(curve[0], 3), np.delete(DATA, 3), atol=0.6)
    assert (
        trace["log_likelihood"]["t_point"].values.tolist() == np.delete(range(50), [3, 28]).tolist()
    )
