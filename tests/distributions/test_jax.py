"""Every distribution under JAX. These run in a process of their own, since JAX forbids forks."""

import warnings

import arviz_stats as azs
import joblib
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import pm_multihyp as mh
from tests.helpers import PYTHON

pytestmark = pytest.mark.slow
X = np.linspace(0, 1, 20)
Y = np.random.default_rng(0).normal(np.sin(5 * X), 0.3)
MATRICES = [np.diag([1, 1, 0]), np.diag([0, 1, 1])]


def apart(function, *arguments):
    return joblib.Parallel(2)([joblib.delayed(function)(*arguments)])[0]


def everything():
    """One model that holds each distribution, and each path through the kernel."""
    with pm.Model() as model:
        a, sigma = pm.Normal("a"), pm.HalfNormal("sigma")
        mh.ExpSumSpline("prior", a, shape=6)
        mh.ExpSumSpline("real prior", a, order=pm.Uniform("p", 0, 4), shape=6)
        mh.MarginalSpline("batch", pm.Normal("b", shape=(2, 1)), sigma, observed=[Y, -Y])
        mh.MarginalSpline("real", a, sigma, order=model["p"], observed=Y)
        drift = {"correlated_sigma": sigma, "correlation_length": sigma, "jumps": [0.5]}
        mh.MarginalSpline("drifting", a, sigma, x=X, **drift, observed=Y)
        pm.Poisson("counts", pm.math.exp(mh.AdaptiveCurve("f", X).values), observed=Y > 0)
        weights = pm.HalfNormal("weights", shape=2)
        for kind in (mh.SumNormal, mh.CovarianceSumNormal, mh.ExpSumNormal):
            kind(kind.__name__, weights, MATRICES, observed=Y[:3])
    return model


def both_backends():
    import jax
    from pymc.sampling.jax import get_jaxified_logp

    model = everything()
    point = {name: at + 0.1 for name, at in model.initial_point().items()}
    found = jax.value_and_grad(get_jaxified_logp(model))([point[v.name] for v in model.value_vars])
    expected = model.compile_logp(mode=PYTHON)(point), model.compile_dlogp(mode=PYTHON)(point)
    return np.hstack([found[0], *map(np.ravel, found[1])]), np.hstack(expected)


def sampled(sampler):
    with pm.Model(), warnings.catch_warnings(action="ignore"):
        mh.MarginalSpline("y", pm.Normal("a", -5, 3), pm.HalfNormal("sigma"), x=X, observed=Y)
        options = {"chains": 2, "tune": 150, "random_seed": 0, "progressbar": False}
        trace = pm.sample(300, nuts_sampler=sampler, **options)
    return azs.summary(trace, round_to="none")[["mean", "mcse_mean"]].astype(float)


def test_densities_and_gradients_are_the_same():
    assert_allclose(*apart(both_backends), rtol=1e-8, atol=1e-8)


def test_the_samplers_agree():
    ours = apart(sampled, "nutpie")
    for sampler in ("numpyro", "blackjax"):
        theirs = apart(sampled, sampler)
        error = np.hypot(ours["mcse_mean"], theirs["mcse_mean"])
        assert np.all(np.abs(theirs["mean"] - ours["mean"]) < 4 * error)
