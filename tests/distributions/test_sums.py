import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import pm_multihyp as mh
from tests.helpers import PYTHON

RNG = np.random.default_rng(0)
MATRICES = np.array([root @ root.T for root in RNG.normal(size=(3, 4, 2))])
WEIGHTS = RNG.uniform(0.5, 2, (2, 3))
TOTALS = np.tensordot(WEIGHTS, MATRICES, 1)


@pytest.mark.parametrize(
    ("family", "weights", "covariances"),
    [
        (mh.SumNormal, WEIGHTS, np.linalg.inv(TOTALS)),
        (mh.CovarianceSumNormal, WEIGHTS, TOTALS),
        (mh.ExpSumNormal, np.log(WEIGHTS), np.linalg.inv(TOTALS)),
    ],
)
def test_density_and_draws(family, weights, covariances):
    variable, value = family.dist(weights, MATRICES), np.array([0.3, -1, 0.2, 2])
    expected = [stats.multivariate_normal.logpdf(value, cov=c) for c in covariances]
    assert_allclose(pm.logp(variable, value).eval(mode=PYTHON), expected)
    draws = pm.draw(family.dist(weights[0], MATRICES, shape=(5000, 4)), random_seed=0, mode=PYTHON)
    white = np.linalg.solve(np.linalg.cholesky(covariances[0]), draws.T)
    assert_allclose(white @ white.T / 5000, np.eye(4), atol=0.07)


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_difference_matrices_give_the_spline(order):
    rng = np.random.default_rng(order)
    rows = np.linalg.matrix_power(np.eye(12) - np.eye(12, k=-1), order)
    log_alpha, value = rng.normal(size=12), rng.normal(size=12)
    dense = mh.ExpSumNormal.dist(log_alpha, [np.outer(row, row) for row in rows])
    banded = mh.ExpSumSpline.dist(log_alpha, order=order)
    assert_allclose(
        *(pm.logp(d, value).eval(mode=PYTHON) for d in (dense, banded)), rtol=0, atol=1e-8
    )


def test_nuts_finds_the_conjugate_posterior():
    data = RNG.normal(size=(20, 2)) * [1, 3]
    with pm.Model():
        alpha = pm.Gamma("alpha", 2, 1, shape=2)
        mh.SumNormal("w", alpha, [np.diag([1, 0]), np.diag([0, 1])], observed=data)
        trace = pm.sample(
            600,
            tune=200,
            chains=1,
            step=pm.NUTS(compile_kwargs={"mode": PYTHON}),
            random_seed=0,
            progressbar=False,
        )
    found = trace["posterior"]["alpha"].mean(["chain", "draw"])
    assert_allclose(found, 12 / (1 + np.sum(data**2, axis=0) / 2), rtol=0.04)


@pytest.mark.parametrize(
    ("alpha", "matrices", "message"),
    [
        ([1], [[[1, 2], [0, 1]]], r"matrices\[0\] is not symmetric"),
        ([1, 1], [np.eye(2), np.diag([1, -1])], r"matrices\[1\] has the eigenvalue -1"),
        ([1], [np.ones((2, 2))], "rank 1 of 2"),
        ([1, 1], [np.eye(2), np.eye(3)], "square matrices of one size"),
        ([1], np.eye(2), "square matrices of one size"),
        ([1], [np.eye(2) * np.nan], "NaN"),
        ([1, 1], [np.eye(2)], "2 entries for 1 matrices"),
        ([-1], [np.eye(2)], "negative"),
    ],
)
def test_invalid_input(alpha, matrices, message):
    with pytest.raises(ValueError, match=message):
        mh.SumNormal.dist(alpha, matrices)
