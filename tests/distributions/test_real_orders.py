"""Orders that are not whole numbers."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import pm_multihyp as mh
from tests.helpers import PYTHON

N, RNG = 60, np.random.default_rng(0)
LOG_ALPHA, VALUE, SIGMA = 3 * RNG.normal(size=N), RNG.normal(size=N), RNG.uniform(0.5, 1, N)


def logp(variable, value):
    return pm.logp(variable, value).eval(mode=PYTHON)


def summing(order, count):
    """D⁻¹, from SciPy's binomial coefficients."""
    lag = np.subtract.outer(np.arange(count), np.arange(count))
    return np.tril(special.binom(order + np.abs(lag) - 1, np.abs(lag)))


@pytest.mark.parametrize("order", [1, 2, 3, 4])
@pytest.mark.parametrize("stiffer", [0, 25])
def test_whole_numbers_give_what_the_kernel_does(order, stiffer):
    value = np.where(np.arange(N) % 9 == 0, np.nan, VALUE)
    for dist, at in (
        (lambda p: mh.ExpSumSpline.dist(LOG_ALPHA + stiffer, order=p), VALUE),
        (lambda p: mh.MarginalSpline.dist(LOG_ALPHA + stiffer, SIGMA, order=p), value),
    ):
        expected = logp(dist(order), at)
        assert logp(dist(pt.constant(float(order))), at) == pytest.approx(expected, 1e-10, 1e-8)


def test_density_precision_and_draws_are_those_of_the_dense_normal():
    root = summing(1.5, 9) * np.exp(-LOG_ALPHA[:9] / 2)
    precision = mh.ExpSumSpline.precision(LOG_ALPHA[:9], order=1.5).toarray()
    assert_allclose(root.T @ precision @ root, np.eye(9), atol=1e-8)
    data = mh.MarginalSpline.dist(LOG_ALPHA[:9], SIGMA[:9], order=1.5, like=VALUE[:9], end_scale=2)
    covariance = root @ root.T + 4 + np.diag(SIGMA[:9] ** 2)
    dense = stats.multivariate_normal(np.full(9, VALUE[:9].mean()), covariance)
    assert logp(data, VALUE[:9]) == pytest.approx(dense.logpdf(VALUE[:9]))
    draws = pm.draw(data, 2000, random_seed=0, mode=PYTHON) - dense.mean
    white = np.linalg.solve(np.linalg.cholesky(covariance), draws.T)
    assert_allclose(white @ white.T / 2000, np.eye(9), atol=0.12)


@pytest.mark.parametrize("order", [0.4, 2.0, 2.7])
def test_gradients(order):
    flat = pt.dvector()
    log_alpha, p, mean, sigma = flat[:N], order + flat[N], flat[N + 1] * VALUE**2, flat[N + 2].exp()
    data = mh.MarginalSpline.dist(log_alpha, sigma, mean=mean, order=p, like=VALUE)
    total = pm.logp(data, VALUE) + pm.logp(mh.ExpSumSpline.dist(log_alpha, order=p, shape=N), mean)
    function = pytensor.function([flat], [total, pt.grad(total, flat)], mode=PYTHON)
    at, way = np.append(LOG_ALPHA / 3, [0, 0.2, 0]), np.random.default_rng(1).normal(size=N + 3)
    ahead, behind = (function(at + step * way)[0] for step in (1e-6, -1e-6))
    assert function(at)[1] @ way == pytest.approx((ahead - behind) / 2e-6, rel=1e-5)


@pytest.mark.slow
def test_the_order_is_recovered():
    rng = np.random.default_rng(2)
    y = 580 + summing(1.5, 150) @ rng.normal(size=150) + 0.3 * rng.normal(size=150)
    with pm.Model():
        order = pm.Uniform("p", 0, 4)
        mh.MarginalSpline("y", pm.Normal("log_alpha", 0, 3), 0.3, order=order, observed=y)
        fit = mh.fit_model(method="laplace", random_seed=0, progressbar=False)
    p = fit.summary().table.loc["p"]
    assert abs(p["mean"] - 1.5) < 3 * p["sd"] < 0.3
    assert np.std(fit.predict()["mean"] - y) < 0.3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": 0}, "above 0"),
        ({"order": 1.5, "x": np.arange(N)}, "needs the grid"),
        ({"order": 1.5, "boundary": "flat"}, "pinned ends"),
        ({"order": 1.5, "log_alpha": np.zeros(1001)}, "at most 1,000"),
        ({"order": 1.5, "log_alpha": np.zeros((2, N))}, "no batches"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        mh.MarginalSpline.dist(**{"log_alpha": LOG_ALPHA, "sigma": 1.0, **options})
