import runpy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import pm_multihyp as mh
from tests.helpers import ml2, noisy_wave


def test_table_follows_from_the_bands(fits, spike):
    comparison = mh.compare({"NUTS": fits["nuts"], "ML-II": fits["evidence"]}, spike.truth)
    plug_in, full = fits["evidence"].predict(), fits["nuts"].predict()
    ratio = (plug_in["upper"] - plug_in["lower"]) / (full["upper"] - full["lower"])
    table, error = comparison.table, plug_in["mean"] - spike.truth
    assert_allclose(comparison.along_x["ML-II"]["width_ratio"], ratio)
    assert table.loc["width ratio, least", "ML-II"] < 0.9
    assert table.loc["χ²", "ML-II"] == pytest.approx(np.sum((error / plug_in["sd"]) ** 2))
    assert table.loc["RMSE", "ML-II"] == pytest.approx(np.sqrt(np.mean(error**2)))
    assert table.loc["coverage", "ML-II"] == np.mean(np.abs(error) < 1.959964 * plug_in["sd"])
    shares = table.loc["variance from hyperparameters, mean"]
    assert shares["ML-II"] == 0 < 0.03 < shares["NUTS"] < 0.5
    assert not comparison.notes
    assert len(comparison.plot().axes) == 4


def test_cross_validation_refits():
    x, y = noisy_wave(0)
    expected = []
    for fold in range(3):
        held = np.arange(len(x)) % 3 == fold
        band = ml2(x[~held], y[~held], order=2).predict(x[held], pred_noise=True)
        expected.extend(stats.norm.logpdf(y[held], band["mean"], band["sd"]))
    table = mh.compare({"ML-II": ml2(x, y, order=2)}, cv=3, progressbar=False).table
    assert table.loc["cross-validated log density", "ML-II"] == pytest.approx(
        np.mean(expected), 1e-3
    )


def test_says_when_the_models_differ_and_refuses_other_data(fits, spike):
    fit = fits["evidence"]
    assert "differ in order" in repr(mh.compare({"a": fit, "b": ml2(spike.x, spike.y, order=4)}))
    with pytest.raises(ValueError, match="different data"):
        mh.compare({"a": fit, "b": ml2(spike.x, -spike.y)})
    with pytest.raises(ValueError, match="truth has 3 values"):
        mh.compare({"a": fit}, [1, 2, 3])


@pytest.mark.slow
def test_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["pm_multihyp"])
    runpy.run_module("pm_multihyp", run_name="__main__")
    assert "width ratio, mean" in capsys.readouterr().out
    assert (tmp_path / "comparison.png").read_bytes().startswith(b"\x89PNG")


def test_exposures_in_other_units_are_refused():
    counts = np.random.default_rng(0).poisson(9, 30)
    hours, minutes = (
        ml2(range(30), counts, family="poisson", exposure=size, order=2) for size in (1, 60)
    )
    with pytest.raises(ValueError, match="different units"):
        mh.compare({"hours": hours, "minutes": minutes})
