"""Toy terms, each one class, against dense algebra."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import signal, stats

import pm_multihyp as mh
from pm_multihyp.model.terms import Columns, Drift, Term
from tests.helpers import PYTHON, assert_same_band, ml2


@dataclass(frozen=True)
class Hum(Term):
    period: float
    priors: ClassVar = {"log_scale": (0, 2)}

    def prepare(self, context):
        angle = 2 * np.pi * context.x / self.period
        return {"waves": context.amplitude * np.stack([np.sin(angle), np.cos(angle)], axis=1)}

    def contribute(self, library, waves, log_scale):
        return Columns(library.exp(log_scale) * waves)


@dataclass(frozen=True)
class Wobble(Term):
    priors: ClassVar = {"log_sd": (-1, 1), "log_rate": (-1, 0.5)}

    def prepare(self, context):
        return {"size": np.full(len(context.nodes), context.amplitude)}

    def contribute(self, library, size, log_sd, log_rate):
        return Drift(log_rate, library.exp(log_sd) * size)


X = np.arange(150.0)
CURVE, WHITE = np.sin(X / 25), np.random.default_rng(0).normal(0, 0.1, (2, 150))
HUM, WOBBLE = 0.5 * np.sin(2 * np.pi * X / 7 + 1), signal.lfilter([1], [1, -0.7], WHITE[1])
PLAIN = {"order": 2, "noise": "constant", "random_seed": 0}


@pytest.mark.parametrize("method", ["evidence", "laplace"])
@pytest.mark.slow
def test_a_term_of_columns_leaves_the_curve_alone(method, tmp_path):
    fit = ml2(X, CURVE + HUM + WHITE[0], terms=[Hum("hum", 7.0)], method=method, **PLAIN)
    assert fit.converged
    assert_same_band(fit.predict(), ml2(X, CURVE + WHITE[0], method=method, **PLAIN).predict(), 0.3)
    assert "hum_log_scale" in repr(fit)
    assert float((fit.idata["predictions"]["y"] - CURVE - HUM).std()) < 0.12
    assert float(fit.idata["log_likelihood"]["y"].mean()) == pytest.approx(0.88, abs=0.15)
    fit.save(tmp_path / "fit.nc")
    assert mh.load(tmp_path / "fit.nc").predict().equals(fit.predict())
    assert mh.best_input(fit, mh.utility.Mean()).x == pytest.approx(39, abs=4)
    with pytest.raises(ValueError, match="terms at their x"):
        fit.predict(pred_noise=True)


@pytest.mark.slow
def test_nuts_samples_a_terms_scale():
    short = {"method": "nuts", "draws": 100, "tune": 60, "chains": 1}
    with pytest.warns(mh.ConvergenceWarning, match="ESS"):
        fit = ml2(X, CURVE + HUM + WHITE[0], terms=[Hum("hum", 7.0)], **short, **PLAIN)
    scale = fit.summary().table.loc["hum_log_scale"]
    assert scale["lower"] < np.log(HUM.std() / (CURVE + HUM).std()) < scale["upper"]
    assert np.std(fit.predict()["mean"] - CURVE) < 0.04


def test_a_compiled_term_keeps_nothing_of_the_first_data():
    for x, period in ((X, 7.0), (X[:100] * 2, 7.0), (X, 5.0)):
        y = np.sin(x / 50) + 3 * np.cos(2 * np.pi * x / period) + WHITE[0, : len(x)]
        fit = ml2(x, y, terms=[Hum("hum", period)], **PLAIN)
        assert fit.noise(0)["mean"][0] == pytest.approx(0.1, rel=0.15)


@pytest.mark.slow
def test_both_kinds_together_have_the_dense_evidence():
    """At order 1 with one α, the curve is Brownian motion."""
    y, prior = CURVE + HUM + WOBBLE + WHITE[0], mh.SplinePrior(basis=mh.basis.Constant())
    fit = ml2(X, y, terms=[Hum("hum", 7.0), Wobble("wobble")], order=1, sigma=0.1, prior=prior)
    found, apart = np.exp(fit.summary().table["value"]), np.abs(X - X[:, None])
    curve = 1e6 * y.var() + np.minimum.outer(X, X) / np.exp(fit.stiffness(0)["mean"][0])
    others = found["hum_log_scale"] ** 2 * np.cos(2 * np.pi * apart / 7)
    others += found["wobble_log_sd"] ** 2 * np.exp(-found["wobble_log_rate"] * apart)
    total = curve + y.var() * others + 0.01 * np.eye(150)
    root = np.linalg.cholesky(total)
    expected = (
        stats.norm.logpdf(np.linalg.solve(root, y - y.mean())).sum() - np.log(np.diag(root)).sum()
    )
    assert fit.log_evidence == pytest.approx(expected, abs=1e-4)
    assert_allclose(
        fit.predict()["mean"] - y.mean(), curve @ np.linalg.solve(total, y - y.mean()), atol=1e-5
    )
    assert np.isfinite(pm.draw(fit.model["y"], 2, mode=PYTHON)).all()


def test_bad_terms_are_refused():
    with pytest.raises(ValueError, match="name of its own"):
        ml2(X, CURVE, terms=[Hum("a", 7.0), Hum("a", 5.0)])
    with pytest.raises(ValueError, match="family='gaussian'"):
        ml2(X, CURVE, terms=[Hum("a", 7.0)], family="student_t")


@dataclass(frozen=True)
class Days(Term):
    days: tuple[int, ...]
    flat: bool = False

    def prepare(self, context):
        return {"marks": context.given_x.dt.day_of_week.to_numpy()[:, None] == self.days}

    def contribute(self, library, marks):
        return Columns(marks[:, 0] if self.flat else marks)


def test_a_term_on_the_calendar_with_no_hyperparameter(tmp_path):
    dates = pd.date_range("2026-03-04", periods=150, tz="Europe/Berlin")
    y = np.where(X < 3, np.nan, CURVE + (dates.day_of_week > 4) + WHITE[0])
    ml2(dates, y, terms=[Days("weekend", (5, 6))], **PLAIN).save(tmp_path / "fit.nc")
    fit = mh.load(tmp_path / "fit.nc")
    assert np.abs(fit.predict()["mean"] - CURVE).max() < 0.15
    assert "weekend" in repr(fit)
    assert "y" in fit.model
    with pytest.raises(ValueError, match=r"'weekend' has the wrong shape.*147 readings"):
        ml2(dates, y, terms=[Days("weekend", (5, 6), flat=True)])
    with pytest.raises(ValueError, match="must be a list"):
        ml2(dates, y, terms=Days("weekend", (5, 6)))
