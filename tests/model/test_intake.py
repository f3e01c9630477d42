"""Data as people hold them give the answer of their clean equivalent, or an error with a cure."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import pm_multihyp as mh
from tests.helpers import assert_same_band, ml2, noisy_wave

START = pd.Timestamp("2021-03-01")
FORMS_OF_X = {
    "list": lambda x: x.tolist(),
    "float32": lambda x: x.astype(np.float32),
    "unsigned": lambda x: x.astype(np.uint16),
    "big-endian": lambda x: x.astype(">f8"),
    "column": lambda x: x[:, None],
    "nullable": lambda x: pd.array(x, dtype="Int64"),
    "categorical": lambda x: pd.Categorical(x),
    "text": lambda x: x.astype(str),
    "nanoseconds": lambda x: 1_700_000_000_000_000_001 + x,
    "dates": lambda x: [dt.date(2020, 1, 1) + dt.timedelta(int(day)) for day in x],
    "datetime64": lambda x: np.datetime64("2024-01-01T00:00:00.000000001") + x,
    "zoned": lambda x: (START.tz_localize("UTC") + pd.to_timedelta(x, "h")).tz_convert("CET"),
    "centuries": lambda x: (np.datetime64("1700-01-01") + 150 * x).astype("M8[ns]"),
    "periods": lambda x: (START + pd.to_timedelta(x, "D")).to_period("D"),
    "durations": lambda x: pd.to_timedelta(x, "ms"),
}


@pytest.mark.parametrize("form", FORMS_OF_X)
@pytest.mark.slow
def test_forms_of_x(form, tmp_path):
    x, y = noisy_wave(len(form))
    given, clean = FORMS_OF_X[form](x), ml2(x.astype(float), y)
    fit = ml2(given, y)
    assert_same_band(fit.predict(), clean.predict())
    assert_same_band(fit.predict(given[::-7]), clean.predict(x[::-7]))
    if form in ("nanoseconds", "datetime64", "zoned", "periods", "durations"):
        assert fit.predict()["x"].tolist() == pd.Series(given).tolist()
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(mh.load(tmp_path / "fit.nc").predict(), fit.predict())
    fit.plot().canvas.draw()


@pytest.mark.parametrize("seed", range(3))
def test_containers_and_row_order(seed):
    x, y = noisy_wave(seed)
    expected, order = ml2(x, y).predict(x), np.random.default_rng(seed).permutation(len(x))
    frame = pd.DataFrame({"t": x, "v": y}).iloc[order]
    series = frame.set_index("t")["v"]
    before = frame.copy()
    for fit in (
        ml2(x[::-1], y[::-1]),
        ml2(frame["t"], frame["v"].astype("Float64")),
        ml2("t", "v", data=frame),
        ml2("t", "v", data=frame.set_index("t")),
        ml2("t", "v", data=series.to_xarray().to_dataset()),
        ml2(series),
        ml2(series.to_xarray()),
    ):
        pd.testing.assert_frame_equal(fit.predict(x), expected)
    assert_array_equal(fit.predict()["x"], x[order])
    pd.testing.assert_frame_equal(frame, before)


def test_a_fit_keeps_its_own_copy():
    x, y = (values.astype(float) for values in noisy_wave(0))
    fit = ml2(x, y)
    before = fit.predict()
    x[:], y[:] = 0, 0
    pd.testing.assert_frame_equal(fit.predict(), before)


def test_gaps_are_predicted_and_rows_without_x_are_counted():
    x, y = noisy_wave(1)
    gap = np.isin(np.arange(len(x)), [0, 20, 21, 59])
    expected = ml2(x[~gap], y[~gap]).predict(x)
    for held in (
        np.where(gap, np.nan, y),
        np.ma.array(y, mask=gap),
        pd.Series(y).convert_dtypes().mask(gap),
    ):
        assert_same_band(ml2(x, held).predict(), expected, 1e-4)
    fit = ml2(np.ma.array(x, mask=gap), y)
    assert len(fit.predict()) == 56
    assert "4 rows with no x left out" in repr(fit)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("scale", "shift"), [(1e9, 0), (1e-9, 0), (1, 1e9), (1, -1e9)])
def test_units_and_origin(seed, scale, shift):
    x, y = noisy_wave(seed)
    expected = ml2(x, y).predict()
    assert_same_band(ml2(x * scale + shift, y).predict(), expected)
    moved = ml2(x, y * scale + shift).predict()
    assert_same_band({"mean": (moved["mean"] - shift) / scale, "sd": moved["sd"] / scale}, expected)


@pytest.mark.parametrize("seed", range(3))
def test_near_ties_are_ties(seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 40, 120) / 40
    y = np.sin(7 * x) + rng.normal(0, 0.05 + 0.5 * x)
    assert_same_band(ml2(x + 1e-12 * rng.normal(size=120), y).predict(), ml2(x, y).predict())


@pytest.mark.parametrize("design", ["log", "clustered", "far_first", "far_last"])
def test_uneven_x(design):
    rng = np.random.default_rng(2)
    t = np.linspace(0, 1, 200)
    x = {
        "log": 10 ** (4 * t),
        "clustered": t + 20 * np.floor(3.999 * t),
        "far_first": np.append(-1000, t[1:]),
        "far_last": np.append(t[:-1], 1000),
    }[design]
    band = ml2(x, np.sin(9 * t) + rng.normal(0, 0.1, 200)).predict()
    assert np.sqrt(np.mean((band["mean"] - np.sin(9 * t)) ** 2)) < 0.05
    assert np.mean(np.abs(band["mean"] - np.sin(9 * t)) < 2 * band["sd"]) > 0.8


def test_sigma_a_point():
    x, y = noisy_wave(3)
    sigma = np.where(np.arange(60) == 30, 1e4, 0.2)
    frame = pd.DataFrame({"x": x, "y": np.where(sigma > 1, 50, y), "error": sigma})
    fit = ml2("x", "y", sigma="error", data=frame)
    assert fit.noise_model == "known"
    assert abs(fit.predict()["mean"][30] - y[30]) < 0.6
    assert_allclose(fit.predict(pred_noise=True)["sd"], np.hypot(fit.predict()["sd"], sigma))


@pytest.mark.slow
def test_co2_fits_as_it_comes():
    co2 = sm.datasets.co2.load_pandas().data["co2"]
    fit = ml2(co2)
    band = fit.predict()
    assert band["x"].tolist() == co2.index.tolist()
    assert np.nanstd(band["mean"] - co2.to_numpy()) < 0.5
    assert band["sd"][co2.isna().to_numpy()].mean() > band["sd"].mean()
    slope = fit.predict(["1990-07-15"], derivative=1)
    assert slope.attrs["unit"] == "co2 per day"
    assert -0.12 < slope["mean"][0] < -0.02


X, Y = np.arange(8.0), np.array([0, 1, 3, 2, 5, 4, 6, 9.0])
FRAME = pd.DataFrame({"time": X, "flux": Y, "raw": ["1", "2", "1,5", *"45678"]})


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ((X, Y[:5]), {}, "x has 8 values but y has 5"),
        ((X[:2], Y[:2]), {}, "too few.*at least 3"),
        ((X * 0, Y), {}, "1 distinct"),
        (([], []), {}, "no values"),
        ((X, Y * np.nan), {}, "too few"),
        ((X,), {}, "y is missing"),
        ((X, np.c_[Y, Y]), {}, "fit_many"),
        ((X, Y + 1j), {}, "real numbers"),
        ((X, np.where(X == 2, np.inf, Y)), {}, "'y' holds inf at row 2.*NaN"),
        ((["n/a", *X[1:]], Y), {}, "'x' holds 'n/a' at row 0"),
        (("time", "raw"), {"data": FRAME}, "'raw' holds '1,5' at row 2.*decimal="),
        (("time", "flx"), {"data": FRAME}, r"y='flx'.*\['flux'\]"),
        (("time", "flux"), {}, "data="),
        ((FRAME["time"], FRAME["flux"][::-1]), {}, "different indexes"),
        ((xr.DataArray(X, {"i": X}), xr.DataArray(Y, {"i": -X})), {}, "different indexes"),
        ((np.broadcast_to(0.0, 10**9),) * 2, {}, "over the limit"),
        ((X, Y), {"sigma": 0}, "sigma=0"),
        ((X, Y), {"sigma": np.nan}, "sigma=nan"),
        ((X, Y), {"sigma": X}, "'sigma' holds 0.0 at row 0"),
        ((X, Y), {"sigma": X[1:]}, "sigma has 7"),
        ((X, Y), {"sigma": 1e-14}, "cannot resolve"),
        ((X, Y), {"sigma": 1, "noise": "varying"}, "Drop one"),
        ((X * 1e40, Y), {}, "Change the units"),
        ((X, Y), {"method": "map"}, "method='map'.*'evidence'"),
        ((X, Y), {"order": 2.5}, "order=2.5"),
        ((X[:4], Y[:4]), {"order": 4}, "lower order"),
        ((X, Y), {"noise": "white"}, "noise='white'"),
        ((X, Y), {"draws": 0}, "draws=0"),
        ((X, Y), {"draws": 10**6, "chains": 500}, "over the limit"),
        ((X, Y), {"target_accept": 1}, "target_accept=1"),
        ((X, Y), {"prior": "paper"}, "SplinePrior"),
        ((X, Y), {"prior": mh.SplinePrior.paper()}, "proper prior"),
        ((X**1.5, Y), {"prior": mh.SplinePrior(grid=True)}, "evenly spaced"),
        ((X, Y), {"prior": mh.SplinePrior(basis=lambda x: np.eye(3))}, "one row for each x"),
    ],
)
def test_errors_come_before_anything_compiles(data, options, message, monkeypatch):
    monkeypatch.setattr("pm_multihyp.fitting.densities.shared_program", None)
    with pytest.raises(ValueError, match=message):
        mh.fit(*data, progressbar=False, **options)


@pytest.mark.parametrize("library", [pl, pa])
def test_polars_and_arrow_keep_zones_names_and_large_integers(library):
    x, y = noisy_wave(0)
    when = pd.Timestamp("2026-03-20", tz="Europe/Berlin") + pd.to_timedelta(x, "h")
    frame = pd.DataFrame({"when": when, "tick": pd.array([None, *(x[1:] + 17 * 10**17)]), "v": y})
    table = pl.from_pandas(frame) if library is pl else pa.table(frame)
    for name in ("when", "tick"):
        expected = ml2(name, "v", data=frame, order=2).predict()
        for fit in (ml2(name, "v", data=table, order=2), ml2(table[name], table["v"], order=2)):
            assert fit.predict()["x"].tolist() == expected["x"].tolist()
            assert_same_band(fit.predict(), expected, 1e-9)
    assert_same_band(fit.predict(table["tick"][1:]), expected, 1e-9)
    many = mh.fit_many("when", ["v"], data=table, method="evidence", n_jobs=1, progressbar=False)
    assert str(many["v"].predict()["x"].dt.tz) == "Europe/Berlin"


@pytest.mark.parametrize("name", ["EDT", "CET"])
def test_a_named_offset_is_that_offset(name, tmp_path):
    zone = dt.timezone(dt.timedelta(hours=-4), name)
    x = [dt.datetime(2026, 7, 1, hour, tzinfo=zone) for hour in range(24)]
    ml2(x, noisy_wave(0, 24)[1], order=2).save(tmp_path / "fit.nc")
    fit = mh.load(tmp_path / "fit.nc")
    assert fit.predict()["x"].tolist() == x
    assert_same_band(fit.predict("2026-07-01 05:00"), fit.predict(x[5]), 1e-9)


def test_text_across_a_clock_change():
    x = pd.date_range("2026-03-20", periods=20, tz="Europe/Berlin")
    fit = ml2(x, noisy_wave(0, 20)[1], order=2)
    for text in ([t.isoformat() for t in x], x.strftime("%Y-%m-%d")):
        assert_same_band(fit.predict(text), fit.predict(), 1e-9)
    with pytest.raises(ValueError, match="skipped or repeated"):
        fit.predict("2026-03-29 02:30")
    with pytest.raises(ValueError, match="with and without a zone"):
        fit.predict(["2026-03-21", "2026-03-22T00:00Z"])


def test_rounded_replicates_are_not_padding():
    rng, x = np.random.default_rng(0), np.repeat(np.arange(10), 300)
    fit = ml2(x, np.round(rng.normal(x, 2)), order=2, noise="constant")
    assert_allclose(fit.noise()["mean"], 2, rtol=0.05)
    assert np.isnan(fit._record.spec.noise.log_fixed).all()


def test_a_dateutil_zone(tmp_path):
    x = pd.date_range("2026-03-20", periods=20, tz="dateutil/Europe/Berlin")
    ml2(x, noisy_wave(0, 20)[1], order=2).save(tmp_path / "fit.nc")
    assert (mh.load(tmp_path / "fit.nc").predict()["x"] == x).all()
