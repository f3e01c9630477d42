"""The shifts give the curve exactly its prior, whatever the stand-ins."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

from pm_multihyp.distributions.latent import GridShifts, Shifts, SignalShifts, shifted_curve
from tests.helpers import PYTHON
from tests.kernel.problems import make_problem

CASES = [(1, True, "wide"), (2, False, "pinned"), (3, True, "pinned"), (4, True, "wide")]


def with_drift_and_jump(chain):
    """Give the orders that `fit` tries first all that a chain can have."""
    if len(chain.end_rows) != 3:
        return chain
    cells = np.arange(len(chain.width))
    loading = 0.2 + np.arange(len(cells) + 1.0)[:, None] / 30
    return chain._replace(log_rate=np.array([-0.5]), loading=loading, jump=0.3 * (cells % 5 == 2))


def covariance_of_draws(chain):
    units = np.eye(np.prod(chain.state_shape)).reshape(-1, *chain.state_shape)
    root = np.array([chain.signal_of(chain.draw(unit) - chain.draw(0 * unit)) for unit in units])
    return root.T @ root


@pytest.mark.parametrize(("order", "continuous", "boundary"), CASES)
def test_the_curve_has_its_prior_and_standard_shifts_give_the_posterior(
    order, continuous, boundary
):
    chain = with_drift_and_jump(make_problem(order, order, continuous, boundary, "ties", 0.1).chain)
    chain = chain._replace(end_log_weight=np.zeros(order), log_alpha=chain.log_alpha + order)
    arrays, shifts = [pt.as_tensor(array) for array in chain.arrays], pt.dvector()
    plain = (Shifts if continuous else GridShifts).dist(arrays[:7])
    variable = SignalShifts.dist(arrays) if len(chain.jump) else plain
    logp = pm.logp(variable, shifts)
    outputs = [shifted_curve(shifts, arrays, continuous)[0], pt.grad(logp, shifts), logp]
    function = pytensor.function([shifts], outputs, mode=PYTHON)
    units = np.eye(len(chain.node) + np.prod(chain.state_shape))
    mean, pull, height = function(0 * units[0])
    effect, precision = (
        np.array([function(unit)[i] for unit in units]) - at for i, at in enumerate((mean, pull))
    )
    assert_allclose(effect.T @ effect, covariance_of_draws(chain), atol=1e-9)

    # The density is a normalised normal, under which the curve has the prior's mean and spread.
    spread = np.linalg.inv(-precision)
    prior = covariance_of_draws(chain._replace(value=chain.value * np.nan))
    sd = np.sqrt(np.diag(prior))
    assert_allclose((effect.T @ spread @ effect - prior) / np.outer(sd, sd), 0, atol=1e-3)
    assert_allclose((mean + pull @ spread @ effect) / sd, 0, atol=1e-3)
    mass = height + (pull @ spread @ pull + np.linalg.slogdet(2 * np.pi * spread)[1]) / 2
    assert mass == pytest.approx(0, abs=1e-3)
    white = (
        pm.draw(variable, 500, random_seed=0, mode=PYTHON) - pull @ spread
    ) @ np.linalg.cholesky(-precision)
    assert_allclose(white.T @ white / 500, units, atol=0.25)


@pytest.mark.parametrize(("order", "continuous", "boundary"), CASES)
def test_gradients_of_the_shifted_curve(order, continuous, boundary):
    chain = with_drift_and_jump(make_problem(0, order, continuous, boundary, "gaps", 1.0).chain)
    rng = np.random.default_rng(0)

    def curve(shifts, log_alpha, ends, value, log_sigma, *drift):
        fixed = [pt.as_tensor(array) for array in chain.arrays]
        arrays = [log_alpha, *fixed[1:3], ends, fixed[4], value, log_sigma]
        return shifted_curve(shifts, [*arrays, *(drift or fixed[7:9]), fixed[9]], continuous)[0]

    shifts = rng.normal(size=len(chain.node) + np.prod(chain.state_shape))
    inputs = [shifts, chain.log_alpha, chain.end_log_weight, chain.value, chain.log_sigma]
    inputs += [chain.log_rate, chain.loading] * len(chain.log_rate)
    pytensor.gradient.verify_grad(curve, inputs, rng=rng, mode=PYTHON, n_tests=1)
