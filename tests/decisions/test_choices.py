import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pm_multihyp as mh
from pm_multihyp.utility import Exponential, Mean, MeanPlusSd, Target
from tests.helpers import ml2, noisy_wave

UTILITIES = [
    Mean(),
    Target(0.5),
    MeanPlusSd(-2, minimize=True),
    Exponential(3, cost=lambda x: x / 1e4),
]


@pytest.mark.parametrize("order", [1, 2, 4])
@pytest.mark.parametrize("utility", UTILITIES)
@pytest.mark.slow
def test_the_optimum_matches_a_dense_search(utility, order):
    fit, dense = ml2(*noisy_wave(order), order=order), np.linspace(-50, 1000, 105_001)
    best, values = mh.best_input(fit, utility, bounds=(-50, 1000)), utility.expected(fit, dense)
    assert best.expected_utility >= values.max() - 1e-6
    assert best.x == pytest.approx(dense[values.argmax()], abs=0.02)
    assert_allclose(best.prediction, fit.predict(best.x).iloc[0, 1:].astype(float))


def test_a_target_is_hit_on_both_flanks(any_fit):
    best = mh.best_input(any_fit, Target(5000))
    assert_allclose(sorted(best.optima["x"][:2]), [0.286, 0.314], atol=0.006)
    noisy = mh.best_input(any_fit, Target(5000), pred_noise=True)
    assert best.expected_utility - noisy.expected_utility == pytest.approx(1e6, rel=0.5)
    assert len(best.plot().axes) == 2


def test_dates():
    (days, y), start = noisy_wave(1), pd.Timestamp("2020-01-01", tz="Asia/Tokyo")
    plain, dated = ml2(days, y), ml2(start + pd.to_timedelta(days, "D"), y)
    expected = mh.best_input(plain, Mean(cost=lambda x: x / 5000), (366, 900)).x
    cost = Mean(cost=lambda x: (x - start) / pd.Timedelta(days=5000))
    best = mh.best_input(dated, cost, ("2021-01-01", "2022-06-19"))
    assert (best.x - start) / pd.Timedelta(days=1) == pytest.approx(expected, abs=0.01)
    assert str(best.x.year) in repr(best)
    best.plot().canvas.draw()
    assert mh.next_inputs(dated, ("2021-01-01", "2021-03-01"))["x"].dt.year.item() in (2020, 2021)


def test_counts_are_judged_on_the_datas_scale():
    x = np.linspace(0, 1, 100)
    fit = ml2(x, np.random.default_rng(0).poisson(20 * np.exp(2 * x)), family="poisson", order=2)
    assert mh.best_input(fit, Target(20 * np.e)).x == pytest.approx(0.5, abs=0.02)
    chosen = mh.next_inputs(fit, (0.5, 0.501), bounds=(0.5, 0.501))
    share = fit.predict(0.5, scale="link")["sd"][0] ** 2 * fit.predict(0.5)["mean"][0]
    assert chosen["information"][0] == pytest.approx(np.log1p(share) / 2, rel=0.02)


@pytest.mark.parametrize(
    "utility", [Mean(), Mean(minimize=True), MeanPlusSd(5), Exponential(4), Target(5.9)]
)
def test_two_inputs_against_a_dense_search(utility, hills):
    dense = np.stack(np.meshgrid(np.linspace(0, 1, 150), np.linspace(0, 100, 150)), -1).reshape(
        -1, 2
    )
    best = mh.best_input(hills, utility, [(0, 1), (0, 100)])
    assert best.expected_utility >= utility.expected(hills, dense).max() - 1e-9
    assert utility.expected(hills, best.x) == pytest.approx(best.expected_utility)
    assert len(best.optima) > 2


def test_a_fixed_input(hills):
    best = mh.best_input(hills, Mean(), {"a": (0, 0.5)}, fixed={"b": 39.3})
    assert_allclose(best.x, [0.475, 39.3], atol=0.02)
    assert len(mh.best_input(hills, Mean()).plot().axes) == 4
    chosen = mh.next_inputs(hills, {"a": (0.4, 0.5)}, n=3, fixed={"b": 20})
    assert_allclose(chosen["b"], 20)
    assert chosen["a"].between(0.3, 0.6).all()


