"""Expectations over a new measurement that is not normal, and functions of one number."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import pm_multihyp as mh
from pm_multihyp.likelihoods.families import Bernoulli, NegativeBinomial, Poisson
from pm_multihyp.results.counts import Count
from pm_multihyp.utility import Custom, Exponential, Log, Mean, SecondOrder, Target
from tests.helpers import ml2

X = np.linspace(0, 1, 100)
TAILS = np.geomspace(2, 50, 9)[:, None]


@pytest.mark.parametrize(
    ("kind", "mean"),
    [(Bernoulli, 0.3), *((k, m) for k in (Poisson, NegativeBinomial) for m in (1e-4, 7, 3000))],
)
def test_sums_over_counts_against_scipy(kind, mean):
    means = mean * np.linspace(0.9, 1.1, 9)[:, None]
    theirs = {
        Bernoulli: stats.bernoulli(means),
        Poisson: stats.poisson(means),
        NegativeBinomial: stats.nbinom(TAILS, TAILS / (TAILS + means)),
    }[kind]
    count, y = Count(means, kind(tail=TAILS)), np.arange(int(20 * mean) + 50)
    chances, beta = theirs.pmf(y).mean(axis=0), 1 / (1 + mean)
    assert_allclose(Custom(np.sqrt).expect(count), chances @ np.sqrt(y), rtol=1e-4)
    assert_allclose(Custom(lambda y: y > mean).expect(count), chances @ (y > mean), rtol=5e-3)
    assert_allclose(Exponential(beta).expect(count), -chances @ np.exp(-beta * y))
    assert_allclose(Exponential(beta / 9).expect(count.negated()), -chances @ np.exp(beta / 9 * y))
    assert_allclose(Target(0).expect(count), -chances @ y**2)


@pytest.fixture(scope="module", params=["poisson", "student_t"])
def fit(request):
    rng, mean = np.random.default_rng(0), 20 + 10 * np.sin(3 * X)
    y = rng.poisson(mean) if request.param == "poisson" else mean + rng.standard_t(5, 100) / 2
    return ml2(X, y, family=request.param, order=3)


@pytest.mark.parametrize("utility", [Exponential(0.05), Log(), Custom(np.cbrt)])
def test_the_expectation_is_smooth(fit, utility):
    ahead, behind = (utility.expected(fit, 0.2 + step, pred_noise=True) for step in (1e-4, -1e-4))
    gradient = utility.gradient(fit, 0.2, pred_noise=True)
    assert gradient.item() > 0
    assert_allclose(gradient[0], (ahead - behind) / 2e-4, rtol=1e-3)


def test_the_optimum_and_the_moments_agree_with_the_curves(fit):
    best = mh.best_input(fit, Exponential(0.05), pred_noise=True)
    assert best.x == pytest.approx(mh.best_input(fit, Mean()).x, abs=2e-3)
    square = Custom(lambda y: -((y - 29) ** 2)).expected(fit, 0.5, pred_noise=True)
    assert_allclose(square, Target(29).expected(fit, 0.5, pred_noise=True), rtol=0.03)


@pytest.mark.parametrize(
    ("scalar", "array"),
    [
        (Custom(lambda y: 1 if y > 5 else 0), Custom(lambda y: y > 5)),
        (SecondOrder(math.log), SecondOrder(np.log)),
        (Mean(cost=lambda x: max(x["a"], 0.5)), Mean(cost=lambda x: np.maximum(x["a"], 0.5))),
        (Mean(cost=lambda x: math.sqrt(x["b"])), Mean(cost=lambda x: np.sqrt(x["b"]))),
    ],
)
def test_a_function_may_take_one_number(scalar, array, hills):
    for at in ([0.3, 50], [[0.3, 50], [0.7, 20]]):
        assert_allclose(scalar.expected(hills, at), array.expected(hills, at))


def test_a_function_that_fails_is_reported_with_its_argument(fits):
    with pytest.raises(ValueError, match=r"at y = -\d.*Define it there"):
        mh.best_input(fits["evidence"], Custom(math.log))
