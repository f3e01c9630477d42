"""Each term against dense algebra and against the truth, and the errors that guard them."""

import pickle
from dataclasses import dataclass
from datetime import date

import mpmath
import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from statsmodels.datasets import co2

import pm_multihyp as mh
from pm_multihyp.terms import Linear, Season, Smooth, Subject, Term
from tests.helpers import PYTHON, assert_same_band, ml2
from tests.reference import exact

PLAIN = {"order": 2, "noise": "constant", "random_seed": 0}


def rows(count, seed=0):
    rng, x = np.random.default_rng(seed), np.arange(count, dtype=float)
    data = pd.DataFrame(
        {"x": x, "t": rng.uniform(-1, 1, count), "diet": rng.choice(list("abc"), count)}
    )
    data["who"], data["curve"] = rng.integers(6, size=count), np.sin(6 * x / count)
    return data.assign(y=rng.normal(data["curve"], 0.1))


def covariance_of(term, data, new, scales):
    """Between the rows of both, from the manual's formulas. The unit is y's amplitude."""
    both, count = pd.concat([data, new]), len(data)
    x, t, scale = both["x"].to_numpy(), both["t"].to_numpy(), np.exp(scales["log_scale"])
    if isinstance(term, Subject):
        z, slope = (x - data["x"].mean()) / data["x"].std(ddof=0), np.exp(scales["log_slope_scale"])
        cross = np.tanh(scales["lean"]) * scale * slope * (z + z[:, None])
        same = both["who"].to_numpy() == both["who"].to_numpy()[:, None]
        line = scale**2 + cross + slope**2 * np.outer(z, z)
        if term.bend is not True:
            return same * line
        inside = z.clip(z[:count].min(), z[:count].max())
        bend = np.exp(scales["log_bend_scale"]) * (inside * (2 * z - inside) - 1)
        with_level, lean = np.tanh(scales["bend_lean"]), np.tanh(scales["lean"])
        apart = np.tanh(scales["bend_slope_lean"]) * np.sqrt((1 - with_level**2) * (1 - lean**2))
        cross = np.outer(bend, with_level * scale + (with_level * lean + apart) * slope * z)
        return same * (line + cross + cross.T + np.outer(bend, bend))
    if isinstance(term, Season):
        waves = [
            k ** (-2 * scales["decay"]) * np.cos(2 * np.pi * k * (x - x[:, None]) / 7)
            for k in (1, 2, 3)
        ]
        free = scale**2 * sum(waves)
    elif isinstance(term, Smooth):
        place = 0.1 + 0.8 * (t - data["t"].min()) / np.ptp(data["t"])
        sines = [k ** -scales["decay"] * np.sin(np.pi * k * place) for k in range(1, 16)]
        free = 16 * np.outer(place, place) + scale**2 * sum(np.outer(own, own) for own in sines)
    elif term.column == "t":
        free = scale**2 * np.outer(t, t) / data["t"].var(ddof=0)
    else:
        free = scale**2 * (both["diet"].to_numpy() == both["diet"].to_numpy()[:, None])
    centring = np.eye(len(both)) - (np.arange(len(both)) < count) / count
    return centring @ free @ centring.T


@pytest.mark.parametrize(
    "term",
    [
        Linear("t"),
        Linear("diet"),
        Season(7),
        Smooth("t"),
        Subject("who", slope=True),
        Subject("who", slope=True, bend=True),
    ],
    ids=repr,
)
@pytest.mark.slow
def test_evidence_and_moments_are_those_of_dense_algebra(term):
    """At order 2 with one α, the curve is a line plus integrated Brownian motion."""
    data = rows(30)
    new = pd.DataFrame(
        {"x": [3.5, 12, 33], "t": [0.1, -0.5, 0.7], "diet": list("cab"), "who": [1, 99, 2]}
    )
    prior = mh.SplinePrior(basis=mh.basis.Constant())
    fit = ml2("x", "y", data=data, terms=[term], order=2, sigma=0.1, prior=prior)
    values = fit.summary().table["value"]
    scales = {name: values[term.prefix + name] for name in term.priors}
    x, y, variance = (
        exact([*data["x"], *new["x"]]),
        exact(data["y"] - data["y"].mean()),
        data["y"].var(ddof=0),
    )
    low, high = np.minimum.outer(x, x), np.maximum.outer(x, x)
    curve = low**2 * (3 * high - low) / 6 / np.exp(fit.stiffness(0)["mean"][0])
    curve = curve + 1e6 * variance * (1 + np.outer(x, x) / 29**2)
    beside = exact(variance * covariance_of(term, data, new, scales))
    marginal = mpmath.matrix(((curve + beside)[:30, :30] + 0.01 * np.eye(30)).tolist())
    precision = np.array(mpmath.inverse(marginal).tolist())
    expected = -(y @ precision @ y + mpmath.log(mpmath.det(2 * mpmath.pi * marginal))) / 2
    assert fit.log_evidence == pytest.approx(float(expected), abs=1e-8)

    answers = [
        (fit.predict(new["x"]), curve, data["y"].mean()),
        (fit.predict(data=new), curve + beside, data["y"].mean()),
        (fit.terms[term.name].predict(data=new), beside, 0),
    ]
    for band, own, centre in answers:
        gain = own[30:, :30] @ precision
        assert_allclose(band["mean"] - centre, (gain @ y).astype(float), atol=1e-8)
        unexplained = np.diag(own[30:, 30:] - gain @ own[:30, 30:])
        assert_allclose(band["sd"] ** 2, unexplained.astype(float), rtol=1e-8)


