"""`fit_model` on a `MarginalSpline`: against `fit`, PyMC, quadrature and dense algebra."""

import pickle

import arviz_stats as azs
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import pm_multihyp as mh
from tests.helpers import PINNED_HYPERPARAMETER, PYTHON, assert_same_band, noisy_wave

X, Y = noisy_wave(3, 50)
Z = np.random.default_rng(0).normal(size=50)
QUIET = {"random_seed": 0, "progressbar": False}
slow = pytest.mark.slow


def by_hand(x, y):
    """The manual's model."""
    usual = mh.Defaults(x, y, order=2)
    with pm.Model() as model:
        level = pm.Normal("level", 0, 10)
        log_scale = pm.Normal("log_scale", 1.2, 1)
        log_range = pm.Normal("log_range", -1.5, 2)
        local = pm.Normal("local", shape=usual.size)
        u = mh.Wander("u", level, pm.math.exp(log_scale + pm.math.arcsinh(local)), log_range)
        sigma = usual.sigma(pm.Gumbel("noise_level", 0, 0.5))
        mh.MarginalSpline("y", usual.log_alpha(u), sigma, x=x, nodes=usual.nodes, observed=y)
    return model


def one_alpha(y=Y, unit=1.0, **options):
    with pm.Model() as model:
        log_alpha = pm.Normal("log_alpha", 10 - 2 * np.log(unit), 3)
        sigma = pm.HalfNormal("sigma", unit)
        mh.MarginalSpline("y", log_alpha, sigma, observed=y, **{"x": X} | options)
    return model


@pytest.mark.parametrize(
    ("method", "tolerance"),
    [
        ("evidence", 0.01),
        pytest.param("laplace", 0.04, marks=slow),
        pytest.param("nuts", 0.15, marks=slow),
    ],
)
def test_the_default_model_written_by_hand_is_fits_own(method, tolerance):
    y = np.where(np.arange(50) == 7, np.nan, Y)
    ours = mh.fit_model(by_hand(X, y), method, **QUIET)
    usual = mh.fit(X, y, method=method, order=2, noise="constant", **QUIET)
    for derivative in (0, 1):
        found, expected = (
            f.predict([40, 333.3, 600], derivative=derivative) for f in (ours, usual)
        )
        assert_same_band(found, expected, tolerance)
    assert ours.log_evidence == pytest.approx(usual.log_evidence, abs=0.05)
    assert_allclose(ours.stiffness()["mean"], usual.stiffness()["mean"], atol=4 * tolerance + 0.05)
    assert ours.effective_parameters == pytest.approx(usual.effective_parameters, rel=0.05)


@slow
def test_the_public_parts_have_the_density_of_fits_own_model():
    noise, prior = (
        mh.Noise(varying=False, correlated=True, outliers=False),
        mh.SplinePrior(jumps=False),
    )
    fit, usual = (
        mh.fit(X, Y, method="evidence", order=3, noise=noise, prior=prior, **QUIET),
        mh.Defaults(X, Y, order=3),
    )
    with pm.Model() as model:
        where = {"x": X, "nodes": usual.nodes, "order": 3}
        mh.MarginalSpline("y", usual.log_alpha(), **usual.correlated_noise(), **where, observed=Y)
    point = {rv: fit.idata["posterior"][rv.name][0, 0].to_numpy() for rv in model.free_RVs}
    found = pm.logp(model["y"], Y).eval(point, mode=PYTHON, on_unused_input="ignore")
    assert found == pytest.approx(fit.log_evidence)
    assert_same_band(mh.fit_model(fit.model, "evidence", **QUIET).predict(X), fit.predict(X), 0.03)
    assert {rv.name for rv in model.free_RVs} == {rv.name for rv in fit.model.free_RVs}


