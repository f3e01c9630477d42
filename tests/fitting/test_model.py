"""`Fit.model` is readable, is the model that was fitted, and works with PyMC's own tools."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import pm_multihyp as mh
from tests.helpers import PYTHON, ml2, noisy_wave

X, Y = noisy_wave(0, 40)
KINDS = {
    "constant": (Y, {"noise": "constant"}),
    "varying": (Y, {"noise": "varying"}),
    "counts": (np.random.default_rng(0).poisson(np.exp(Y)), {"family": "poisson"}),
}


@pytest.fixture(scope="module", params=KINDS)
def fit(request):
    y, options = KINDS[request.param]
    return ml2(X, y, order=2, **options)


def test_it_fits_on_a_slide(fit):
    lines = fit.model.str_repr().splitlines()
    assert len(lines) <= 15
    assert max(map(len, lines)) <= 120
    assert not fit.model.potentials
    assert not fit.model.data_vars
    dims = {name: tuple(own) for name, own in fit.model.named_vars_to_dims.items()}
    assert (dims["u"], dims["log_alpha"], dims["y"]) == (("basis",), ("node",), ("point",))
    assert set(X) <= set(fit.model.coords["node"])


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_it_still_fits_with_correlated_noise_and_a_jump(family):
    noise, prior = mh.Noise(correlated=True, varying=False), mh.SplinePrior(jumps=[X[20]])
    fit = ml2(X, KINDS["counts"][0], family=family, order=2, noise=noise, prior=prior)
    lines = fit.model.str_repr().splitlines()
    assert len(lines) <= 15
    assert max(map(len, lines)) <= 120
    assert any("correlated_sigma = " in line for line in lines)


def test_its_graph_is_the_hierarchy(fits):
    edges = pm.model_to_graphviz(fits["evidence"].model).source
    for edge in ("level -> u", "u -> log_alpha", "log_alpha -> y", "sigma -> y"):
        assert edge in edges


def test_it_is_the_model_that_was_fitted(fits, spike):
    fit = fits["evidence"]
    model, point = fit.model, fit.idata["posterior"].isel(chain=0, draw=0)
    values = {model[name]: point[name].to_numpy() for name in ("u", "noise_level")}
    log_evidence = pm.logp(model["y"], spike.y).eval(values, mode=PYTHON)
    assert log_evidence == pytest.approx(fit.log_evidence)
    sigma = model["sigma"].eval(values, mode=PYTHON, on_unused_input="ignore")
    assert sigma == pytest.approx(fit.noise(0.5)["mean"][0])
    assert model.str_repr() == fits["nuts"].model.str_repr()


def test_maximize_evidence_finds_the_same_mode_in_it(fits):
    fit = fits["evidence"]
    best = mh.maximize_evidence(fit.model, starts=2, progressbar=False)
    assert best.log_evidence == pytest.approx(fit.log_evidence, abs=0.1)
    assert_allclose(best["log_alpha"][1:], fit.stiffness()["mean"][:-1], atol=0.1)


def test_predictive_sampling(fit):
    options = {"random_seed": 0, "compile_kwargs": {"mode": PYTHON}}
    with fit.model:
        posterior = fit.idata["posterior"].to_dataset().isel(draw=slice(3))
        new = pm.sample_posterior_predictive(
            posterior, var_names=["log_alpha"], progressbar=False, **options
        )
    log_alpha = new["posterior_predictive"]["log_alpha"][0, 0]
    assert_allclose(log_alpha[1:], fit.stiffness(log_alpha["node"][:-1].data)["mean"])


@pytest.mark.slow
def test_pymc_samples_it_to_the_same_posterior(fits, spike):
    with fits["evidence"].model:
        trace = pm.sample(
            nuts_sampler="nutpie", target_accept=0.93, random_seed=0, progressbar=False
        )
        drawn = mh.recover_curve(trace, "y", random_seed=0)["posterior"]
        new = pm.sample_posterior_predictive(trace, random_seed=0, progressbar=False)
        prior = pm.sample_prior_predictive(10, random_seed=0)
    curve, band = drawn["y_curve"] + spike.y.mean(), fits["nuts"].predict()
    assert_allclose(
        (curve.mean(["chain", "draw"]) - band["mean"].to_numpy()) / band["sd"], 0, atol=0.2
    )
    assert new["posterior_predictive"]["y"].dims == ("chain", "draw", "point")
    assert prior["prior"]["log_alpha"].dims == ("chain", "draw", "node")


def test_a_pooled_model_has_no_potential_either():
    x = np.linspace(0, 1, 20_000)
    fit = ml2(x, np.random.default_rng(0).normal(x), order=2, noise="constant")
    model, point = fit.model, fit._record.posterior.typical
    values = {model[name]: point[name] for name in ("u", "noise_level")}
    total = sum(pm.logp(rv, model.rvs_to_values[rv]) for rv in model.observed_RVs)
    assert total.eval(values, mode=PYTHON) == pytest.approx(fit.log_evidence)
    assert (pm.draw(model["scatter"], mode=PYTHON) >= 0).all()
