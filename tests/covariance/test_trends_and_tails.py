"""`covariance.fit` on data that are neither normal nor of constant mean."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import pm_multihyp as mh
from pm_multihyp.covariance.likelihood import OUTLIER_SCALE
from pm_multihyp.covariance.model import build_model, covariance_at
from pm_multihyp.covariance.trend import find_trend
from pm_multihyp.data.intake import read
from pm_multihyp.inference.density import Density

pytestmark = pytest.mark.filterwarnings("error")
QUICK = {"method": "evidence", "basis_size": 4, "random_seed": 0, "progressbar": False}
X = np.linspace(0, 1, 600)


def share_covered(band, truth):
    return np.mean((band["lower"] < truth) & (truth < band["upper"]))


@pytest.mark.slow
def test_a_shared_trend_is_no_correlation():
    trend = 1e4 * X + 3 * np.sin(16 * np.pi * X) + 50 * (X > 0.6)
    trend += 30 * np.exp(-(((X - 0.3) / 0.01) ** 2))
    y = trend[:, None] + np.random.default_rng(0).normal(size=(600, 2))
    y[7, 1] = np.nan
    fit = mh.covariance.fit(X[::-1], y[::-1], **QUICK)
    band = fit.predict(X[::30])
    assert share_covered(band, np.tile([1, 0, 1], 20)) >= 0.9
    assert band["sd"].mean() < 0.2
    assert np.isnan(fit.trend[-8]).all()
    assert np.nanstd(fit.trend - trend[::-1, None]) < 0.4


@pytest.mark.slow
def test_heavy_tails_give_the_covariance_and_outliers_do_not_move_it():
    """The t's scale matrix is half its covariance, so lies outside these bands."""
    covariance = np.array([[4, 1.2], [1.2, 1]])
    y = stats.multivariate_t(shape=covariance / 2, df=4, seed=0).rvs(600)
    y[[100, 250, 500]] = [[300, -100], [-1e5, 1e5], [80, -90]]
    band = mh.covariance.fit(X, y, **QUICK).predict(X[::30])
    assert share_covered(band, np.tile([4, 1.2, 1], 20)) >= 0.9
    assert share_covered(band, np.tile([2, 0.6, 0.5], 20)) <= 0.2
    assert np.median(band["sd"] / band["mean"]) < 0.25


@pytest.mark.slow
def test_counts_that_are_mostly_zero_keep_their_variance():
    y = np.random.default_rng(0).poisson(0.3, (200, 2))
    band = mh.covariance.fit(X[::3], y, **QUICK).predict(X[::30])
    average = band["mean"].to_numpy().reshape(-1, 3).mean(axis=0)
    assert_allclose(average, np.cov(y.T)[np.triu_indices(2)], atol=0.05)


def test_the_trend_does_not_blur_a_strong_correlation():
    z = np.random.default_rng(0).normal(size=(2, 200))
    y = 3 * np.sin(30 * X[::3, None]) + np.stack([z[0], z[0] + 1e-3 * z[1]], axis=1)
    residuals = find_trend(read(X[::3], z[0], None, None), y, True, False).residuals
    assert np.diff(residuals).std() == pytest.approx(1e-3, rel=0.15)


def test_the_trend_does_not_absorb_noise_that_varies():
    x, z = X[::2], np.random.default_rng([3000, *b"seasons"]).normal(size=(300, 2)).T
    rho = 0.8 * np.cos(2 * np.pi * x)
    noise = np.stack([(1 + x) * z[0], rho * z[0] + np.sqrt(1 - rho**2) * z[1]], axis=1)
    y = noise + 3 * np.sin(20 * np.pi * x[:, None]) * [1, 0.8]
    residuals = find_trend(read(x, z[0], None, None), y, True, False).residuals
    assert_allclose(np.cov(residuals.T), np.cov(noise.T), atol=0.25)
    assert np.corrcoef(residuals[:, 1], noise[:, 1])[0, 1] > 0.8


def test_random_walks_are_warned_of():
    y = np.random.default_rng(0).normal(size=(100, 2)).cumsum(axis=0)
    with pytest.raises(UserWarning, match="fit its differences"):
        mh.covariance.fit(X[::6], y, **QUICK)


@pytest.mark.parametrize(("k", "basis_size"), [(2, 10), (3, 4)])
def test_the_likelihood_is_that_of_each_vector_at_its_own_x(k, basis_size):
    rng, entries = np.random.default_rng(0), k * (k + 1) // 2
    x, shapes = rng.uniform(size=500) ** 3, rng.normal(size=(500, k))
    sizes = {"line": (2, entries), "wiggles": (basis_size - 2, entries), "trend_weights": (k, k)}
    truth = {name: rng.normal(size=size) for name, size in (sizes | {"mean": k}).items()}
    truth |= {"log_scale": np.array([-1, -0.5]), "log_excess_nu": np.log(3), "outlier_log_odds": -3}
    covariance = covariance_at(truth, x, k)
    noise = (np.linalg.cholesky(covariance) @ rng.standard_t(3, (500, k, 1)))[..., 0]
    usual, outlying = (
        [
            stats.multivariate_t.logpdf(row, shape=factor * matrix, df=nu)
            for row, matrix in zip(noise, covariance, strict=True)
        ]
        for nu, factor in ((5, 3 / 5), (1, OUTLIER_SCALE**2))
    )
    exact = np.logaddexp(usual + special.log_expit(3), outlying + special.log_expit(-3)).sum()
    y = noise + truth["mean"] + shapes @ truth["trend_weights"]
    density = Density.of(build_model(list("abc"[:k]), x, y, shapes, basis_size), truth)
    assert density.describe(density.start)[1] == pytest.approx(exact, abs=0.01)
    steps = 1e-6 * np.eye(len(density.start))
    changes = [density(density.start + by)[0] - density(density.start - by)[0] for by in steps]
    assert_allclose(density(density.start)[1], np.divide(changes, 2e-6), rtol=1e-5, atol=1e-3)


@pytest.mark.slow
def test_a_mode_with_no_curvature_does_not_run_off():
    """With these draws, an outlier and a heavy tail explain one point about equally well."""
    rng, x = np.random.default_rng([9001, *b"joint_t"]), np.linspace(0, 1, 150)
    shocks = rng.normal(size=(150, 3)) * np.sqrt(2 / rng.chisquare(4, (150, 1)))
    rho, root = 0.7 * np.tanh(10 * (x - 0.4)), np.zeros((150, 3, 3))
    root[:, 0, 0], root[:, 1, 0], root[:, 1, 1] = 1 + x, rho, np.sqrt(1 - rho**2)
    root[:, 2] = 0.4, -0.3, 0.8
    y = (root @ shocks[..., None])[..., 0]
    band = mh.covariance.fit(x, y, method="evidence", random_seed=0, progressbar=False).predict(x)
    truth = (root @ root.mT)[:, *np.triu_indices(3)].ravel()
    assert np.mean((band["lower"] < truth) & (truth < band["upper"])) > 0.75