@pytest.fixture(scope="module")
def quadrature():
    """The log evidence of `one_alpha`, and the means of its two variables."""
    grid, log_sigma = np.meshgrid(np.linspace(3, 23, 81), np.linspace(-2.4, -0.5, 41))
    model = one_alpha()
    logp = model.compile_logp(mode=PYTHON)
    heights = np.vectorize(lambda a, s: logp({"log_alpha": a, "sigma_log__": s}))(grid, log_sigma)
    weights = special.softmax(heights)
    means = np.sum(weights * [grid, np.exp(log_sigma)], axis=(1, 2))
    return special.logsumexp(heights) + np.log(20 / 80 * 1.9 / 40), means


def test_laplaces_evidence_agrees_with_quadrature(quadrature):
    fit = mh.fit_model(one_alpha(), "laplace", **QUIET)
    assert fit.log_evidence == pytest.approx(quadrature[0], abs=0.05)
    assert fit.idata["posterior"]["sigma"].min() > 0


@slow
def test_nuts_agrees_with_pymcs_own_sampler(quadrature):
    with one_alpha() as model:
        trace = pm.sample(nuts_sampler="nutpie", chains=2, **QUIET)
    ours, theirs = mh.fit_model(model, **QUIET), mh.fit_model(model, trace=trace, **QUIET)
    assert_same_band(ours.predict(), theirs.predict(), 0.1)
    for fit in (ours, theirs):
        table = fit.summary().table
        assert_allclose((table["mean"] - quadrature[1]) / table["sd"], 0, atol=0.15)


@pytest.mark.parametrize("x", [X, None], ids=["continuous", "grid"])
def test_a_fit_moves_with_the_origin_and_unit_of_y(x):
    def band(origin, unit):
        with pm.Model():
            log_alpha, mean = pm.Normal("a", 5 - 2 * np.log(unit), 5), pm.Normal("b", 0, unit) * Z
            y = origin + unit * (Y + 0.5 * Z)
            mh.MarginalSpline("y", log_alpha, pm.HalfNormal("s", unit), mean=mean, x=x, observed=y)
            table = mh.fit_model(method="laplace", draws=50, **QUIET).predict()
        return {"mean": (table["mean"] - origin) / unit, "sd": table["sd"] / unit}

    expected = band(0, 1)
    assert_same_band(band(580, 1e-4), expected)
    assert_same_band(band(-3e9, 1e6), expected)


@pytest.fixture(scope="module")
def with_covariate():
    """A fit whose only free variable is normal a priori, so that Laplace's method is exact."""
    sigma = 0.2 + 0.1 * (Z > 0)
    with pm.Model():
        mean = pm.Deterministic("effect", pm.Normal("beta", 0, 2) * (Z + X / 300))
        ends = {"boundary": "wide", "end_scale": 3.0}
        mh.MarginalSpline("y", 10.0, sigma, mean=mean, x=X, **ends, observed=Y + Z)
        return mh.fit_model(method="laplace", draws=1000, **QUIET), sigma


def test_a_mean_is_carried_to_new_x_with_its_uncertainty(with_covariate):
    fit, sigma = with_covariate
    new, z = np.array([100.0, 700.0]), np.array([5.0, -1.0])
    t, column = np.append(X, new) - X[0], np.append(Z + X / 300, z)
    low, high = np.minimum.outer(t, t), np.maximum.outer(t, t)
    prior = np.exp(-10) * low**2 * (3 * high - low) / 6 + 9 * (1 + np.outer(t, t) / np.ptp(X) ** 2)
    prior += 4 * np.outer(column, column)
    gain = np.linalg.solve(prior[:50, :50] + np.diag(sigma**2), prior[:50]).T
    dense = pd.DataFrame(
        {"mean": gain @ (Y + Z), "sd": np.sqrt(np.diag(prior - gain @ prior[:50]))}
    )
    assert_same_band(fit.predict(), dense[:50], 0.06)
    assert_same_band(fit.predict(new, mean=lambda draw: draw["beta"] * z), dense[50:], 0.06)
    draws = fit.draw(new, mean=lambda draw: draw["beta"] * z, random_seed=0)
    assert_same_band({"mean": draws.mean(0), "sd": draws.std(0)}, dense[50:], 0.15)
    noisy = fit.predict(pred_noise=True)["sd"]
    assert_allclose(noisy, np.hypot(fit.predict()["sd"], sigma))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Pass mean="),
        ({"mean": 0, "pred_noise": True}, "Pass sigma="),
        ({"mean": [1, 2, 3]}, "one for each of the 2 x"),
        ({"mean": 0, "simultaneous": True}, "mean='average'"),
    ],
)
def test_new_x_need_what_varies_by_point(with_covariate, options, message):
    with pytest.raises(ValueError, match=message):
        with_covariate[0].predict([100, 700], **options)


