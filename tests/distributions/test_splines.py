import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pytensor.compile import Mode
from pytensor.gradient import NullTypeGradError
from scipy import stats

import pm_multihyp as mh
from tests import reference

PYTHON = Mode("py", "fast_compile")
N = 9
RNG = np.random.default_rng(0)
LOG_ALPHA, VALUE, SIGMA = RNG.normal(size=N), RNG.normal(size=N), RNG.uniform(0.5, 1, N)
ENDS = [{"boundary": "pinned"}, {"boundary": "wide", "end_scale": 3.0}]


def logp(variable, value):
    return pm.logp(variable, value).eval(mode=PYTHON)


def covariance(log_alpha=LOG_ALPHA, **options):
    return np.linalg.inv(mh.ExpSumSpline.precision(log_alpha, **options).toarray())


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_precision_is_the_papers(order):
    d = np.linalg.matrix_power(np.eye(N) - np.eye(N, k=-1), order)
    precision = mh.ExpSumSpline.precision(LOG_ALPHA, order=order)
    assert_allclose(precision.toarray(), d.T @ np.diag(np.exp(LOG_ALPHA)) @ d, atol=1e-12)
    assert precision.nnz <= N * (2 * order + 1)


@pytest.mark.parametrize("order", [1, 2, 3, 4])
@pytest.mark.parametrize("ends", ENDS)
def test_densities_are_the_dense_normals(order, ends):
    prior = covariance(order=order, **ends)
    curve = mh.ExpSumSpline.dist(LOG_ALPHA, order=order, **ends)
    data = mh.MarginalSpline.dist(LOG_ALPHA, SIGMA, mean=0.3, order=order, **ends)
    precision = mh.ExpSumSpline.precision(LOG_ALPHA, order=order, **ends).toarray()
    dense = stats.multivariate_normal(cov=stats.Covariance.from_precision(precision))
    assert_allclose(logp(curve, VALUE), dense.logpdf(VALUE))
    marginal = stats.multivariate_normal(np.full(N, 0.3), prior + np.diag(SIGMA**2))
    assert_allclose(logp(data, VALUE), marginal.logpdf(VALUE))


def test_flat_ends_have_a_density_but_no_draws():
    curve = mh.ExpSumSpline.dist(LOG_ALPHA, boundary="flat")
    steps = stats.norm(scale=np.exp(-LOG_ALPHA[2:] / 2)).logpdf(np.diff(VALUE, 2))
    assert_allclose(logp(curve, VALUE), steps.sum())
    with pytest.raises(ValueError, match="no prior draws"):
        pm.draw(curve)


@pytest.mark.parametrize("ends", ENDS)
def test_draws_agree_with_the_density(ends):
    noisy = covariance(**ends) + np.diag(SIGMA**2)
    curve = mh.ExpSumSpline.dist(LOG_ALPHA, size=4000, **ends)
    data = mh.MarginalSpline.dist(LOG_ALPHA, SIGMA, size=4000, **ends)
    draws = pm.draw([curve, data], random_seed=1, mode=PYTHON)
    for sample, expected in zip(draws, [covariance(**ends), noisy], strict=True):
        white = np.linalg.solve(np.linalg.cholesky(expected), sample.T)
        assert_allclose(white @ white.T / 4000, np.eye(N), atol=0.1)


def test_continuous_prior_takes_any_x():
    x = np.array([3.0, 0.0, 1.0, 1.0, 7.5, 2.2, 9.0, 4.0, 8.0])
    nodes, node = np.unique(x, return_inverse=True)
    cells = 0.2 * np.append(nodes[0], (nodes[1:] + nodes[:-1]) / 2)
    expected = reference.solve(nodes, 3, "pinned", 1.0, cells, node, VALUE, np.log(SIGMA))
    data = mh.MarginalSpline.dist(0.2 * x, SIGMA, x=x, order=3)
    assert_allclose(logp(data, VALUE), expected.log_evidence)
    draws = pm.draw(data, draws=2000, random_seed=2, mode=PYTHON)
    assert np.std(draws[:, 2] - draws[:, 3]) == pytest.approx(np.hypot(*SIGMA[2:4]), rel=0.1)


@pytest.mark.parametrize("mode", [PYTHON, "NUMBA"], ids=["python", "numba"])
def test_gradients(mode):
    log_alpha, log_sigma, mean = inputs = pt.dvectors(3)
    density = pm.logp(mh.MarginalSpline.dist(log_alpha, log_sigma.exp(), mean=mean, shape=N), VALUE)
    function = pytensor.function(inputs, pt.grad(density, inputs), mode=mode)
    found = function(LOG_ALPHA, np.log(SIGMA), np.zeros(N))
    exact = reference.solve(None, 2, "pinned", 1.0, LOG_ALPHA, np.arange(N), VALUE, np.log(SIGMA))
    assert_allclose(found, [exact.by_log_alpha, exact.by_log_sigma, -exact.by_value], atol=1e-10)


