"""Answers that rest on a grid of x, against far denser ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pm_multihyp as mh
from tests.helpers import assert_same_band, ml2

X, CENTRES = np.arange(3000.0), np.arange(100.5, 2900, 237)
PEAKS = np.exp(-(((X[:, None] - CENTRES) / 1.5) ** 2) / 2).sum(1)


@pytest.fixture(scope="module")
def peaks():
    return ml2(X, np.random.default_rng(0).normal(100 * PEAKS), order=3, noise="constant")


def heights(line):
    x, y = map(np.asarray, line.get_data())
    return np.array([y[np.abs(x - centre) < 10].max() for centre in CENTRES])


def test_plots_draw_every_peak_at_its_height(peaks):
    assert_allclose(heights(peaks.plot().axes[0].lines[-1]), peaks.predict(CENTRES)["mean"], 0.005)
    x = np.arange(30_000.0)
    y = np.random.default_rng(0).normal(np.pad(100 * PEAKS, (0, 27_000)))
    fit = ml2(x, y, order=2, noise="constant")
    data, curve = mh.compare({"fit": fit}).plot().axes[0].lines
    for line, values in ((data, y), (curve, fit.predict()["mean"].to_numpy())):
        assert_allclose(heights(line), [values[np.abs(x - c) < 10].max() for c in CENTRES])


@pytest.mark.slow
def test_a_peak_and_a_crossing_between_nodes(peaks):
    dense = np.linspace(95, 105, 2001)
    draws = peaks.draw(dense, draws=2000, random_seed=0)
    top, crossing = peaks.peak((0, 2000 / 9)), peaks.crossing(97, (0, 2000 / 9))
    first = dense[np.argmax(draws > 97, axis=1)][draws.max(axis=1) > 97]
    assert top["height"]["median"] == pytest.approx(np.median(draws.max(axis=1)), abs=0.15)
    assert crossing["probability"]["median"] == pytest.approx(len(first) / 2000, abs=0.04)
    whole = peaks.crossing(30)["x"]["median"]
    exact = dense[np.argmax(draws > 30, axis=1)]
    assert whole == pytest.approx(np.median(exact) - 0.0025, abs=0.25 * exact.std())


@pytest.mark.slow
def test_a_rates_integral_up_to_a_steep_flank():
    fit = ml2(X, np.random.default_rng(0).poisson(5 + 1e5 * PEAKS), family="poisson", order=3)
    dense = np.append(np.arange(0, 90, 0.5), np.arange(90, 99.001, 0.01))
    areas = np.trapezoid(fit.draw(dense, draws=1000, random_seed=0), dense)
    assert_same_band(fit.integral((0, 99)), {"mean": areas.mean(), "sd": areas.std()}, 0.15)


def test_many_predictions_are_those_of_few_where_the_curve_is_rough():
    x = np.arange(20_000.0)
    y = np.random.default_rng(0).normal(30.0 * (x > 7000))
    fit = ml2(x, y, method="laplace", order=1, noise="constant", draws=20)
    many = np.append(np.linspace(6998, 7003, 500), np.linspace(0, 20_000, 60_000))
    assert_same_band(fit.predict(many)[:500], fit.predict(many[:500]), 3e-3)