@pytest.mark.slow
def test_a_greedy_batch_agrees_with_refitting_densely():
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 200)
    fit = ml2(x, rng.normal(np.sin(6 * x), 0.05 + x), order=2, noise="varying")
    chosen, region = mh.next_inputs(fit, (0.4, 0.7), n=4), np.linspace(0.4, 0.7, 96)
    grid = np.concatenate([chosen["x"], region, np.linspace(0, 1, 101)])
    covariance = np.cov(fit.draw(grid, draws=20_000, random_seed=0).T)
    noise = fit.noise(grid)["mean"] ** 2
    for turn, gain in enumerate(chosen["information"]):
        total = np.diag(covariance) + noise.to_numpy()
        squares = covariance[:, 4:100] ** 2 / np.outer(total, np.diag(covariance)[4:100])
        information = -np.log1p(-squares).mean(axis=1) / 2
        assert_allclose([information[turn], information.max()], gain, rtol=0.05)
        covariance = covariance - np.outer(covariance[turn], covariance[turn]) / total[turn]


def test_every_method_measures_near_the_region(any_fit):
    chosen = mh.next_inputs(any_fit, (0.27, 0.42), n=10)
    assert chosen["x"].between(0.25, 0.45).all()
    assert chosen["x"].std() > 0.02


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: mh.best_input(fit, Mean(), (1, 0)), r"bounds=\(1, 0\) is reversed"),
        (lambda fit: mh.next_inputs(fit, (0.3, 0.3)), "region.*empty"),
        (lambda fit: mh.next_inputs(fit, []), "region is empty"),
        (lambda fit: mh.next_inputs(fit, (0, 1), n=0), "n=0"),
        (lambda fit: mh.best_input(fit, Mean(), fixed={"x": 1}), "nothing is left"),
        (lambda fit: mh.best_input(fit.idata, Mean()), "Pass the result of mh.fit"),
    ],
)
def test_bad_calls(call, message, fits):
    with pytest.raises(ValueError, match=message):
        call(fits["evidence"])


def test_rows_with_no_exposure_are_gaps_to_the_next_experiment():
    x, hours = np.linspace(0, 1, 100), 1.0 * (np.arange(100) % 5 > 2)
    counts = np.random.default_rng(0).poisson(5 * hours * np.exp(np.sin(6 * x)))
    fits = [
        ml2(x, counts, family="poisson", exposure=hours, order=2),
        ml2(x, np.where(hours, counts, np.nan), family="poisson", order=2),
    ]
    assert_allclose(*(mh.next_inputs(fit, (0.4, 0.6), 3) for fit in fits), rtol=1e-3)


def test_a_new_count_s_moments_are_exact_however_rare_it_is():
    x = np.linspace(0, 1, 100)
    counts = np.random.default_rng(0).poisson(20 * np.exp(np.sin(6 * x)))
    fit = ml2(x, counts, family="poisson", exposure=2e5, order=2)
    rate, best = fit.predict(x), mh.best_input(fit, Mean(), pred_noise=True)
    assert best.x == mh.best_input(fit, Mean()).x
    square = rate["mean"] + rate["mean"] ** 2 + rate["sd"] ** 2
    assert_allclose(Target(0).expected(fit, x, pred_noise=True), -square, rtol=1e-3)
    assert_allclose(Mean().gradient(fit, 0.5, pred_noise=True), -6e-4, rtol=0.3)


@pytest.mark.parametrize("minimize", [False, True])
def test_an_exponential_out_of_scale_with_its_cost_is_refused(minimize):
    x, y = noisy_wave(1)
    with pytest.raises(ValueError, match="Subtract a typical value"):
        mh.best_input(ml2(x, y + 1000), Exponential(1, minimize=minimize, cost=np.zeros_like))


def test_a_cost_is_asked_only_about_inputs_within_the_bounds(hills):
    best = mh.best_input(hills, Mean(cost=lambda x: 9 * np.sqrt(x["b"])), {"b": (0, 50)})
    assert best.x["b"] == 0
    with pytest.raises(ValueError, match="cost is infinite"):
        mh.best_input(hills, Mean(cost=lambda x: np.where(x["a"] > 0.5, np.inf, 0)))
