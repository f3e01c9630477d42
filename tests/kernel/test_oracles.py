"""The kernel against the paper's figures and against other libraries."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.interpolate import make_smoothing_spline

from pm_multihyp.kernel import continuous_layout, grid_layout


def one_alpha(layout, alpha, y, sigma):
    n = len(y)
    return layout.chain(np.full(n, np.log(alpha)), np.arange(n), y, np.full(n, np.log(sigma)))


@pytest.fixture
def walk():
    rng = np.random.default_rng(3)
    return np.cumsum(rng.normal(size=200)) + rng.normal(size=200)


@pytest.mark.parametrize(("order", "alpha", "gamma"), [(1, 5.9e-7, 54.678), (2, 2.0e-6, 32.185)])
def test_effective_parameters_of_table_1(order, alpha, gamma):
    chain = one_alpha(grid_layout(100, order, "pinned", 1.0), alpha, np.zeros(100), 1000.0)
    assert chain.moments().variance[:, 0].sum() / 1000.0**2 == pytest.approx(gamma, abs=5e-4)


def test_hodrick_prescott_filter(walk):
    chain = one_alpha(grid_layout(200, 2, "flat", 1.0), 1600.0, walk, 1.0)
    assert_allclose(chain.moments().mean[:, 0], sm.tsa.filters.hpfilter(walk, 1600)[1], atol=1e-9)


@pytest.mark.parametrize(("order", "trend"), [(1, "local level"), (2, "smooth trend")])
def test_unobserved_components(walk, order, trend):
    model = sm.tsa.UnobservedComponents(walk, trend, use_exact_diffuse=True)
    theirs = model.smooth([1.3**2, 1 / 7.0])
    chain = one_alpha(grid_layout(200, order, "flat", 1.0), 7.0, walk, 1.3)
    # statsmodels counts ½ log 2π for each diffuse state; a flat prior of density one does not.
    ours = chain.evidence().log_evidence - order * np.log(2 * np.pi) / 2
    assert ours == pytest.approx(theirs.llf_obs.sum(), abs=1e-6)
    assert_allclose(chain.moments().variance[:, 0], theirs.smoothed_state_cov[0, 0], rtol=1e-6)


@pytest.mark.slow
def test_statsmodels_trend_with_autoregressive_noise(walk):
    model = sm.tsa.UnobservedComponents(
        walk, "smooth trend", autoregressive=1, use_exact_diffuse=True
    )
    rho, sd = 0.6, 0.9
    theirs = model.smooth([1.3**2, 1 / 7.0, sd**2 * (1 - rho**2), rho])
    chain = one_alpha(grid_layout(200, 2, "flat", 1.0), 7.0, walk, 1.3)
    chain = chain._replace(log_rate=np.log([-np.log(rho)]), loading=np.full((200, 1), sd))
    ours = chain.evidence().log_evidence - np.log(2 * np.pi)
    assert ours == pytest.approx(theirs.llf_obs.sum(), abs=1e-6)
    assert_allclose(chain.moments().mean[:, 0], theirs.smoothed_state[0], atol=1e-6)


def test_scipy_smoothing_spline(walk):
    x = np.cumsum(np.random.default_rng(4).uniform(0.2, 2, 200))
    theirs = make_smoothing_spline(x, walk, lam=30.0)
    mean = one_alpha(continuous_layout(x, 2, "flat", 1.0), 30.0, walk, 1.0).moments().mean
    assert_allclose(mean, np.column_stack([theirs(x), theirs(x, 1)]), atol=1e-8)
