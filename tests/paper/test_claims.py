"""The paper's equations and claims, including those that are false as printed."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import pm_multihyp as mh
from pm_multihyp.kernel import grid_layout
from pm_multihyp.paper.toy import W
from tests.helpers import ml2


@pytest.mark.parametrize(
    ("order", "alpha", "boundary", "gamma", "digits"),
    [
        (1, 5.9e-7, "pinned", 54.678, 3),
        (2, 2e-6, "pinned", 32.185, 3),
        (1, 5.9e-7, "flat", 54.91, 2),
        (2, 2e-6, "flat", 32.87, 2),
    ],
)
def test_table_1s_gamma_needs_no_data(order, alpha, boundary, gamma, digits):
    data = np.arange(100), np.zeros(100), np.full(100, np.log(1000))
    chain = grid_layout(100, order, boundary, 1.0).chain(np.full(100, np.log(alpha)), *data)
    assert round(chain.moments().variance[:, 0].sum() * 1e-6, digits) == gamma


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.slow
def test_correlated_errors_widen_chi_square(order, spike):
    prior = mh.SplinePrior.paper(hyperprior=True)
    fit = ml2(spike.x, spike.y, order=order, sigma=spike.sigma, prior=prior)
    precision = mh.ExpSumSpline.precision(fit.stiffness()["mean"], order=order).toarray()
    covariance = np.linalg.inv(precision + 1e-6 * np.eye(100))[5:, 5:]
    squares = covariance**2 / np.outer(np.diag(covariance), np.diag(covariance))
    check = mh.paper.chi_square(fit, spike.truth, skip=5)
    assert (check["expected"], round(check["sd_if_independent"])) == (95, 14)
    assert check["sd"] == pytest.approx(np.sqrt(2 * squares.sum()), rel=0.1)
    assert check["sd"] > 20
    assert mh.paper.chi_square(fit, spike.truth + 1000)["p_value"] < 0.001 < check["p_value"]


@pytest.mark.parametrize("order", [1, 2])
def test_equation_9_holds_at_an_interior_optimum(order, spike):
    prior = mh.SplinePrior.paper(mh.basis.Constant())
    fit = ml2(spike.x, spike.y, order=order, sigma=spike.sigma, prior=prior)
    steps = np.diff(np.pad(fit.predict()["mean"], (order, 0)), order)
    assert np.exp(fit.stiffness()["mean"]) @ steps**2 == pytest.approx(
        fit.effective_parameters, 1e-4
    )


@pytest.mark.slow
def test_equation_14_needs_the_inverse_and_holds_in_alpha_only():
    model = mh.paper.toy_model("sum")
    found = mh.check_concavity({"alpha": ([1, 2], [1, 2])}, model=model)
    assert_allclose(found.hessian, [[-0.5556, -0.0556], [-0.0556, -0.1806]], atol=5e-5)
    assert mh.check_concavity({"alpha": (0.01, 100)}, model=model).concave
    found = mh.check_concavity({"alpha": np.exp([-3, -3])}, coordinates="log", model=model)
    assert_allclose(found.eigenvalues, [-0.0997, 0.1503], atol=5e-5)
    assert "NOT log-concave in log alpha" in repr(found)


@pytest.mark.parametrize(
    ("kind", "optima", "box", "concave"),
    [
        ("sum", [((0.375222, 0.373834), -5.38338)], (0.01, 10), True),
        (
            "covariance sum",
            [((1.00005e-4, 2.00485), -0.34726), ((1.98495, 0.010051), -2.64489)],
            (0.01, 10),
            False,
        ),
        ("exponential sum", [((1.955835, -2.649335), -4.45067)], (-6, 6), True),
    ],
)
def test_the_toys_optima(kind, optima, box, concave):
    model = mh.paper.toy_model(kind, W)
    [name] = [rv.name for rv in model.free_RVs]
    best = mh.maximize_evidence(model, progressbar=False)
    for found, (point, log_density) in zip(best.optima, optima, strict=True):
        assert_allclose(found[name], point, rtol=1e-4)
        assert found.log_evidence == pytest.approx(log_density, abs=1e-5)
    assert mh.check_concavity({name: box}, model=model, points=32).concave == concave


def test_an_exponential_sum_of_overlapping_matrices_has_two_maxima():
    with pm.Model():
        matrices = [np.diag([1, 0]), np.diag([1, 0]), np.diag([0, 1])]
        mh.ExpSumNormal("w", pm.Flat("u") * np.array([0, 4, 0.5]), matrices, observed=[0.01, 2])
        best = mh.maximize_evidence(progressbar=False)
        assert not mh.check_concavity({"u": (-4, 4)}, points=16).concave
    assert_allclose(sorted(found["u"] for found in best.optima), [-2.772, 1.534], atol=5e-4)


def test_the_spline_is_log_concave_in_u_and_in_the_curve():
    with pm.Model():
        mh.ExpSumSpline("f", mh.basis.Humps(3)(np.arange(8)) @ pm.Flat("u", shape=3))
        assert mh.check_concavity(
            {"u": (-3, 3)}, given={"f": np.sin(np.arange(8))}, points=16
        ).concave
        assert mh.check_concavity({"f": (-3, 3)}, given={"u": [1, -2, 0]}, points=4).concave
        with pytest.raises(ValueError, match=r"Name each of \['u', 'f'\]"):
            mh.check_concavity({"u": (-3, 3)})


def test_the_likelihood_is_not_log_concave_in_the_symmetric_matrix():
    with pm.Model():
        s, a, b = pm.Flat("u", shape=3)
        symmetric = pm.math.stack([pm.math.stack([s + a, b]), pm.math.stack([b, s - a])])
        covariance = mh.covariance.from_symmetric(symmetric, mh.covariance.directions(2, 16))
        pm.MvNormal("y", np.zeros(2), covariance, observed=[1.0, 0.0])
        found = mh.check_concavity({"u": (0, 0)})
    assert_allclose(found.eigenvalues, [-0.288, 0.125, 0.163], atol=5e-4)


def test_the_flat_ended_evidence_depends_on_the_units_of_x(spike):
    def log_evidence(scale):
        variable = mh.MarginalSpline.dist(
            3 * np.log(scale) - 20, 1e3, x=scale * spike.x, boundary="flat"
        )
        return pm.logp(variable, spike.y).eval(mode="FAST_COMPILE")

    assert log_evidence(10) - log_evidence(1) == pytest.approx(-np.log(10))
