"""One posterior over nine u's, by `MarginalSpline` and by the best that can be built without it."""

import time

import arviz_stats as azs
import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt

import pm_multihyp as mh


def marginal(log_alpha, y):
    mh.MarginalSpline("t", log_alpha, 1.0, order=2, boundary="pinned", observed=y)


def centred(log_alpha, y):
    f = pm.Flat("f", shape=len(y), initval=y)
    steps = pt.diff(pt.concatenate([pt.zeros(2), f]), n=2)
    pm.Potential("prior", pm.logp(pm.Normal.dist(0, pt.exp(-log_alpha / 2)), steps))
    pm.Normal("t", f, observed=y)


def non_centred(log_alpha, y):
    steps = pm.Normal("z", shape=len(y)) * pt.exp(-log_alpha / 2)
    pm.Normal("t", steps.cumsum().cumsum(), observed=y)


def dense(log_alpha, y):
    """The second differences of y are normal, with a covariance that takes no product to form."""
    differences = np.linalg.matrix_power(np.eye(len(y)) - np.eye(len(y), k=-1), 2)
    covariance = differences @ differences.T + pt.diag(pt.exp(-log_alpha))
    pm.MvNormal("t", np.zeros(len(y)), covariance, observed=differences @ y)


def state_space(log_alpha, y):
    from pymc_extras.statespace.filters import StandardFilter

    variance, both = pt.exp(-log_alpha), np.ones((2, 1))
    following = pt.specify_shape(pt.roll(variance, -1), len(y))[:, None, None]
    system = [np.zeros(2), np.zeros(1), np.array([[1.0, 1], [0, 1]]), np.eye(1, 2), both, np.eye(1)]
    arrays = [y[:, None], np.zeros(2), variance[0] * (both @ both.T), *system, following]
    outputs = StandardFilter().build_graph(
        *map(pt.as_tensor, arrays), time_varying_names=["state_cov"]
    )
    pm.Potential("t", outputs[-1].sum())


# Each model, with its draws a chain at N = 100 and at N = 1,024.
MODELS = {
    "MarginalSpline": (marginal, 1000, 1000),
    "PyMC, centred": (centred, 1000, 400),
    "PyMC, non-centred": (non_centred, 1000, 400),
    "dense `MvNormal`": (dense, 300, 40),
    "pymc-extras' Kalman filter": (state_space, 300, 100),
}


def seconds_a_sample(data):
    """Return each model's CPU seconds for one effective sample of its worst u, under nutpie."""
    costs = {}
    for name, (write, *lengths) in MODELS.items():
        with pm.Model() as model:
            u = pm.Normal("u", 4, 5, shape=9)
            write(mh.basis.Humps(9)(data.x) @ u, data.y / data.sigma)
        compiled = nutpie.compile_pymc_model(model, var_names=["u"])
        draws = lengths[len(data.x) > 100]
        started = time.process_time()
        trace = nutpie.sample(
            compiled, draws=draws, tune=min(draws, 400), chains=2, cores=1, progress_bar=False
        )
        spent = time.process_time() - started
        costs[name] = spent / float(azs.ess(trace, var_names="u")["u"].min())
    return costs