@pytest.fixture(scope="module")
def clinic():
    data = rows(200).assign(date=pd.date_range("2026-03-04", periods=200, tz="Europe/Berlin"))
    data["sum"] = data["curve"] + 0.5 * data["t"] + (data["x"] % 7 == 3) + 0.2 * data["who"]
    data["y"] += data["sum"] - data["curve"]
    terms = [Linear("t"), Season("7D"), Subject("who")]
    return data, ml2("date", "y", data=data, terms=terms, **PLAIN)


def test_effects_are_in_the_users_units(clinic):
    data, fit = clinic
    slope = fit.summary().table.loc["t: per unit"]
    assert slope["lower"] < 0.5 < slope["upper"] < 0.55
    week = fit.terms["7D"].predict(["2026-03-06", "2026-03-07"])
    assert week["mean"].diff()[1] == pytest.approx(1, abs=0.08)
    assert fit.terms["7D"].predict()["mean"].mean() == pytest.approx(0, abs=1e-12)
    assert_allclose(np.diff(fit.terms["who"].effects["mean"]), 0.2, atol=0.08)
    assert np.std(fit.predict(data=data)["mean"] - data["sum"]) < 0.05
    # Six subjects leave the population's level unsure.
    assert fit.predict()["sd"].min() > 0.9 * 0.3 / np.sqrt(6)


def test_draws_agree_with_predictions_and_a_new_subject_is_one_subject(clinic):
    data, fit = clinic
    new = data.iloc[[5, 5, 5, 5]].assign(who=[0, "new", "new", "other"])
    for noisy in (True, False):
        band = fit.predict(data=new, pred_noise=noisy)
        draws = fit.draw(data=new, pred_noise=noisy, random_seed=0)
        assert_allclose((draws.mean(axis=0) - band["mean"]) / band["sd"], 0, atol=0.12)
        assert_allclose(draws.std(axis=0), band["sd"], rtol=0.1)
    assert_allclose(draws[:, 1], draws[:, 2])
    assert np.corrcoef(draws.T)[1, 3] < 0.4
    own = fit.terms["t"].draw([0, 1], random_seed=0)
    assert np.diff(own).std() == pytest.approx(fit.terms["t"].effects["sd"].item(), rel=0.1)


def test_the_plot_has_a_panel_for_each_term(clinic):
    assert [ax.get_ylabel() for ax in clinic[1].plot().axes][-3:] == ["t", "7D", "who"]


@pytest.mark.slow
def test_a_fit_with_terms_saves_scores_and_simulates(clinic, tmp_path):
    data, fit = clinic
    assert float((fit.idata["predictions"]["y"] - data["sum"].to_numpy()).std()) < 0.12
    assert float(fit.idata["log_likelihood"]["y"].mean()) == pytest.approx(0.88, abs=0.15)
    fit.save(tmp_path / "fit.nc")
    loaded = mh.load(tmp_path / "fit.nc")
    assert loaded.predict(pred_noise=True).equals(fit.predict(pred_noise=True))
    assert repr(loaded) == repr(fit)
    table = mh.compare({"fit": loaded}, cv=3, progressbar=False).table
    assert table.loc["cross-validated log density", "fit"] == pytest.approx(0.8, abs=0.15)
    assert np.isfinite(pm.draw(fit.model["y"], 2, mode=PYTHON)).all()


