"""Closed chains against a dense Gaussian process, conditioned in 300-digit arithmetic."""

from math import factorial

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.kernel.problems import END_SCALE, make_problem
from tests.reference import FLAT_VARIANCE, exact

# Order, design, drifts, columns.
OTHERS = [(3, "gaps", 0, 2), (1, "regular", 0, 0), (4, "near_ties", 0, 0), (2, "gaps", 1, 0)]
CASES = pytest.mark.parametrize(
    ("order", "design", "drifts", "columns"),
    [(2, "ties", 0, 0), *(pytest.param(*case, marks=pytest.mark.slow) for case in OTHERS)],
)


def closed_chain(order, design, drifts, columns, stiffness):
    rng = np.random.default_rng(1)
    chain = make_problem(order, order, True, "wide", design, stiffness).chain
    return chain._replace(
        closed=True,
        log_rate=np.zeros(drifts),
        loading=rng.normal(0, 0.3, (len(chain.width) + 1, drifts)),
        columns=rng.normal(size=(len(chain.node), columns)),
        prior_root=rng.normal(size=(columns, columns)),
        jump=0.3 * (np.arange(len(chain.width)) == 6),
    )


def inverse(matrix):
    return np.array(mpmath.inverse(mpmath.matrix(matrix.tolist())).tolist())


def closed_covariance(chain):
    """That of all the states, from each source of randomness and the states that it moves."""
    p, x = len(chain.end_rows), np.cumsum(exact([0, *chain.width]))

    def carried(node):
        """Every state, given that at one node and nothing before it."""
        rows = [
            [
                (at - x[node]) ** (j - i) / factorial(j - i) if j >= i and n >= node else 0
                for j in range(p)
            ]
            for n, at in enumerate(x)
            for i in range(p)
        ]
        return np.array(rows, object)

    total = carried(0) @ np.diag([END_SCALE**2] + [FLAT_VARIANCE] * (p - 1)) @ carried(0).T
    left = range(p - 1, -1, -1)
    for cell, (h, log_alpha) in enumerate(zip(np.diff(x), exact(chain.log_alpha), strict=True)):
        step = [
            [h ** (a + b + 1) / ((a + b + 1) * factorial(a) * factorial(b)) for a in left]
            for b in left
        ]
        step = np.array(step) * mpmath.exp(-log_alpha)
        step[0, 0] += chain.jump[cell]
        total = total + carried(cell + 1) @ step @ carried(cell + 1).T
    with_gap = total[:, -p:] - total[:, :p]
    return total - with_gap @ inverse(with_gap[-p:] - with_gap[:p]) @ with_gap.T


def dense(chain):
    prior, seen = closed_covariance(chain), chain.node * len(chain.end_rows)
    x, columns = (
        np.cumsum([0, *chain.width])[chain.node],
        exact(chain.columns @ chain.prior_root) if chain.columns.size else np.zeros((len(seen), 0)),
    )
    loading = chain.loading[chain.node]
    others = np.diag(np.exp(2 * chain.log_sigma)) + loading @ loading.T * np.exp(
        -abs(x - x[:, None])
    )
    marginal = prior[np.ix_(seen, seen)] + exact(others) + columns @ columns.T
    pull = (precision := inverse(marginal)) @ exact(chain.value)
    log_det = mpmath.log(mpmath.det(2 * mpmath.pi * mpmath.matrix(marginal.tolist())))
    found = (
        -(pull @ chain.value + log_det) / 2,
        prior[:, seen] @ pull,
        prior - prior[:, seen] @ precision @ prior[seen],
        chain.value - pull / np.diag(precision),
        1 / np.diag(precision),
    )
    return [np.array(own, float) for own in found]


@CASES
@pytest.mark.parametrize("stiffness", [1e-2, 1e5])
def test_evidence_and_moments(order, design, drifts, columns, stiffness):
    chain = closed_chain(order, design, drifts, columns, stiffness)
    log_evidence, mean, covariance, held_out_mean, held_out_variance = dense(chain)
    found, sd = chain.moments(), np.sqrt(np.diag(covariance))
    assert chain.evidence().log_evidence == pytest.approx(log_evidence, abs=1e-8)
    assert_allclose(found.variance[:, :order].ravel(), sd**2, rtol=1e-8)
    for own in (found.mean, chain.solve()[0]):
        assert_allclose((own[:, :order].ravel() - mean) / sd, 0, atol=1e-7)
    assert_allclose(found.held_out_variance, held_out_variance, rtol=1e-8)
    assert_allclose(found.held_out_mean, held_out_mean, atol=1e-8)
    assert_allclose(found.leverage, 1 - np.exp(2 * chain.log_sigma) / held_out_variance, atol=1e-8)


@CASES
def test_gradients(order, design, drifts, columns):
    chain, rng = closed_chain(order, design, drifts, columns, 3.0), np.random.default_rng(0)
    by = chain.evidence()
    for name in ("log_alpha", "value", "log_sigma", "log_rate", "loading", "prior_root"):
        way = 1e-5 * rng.normal(size=(at := getattr(chain, name)).shape)
        up, down = (chain._replace(**{name: at + s * way}).evidence()[0] for s in (1, -1))
        slope = getattr(by, name).ravel() @ way.ravel()
        assert slope == pytest.approx((up - down) / 2, rel=1e-5, abs=1e-11), name


@CASES
def test_draws_are_closed_and_have_the_posterior(order, design, drifts, columns):
    chain, rng = closed_chain(order, design, drifts, columns, 3.0), np.random.default_rng(0)
    _, mean, covariance, _, _ = dense(chain)
    draws = np.array([chain.sample(rng)[0][:, :order] for _ in range(800)])
    assert_allclose(draws[:, 0], draws[:, -1], atol=1e-11)
    standard = (draws.reshape(800, -1) - mean) / (sd := np.sqrt(np.diag(covariance)))
    assert_allclose(standard.T @ standard / 800, covariance / np.outer(sd, sd), atol=0.2)


def test_prior_draws_are_closed_and_have_the_prior():
    chain, rng = closed_chain(3, "regular", 0, 0, 3.0), np.random.default_rng(0)
    blank = chain._replace(value=np.nan * chain.value)
    draws = np.array([blank.sample(rng)[0] for _ in range(800)])
    assert_allclose(draws[:, 0], draws[:, -1], atol=1e-6)
    variance = np.diag(closed_covariance(chain)).astype(float)
    assert_allclose(np.mean(draws**2, axis=0).ravel(), variance, rtol=0.2)


def test_jump_scores_give_the_evidence_of_a_further_jump():
    chain = closed_chain(3, "ties", 0, 0, 30.0)
    (score, information), base = chain.jump_scores(), chain.evidence().log_evidence
    for cell, more in enumerate(0.7 * np.eye(len(chain.width))):
        growth = 1 + 0.7 * information[cell]
        gain = chain._replace(jump=chain.jump + more).evidence().log_evidence - base
        assert gain == pytest.approx((0.7 * score[cell] ** 2 / growth - np.log(growth)) / 2)


def test_a_gap_is_predicted_from_the_rest():
    chain = closed_chain(2, "ties", 0, 2, 1.0)
    gap = chain._replace(value=np.where(np.arange(len(chain.node)) == 4, np.nan, chain.value))
    assert_allclose(np.array(gap.moments()[2:4])[:, 4], np.array(chain.moments()[2:4])[:, 4])
