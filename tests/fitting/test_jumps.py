"""Jumps, found or stated, and a stated shortest period."""

import numpy as np
import pandas as pd
import pytest

import pm_multihyp as mh
from tests.helpers import ml2

X = np.arange(200.0)
SMOOTH = np.sin(X / 40)
STEPS = SMOOTH + 1.5 * (X > 60.3) - 2.0 * (X > 141.7)


def noisy(curve, seed=0, sd=0.15):
    return np.random.default_rng(seed).normal(curve, sd)


@pytest.mark.parametrize("method", ["evidence", "laplace", "nuts"])
def test_jumps_are_listed_and_the_curve_keeps_its_slope(method):
    short = {"draws": 200, "chains": 1} if method == "nuts" else {}
    with pytest.warns(mh.ConvergenceWarning) if short else np.errstate():
        fit = ml2(X, noisy(STEPS), method=method, random_seed=0, **short)
    jumps = fit.jumps
    assert np.all((jumps["lower"] < [60.3, 141.7]) & (jumps["upper"] > [60.3, 141.7]))
    assert jumps["size"].to_numpy() == pytest.approx([1.5, -2], abs=0.25)
    assert jumps["probability"].min() > 0.99
    assert np.abs(fit.predict(derivative=1)["mean"] - np.cos(X / 40) / 40).max() < 0.02
    assert fit.integral((50, 70))["mean"] == pytest.approx(np.trapezoid(STEPS[50:71]), abs=1.5)
    assert "2 jumps were found" in repr(fit)


@pytest.mark.slow
def test_the_band_and_the_interval_allow_for_a_jumps_place():
    covered, held, widths = [], [], []
    for seed in range(25):
        truth = SMOOTH + 0.6 * ((at := 80 + 1.37 * seed) < X)
        fit = ml2(X, noisy(truth, seed), method="laplace", random_seed=0)
        band, beside = fit.predict(), np.abs(X - at) < 2
        covered.append(((band["lower"] <= truth) & (truth <= band["upper"]))[beside].mean())
        held += list((fit.jumps["lower"] <= at) & (at <= fit.jumps["upper"]))
        widths += list(fit.jumps["upper"] - fit.jumps["lower"])
    assert len(held) >= 20
    assert min(np.mean(covered), np.mean(held)) > 0.85
    assert max(widths) > 1.5


@pytest.mark.parametrize("height", [2, 10, 100])
def test_a_rise_over_five_points_is_no_jump(height):
    rise = height * np.clip((X - 90) / 5, 0, 1)
    assert all(ml2(X, noisy(SMOOTH + rise, seed)).jumps.empty for seed in range(4))


def test_a_jump_in_a_gap_is_found_once():
    for seed in range(4):
        x = np.sort(np.random.default_rng(seed).uniform(size=300))
        x = x[np.abs(x - 0.6) > 0.012]
        jumps = ml2(x, noisy(3 * (3.3 * x % 1), seed + 10)).jumps
        assert jumps["x"].to_numpy() == pytest.approx(np.arange(1, 4) / 3.3, abs=0.015)


@pytest.mark.slow
def test_a_narrow_peak_is_not_boxed_in_by_two_jumps():
    peak = 0.75 * np.exp(-(((X - 90) / 1.3) ** 2) / 2)
    assert all(len(ml2(X, noisy(SMOOTH + peak, seed)).jumps) < 2 for seed in range(15))


def test_a_stated_model_has_no_jumps_unless_asked():
    y = noisy(STEPS)
    priors = [mh.SplinePrior(jumps=False), mh.SplinePrior(basis=mh.basis.Humps(9))]
    assert all(ml2(X, y, prior=prior).jumps.empty for prior in priors)
    assert ml2(X, y, order=2).jumps.empty
    assert len(ml2(X, y, order=2, prior=mh.SplinePrior(jumps=True)).jumps) == 2


