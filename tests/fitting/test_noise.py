"""The default finds correlation, outliers and uneven noise, and leaves clean data alone."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal, special

import pm_multihyp as mh
from tests.helpers import ml2

X = np.linspace(0, 1, 300)
WAVE = np.sin(6 * X)


def laplace(*data, **options):
    return ml2(*data, **{"method": "laplace", "random_seed": 0, **options})


def normals(seed, count=len(X)):  # noqa: B008
    return np.random.default_rng(seed).normal(size=count)


def autoregression(seed, rho, count=len(X)):  # noqa: B008
    return signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], normals(seed, count + 99))[99:]


def bell(x, centre, sd):
    return np.exp(-(((x - centre) / sd) ** 2) / 2)


def error_and_coverage(fit, x, truth):
    band = fit.predict(x)
    inside = (band["lower"] <= truth) & (truth <= band["upper"])
    return np.sqrt(np.mean((band["mean"] - truth) ** 2)), inside.mean()


def is_correlated(fit):
    return "correlation_length" in fit.summary().table.index


FLAWED = {
    "autoregression": lambda seed: 0.3 * autoregression(seed, 0.7),
    "moving average": lambda seed: 0.2 * np.convolve(normals(seed, 301), [1, 1], "valid"),
    "burst": lambda seed: normals(seed) * np.where(abs(X - 0.3) < 0.08, 1.0, 0.1),
    "outliers": lambda seed: normals(seed) * np.where(np.arange(300) % 37 == 5, 8.0, 0.2),
    "held": lambda seed: np.repeat(0.2 * normals(seed, 75) + WAVE[2::4], 4) - WAVE,
    "upsampled": lambda seed: np.interp(X, X[::4], 0.2 * normals(seed, 75) + WAVE[::4]) - WAVE,
}


@pytest.mark.parametrize("kind", FLAWED)
@pytest.mark.slow
def test_the_curve_does_not_follow_real_noise(kind):
    fits = [laplace(X, WAVE + FLAWED[kind](seed)) for seed in range(4)]
    error, coverage = np.mean([error_and_coverage(fit, X, WAVE) for fit in fits], axis=0)
    assert error < 0.11
    assert coverage > 0.85
    assert all(fit.jumps.empty and fit.effective_parameters < 14 for fit in fits)


@pytest.mark.slow
def test_clean_data_get_nothing_extra():
    fits = [ml2(X, WAVE + 0.3 * normals(seed)) for seed in range(20)]
    extras = [
        is_correlated(f) or len(f.jumps) or len(f.outliers) or f.noise_model == "varying"
        for f in fits
    ]
    assert sum(map(bool, extras)) <= 2
    assert np.median([len(fit.summary().notes) for fit in fits]) == 2


def test_the_correlation_is_measured_and_named():
    days = pd.date_range("2020-01-01", periods=1500)
    fit = laplace(days, np.sin(np.arange(1500) / 300) + 0.3 * autoregression(0, 0.8, 1500))
    table = fit.summary().table
    assert table.loc["correlation_length", "mean"] == pytest.approx(-1 / np.log(0.8), rel=0.25)
    assert table.loc["sigma", "mean"] == pytest.approx(0.3, rel=0.15)
    assert fit.noise(days[:1])["mean"][0] == pytest.approx(table.loc["sigma", "mean"])
    assert "correlated over about" in repr(fit)


def test_batches_count_as_one_reading_each():
    x = np.repeat(X[::6], 6)
    fit = laplace(x, np.sin(6 * x) + np.repeat(0.3 * normals(0, 50), 6) + 0.05 * normals(1))
    means = laplace(X[::6], WAVE[::6] + 0.3 * normals(0, 50), order=fit.order)
    assert fit.predict(X)["sd"].mean() == pytest.approx(means.predict(X)["sd"].mean(), rel=0.25)
    assert "batches" in repr(fit)


def test_copied_rows_add_no_information():
    y = WAVE + 0.2 * normals(0)
    once, twice = laplace(X, y), laplace(np.tile(X, 2), np.tile(y, 2))
    assert twice.predict(X)["sd"].mean() == pytest.approx(once.predict()["sd"].mean(), rel=0.2)


def test_coarse_rounding_is_not_a_staircase():
    fit = ml2(X, np.round(3 + 0.8 * X + 0.005 * normals(0), 1))
    assert fit.jumps.empty
    assert np.abs(fit.predict(derivative=1)["mean"] - 0.8).max() < 0.15


def test_outliers_keep_their_labels_and_leave_the_curve_alone(tmp_path):
    frame = pd.DataFrame({"x": X, "y": WAVE + 0.2 * normals(0)}, [f"r{i}" for i in range(300)])
    clean = ml2("x", "y", data=frame)
    frame.loc[["r0", "r77", "r200"], "y"] += [9, -3, 500]
    frame.loc["r30", "x"] = np.nan
    fit = ml2("x", "y", data=frame.sample(frac=1, random_state=0))
    found = fit.outliers.sort_values("x")
    assert list(found.index) == ["r0", "r77", "r200"]
    assert found["size"].to_numpy() == pytest.approx([9, -3, 500], abs=0.7)
    assert np.abs(fit.predict(X)["mean"] - clean.predict(X)["mean"]).max() < 0.05
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(mh.load(tmp_path / "fit.nc").outliers, fit.outliers)
    rings = [line for line in fit.plot().axes[0].lines if line.get_label() == "outlier"]
    assert len(rings[0].get_xdata()) == 3


@pytest.mark.slow
def test_the_curve_does_not_bend_to_modest_outliers():
    truth = WAVE + 3 * bell(X, 0.4, 0.02)
    for seed in range(8):
        y = truth + 0.2 * normals(seed)
        y[11::29] += 0.2 * np.array([6, -7, 30, -6, 8, -20, 7, 6, -9, 15])
        assert np.abs(ml2(X, y).predict()["mean"] - truth).max() < 0.45


def test_a_spectrum_keeps_its_narrow_lines_and_loses_its_outliers():
    rows, centres, spoiled = np.arange(400), np.arange(30, 400, 47), [55, 150, 241, 333]
    truth = sum((6 + centre % 13) * bell(rows, centre, 1.1) for centre in centres)
    for seed in range(3):
        fit = ml2(rows, truth + 0.5 * normals(seed, 400) + 9 * np.isin(rows, spoiled))
        assert list(fit.outliers.query("abs(size) > 3").index) == spoiled
        assert fit.predict(centres)["mean"].to_numpy() == pytest.approx(truth[centres], rel=0.25)


@pytest.mark.slow
def test_a_narrow_peak_is_not_a_burst_of_noise():
    peak = 8 * np.maximum(1 - abs(np.arange(300) - 120) / 2, 0)
    fits = [ml2(X, 3 * WAVE + peak + normals(seed)) for seed in range(20)]
    assert sum(fit.predict(X[120])["mean"][0] - 3 * WAVE[120] > 4 for fit in fits) >= 19


FEATURES = {
    "peak": (6 * (abs(np.arange(300) - 120) <= 1), 120),
    "dip": (-30 * bell(np.arange(300), 120, 1.0), 120),
    "flare": (12 * np.exp(-abs(np.arange(300) - 120) / 3) * (np.arange(300) >= 120), 120),
    "late rise": (4 * np.maximum(np.arange(300) - 296, 0), 299),
    "fast cycle": (4 * np.cos(np.arange(300) * np.pi / 4), 120),
}


@pytest.mark.parametrize("kind", FEATURES)
@pytest.mark.slow
def test_a_real_feature_is_not_noise(kind):
    feature, top = FEATURES[kind]
    fits = [ml2(X, 2 * WAVE + feature + normals(seed)) for seed in range(5)]
    kept = [(fit.predict()["mean"][top] - 2 * WAVE[top]) / feature[top] for fit in fits]
    assert min(kept) > 0.65
    assert np.mean(kept) > 0.88
    assert all(fit.outliers.empty for fit in fits)


@pytest.mark.parametrize(("count", "height", "period"), [(2000, 0.5, 57), (600, 1, 12)])
@pytest.mark.parametrize("method", ["evidence", "laplace"])
@pytest.mark.slow
def test_a_faint_cycle_stays_in_the_curve(count, height, period, method):
    x = np.arange(count)
    truth = np.sin(8 * x / count) + height * np.sin(2 * np.pi * x / period)
    band = mh.fit(x, truth + normals(3, count), method=method, progressbar=False).predict()
    assert np.std(band["mean"] - truth) < 0.5 * height
    assert np.mean((band["lower"] < truth) & (truth < band["upper"])) > 0.9


@pytest.mark.slow
def test_a_cycle_that_is_left_to_the_noise_is_named():
    days, weekly = pd.date_range("2020", periods=700), np.sin(2 * np.pi * np.arange(700) / 7)
    y = 0.5 * weekly + normals(0, 700)
    assert "period of about 7 days" in repr(ml2(days, y))
    assert "regular cycle" not in repr(ml2(days, y, prior=mh.SplinePrior(shortest="30D")))


def test_noise_follows_the_height_of_counted_peaks():
    x = np.arange(600.0)
    rate = 30 + 6000 * bell(x, 150, 7) + 2000 * bell(x, 420, 10)
    fit = ml2(x, np.random.default_rng(0).poisson(rate))
    at = [20, 150, 420]
    assert fit.noise(at)["mean"].to_numpy() == pytest.approx(np.sqrt(rate[at]), rel=0.35)


def test_replicates_do_not_hide_a_swing_between_doses():
    dose = np.repeat([0, 1, 2, 4, 8, 16, 32.0], 4)
    for seed in range(5):
        y = 8 / (1 + (dose / 3) ** 3) + 0.4 * normals(seed, 28)
        assert abs(ml2(dose, y).predict(24)["mean"][0]) < 1


def test_where_curve_and_noise_tie_the_band_covers_both():
    for seed in range(40):
        y = WAVE + 0.3 * autoregression(seed, 0.17)
        if "equally well by a smoother curve" in repr(fit := laplace(X, y)):
            break
    else:
        pytest.fail("No draw was ambiguous.")
    options = {"order": fit.order, "draws": 250}
    white, correlated = (
        laplace(X, y, noise=mh.Noise(correlated=own), **options).predict()["sd"].mean()
        for own in (False, True)
    )
    assert white < fit.predict()["sd"].mean() < correlated * 1.02
    assert 0.15 < float(fit.idata["posterior"]["rival"].mean()) < 0.55


@pytest.mark.parametrize("family", ["poisson", "binomial"])
@pytest.mark.slow
def test_overdispersed_counts_give_their_mean(family):
    rng, link = np.random.default_rng(0), 1.5 * WAVE - 1
    inverse, size = (np.exp, "exposure") if family == "poisson" else (special.expit, "trials")
    mean = inverse(link + 0.8 * np.random.default_rng(1).normal(size=(20_000, 1))).mean(axis=0)
    noisy = inverse(link + 0.8 * normals(2))
    y = rng.poisson(40 * noisy) if family == "poisson" else rng.binomial(40, noisy)
    fit = laplace(X, y, family=family, **{size: 40})
    assert "overdispersed" in repr(fit)
    assert error_and_coverage(fit, X, mean)[1] > 0.8
    assert fit.integral()["mean"] == pytest.approx(y.mean() / 40, rel=0.07)
    new = fit.predict(pred_noise=True)
    assert 0.92 < np.mean((new["lower"] <= y) & (y <= new["upper"])) < 0.995


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
@pytest.mark.slow
def test_a_day_of_backlog_is_not_the_peak(family):
    y = np.random.default_rng(0).poisson(40 + 300 * bell(X, 0.3, 0.1)) + 2500 * (X[240] == X)
    fit = ml2(X, y, family=family)
    assert list(fit.outliers.index) == [240]
    assert fit.peak().x["median"] == pytest.approx(0.3, abs=0.02)


@pytest.mark.slow
def test_counts_with_correlated_wobble():
    rate = 50 * np.exp(WAVE)
    wobbles = [np.exp(0.3 * autoregression(seed, 0.7) - 0.045) for seed in range(4)]
    counts = np.random.default_rng(0).poisson(rate * wobbles)
    fits = [laplace(X, y, family="poisson", order=2) for y in counts]
    assert all(map(is_correlated, fits))
    assert np.mean([error_and_coverage(fit, X, rate)[1] for fit in fits]) > 0.85


@pytest.mark.slow
def test_stated_noise_stays_as_stated():
    y = WAVE + 0.3 * autoregression(0, 0.6) + 9 * (X[99] == X)
    for options in ({"noise": "constant"}, {"noise": "varying"}, {"sigma": 0.3}):
        fit = ml2(X, y, order=2, **options)
        assert not is_correlated(fit)
        assert fit.outliers.empty
    added = ml2(X, y, sigma=0.05, noise=mh.Noise())
    assert is_correlated(added)
    assert list(added.outliers.index) == [99]
    assert added.noise(0.5)["mean"][0] == pytest.approx(0.3, rel=0.25)
    assert is_correlated(ml2(X, WAVE + normals(0), noise=mh.Noise(correlated=True)))
    assert ml2(X, y, noise=mh.Noise(outliers=False)).outliers.empty


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise": mh.Noise(varying=True), "sigma": 1.0}, "given sigma"),
        ({"noise": mh.Noise(outliers=True), "family": "student_t"}, "student_t"),
        ({"noise": mh.Noise(overdispersed=True)}, "gaussian"),
        ({"noise": mh.Noise(correlated=True), "prior": mh.SplinePrior(grid=True)}, "grid"),
    ],
)
def test_noise_that_cannot_apply_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ml2(X, WAVE, **options)
    with pytest.raises(ValueError, match="'auto', True or False"):
        mh.Noise(correlated="yes")


@pytest.mark.parametrize(("sigma", "is_named"), [(0.08, True), (0.2, False), (0.8, True)])
def test_a_sigma_that_disagrees_with_the_scatter_is_named(sigma, is_named):
    assert ("times the sigma" in repr(ml2(X, WAVE + 0.2 * normals(0), sigma=sigma))) == is_named


@pytest.mark.slow
def test_misfit_is_named_in_other_families():
    rng, rate = np.random.default_rng(0), 8 * np.exp(WAVE / 2)
    assert "allows" not in repr(ml2(X, rng.poisson(rate), family="poisson"))
    assert "scatter less" in repr(ml2(X, rng.binomial(15, rate / 15), family="poisson"))
    excess_zeros = rng.poisson(rate) * (rng.random(300) > 0.2)
    assert "more zeros" in repr(ml2(X, excess_zeros, family="negative_binomial"))


@pytest.mark.slow
def test_pooling_hides_none_of_them():
    x = np.linspace(0, 1, 30_000)
    smooth = np.sin(6 * x) + normals(0, len(x))
    fit = ml2(x, smooth + 40 * (x == x[777]) + 2 * (x > 0.6))
    assert "pooled" in repr(fit)
    assert list(fit.outliers.index) == [777]
    assert fit.jumps["x"].to_numpy() == pytest.approx([0.6], abs=3e-4)
    assert list(ml2(x.round(2), smooth + 40 * (x == x[777])).outliers.index) == [777]
    assert is_correlated(ml2(x[::3], smooth[::3] + 0.3 * autoregression(1, 0.9, 10_000), order=3))


@pytest.mark.parametrize("fill", [-9999, 1e20, 9.97e36])
def test_a_fill_value_is_an_outlier(fill):
    y, is_filled = WAVE + 0.2 * normals(0), np.isin(np.arange(300), [31, 222])
    fit = laplace(X, np.where(is_filled, fill, y))
    assert list(fit.outliers.index) == [31, 222]
    assert np.abs(fit.predict()["mean"] - laplace(X, y).predict()["mean"]).max() < 0.04


def test_exact_data_have_constant_noise():
    assert ml2(X, WAVE).noise_model == ml2(X, 2 * X).noise_model == "constant"
