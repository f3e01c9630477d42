import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import pm_multihyp as mh
from pm_multihyp.results.mixture import Mixture
from tests.helpers import assert_same_band, ml2


@pytest.fixture(scope="module")
def sine():
    data = mh.datasets.load("sine", sigma=0.1, random_seed=2)
    return ml2(data.x, data.y, order=3)


def test_mixture_quantiles_invert_its_distribution():
    rng = np.random.default_rng(0)
    mixture = Mixture(rng.standard_t(2, (30, 50)) * 5, rng.lognormal(size=(30, 50)))
    below = stats.norm.cdf(mixture.quantile(0.03), mixture.means, mixture.sds).mean(axis=0)
    assert_allclose(below, 0.03, atol=1e-6)


def test_what_else_is_asked_changes_nothing(any_fit):
    alone = any_fit.predict([0.3051, 0.8])
    among = any_fit.predict([1e4, 0.8, -1e4, 0.305, 0.3051, 0.8])
    assert among["x"].tolist() == [1e4, 0.8, -1e4, 0.305, 0.3051, 0.8]
    assert_same_band(among.iloc[[4, 1]], alone, 1e-5)
    assert_allclose(among["lower"][[4, 1]], alone["lower"], rtol=1e-5)


def test_bands_widen_beyond_the_data_and_with_noise(any_fit):
    sd = any_fit.predict([-0.5, -0.1, 0, 1, 1.1, 1.5])["sd"].to_numpy()
    assert np.all(np.diff(sd) * [-1, -1, 0, 1, 1] >= 0)
    noise = np.sqrt(any_fit.predict(pred_noise=True)["sd"] ** 2 - any_fit.predict()["sd"] ** 2)
    assert_allclose(noise, any_fit.noise()["mean"], rtol=0.02)


@pytest.mark.parametrize("options", [{}, {"derivative": 1}, {"pred_noise": True}])
def test_joint_draws_match_the_bands(any_fit, options):
    x = [-0.02, 0.1, 0.301, 0.7]
    band = any_fit.predict(x, **options)
    draws = any_fit.draw(x, draws=2000, random_seed=0, **options)
    assert_allclose((draws.mean(0) - band["mean"]) / band["sd"], 0, atol=0.15)
    # A few loose draws rule the sample's sd beyond the data, so the spread is checked by quartiles.
    half = any_fit.predict(x, prob=0.5, **options)[["lower", "upper"]].to_numpy().T
    assert_allclose(np.mean((half[0] < draws) & (draws < half[1]), axis=0), 0.5, atol=0.04)
    assert np.mean(draws < band["upper"].to_numpy()) == pytest.approx(0.975, abs=0.01)


def test_derivatives_are_those_of_the_mean(sine):
    x = np.array([-0.1, 0.1234, 0.5, 1.05])
    for k in (1, 2):
        up, down = (sine.predict(x + step, derivative=k - 1)["mean"] for step in (1e-6, -1e-6))
        assert_allclose(sine.predict(x, derivative=k)["mean"], (up - down) / 2e-6, rtol=1e-4)


@pytest.mark.parametrize("order", [1, 2, 4])
def test_integral_matches_summed_draws(order):
    x = np.linspace(0, 3, 12)
    fit, grid = ml2(x, np.sin(2 * x), sigma=0.02, order=order), np.linspace(0.4, 3.2, 600)
    areas = np.trapezoid(fit.draw(grid, draws=3000, random_seed=0), grid)
    assert_same_band({"mean": areas.mean(), "sd": areas.std()}, fit.integral((0.4, 3.2)), 0.1)


def test_simultaneous_band_holds_whole_draws(sine):
    band, draws = sine.predict(simultaneous=True, prob=0.9), sine.draw(draws=2000, random_seed=1)
    inside = (band["lower"].to_numpy() < draws) & (draws < band["upper"].to_numpy())
    assert inside.all(axis=1).mean() == pytest.approx(0.9, abs=0.03)


def test_peak_and_crossing(sine):
    for table, x, height in (
        (sine.peak((0, 0.4)), 0.125, 1),
        (sine.peak((0.5, 1), lowest=True), 0.875, -1),
    ):
        assert table["x"]["lower"] < table["x"]["median"] < table["x"]["upper"]
        assert_allclose(table["x"], x, atol=0.01)
        assert_allclose(table["height"], height, atol=0.1)
    assert_allclose(sine.crossing(0.5, direction="down")["x"], 5 / 24, atol=0.01)
    assert sine.crossing(0.5)["probability"]["median"] == 1
    never = sine.crossing(3.0)
    assert never["x"].isna().all()
    assert never["probability"]["median"] == 0


def test_stiffness_and_noise_are_in_the_users_units(spike):
    one, other = (ml2(a * spike.x, b * spike.y, order=2) for a, b in ((1, 1), (10, 100)))
    change = other.stiffness()["mean"] - one.stiffness()["mean"]
    assert_allclose(change, 3 * np.log(10) - 2 * np.log(100), atol=0.02)
    assert_allclose(other.noise()["mean"], 100 * one.noise()["mean"], rtol=1e-3)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.predict(derivative=3), "Refit with order=4"),
        (lambda fit: fit.predict(derivative=1, pred_noise=True), "no derivative"),
        (lambda fit: fit.predict(prob=95), "prob=95"),
        (lambda fit: fit.predict([0.1, np.nan]), "nan at row 1"),
        (lambda fit: fit.predict(np.array(["2020"], "M8[s]")), "holds dates.*numbers"),
        (lambda fit: fit.draw(draws=10**9), "draws="),
        (lambda fit: fit.integral((1, 0)), "smaller first"),
        (lambda fit: fit.crossing(0, direction="left"), "direction="),
    ],
)
def test_bad_questions(sine, ask, message):
    with pytest.raises(ValueError, match=message):
        ask(sine)
