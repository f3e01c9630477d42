"""Each family against SciPy and PyMC, and Laplace's method against dense algebra."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import pm_multihyp as mh
from pm_multihyp.kernel import continuous_layout, grid_layout
from pm_multihyp.likelihoods.approximation import Observed
from pm_multihyp.likelihoods.families import FAMILIES
from pm_multihyp.likelihoods.replicates import HeldOut, log_predictive
from tests.helpers import PYTHON

N, SIZE, SIGMA, TAIL = 12, 7.0, 0.4, 3.5
CURVE = np.sin(np.arange(N) / 2)
SCIPY = {
    "gaussian": stats.norm(CURVE, SIGMA),
    "student_t": stats.t(TAIL, CURVE, SIGMA),
    "poisson": stats.poisson(SIZE * np.exp(CURVE)),
    "negative_binomial": stats.nbinom(TAIL, TAIL / (TAIL + SIZE * np.exp(CURVE))),
    "binomial": stats.binom(int(SIZE), special.expit(CURVE)),
    "bernoulli": stats.bernoulli(special.expit(CURVE)),
}


@pytest.fixture(params=FAMILIES)
def case(request):
    kind = FAMILIES[request.param]
    family = kind(
        SIZE if kind.size_name else 1.0, 1.0 if kind.link.name != "identity" else SIGMA, TAIL
    )
    return family, SCIPY[request.param].rvs(random_state=1).astype(float), SCIPY[request.param]


def test_density_and_draws(case):
    family, y, oracle = case
    expected = getattr(oracle, "logpmf", None) or oracle.logpdf
    assert_allclose(family.log_density(y, CURVE), expected(y))
    with pm.Model() as model:
        family.observe("y", CURVE, y)
    assert_allclose(model.logp(sum=False)[0].eval(mode=PYTHON), expected(y), rtol=1e-6)
    draws = family.draw(np.tile(CURVE, (4000, 1)), np.random.default_rng(0))
    assert_allclose(np.mean(draws <= y, axis=0), oracle.cdf(y), atol=0.03)


def test_derivatives(case):
    family, y, _ = case
    for function, derivative in (
        (family.log_density, family.score(y, CURVE)),
        (family.score, -family.curvature(y, CURVE)),
    ):
        difference = (function(y, CURVE + 1e-6) - function(y, CURVE - 1e-6)) / 2e-6
        assert_allclose(derivative, difference, atol=1e-6)


def observe(family, y, log_alpha):
    chain = grid_layout(N, 2, "pinned", 1.0).chain(
        log_alpha, np.arange(N), family.guess(y), np.zeros(N)
    )
    return Observed(chain, family, y, 0.3)


def dense_laplace(family, y, log_alpha):
    precision = mh.ExpSumSpline.precision(log_alpha).toarray()
    f = optimize.root(lambda f: family.score(y, f) - precision @ (f - 0.3), CURVE, tol=1e-13).x
    growth = np.linalg.slogdet(precision + np.diag(family.weight(y, f)))[1] - log_alpha.sum()
    return family.log_density(y, f).sum() - ((f - 0.3) @ precision @ (f - 0.3) + growth) / 2


def test_laplace_and_its_gradient_through_the_mode(case):
    (family, y, _), log_alpha = case, np.random.default_rng(0).normal(2, 1, N)
    by = observe(family, y, log_alpha).laplace()
    assert by.log_evidence == pytest.approx(dense_laplace(family, y, log_alpha), abs=1e-6)

    def slope(moved):
        return (dense_laplace(*moved(1e-4)) - dense_laplace(*moved(-1e-4))) / 2e-4

    expected = [slope(lambda h, e=e: (family, y, log_alpha + h * e)) for e in np.eye(N)]
    assert_allclose(np.append(by.end_log_weight, by.log_alpha[:-1]), expected, atol=1e-5)
    for name, found in (("sigma", by.log_sigma.sum()), ("tail", by.log_tail)):
        scaled = lambda h, name=name: replace(family, **{name: getattr(family, name) * np.exp(h)})  # noqa: E731
        assert found == pytest.approx(
            slope(lambda h, scaled=scaled: (scaled(h), y, log_alpha)), abs=1e-5
        )


def test_laplace_with_a_drift_a_jump_and_excess_noise(case):
    (family, y, _), x = case, np.arange(float(N))
    plain = continuous_layout(x, 2, "wide", 3.0).chain(
        x * 0 + 3, np.arange(N), family.guess(y), x * 0
    )
    jump = 0.5 * (x[1:] == 5)
    values = {
        "log_rate": np.array([-1.0]),
        "loading": 0.2 + x[:, None] / 99,
        "excess": 0.01 + x / 200,
    }

    def laplace(excess, **drift):
        return Observed(plain._replace(jump=jump, **drift), family, y, 0.3, excess).laplace()

    def dense(log_rate, loading, excess):
        first, second = np.minimum.outer(x, x), np.maximum.outer(x, x)
        prior = first**2 * (second / 2 - first / 6) / np.exp(3) + 9 * (
            1 + np.outer(x, x) / x[-1] ** 2
        )
        prior += 0.5 * (first >= 5) + np.diag(excess)
        prior += loading * loading.T * np.exp(-np.exp(log_rate) * (second - first))
        precision = np.linalg.inv(prior)
        f = optimize.root(lambda f: family.score(y, f) - precision @ (f - 0.3), CURVE, tol=1e-13).x
        growth = np.linalg.slogdet(np.eye(N) + prior * family.weight(y, f))[1]
        return family.log_density(y, f).sum() - ((f - 0.3) @ precision @ (f - 0.3) + growth) / 2

    by, rng = laplace(**values), np.random.default_rng(0)
    assert by.log_evidence == pytest.approx(dense(**values), abs=1e-6)
    for name, at in values.items():
        way = rng.normal(size=at.shape)
        up, down = (dense(**values | {name: at + step * way}) for step in (1e-5, -1e-5))
        assert np.sum(getattr(by, name) * way) == pytest.approx((up - down) / 2e-5, abs=1e-4)


def test_leave_one_out_is_close_to_refitting(case):
    (family, y, _), log_alpha = case, np.full(N, 3.0)
    observed = observe(family, y, log_alpha)
    found = log_predictive(family, y, HeldOut.of(observed.variational(), 0.3))
    chain = observed.variational()._replace(log_sigma=observed.variational().log_sigma + 0.3)
    rng = np.random.default_rng(0)
    curves = np.array([chain.draw(rng.normal(size=(N, 2)))[:, 0] for _ in range(8000)])
    terms = family.log_density(y, curves + 0.3)
    ratios = (terms - stats.norm.logpdf(chain.value, curves, np.exp(chain.log_sigma))).sum(1)
    expected = special.logsumexp(ratios) - special.logsumexp(ratios[:, None] - terms, axis=0)
    assert np.median(np.abs(found - expected)) < 0.08
