"""`fit_model` on an `AdaptiveCurve`, and that curve's defaults."""

import warnings

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import pm_multihyp as mh
from pm_multihyp.inference.density import Density, initial_point
from pm_multihyp.own.fit import find_curve
from pm_multihyp.own.working import working_model
from tests.helpers import PYTHON, assert_same_band, ml2

RNG, X = np.random.default_rng(1), np.linspace(0, 1, 40)
TRUTH = 2 * np.sin(5 * X)
Y, COUNTS = RNG.normal(TRUTH, 0.3), RNG.poisson(np.exp(1 + TRUTH / 2))
QUIET = {"random_seed": 0, "progressbar": False}


def censored(origin=0.0, unit=1.0):
    top = origin + unit * 1.6
    y = np.minimum(origin + unit * Y, top)
    with pm.Model() as model:
        curve = mh.AdaptiveCurve("f", X, approximate=("gaussian", y))
        reading = pm.Normal.dist(curve.values, pm.HalfNormal("sigma", unit))
        pm.Censored("y", reading, None, top, observed=y)
    return model


@pytest.mark.slow
def test_a_poisson_likelihood_gives_what_fit_does():
    with pm.Model():
        curve = mh.AdaptiveCurve("f", X, approximate=("poisson", COUNTS))
        pm.Poisson("y", pm.math.exp(curve.values), observed=COUNTS)
        ours = mh.fit_model(method="evidence", **QUIET)
    usual = ml2(X, COUNTS, family="poisson", order=2, noise=mh.Noise.independent())
    assert_same_band(ours.predict([0.33, 1.1]), usual.predict([0.33, 1.1], scale="link"), 0.02)
    assert ours.log_evidence == pytest.approx(usual.log_evidence, abs=0.01)
    assert ours.idata["log_likelihood"]["y"].shape == (1, 1000, 40)
    with pytest.raises(ValueError, match="likelihood is your own"):
        ours.predict(pred_noise=True)


@pytest.mark.slow
def test_the_gradient_of_laplaces_integral():
    model = censored()
    working = working_model(model, initial_point(model), 1.0, [find_curve(model)])
    density = Density.of(working, {})
    way = np.random.default_rng(0).normal(size=len(density.start))
    ahead, behind = (density(density.start + step * way)[0] for step in (1e-5, -1e-5))
    assert density(density.start)[1] @ way == pytest.approx((ahead - behind) / 2e-5, rel=1e-5)


@pytest.mark.slow
def test_censored_readings_move_with_their_units_and_agree_with_nuts():
    plain, moved = (
        mh.fit_model(censored(*own), "evidence", **QUIET) for own in ((0, 1), (580, 1e3))
    )
    band = moved.predict()
    assert_same_band({"mean": (band["mean"] - 580) / 1e3, "sd": band["sd"] / 1e3}, plain.predict())
    assert plain.summary().table["value"]["sigma"] == pytest.approx(0.3, rel=0.3)
    with warnings.catch_warnings(action="ignore", category=mh.ConvergenceWarning):
        sampled = mh.fit_model(censored(), draws=200, tune=200, chains=2, **QUIET)
    assert sampled.peak()["height"]["median"] > 1.7
    assert_same_band(plain.predict(), sampled.predict(), 0.7)


@pytest.mark.parametrize("tangle", ["neighbours", "latents", "two curves"])
def test_a_curve_that_cannot_be_integrated_out_says_so(tangle):
    with pm.Model():
        f, sigma = mh.AdaptiveCurve("f", X).values, 0.3
        if tangle == "neighbours":
            f = f + f[::-1]
        elif tangle == "latents":
            f = pm.Normal("g", f, 0.1)
        else:
            sigma = pm.math.exp(mh.AdaptiveCurve("g", X).values)
        pm.Normal("y", f, sigma, observed=Y)
        with pytest.raises(ValueError, match="use method='nuts'"):
            mh.fit_model(method="evidence", curve="f", **QUIET)


@pytest.mark.parametrize(
    ("y", "options"),
    [(580 + Y, {}), (1e3 * Y, {}), (1e-3 * Y, {}), (580 + Y, {"amplitude": 2.0})],
)
def test_data_that_the_prior_cannot_reach_are_refused(y, options):
    with pm.Model() as model:
        pm.Normal("y", mh.AdaptiveCurve("f", X, **options).values, pm.HalfNormal("s"), observed=y)
    with pytest.raises(ValueError, match=r"centre=y.mean\(\)"):
        model.logp()


def test_data_that_it_can_reach_are_not():
    with pm.Model() as model:
        curve = mh.AdaptiveCurve("f", X)
        pm.Normal("y", pm.Normal("a", 0, 1000) + curve.values, 0.3, observed=580 + Y)
        pm.Gamma("z", 2, pm.math.exp(-curve.values), observed=1e3 * np.exp(Y))
    assert np.isfinite(model.compile_logp(mode=PYTHON)(model.initial_point()))


def test_prior_draws_of_counts_do_not_overflow():
    with pm.Model():
        counts = pm.Poisson("y", pm.math.exp(mh.AdaptiveCurve("f", X).values))
    draws = pm.draw(counts, 100, random_seed=0, mode=PYTHON)
    assert draws.min() == 0
    assert_allclose(draws.max(), np.exp(25), rtol=1e-3)
