"""The kernel against the 300-digit reference, from very loose to very stiff curves."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.kernel.problems import DESIGNS, make_problem

BOUNDARIES = ("pinned", "wide", "flat")
STIFFNESS = (1e-16, 1e-7, 1.0, 1e9, 1e18)
PRIORS = [(True, design) for design in DESIGNS] + [(False, design) for design in DESIGNS[:3]]


@pytest.mark.parametrize("order", [1, 2, 3, 4])
@pytest.mark.parametrize(("continuous", "design"), PRIORS)
def test_matches_reference(order, continuous, design):
    turn = order + DESIGNS.index(design)
    boundaries = itertools.islice(itertools.cycle(BOUNDARIES), turn, None)
    for k, (stiffness, boundary) in enumerate(zip(STIFFNESS, boundaries, strict=False)):
        problem = make_problem([turn, k], order, continuous, boundary, design, stiffness)
        expected, layout, n = problem.reference(), problem.layout, len(problem.log_alpha)
        evidence, moments = problem.chain.evidence(), problem.chain.moments()

        assert evidence.log_evidence == pytest.approx(expected.log_evidence, rel=1e-8, abs=1e-8)
        by_source = np.append(layout.end_tie * evidence.end_log_weight, evidence.log_alpha)
        by_log_alpha = np.bincount(layout.source, by_source, n)
        assert_allclose(by_log_alpha, expected.by_log_alpha, rtol=1e-7, atol=1e-7)
        assert_allclose(evidence.log_sigma, expected.by_log_sigma, rtol=1e-7, atol=1e-7)
        assert_allclose(evidence.value, expected.by_value, rtol=1e-6, atol=1e-6)

        variance = np.diag(expected.covariance)
        assert_allclose(moments.variance[:, 0], variance, rtol=1e-8)
        assert_allclose((moments.mean[:, 0] - expected.mean) / np.sqrt(variance), 0, atol=1e-6)
        assert_allclose(moments.held_out_variance, expected.held_out_variance, rtol=1e-8)
        error = moments.held_out_mean - expected.held_out_mean
        assert_allclose(error / np.sqrt(expected.held_out_variance), 0, atol=1e-6)


@pytest.mark.parametrize("order", [1, 2, 3, 4])
@pytest.mark.parametrize(("continuous", "design"), PRIORS)
def test_draws_have_the_exact_mean_and_covariance(order, continuous, design):
    """A draw is affine in its normals, so unit vectors reveal its distribution."""
    boundary = BOUNDARIES[(order + len(design)) % 3]
    problem = make_problem(order, order, continuous, boundary, design, 10.0)
    expected, n = problem.reference(), len(problem.log_alpha)
    sd = np.sqrt(np.diag(expected.covariance))
    mean = problem.chain.draw(np.zeros((n, order)))[:, 0]
    units = np.eye(n * order).reshape(-1, n, order)
    root = np.array([problem.chain.draw(unit)[:, 0] - mean for unit in units]) / sd
    tolerance = 2e-2 if design.startswith("far") and order == 4 else 1e-6
    assert_allclose((mean - expected.mean) / sd, 0, atol=tolerance)
    assert_allclose(root.T @ root, expected.covariance / np.outer(sd, sd), atol=tolerance)


def test_a_missing_value_is_the_same_as_none():
    chain = make_problem(0, 2, True, "wide", "ties", 1.0).chain
    kept = np.arange(len(chain.node)) % 3 > 0
    gaps = chain._replace(value=np.where(kept, chain.value, np.nan))
    fewer = chain._replace(
        node=chain.node[kept], value=chain.value[kept], log_sigma=chain.log_sigma[kept]
    )
    assert gaps.evidence().log_evidence == fewer.evidence().log_evidence
    assert_allclose(gaps.moments().mean, fewer.moments().mean)
    assert not gaps.evidence().log_sigma[~kept].any()


def test_flat_ends_refuse_too_few_data():
    chain = make_problem(0, 3, True, "flat", "regular", 1.0).chain
    with pytest.raises(ValueError, match="Flat ends are improper"):
        chain._replace(node=chain.node % 2).evidence()
