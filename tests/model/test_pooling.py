"""Pooling large data must not change the fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pm_multihyp as mh
from pm_multihyp.data.intake import read
from pm_multihyp.fitting.densities import density_of
from pm_multihyp.model.binning import straight_bins
from pm_multihyp.model.planning import Plan
from tests.helpers import assert_same_band, ml2

N = 20_000
CURVES = {
    "peak": lambda x: np.sin(6 * x) + 2 * np.exp(-(((x - 0.3) / 0.01) ** 2) / 2),
    "needle": lambda x: x + 12 * np.exp(-(((x - 0.61) / 1e-4) ** 2) / 2),
    "steps": lambda x: np.floor(4.3 * x),
}


@pytest.mark.parametrize(
    ("name", "order", "known"), [("peak", 3, False), ("needle", 2, True), ("steps", 1, False)]
)
@pytest.mark.slow
def test_pooling_moves_no_mean(name, order, known, monkeypatch):
    rng = np.random.default_rng(order)
    x, sigma = np.round(rng.beta(2, 2, N), 5), rng.uniform(0.5, 1.5, N) if known else None
    data = x, rng.normal(CURVES[name](x), 1.0 if sigma is None else sigma)
    pooled = ml2(*data, sigma=sigma, order=order, noise="auto" if known else "constant")
    monkeypatch.setattr("pm_multihyp.model.planning.MOST_UNPOOLED", N)
    whole = ml2(*data, sigma=sigma, order=order, noise="auto" if known else "constant")
    assert len(pooled._record.spec.readings.y) < N / 3
    assert_same_band(pooled.predict(), whole.predict(), 0.05)
    assert pooled.log_evidence == pytest.approx(whole.log_evidence, abs=0.3)
    terms = [-np.log(np.exp(-f.idata["log_likelihood"]["y"]).mean("draw")) for f in (pooled, whole)]
    assert float(np.abs(terms[0] - terms[1]).mean()) < 0.002
    each, count = pooled._record.spec.held_out(pooled._record.posterior.typical)
    one_by_one = whole._record.spec.chain(whole._record.posterior.typical).held_out_log_density()
    assert np.sum(count * each) == pytest.approx(one_by_one.sum(), abs=2)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.slow
def test_a_random_long_record_is_fitted_as_if_unpooled(seed, monkeypatch):
    """A slow wave, and a burst of any speed, length and strength, at even, random or tied x."""
    rng = np.random.default_rng(seed)
    n = int(rng.integers(8193, 24_000))
    x = [np.arange(n), rng.uniform(0, n, n), 3 * rng.integers(n // 3, size=n)][seed % 3]
    period, length, height = np.exp(rng.uniform(np.log([10, 30, 0.7]), np.log([100, 1500, 8])))
    burst = np.sin(2 * np.pi * x / period) * np.exp(-(((x - rng.uniform(0, n)) / length) ** 2))
    truth = np.sin(7 * x / n) + height * burst
    y, found = rng.normal(truth), []
    for most in (8192, n):
        monkeypatch.setattr("pm_multihyp.model.planning.MOST_UNPOOLED", most)
        band = ml2(x, y).predict()
        covered = (band["lower"] < truth) & (truth < band["upper"])
        found.append((np.sqrt(np.mean((band["mean"] - truth) ** 2)), covered.mean()))
    assert found[0][0] == pytest.approx(found[1][0], rel=0.05)
    assert found[0][1] == pytest.approx(found[1][1], abs=0.02)


@pytest.mark.slow
def test_jumps_and_outliers_have_the_same_odds_pooled_or_not(monkeypatch):
    x = np.arange(12_000.0)
    y = np.random.default_rng(0).normal(np.sin(x / 2000) + 2 * (x // 3100 % 2)) + 9 * (x == 555)
    pooled = ml2(x, y)
    monkeypatch.setattr("pm_multihyp.model.planning.MOST_UNPOOLED", len(x))
    whole = ml2(x, y)
    assert pooled._record.spec.readings.is_pooled
    assert list(pooled.outliers.index) == list(whole.outliers.index) == [555]
    assert len(whole.jumps) == 3
    assert_allclose(pooled.jumps, whole.jumps, atol=0.3)
    assert_same_band(pooled.predict(), whole.predict(), 0.05)


@pytest.mark.parametrize("period", [6, 8.1, 24, 64, 100])
def test_a_signal_that_fills_the_bins_does_not_hide_itself(period):
    x = np.arange(100_000.0)
    for height in (0.3, 10):
        y = np.random.default_rng(0).normal(height * np.sin(2 * np.pi * x / period))
        assert np.diff(straight_bins(x, y, np.ones(len(x)), 0.0)).max() <= max(period / 4, 2)


@pytest.mark.parametrize("seed", range(3))
def test_noise_alone_is_pooled_whatever_its_size(seed):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.uniform(size=200_000))
    for sigma in (1.0, np.exp(5 * x), np.where(x < 0.5, 0.01, 1)):
        assert len(straight_bins(x, rng.normal(x, sigma), np.ones(len(x)), 0.0)) < 2000


def test_a_straight_line_has_exactly_its_evidence():
    rng = np.random.default_rng(0)
    x, sigma = rng.integers(0, 300, 500), rng.uniform(0.5, 2, 500)
    for known in (None, sigma):
        plan = Plan(
            read(x, rng.normal(x / 50, sigma), known, None),
            mh.SplinePrior(basis=mh.basis.Constant()),
        )
        specs = plan.spec(), plan.spec(np.array([0, 1, 3, 40, 41, 300, 500]))
        point = {"u": np.array([45.0]), "noise_level": 0.2}
        (whole, by_whole), (pooled, by_pooled) = (
            d(d.start) for d in (density_of(s, point) for s in specs)
        )
        assert pooled == pytest.approx(whole, abs=1e-6)
        assert_allclose(by_pooled[1:], by_whole[1:])


@pytest.mark.slow
def test_varying_noise_and_many_predictions(tmp_path):
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 40_000)
    fit = ml2(x, rng.normal(CURVES["peak"](x), 0.2 + x), method="laplace", order=2, draws=20)
    assert_allclose(fit.noise([0.1, 0.9])["mean"], [0.3, 1.1], rtol=0.05)
    many = np.append(x, [-0.1, 1.2])
    assert_same_band(fit.predict(many)[1::40], fit.predict(many[1::40]), 1e-3)
    fit = ml2(x[::4], rng.normal(x[::4]), order=2, draws=10)
    fit.save(tmp_path / "fit.nc")
    assert repr(mh.load(tmp_path / "fit.nc")) == repr(fit)
    assert "pooled into" in repr(fit)