def test_units_order_and_types_do_not_matter():
    data = rows(80)
    data["y"] += data["t"] + (data["diet"] == "b")
    terms = [Linear("t"), Linear("diet")]
    fit = ml2("x", "y", data=data, terms=terms, **PLAIN)
    codes = pd.Categorical(data["diet"].map({"a": 1, "b": 2, "c": 3}), [9, 1, 2, 3])
    other = data.assign(t=1e9 + 1e3 * data["t"], diet=codes).sample(frac=1, random_state=0)
    moved = ml2("x", "y", data=other, terms=terms, **PLAIN)
    assert_same_band(moved.predict(data["x"]), fit.predict(), 1e-3)
    assert_allclose(1e3 * moved.terms["t"].effects, fit.terms["t"].effects, rtol=1e-4)
    assert list(moved.terms["diet"].effects.index) == ["2 against 1", "3 against 1"]


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.slow
def test_nuts_agrees_with_laplace(family):
    data, rng = rows(90), np.random.default_rng(1)
    f = data["curve"] + 0.4 * (data["diet"] == "b")
    data["y"] = rng.normal(f, 0.2) if family == "gaussian" else rng.poisson(np.exp(3 + f))
    options = {"family": family, "noise": mh.Noise.independent(), "order": 2, "random_seed": 0}
    nuts, laplace = (
        ml2("x", "y", data=data, terms=[Linear("diet")], method=method, **options)
        for method in ("nuts", "laplace")
    )
    assert_same_band(nuts.terms["diet"].effects, laplace.terms["diet"].effects, 0.35)
    ours, theirs = (own.predict(data=data, scale="link") for own in (nuts, laplace))
    assert np.std((ours["mean"] - theirs["mean"]) / theirs["sd"]) < 0.25
    assert (ours["sd"] / theirs["sd"]).mean() == pytest.approx(1, abs=0.1)
    curve = nuts.idata["posterior"]["curve"].mean(("chain", "draw"))
    assert_allclose(curve, nuts.predict(scale="link")["mean"], atol=0.02)


@pytest.mark.parametrize("family", ["student_t", "binomial", "negative_binomial"])
@pytest.mark.slow
def test_other_families_find_an_effect(family):
    data, rng = rows(150), np.random.default_rng(2)
    f = data["curve"] + 0.5 * data["t"]
    y, more = {
        "student_t": (f + 0.1 * rng.standard_t(3, 150), {"noise": "constant"}),
        "binomial": (rng.binomial(40, 1 / (1 + np.exp(-f))), {"trials": 40}),
        "negative_binomial": (rng.negative_binomial(20, 1 / (1 + np.exp(f))), {}),
    }[family]
    options = {"noise": mh.Noise.independent(), "order": 2} | more
    fit = ml2(data["x"], y, data=data, terms=[Linear("t")], family=family, **options)
    mean, sd = fit.terms["t"].effects.loc["per unit", ["mean", "sd"]]
    assert abs(mean - 0.5) < 3 * sd < 0.2


@pytest.mark.slow
def test_a_sharp_season_gets_more_harmonics_and_leaves_a_shorter_one_its_own():
    x = np.arange(24.0 * 7 * 6)
    daily, weekly = np.exp(20 * np.cos(2 * np.pi * x / 24) - 20), np.sin(2 * np.pi * x / 168)
    y = np.random.default_rng(0).normal(daily + weekly, 0.05)
    fit = ml2(x, y, terms=[Season(168), Season(24)], **PLAIN)
    assert np.std(fit.terms[24].predict()["mean"] - daily) < 0.012
    assert np.std(fit.terms[168].predict()["mean"] - weekly) < 0.012