@PINNED_HYPERPARAMETER
def test_it_answers_and_saves_as_any_fit_does(with_covariate, tmp_path):
    fit = with_covariate[0]
    assert fit.peak(between=(400, 800))["x"]["median"] == pytest.approx(600, abs=25)
    assert fit.idata["posterior"]["effect"].shape == (1, 1000, 50)
    assert azs.loo_metrics(fit.idata).mean < 0.6
    assert len(fit.plot().axes) == 2
    assert len(mh.next_inputs(fit, (500, 700), 2)) == 2
    assert mh.compare({"own": fit}).table.loc["width ratio, mean", "own"] == 1
    fit.save(tmp_path / "fit.nc")
    for copy in (mh.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert repr(copy) == repr(fit)
        pd.testing.assert_frame_equal(copy.predict(5, mean=0.0), fit.predict(5, mean=0.0))
        with pytest.raises(ValueError, match="not the model"):
            copy.model  # noqa: B018


@slow
@pytest.mark.parametrize("centred", [True, False])
def test_a_learned_scale_is_that_of_dense_algebra_however_it_is_written(centred):
    group = np.arange(50) % 5
    y = Y + np.array([0.5, -0.3, 0.1, -0.6, 0.2])[group]
    with pm.Model():
        tau = pm.LogNormal("tau", -1, 1)
        effects = pm.Normal("b", 0, tau, shape=5) if centred else tau * pm.Normal("z", shape=5)
        mh.MarginalSpline(
            "y", -2.0, 0.3, mean=effects[group], boundary="pinned", order=1, observed=y
        )
        ml2, laplace = (mh.fit_model(method=own, **QUIET) for own in ("evidence", "laplace"))
    rest = np.linalg.inv(mh.ExpSumSpline.precision(np.full(50, -2.0), order=1).toarray())
    rest, same, taus = (
        rest + 0.09 * np.eye(50),
        group == group[:, None],
        np.geomspace(0.005, 10, 900),
    )
    heights = [stats.multivariate_normal.logpdf(y, cov=rest + tau**2 * same) for tau in taus]
    heights += stats.lognorm.logpdf(taus, 1, scale=np.exp(-1))
    assert ml2.summary().table["value"]["tau"] == pytest.approx(taus[heights.argmax()], rel=0.02)
    assert laplace.log_evidence == pytest.approx(
        np.log(np.trapezoid(np.exp(heights), taus)), abs=0.1
    )


@slow
def test_a_wander_and_a_learned_scale_together():
    group, usual = np.arange(50) % 5, mh.Defaults(X, Y)
    y = Y + np.array([0.5, -0.3, 0.1, -0.6, 0.3])[group]
    with pm.Model():
        effects = pm.Normal("b", 0, pm.HalfNormal("tau", 2), shape=5)
        parts = usual.log_alpha(), usual.sigma()
        mh.MarginalSpline("y", *parts, mean=effects[group], x=X, nodes=usual.nodes, observed=y)
        fit = mh.fit_model(method="evidence", **QUIET)
    terms = {"data": {"g": group}, "terms": [mh.terms.Subject("g")]}
    alike = mh.fit(X, y, method="evidence", order=2, noise="constant", **terms, **QUIET)
    tau = alike.summary().table["value"]["g: sd of levels"]
    assert fit.summary().table["value"]["tau"] == pytest.approx(tau, rel=0.1)
    assert_allclose(fit.noise()["mean"], alike.noise()["mean"], rtol=0.02)


def test_gaps_have_their_own_mean_and_sigma():
    y, mean, sigma = np.where(np.isin(np.arange(50), [4, 49]), np.nan, Y + 3 * Z), 3 * Z, 0.2 + Z**2
    with pm.Model():
        mh.MarginalSpline("y", pm.Normal("a", 10, 3), sigma, mean=mean, x=X, observed=y)
        fit = mh.fit_model(method="evidence", draws=20, **QUIET)
    expected = fit.predict(X[[4, 49]], mean=mean[[4, 49]], sigma=sigma[[4, 49]], pred_noise=True)
    assert_same_band(fit.predict(pred_noise=True).iloc[[4, 49]], expected, 1e-9)
    assert fit.idata["posterior"]["a"].shape == (1, 20)


def test_a_row_of_a_batch_and_dates_and_a_jump():
    both = np.stack([Y, 100 - Y])
    days = pd.Timestamp("2026-01-01") + pd.to_timedelta(X, "D")
    first, second = (
        mh.fit_model(one_alpha(both, x=days), "evidence", curve=("y", row), **QUIET)
        for row in (0, 1)
    )
    assert_allclose(first.predict("2026-06-01")["mean"], 100 - second.predict("2026-06-01")["mean"])
    broken = mh.fit_model(one_alpha(Y + 9 * (X >= 250), jumps=[250]), "evidence", **QUIET)
    assert_allclose(broken.jumps[["x", "size"]], [[250, 9]], atol=0.8)


def test_what_it_cannot_do_is_refused():
    def model_with(log_alpha, mean=lambda: 0.0):
        with pm.Model() as model:
            mh.MarginalSpline("y", log_alpha(), 0.2, mean=mean(), observed=np.resize(Y, 200))
        return model

    def plain():
        return pm.Normal("a")

    refusals = {
        "holds no observed": (pm.Model(), {}),
        r"curve=\('y', 0\)": (one_alpha(np.stack([Y, Y])), {}),
        "flat prior": (model_with(lambda: pm.Flat("a")), {"method": "laplace"}),
        "discrete": (model_with(plain, lambda: pm.Bernoulli("k", 0.5)), {}),
        "over the limit of 150.*nuts": (
            model_with(plain, lambda: pm.Normal("e", shape=200)),
            {"method": "evidence"},
        ),
        "no draws of": (one_alpha(), {"trace": {}}),
    }
    for message, (model, options) in refusals.items():
        with pytest.raises(ValueError, match=message):
            mh.fit_model(model, progressbar=False, **options)


@slow
def test_calibrate_takes_a_function_that_builds_the_model():
    def build(x, y, **ends):
        with pm.Model() as model:
            mh.MarginalSpline("y", pm.Normal("a", 10, 0.5), 0.3, x=x, observed=y, **ends)
        return model

    def stated(x, y):
        return build(x, y, boundary="wide", end_scale=1.0)

    options = {"methods": ["evidence"], "n_jobs": 1, **QUIET}
    study = mh.calibrate(X, model=stated, replicates=12, **options)
    assert study.table.loc["coverage", "ML-II"] == pytest.approx(0.95, abs=0.04)
    study = mh.calibrate(X, np.sin(X / 120), 0.3, model=build, replicates=2, **options)
    assert study.table.loc["RMSE", "ML-II"] < 0.25
    with pytest.raises(ValueError, match="must not depend on y"):
        mh.calibrate(X, model=build, **options)