def test_second_derivatives_are_refused_not_wrong():
    level = pt.dscalar()
    slope = pt.grad(pm.logp(mh.MarginalSpline.dist(level, 1.0, shape=N), VALUE), level)
    with pytest.raises(NullTypeGradError):
        pt.grad(slope, level)


@pytest.mark.parametrize(("family", "more"), [(mh.ExpSumSpline, ()), (mh.MarginalSpline, (0.5,))])
@pytest.mark.slow
def test_batches_and_dims(family, more):
    log_alpha = np.stack([LOG_ALPHA, -LOG_ALPHA])
    with pm.Model(coords={"trial": range(3), "cell": ["a", "b"], "node": range(N)}) as model:
        batch = family("f", log_alpha, *more, dims=("trial", "cell", "node"))
    draws = pm.draw(batch, random_seed=0)
    assert draws.shape == model.initial_point()["f"].shape == (3, 2, N)
    assert len(np.unique(draws[..., 0])) == 6
    singly = [[logp(family.dist(log_alpha[j], *more), draws[i, j]) for j in (0, 1)] for i in (0, 2)]
    assert_allclose(logp(batch, draws)[::2], singly)


def test_gaps_add_no_free_variables():
    observed = np.where(np.arange(N) % 4 == 0, np.nan, VALUE)
    with pm.Model() as model:
        mh.MarginalSpline("t", LOG_ALPHA, SIGMA, boundary="pinned", observed=observed)
    seen = ~np.isnan(observed)
    dense = stats.multivariate_normal(cov=(covariance() + np.diag(SIGMA**2))[np.ix_(seen, seen)])
    assert not model.free_RVs
    assert_allclose(model.logp().eval(mode=PYTHON), dense.logpdf(VALUE[seen]))


@pytest.mark.parametrize(("family", "more"), [(mh.ExpSumSpline, ()), (mh.MarginalSpline, (0.5,))])
def test_a_value_of_the_wrong_length_is_refused(family, more):
    value = pt.dvector()
    with pytest.raises((ValueError, AssertionError), match=r"length|shape"):
        pm.logp(family.dist(LOG_ALPHA, *more), value).eval({value: VALUE[:-1]}, mode=PYTHON)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": 5}, "order=5"),
        ({"boundary": "free"}, "boundary='free'"),
        ({"boundary": "wide"}, "end_scale"),
        ({"end_scale": 2.0}, "only to wide"),
        ({"sigma": 0.0}, "sigma must be positive"),
        ({"sigma": np.ones(4)}, "sigma has 4 entries"),
        ({"x": np.arange(4.0)}, "log_alpha has 9 entries"),
        ({"x": np.zeros(N)}, "distinct"),
        ({"log_alpha": 0.0}, "shape="),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        mh.MarginalSpline.dist(**{"log_alpha": LOG_ALPHA, "sigma": 1.0, **options})


def test_correlated_noise_and_a_jump_are_the_dense_normals():
    x = np.array([3.0, 0.0, 1.0, 1.0, 7.5, 2.2, 9.0, 4.0, 8.0])
    low, high = np.minimum.outer(x, x), np.maximum.outer(x, x)
    dense = np.exp(-1) * low**2 * (3 * high - low) / 6 + 4 * (1 + np.outer(x, x) / 81)
    dense += 0.49 * np.exp((low - high) / 2) + 9 * (low >= 4) + np.diag(SIGMA**2)
    parts = {"correlated_sigma": 0.7, "correlation_length": 2, "jumps": [4], "jump_sigma": 3}
    data = mh.MarginalSpline.dist(1.0, SIGMA, x=x, like=VALUE + 580, end_scale=2, **parts)
    expected = stats.multivariate_normal.logpdf(VALUE - VALUE.mean(), cov=dense)
    assert_allclose(logp(data, VALUE + 580), expected)


def test_data_may_change_but_not_in_length_and_x_not_at_all():
    with pm.Model() as model:
        mh.MarginalSpline("t", 0.0, 1.0, observed=pm.Data("y", VALUE))
        before = model.logp().eval(mode=PYTHON)
        pm.set_data({"y": VALUE + 580})
        assert model.logp().eval(mode=PYTHON) == pytest.approx(before)
        pm.set_data({"y": VALUE[:-1]})
        for graph in (model.logp(), model["t"]):
            with pytest.raises(ValueError, match="build the model again"):
                graph.eval(mode=PYTHON)
        x = pm.Data("x", np.arange(N))
        with pytest.raises(ValueError, match="Pass its values"):
            mh.MarginalSpline("s", 0.0, 1.0, x=x, observed=VALUE)
        with pytest.raises(ValueError, match="Pass its values"):
            mh.AdaptiveCurve("f", x)