def test_a_known_break_is_exact_and_may_be_a_date(tmp_path):
    days = pd.date_range("2024-01-01", periods=200, tz="Europe/Paris")
    y = noisy(SMOOTH + 0.2 * (X >= 100))
    fit = ml2(days, y, prior=mh.SplinePrior(jumps=[days[100]]))
    [jump] = fit.jumps.itertuples()
    assert (jump.x, jump.lower, jump.upper, jump.probability) == (*[days[100]] * 3, 1)
    assert jump.size == pytest.approx(0.2, abs=2 * jump.size_sd)
    before, after = fit.predict([days[100] - pd.Timedelta("1s"), days[100]])["mean"]
    assert after - before == pytest.approx(jump.size, abs=1e-3)
    fit.save(tmp_path / "fit.nc")
    assert mh.load(tmp_path / "fit.nc")._record.options == fit._record.options


@pytest.mark.slow
def test_jumps_in_counts():
    rate = 20 * np.exp(STEPS / 2)
    fit = ml2(X, np.random.default_rng(0).poisson(rate), family="poisson")
    assert fit.jumps["x"].to_numpy() == pytest.approx([60.5, 141.5], abs=1.5)
    assert fit.jumps["size"].to_numpy() == pytest.approx([0.75, -1], abs=0.25)


@pytest.mark.parametrize("order", ["auto", 2, 4])
@pytest.mark.parametrize("sd", [0.3, 0.003])
@pytest.mark.slow
def test_anything_quicker_than_the_shortest_is_noise(order, sd):
    x = np.arange(600.0)
    slow, quick = np.sin(x / 45), np.sin(2 * np.pi * x / 10)
    days = pd.Timestamp("2020") + pd.to_timedelta(x, "D")
    fit = ml2(days, noisy(slow + quick, sd=sd), order=order, prior=mh.SplinePrior(shortest="30D"))
    mean = fit.predict()["mean"].to_numpy()
    assert abs(mean @ quick) / (quick @ quick) < 0.03
    assert mean @ slow / (slow @ slow) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"jumps": [500]}, "no data on one side"),
        ({"jumps": [np.nan]}, "no place for a jump"),
        ({"jumps": "yes"}, "holds"),
        ({"jumps": True, "grid": True}, "continuous prior"),
        ({"shortest": -1}, "out of range"),
        ({"shortest": "soon"}, "positive duration"),
        ({"shortest": "10D"}, "Give a number"),
    ],
)
def test_bad_statements_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ml2(X, SMOOTH, prior=mh.SplinePrior(**options))


def test_a_square_wave_has_every_jump():
    sizes = ml2(X, noisy((X + 5) // 13 % 2, sd=0.01)).jumps["size"].abs()
    assert np.count_nonzero(sizes > 0.9) == 15


@pytest.mark.parametrize("sd", [1e-6, 0])
def test_an_enormous_jump_has_one_place(sd):
    band = ml2(X, noisy(1.0 * (X > 77), sd=sd), method="laplace").predict()
    assert np.abs(band[["lower", "upper"]].T - (X > 77)).max(axis=None) < 1e-5


def test_a_step_in_binary_data_stays_finite():
    fit = ml2(X, X > 100, family="bernoulli")
    band = fit.predict([80, 120])
    assert fit.effective_parameters > 1
    assert band["upper"][0] < 0.25
    assert band["lower"][1] > 0.75


@pytest.mark.slow
def test_within_a_jumps_cell_the_curve_is_on_one_side_or_the_other():
    x = np.arange(80.0)
    fit = ml2(x, np.random.default_rng(0).normal(5.0 * (x > 40), 0.1), method="laplace")
    draws, band = fit.draw(40.25, random_seed=0), fit.predict(40.25)
    assert np.minimum(abs(draws), abs(draws - 5)).max() < 0.3
    assert np.mean(draws > 2.5) == pytest.approx(0.25, abs=0.05)
    assert band["sd"][0] == pytest.approx(5 * np.sqrt(0.25 * 0.75), rel=0.05)
    assert fit.peak()["height"]["upper"] < 5.3
