import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pytensor.compile import Mode
from scipy import stats

from pm_multihyp.distributions import loops
from pm_multihyp.distributions.wander import Hint, Preconditioner, Wander

PYTHON = Mode("py", "fast_compile")
H, LEVEL, LOG_RANGE = 7, 0.4, -1.0
RNG = np.random.default_rng(0)
SCALE, PRECISION, PULL = RNG.lognormal(size=H), RNG.uniform(0, 2, H), RNG.normal(size=H)


def covariance():
    carry = np.exp(-np.exp(-LOG_RANGE) / (H - 1))
    sd = SCALE * np.append(1, np.full(H - 1, np.sqrt(1 - carry**2)))
    root = np.linalg.inv(np.eye(H) - carry * np.eye(H, k=-1)) * sd
    return root @ root.T


def test_density_and_draws_are_the_dense_normals():
    wander, value = Wander.dist(LEVEL, SCALE, LOG_RANGE), PULL * 2
    dense = stats.multivariate_normal(np.full(H, LEVEL), covariance())
    assert_allclose(pm.logp(wander, value).eval(mode=PYTHON), dense.logpdf(value))
    draws = pm.draw(wander, 4000, random_seed=0, mode=PYTHON)
    white = np.linalg.solve(np.linalg.cholesky(covariance()), (draws - LEVEL).T)
    assert_allclose(white @ white.T / 4000, np.eye(H), atol=0.1)


def test_preconditioner_standardises_the_stand_in_posterior():
    inputs = [pt.as_tensor(np.float64(p)) for p in (LEVEL, SCALE, LOG_RANGE)]
    white, transform = pt.dvector(), Preconditioner(Hint(PRECISION, PULL))
    u = transform.backward(white, *inputs)
    outputs = [u, transform.forward(u, *inputs), transform.log_jac_det(white, *inputs)]
    function = pytensor.function([white], outputs, mode=PYTHON)
    prior_precision = np.linalg.inv(covariance())
    expected = np.linalg.inv(prior_precision + np.diag(PRECISION))

    mean, _, log_det = function(np.zeros(H))
    root = np.array([function(unit)[0] - mean for unit in np.eye(H)]).T
    assert_allclose(mean, expected @ (PULL + prior_precision.sum(axis=1) * LEVEL))
    assert_allclose(root @ root.T, expected, atol=1e-12)
    assert_allclose(log_det, np.linalg.slogdet(expected)[1] / 2)
    assert_allclose(function(PULL)[1], PULL)


def coloured(*inputs):
    value, log_determinant, _ = loops.colour(*inputs, PRECISION, PULL)
    return value + log_determinant


@pytest.mark.parametrize("loop", [coloured, loops.wander_logp])
def test_loop_gradients(loop):
    inputs = [PULL[::-1].copy(), np.array(LEVEL), SCALE, np.array(LOG_RANGE)]
    pytensor.gradient.verify_grad(loop, inputs, rng=np.random.default_rng(1), mode=PYTHON)


def test_the_sparse_product_and_its_gradient():
    rows, columns, dense = np.arange(H) // 2, np.arange(H), np.zeros((H, H))
    dense[rows, columns] = PULL
    vector = pt.dvector()
    product = loops.expand(vector, PRECISION, PULL, rows, columns)
    function = pytensor.function([vector], [product, pt.grad(product @ SCALE, vector)], mode=PYTHON)
    assert_allclose(function(SCALE), [PRECISION + dense @ SCALE, SCALE @ dense])
