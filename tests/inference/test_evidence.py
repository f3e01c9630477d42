import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import pm_multihyp as mh


def maximize(**options):
    return mh.maximize_evidence(progressbar=False, **options)


def test_takes_the_mode_without_jacobians():
    data = np.random.default_rng(0).normal(0, 2, 12)
    with pm.Model():
        sigma = pm.HalfFlat("sigma")
        pm.Deterministic("variance", sigma**2)
        pm.Normal("y", 0, sigma, observed=data)
        best = maximize()
    assert best["variance"] == pytest.approx(np.mean(data**2), rel=1e-4)
    assert best.log_evidence == pytest.approx(stats.norm.logpdf(data, 0, best["sigma"]).sum())
    assert best.summary()["hits"].tolist() == [8]


def test_reports_both_optima_of_the_papers_covariance_sum():
    with pm.Model():
        c = pm.Flat("log_c", shape=2).exp()
        variance = c @ np.array([[1.0, 1, 0], [0, 1, 1]])
        pm.Normal("w", 0, variance**0.5, observed=[0.01, 2.0, 0.1])
        best = maximize(starts=16)
    assert_allclose(best.summary()["log_evidence"][:2], [-0.34726, -2.64489], atol=1e-4)


def test_a_learned_scale_is_the_same_centred_or_not():
    """With normal effects Laplace's method is exact, so the answer is known in closed form."""
    data = np.random.default_rng(1).normal(0, 2, 8)
    exact = optimize.minimize_scalar(
        lambda s: s**2 / 18 - stats.norm.logpdf(data, 0, np.hypot(s, 1)).sum(), bounds=(0, 9)
    ).x
    for centred in (True, False):
        with pm.Model():
            scale = pm.HalfNormal("scale", 3)
            raw = pm.Normal("raw", 0, scale if centred else 1, shape=8)
            u = pm.Deterministic("u", raw * (1 if centred else scale))
            pm.Normal("y", u, 1, observed=data)
            best = maximize(integrate=["raw"], starts=2)
        assert best["scale"] == pytest.approx(exact, rel=5e-3)
        assert_allclose(best["u"], data * exact**2 / (exact**2 + 1), rtol=5e-3)


def test_equation_9_holds_at_the_optimum_for_one_alpha(spike):
    with pm.Model():
        mh.MarginalSpline(
            "t", pm.Flat("u"), spike.sigma, order=1, boundary="pinned", observed=spike.y
        )
        best = maximize()
    prior = mh.ExpSumSpline.precision(np.full(100, best["u"]), order=1).toarray()
    hat = np.linalg.inv(prior * spike.sigma**2 + np.eye(100))
    assert (hat @ spike.y) @ prior @ (hat @ spike.y) == pytest.approx(np.trace(hat), rel=1e-4)


def test_the_papers_model_is_the_same_by_hand_and_by_fit(spike):
    psi = mh.basis.Humps(9)(spike.x)
    with pm.Model():
        mh.MarginalSpline(
            "t", psi @ pm.Flat("u", shape=9), spike.sigma, boundary="pinned", observed=spike.y
        )
        best = maximize()
    options = {"method": "evidence", "order": 2, "sigma": spike.sigma, "progressbar": False}
    adaptive = mh.fit(spike.x, spike.y, prior=mh.SplinePrior.paper(), **options)
    one = mh.fit(spike.x, spike.y, prior=mh.SplinePrior.paper(mh.basis.Constant()), **options)
    assert adaptive.log_evidence == pytest.approx(best.log_evidence, abs=0.3)
    assert adaptive.log_evidence > one.log_evidence + 15
    assert adaptive.effective_parameters < 0.6 * one.effective_parameters


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"integrate": ["v"]}, "integrate='v'"),
        ({"start": {"v": 0}}, "start="),
        ({"starts": 0}, "starts"),
    ],
)
def test_bad_arguments(options, message):
    with pm.Model():
        pm.Normal("u")
        with pytest.raises(ValueError, match=message):
            maximize(**options)
