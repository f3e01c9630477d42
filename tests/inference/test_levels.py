"""A sampler's coordinates for a `Wander` and its level."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pm_multihyp as mh
from pm_multihyp.inference.density import Density

Y, NOISE, LOG_RANGE = np.random.default_rng(0).normal(4, 1, 12), 0.7, -1.0


def point_at(log_scale):
    return {"level": np.array(3.0), "log_scale": np.array(log_scale), "u": Y / 2}


@pytest.fixture(scope="module")
def density():
    """The likelihood is normal in u, so the hint is exact."""
    with pm.Model() as model:
        level, log_scale = pm.Normal("level", 1, 5), pm.Normal("log_scale")
        u = mh.Wander("u", level, pm.math.exp(log_scale), LOG_RANGE, shape=len(Y))
        pm.Normal("y", u, NOISE, observed=Y)
    return Density.of(model, point := point_at(0.0)).adapted_to_draws([point], point)


@pytest.mark.parametrize("log_scale", [-3.0, 0.0, 2.0])
def test_an_exact_hint_makes_the_level_and_coefficients_independent_of_the_scale(
    density, log_scale
):
    flat = density.flatten(point_at(log_scale))
    lags = np.abs(np.subtract.outer(*2 * [np.linspace(0, 1, len(Y))]))
    covariance = np.exp(2 * log_scale - lags / np.exp(LOG_RANGE)) + NOISE**2 * np.eye(len(Y)) + 5**2
    marginal = stats.multivariate_normal(np.ones(len(Y)), covariance).logpdf(Y)
    separately = stats.norm(1, 5).logpdf(flat[0]) + stats.norm.logpdf(flat[1:]).sum()
    assert density(flat)[0] == pytest.approx(marginal + separately, rel=1e-6)
    for name, value in density.point_at(flat).items():
        assert value == pytest.approx(point_at(log_scale)[name])


def test_without_a_hint_the_gradient_is_finite_at_any_range():
    with pm.Model() as model:
        mh.Wander("u", pm.Normal("level"), 1.0, pm.Normal("log_range"), shape=2000)
    density = Density.of(model, {"log_range": -8.0})
    assert np.isfinite(density(density.start)[1]).all()