@pytest.mark.slow
def test_a_years_forecast_of_carbon_dioxide_covers_what_followed():
    data = co2.load_pandas().data["co2"].resample("MS").mean()
    past, future = data.iloc[:-12], data.iloc[-12:]
    fit = ml2(past, terms=[Season("1Y")], method="laplace", random_seed=0)
    band = fit.predict(future.index, pred_noise=True).set_axis(future.index)
    assert future.between(band["lower"], band["upper"]).sum() >= 11
    assert (band["upper"] - band["lower"]).max() < 4


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ([Linear("dite")], r"'dite' is not a column of data.*diet"),
        ([Linear("holed")], r"'holed' holds nan at row 4.*needs a value"),
        ([Linear("text")], "numbers as text"),
        ([Linear("square")], "curve already spans"),
        ([Smooth("x")], "curve already spans"),
        ([Linear("one")], "curve already spans"),
        ([Linear("t"), Smooth("t", name="bend")], r"'t' is already spanned by \['bend'\]"),
        ([Linear("t"), Smooth("t")], "share a name"),
        ([Linear("day"), Season(7)], "already spanned"),
        ([Subject("x")], "cannot be told from the noise"),
        ([Subject("pair", slope=True)], "600 columns.*limits are 500"),
        ([Season(1.5)], "under two steps"),
        ([Season(500)], r"span 1\.2 of the period"),
        ([Season("7D")], "not in the units of x"),
        (Season(7), "must be a list"),
    ],
)
def test_bad_terms_are_refused(terms, message):
    data = rows(600).assign(one=1, pair=np.arange(600) // 2)
    data = data.assign(holed=data["t"].mask(data["x"] == 4), text=data["t"].astype(str))
    data = data.assign(square=data["x"] ** 2, day=(data["x"] % 7).astype("category"))
    with pytest.raises(ValueError, match=message):
        ml2("x", "y", data=data, terms=terms)


def test_bad_new_rows_are_refused():
    data = rows(60)
    fit = ml2("x", "y", data=data, terms=[Linear("t"), Linear("diet")], **PLAIN)
    for arguments, message in [
        ({"data": data.assign(diet="d")}, r"no level 'd'.*\['a', 'b', 'c'\]"),
        ({"data": data.drop(columns="t")}, "'t' is not a column"),
        ({"data": data.assign(t=np.nan)}, "needs a value"),
        ({"x": 3, "pred_noise": True}, "Pass their rows as data="),
        ({"data": data, "derivative": 1}, "curve alone"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit.predict(**arguments)
    with pytest.raises(KeyError, match="no term 'u'"):
        fit.terms["u"]
    for period in ("1M", "7", "soon", -1):
        with pytest.raises(ValueError, match="period="):
            Season(period)


@dataclass(frozen=True)
class Hum(Term):
    period: float

    def features(self, x, values, learned):
        angle = 2 * np.pi * x / self.period
        return np.stack([np.sin(angle), np.cos(angle)], axis=1)

    def root(self, library, point, learned):
        return library.exp(point["log_scale"]) * np.ones(2)


def test_a_users_own_term_keeps_nothing_of_earlier_data(tmp_path):
    for count, period in ((150, 7.0), (100, 7.0), (150, 5.0)):
        data = rows(count)
        fit = ml2(
            data["x"],
            data["y"] + 3 * np.cos(2 * np.pi * data["x"] / period),
            terms=[Hum(period)],
            draws=10,
            **PLAIN,
        )
        assert fit.noise(0)["mean"][0] == pytest.approx(0.1, rel=0.15)
    fit.save(tmp_path / "fit.nc")
    assert mh.load(tmp_path / "fit.nc").terms[5.0].effects["mean"].item() == pytest.approx(
        6, abs=0.1
    )


@pytest.mark.slow
def test_columns_as_people_hold_them_give_the_same_fit_and_pickle():
    data = rows(60).assign(flag=lambda own: own["t"] > 0)
    data.loc[7, "y"] = np.nan
    terms = [Linear("flag"), Linear("diet"), Subject("who")]
    clean = ml2("x", "y", data=data, terms=terms, **PLAIN)
    holed = data.convert_dtypes().assign(who=[date(2026, 1, 1 + own) for own in data["who"]])
    holed.loc[7, ["flag", "diet", "who"]] = None
    for held in (holed, pl.from_pandas(holed).with_columns(pl.col("diet").cast(pl.Categorical))):
        fit = pickle.loads(pickle.dumps(ml2("x", "y", data=held, terms=terms, **PLAIN)))
        assert_same_band(fit.predict(data=held[:7]), clean.predict(data=data[:7]), 1e-6)
        assert len(fit.plot().axes) == 6


@pytest.mark.slow
@pytest.mark.parametrize("bend_sd", [0, 2])
def test_subjects_bend_only_where_the_data_show_it(bend_sd):
    rng, x, who = np.random.default_rng(0), np.tile(np.linspace(-1, 1, 9), 12), np.arange(108) // 9
    level, slope, bend = rng.normal(size=(3, 12))[:, who]
    y = rng.normal(np.sin(2 * x) + level + slope * x + bend_sd * bend * x**2 / 2, 0.1)
    fit = ml2(x, y, data={"who": who}, terms=[Subject("who", slope=True)], order=3)
    values = fit.summary().table["value"]
    assert values.get("who: sd of bends", 0) == pytest.approx(bend_sd * bend.std(), rel=0.2)
    assert values["sigma"] == pytest.approx(0.1, rel=0.25)
