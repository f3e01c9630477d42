"""Drifts, jumps and columns against the 300-digit reference, and the guards on memory."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pm_multihyp.internals.jit import compiled
from pm_multihyp.internals.lanes import both, lane, scratch
from pm_multihyp.kernel.shape import Shape
from tests.kernel.problems import make_problem

# Order, continuous, design, drifts, columns. Each distinct shape takes seconds to compile.
QUICK = [(2, True, "ties", 1, 0), (2, True, "gaps", 0, 3)]
OTHERS = [(4, True, "near_ties", 2, 0), (3, False, "gaps", 1, 0), (1, True, "ties", 1, 10)]
CASES = pytest.mark.parametrize(
    ("order", "continuous", "design", "drifts", "columns"),
    [*QUICK, *(pytest.param(*case, marks=pytest.mark.slow) for case in OTHERS)],
)


def extended(problem, drifts, columns, log_rate):
    rng, chain = np.random.default_rng(0), problem.chain
    return chain._replace(
        log_rate=log_rate + np.arange(drifts, dtype=float),
        loading=rng.normal(0, 0.3, (len(chain.width) + 1, drifts)),
        columns=rng.normal(size=(len(chain.node), columns)),
        prior_root=rng.normal(size=(columns, columns)) / np.sqrt(columns),
        jump=np.array([0, 0, 4, 0, 0, 0, 1e-3])[np.arange(len(chain.width)) % 7] * chain.continuous,
    )


def reference(problem, chain):
    columns = chain.columns @ chain.prior_root
    return problem.reference(chain.log_rate, chain.loading, columns, chain.jump)


@CASES
@pytest.mark.parametrize(("stiffness", "log_rate"), [(1e-7, 0), (1, -9), (1, 30), (1e15, -1)])
@pytest.mark.slow
def test_matches_reference(order, continuous, design, drifts, columns, stiffness, log_rate):
    problem = make_problem(order, order, continuous, "wide", design, stiffness)
    chain = extended(problem, drifts, columns, log_rate)
    expected = reference(problem, chain)
    by, moments = chain.evidence(), chain.moments()

    assert by.log_evidence == pytest.approx(expected.log_evidence, rel=1e-8, abs=1e-8)
    by_log_alpha = np.bincount(problem.layout.source[order:], by.log_alpha, len(problem.log_alpha))
    assert_allclose(by_log_alpha, expected.by_log_alpha, rtol=1e-6, atol=1e-6)
    for name in ("value", "log_sigma", "log_rate", "loading"):
        wanted = getattr(expected, f"by_{name}")
        assert_allclose(getattr(by, name).ravel(), wanted.ravel(), rtol=1e-6, atol=1e-6)
    assert_allclose(by.prior_root, chain.columns.T @ expected.by_columns, rtol=1e-6, atol=1e-6)

    variance = np.diag(expected.covariance)
    assert_allclose(moments.variance[:, 0], variance, rtol=1e-8)
    for mean in (moments.mean, chain.solve()[0]):
        assert_allclose((mean[:, 0] - expected.mean) / np.sqrt(variance), 0, atol=1e-6)
    assert_allclose(moments.held_out_variance, expected.held_out_variance, rtol=1e-7)
    error = moments.held_out_mean - expected.held_out_mean
    assert_allclose(error / np.sqrt(expected.held_out_variance), 0, atol=1e-6)
    unexplained = np.exp(2 * chain.log_sigma) / expected.held_out_variance
    assert_allclose(moments.leverage, 1 - unexplained, atol=1e-8)


@CASES
def test_draws_have_the_posterior_of_the_curve_and_the_signal(
    order, continuous, design, drifts, columns
):
    problem, rng = make_problem(0, order, continuous, "wide", design, 1.0), np.random.default_rng(0)
    chain = extended(problem, drifts, columns, 0.0)
    expected = reference(problem, chain)
    states, signals = map(np.array, zip(*(chain.sample(rng) for _ in range(4000)), strict=True))
    sd, noise = np.sqrt(np.diag(expected.covariance)), np.exp(2 * chain.log_sigma)
    standard = (states[..., 0] - expected.mean) / sd
    assert_allclose(standard.T @ standard / 4000, expected.covariance / np.outer(sd, sd), atol=0.1)
    standard = (signals - chain.value - noise * expected.by_value) / np.sqrt(
        noise - noise**2 / expected.held_out_variance
    )
    assert_allclose(np.mean(standard**2, axis=0), 1, atol=0.1)


@pytest.mark.parametrize("order", [2, 3])
def test_jump_scores_give_the_evidence_of_a_further_jump(order):
    chain = extended(make_problem(0, order, True, "wide", "ties", 30.0), 1, 0, 0.0)
    (score, information), base = chain.jump_scores(), chain.evidence().log_evidence
    for cell, more in enumerate(0.7 * np.eye(len(chain.width))):
        growth = 1 + 0.7 * information[cell]
        gain = chain._replace(jump=chain.jump + more).evidence().log_evidence - base
        assert gain == pytest.approx((0.7 * score[cell] ** 2 / growth - np.log(growth)) / 2)


def test_a_gap_among_columns_is_predicted_from_the_rest():
    chain = extended(make_problem(0, 2, True, "wide", "ties", 1.0), 0, 3, 0.0)
    whole = chain.moments()
    gap = chain._replace(value=np.where(np.arange(len(chain.node)) == 4, np.nan, chain.value))
    assert_allclose(np.array(gap.moments()[2:4])[:, 4], np.array(whole[2:4])[:, 4])
    lost = chain.evidence().log_evidence - gap.evidence().log_evidence
    assert lost == pytest.approx(chain.held_out_log_density()[4])


def test_a_tile_refuses_an_index_outside_it():
    shape = Shape(4, True)

    @compiled
    def touch(i, j):
        tile = scratch(shape)
        tile[i, j] = both(3.0)
        return lane(tile[i, j], 0)

    side = shape.tile_side
    assert touch(side - 1, side - 1) == 3
    for place in ((side, 0), (0, side), (-1, 0)):
        with pytest.raises(IndexError, match="outside the tile"):
            touch(*place)


@pytest.mark.parametrize(
    "change",
    [
        {"end_rows": np.eye(5)},
        {"end_log_weight": np.zeros(1)},
        {"anchor": 99},
        {"jump": np.zeros(2)},
        {"log_rate": np.zeros(1), "loading": np.ones((3, 1))},
    ],
)
def test_arrays_of_the_wrong_size_are_refused(change):
    chain = make_problem(0, 2, True, "wide", "regular", 1.0).chain
    with pytest.raises(ValueError, match=r"no order 5|do not suit|one a cell"):
        chain._replace(**change).evidence()
    with pytest.raises(ValueError, match="node that the chain does not have"):
        chain._replace(node=chain.node + 1).evidence()
    with pytest.raises(ValueError, match="one row a node"):
        chain.draw(np.zeros((3, 2)))
