"""`AdaptiveCurve` and `MarginalSpline` as parts of larger models."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import pm_multihyp as mh
from pm_multihyp.inference.density import Density
from tests.helpers import PYTHON

RNG = np.random.default_rng(0)
X, Z = RNG.uniform(size=80), RNG.normal(size=80)
CURVE = 2 + np.sin(5 * X) + np.exp(-(((X - 0.4) / 0.04) ** 2))
COUNTS = RNG.poisson(np.exp(CURVE + 0.2 * Z))


@pytest.mark.slow
def test_a_curve_with_a_covariate_is_sampled_and_predicted():
    with pm.Model():
        curve = mh.AdaptiveCurve("f", X, approximate=("poisson", COUNTS))
        rate = pm.math.exp(curve.values + pm.Normal("beta") * Z)
        pm.Poisson("y", rate, observed=COUNTS)
        trace = pm.sample(
            400, tune=300, chains=2, nuts_sampler="nutpie", random_seed=0, progressbar=False
        )
        curve.conditional("new", new := [-0.05, 0.4, 0.77])
        drawn = pm.sample_posterior_predictive(
            trace,
            var_names=["new"],
            random_seed=0,
            progressbar=False,
            compile_kwargs={"mode": PYTHON},
        )
    assert float(trace["posterior"]["beta"].mean()) == pytest.approx(0.2, abs=0.08)
    assert trace["sample_stats"]["diverging"].mean() < 0.02
    band = curve.predict(trace)
    assert np.mean((band["lower"] < CURVE) & (band["upper"] > CURVE)) > 0.85
    values = drawn["posterior_predictive"]["new"]
    # Beyond the data the tails are too heavy for an sd to settle, so quantiles are compared.
    band = curve.predict(trace, new, prob=0.8)
    for edge, share in (("lower", 0.1), ("upper", 0.9)):
        below = (values < band[edge].to_numpy()).mean(["chain", "draw"])
        assert_allclose(below, share, atol=0.035)


@pytest.mark.slow
def test_a_stated_prior_does_not_depend_on_the_hint():
    draws = []
    for hint in (
        None,
        ("poisson", COUNTS),
        ("gaussian", np.where(Z > 1, np.nan, Z), {"sigma": 0.1}),
    ):
        with pm.Model():
            curve = mh.AdaptiveCurve("f", X, approximate=hint, amplitude=1.0)
        draws.append(pm.draw(curve.values, 3, random_seed=0, mode=PYTHON))
    assert_allclose(draws[1], draws[0], rtol=1e-5, atol=1e-6)
    assert_allclose(draws[2], draws[0], rtol=1e-5, atol=1e-6)


def test_curves_share_one_stiffness():
    with pm.Model() as model:
        first = mh.AdaptiveCurve("f", X, approximate=("poisson", COUNTS), amplitude=1.0)
        second = mh.AdaptiveCurve("g", X, share=first)
        with pytest.raises(ValueError, match="same x"):
            mh.AdaptiveCurve("h", X + 1, share=first)
    names = ["f_level", "f_log_scale", "f_log_range", "f_local", "f_u", "f_shifts", "g_shifts"]
    assert [rv.name for rv in model.free_RVs] == names
    curves = pm.draw([first.values, second.values], 40, random_seed=0, mode=PYTHON)
    roughness = [
        np.log(
            np.diff(
                c[:, np.argsort(X)]
                - np.polynomial.polynomial.polyval(
                    np.sort(X), np.polynomial.polynomial.polyfit(X, c.T, 1)
                )
            ).std(axis=1)
        )
        for c in curves
    ]
    assert np.corrcoef(roughness)[0, 1] > 0.9


def test_gradients_through_a_mean_and_a_sigma_expression():
    with pm.Model() as model:
        a, b = pm.Normal("a", shape=2), pm.Normal("b", shape=2)
        mean, sigma = a[0] * Z + a[1] * np.sin(40 * X), pm.math.exp(b[0] + b[1] * X)
        mh.MarginalSpline("t", pm.Normal("u"), sigma, mean=mean, x=X, observed=np.log1p(COUNTS))
    density, at = Density.of(model, {}), RNG.normal(size=5)
    slopes = [(density(at + 1e-5 * e)[0] - density(at - 1e-5 * e)[0]) / 2e-5 for e in np.eye(5)]
    assert_allclose(density(at)[1], slopes, rtol=1e-5)


@pytest.mark.slow
def test_a_hint_far_from_a_stated_prior_is_refused():
    x = np.linspace(0, 1, 30)
    y = np.random.default_rng(0).normal(300 + np.sin(6 * x), 0.2)
    with pm.Model(), pytest.raises(ValueError, match="amplitudes from the curve's centre"):
        mh.AdaptiveCurve("f", x, approximate=("gaussian", y), amplitude=1.0)


def test_curves_in_named_submodels():
    with pm.Model() as model:
        with pm.Model(name="a"):
            first = mh.AdaptiveCurve("f", X, approximate=("poisson", COUNTS))
        with pm.Model(name="b"):
            mh.AdaptiveCurve("f", X[:40])
            mh.AdaptiveCurve("g", X, approximate=("poisson", COUNTS), share=first)
    assert [len(model.coords[f"{name}::f_basis"]) for name in "ab"] == [79, 39]
