import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import pm_multihyp as mh
from pm_multihyp.results.mixture import Mixture
from pm_multihyp.utility import (
    Custom,
    Exponential,
    Log,
    Mean,
    MeanPlusSd,
    SecondOrder,
    Target,
)

CONCAVE = [Target(5.5), Exponential(0.7), Log(), SecondOrder(np.sqrt), Custom(np.tanh)]


def belief(means, sds):
    return Mixture(np.reshape(means, (-1, 1)).astype(float), np.reshape(sds, (-1, 1)).astype(float))


def quadrature(function, means, sds):
    def integrand(z):
        return np.mean(function(np.add(means, z * np.array(sds)))) * stats.norm.pdf(z)

    return integrate.quad(integrand, -9, 9, limit=200)[0]


@pytest.mark.parametrize(("means", "sds"), [([1.0], [2.0]), ([-1, 0.5, 3], [0.2, 1.5, 0.7])])
@pytest.mark.parametrize(
    ("utility", "function", "tolerance"),
    [
        (Target(0.4), lambda y: -((y - 0.4) ** 2), 1e-9),
        (Mean(), lambda y: y, 1e-9),
        (Exponential(0.7), lambda y: -np.exp(-0.7 * y), 1e-9),
        (Custom(np.tanh), np.tanh, 1e-7),
        (Custom(lambda y: y > 0.73), lambda y: y > 0.73, 5e-3),
    ],
)
def test_expectations_agree_with_quadrature(utility, function, tolerance, means, sds):
    assert utility.expect(belief(means, sds)) == pytest.approx(
        quadrature(function, means, sds), abs=tolerance
    )


def test_the_notes_figures():
    assert Exponential(0.7).expect(belief(1, 2)) == pytest.approx(-1.3231298)
    assert Exponential(0.7).certainty_equivalent(belief(1, 2)) == pytest.approx(1 - 0.7 * 4 / 2)
    assert Log().expect(belief(1, 0.1)) == pytest.approx(-0.005)
    assert MeanPlusSd(-2).expect(belief([0, 6], [4, 4])) == pytest.approx(3 - 2 * 5)


@pytest.mark.parametrize("ratio", [0.01, 0.05, 0.1])
@pytest.mark.parametrize(
    ("utility", "function"), [(Log(), np.log), (SecondOrder(np.sqrt), np.sqrt)]
)
def test_the_approximations_hold_for_narrow_beliefs(utility, function, ratio):
    exact, narrow = quadrature(function, [3.0], [3 * ratio]), belief(3, 3 * ratio)
    assert utility.expect(narrow) == pytest.approx(exact, abs=0.02 * (function(3) - exact))
    assert "approximation" in utility.notes(narrow)[0]


@pytest.mark.parametrize("utility", CONCAVE)
def test_more_variance_lowers_a_concave_utility(utility):
    rng = np.random.default_rng(0)
    for means, sds in zip(rng.uniform(4, 6, (20, 3)), rng.uniform(0.1, 0.4, (20, 3)), strict=True):
        assert utility.expect(belief(means, 1.3 * sds)) < utility.expect(belief(means, sds))


@pytest.mark.parametrize("pred_noise", [False, True])
@pytest.mark.parametrize(
    "utility", [*CONCAVE, MeanPlusSd(3, minimize=True), Mean(cost=lambda x: x["a"] ** 2)]
)
def test_gradients_agree_with_finite_differences(utility, pred_noise, hills):
    at, steps = np.array([1.05, 40]), np.diag([1e-5, 1e-3])
    ahead, behind = (
        utility.expected(hills, at + s * steps, pred_noise=pred_noise) for s in (1, -1)
    )
    expected = (ahead - behind) / (2 * np.diag(steps))
    assert_allclose(
        utility.gradient(hills, at, pred_noise=pred_noise)[0], expected, rtol=2e-3, atol=1e-7
    )


def test_a_splines_gradient_is_its_slope(any_fit):
    slope = any_fit.predict([0.28, 0.33], derivative=1)["mean"]
    assert_allclose(Mean().gradient(any_fit, [0.28, 0.33])[:, 0], slope, rtol=1e-4)


def test_nuts_averages_over_the_real_mixture(fits):
    draws, beta = fits["nuts"].draw([0.22], draws=20_000, random_seed=0), 1 / 800
    assert Exponential(beta).expected(fits["nuts"], 0.22) == pytest.approx(
        -np.exp(-beta * draws).mean(), rel=0.03
    )
    with pytest.warns(UserWarning, match="few draws dominate"):
        mh.best_input(fits["nuts"], Exponential(0.05))


def test_bad_utilities_are_refused(fits):
    for utility, message in [
        (Log(), "chance of being zero or negative"),
        (SecondOrder(np.square), "not concave"),
        (Custom(lambda y: np.where(y > 0, y, np.nan)), "NaN for some likely y"),
        (Mean(cost=lambda x: [1, 2]), "one number for each x"),
        (np.tanh, "must come from mh.utility"),
    ]:
        with pytest.raises(ValueError, match=message):
            mh.best_input(fits["evidence"], utility)
    with pytest.raises(ValueError, match="beta=0"):
        Exponential(0)
