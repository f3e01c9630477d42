"""An optimum must rest on the data, not on the prior's tail."""

import numpy as np
import pandas as pd
import pytest

import pm_multihyp as mh
from pm_multihyp.utility import Log, Mean, MeanPlusSd
from tests.helpers import ml2

X = np.linspace(0, 1, 100)
RISES = "rises away from the data"


def test_counts_months_past_the_data():
    days, turn = pd.date_range("2020-01-01", periods=120), np.arange(120)
    rate = 6 + 40 * np.exp(-(((turn - 50) / 15) ** 2)) + 5 * np.sin(turn / 5)
    fit = ml2(days, np.random.default_rng(0).poisson(rate), family="poisson", order=3)
    best = mh.best_input(fit, Mean(), ("2020-01-01", "2020-12-31"))
    assert abs(best.x - mh.best_input(fit, Mean()).x) < pd.Timedelta(hours=1)
    assert "from 2020-05" in best.notes[0]
    assert "to 2020-12-31" in best.notes[0]
    assert best.plot().axes[0].get_ylim()[1] < 100
    with pytest.raises(ValueError, match="Move bounds="):
        mh.best_input(fit, Mean(), ("2020-10-01", "2020-12-31"))


def test_a_trend_is_followed_only_a_modest_way():
    fit = ml2(X, np.random.default_rng(0).normal(1 + X, 0.1), order=2)
    modest = mh.best_input(fit, Mean(), (0, 1.3))
    assert (modest.x, modest.notes) == (1.3, [])
    for utility in (Mean(), Log()):
        with pytest.warns(UserWarning, match=RISES):
            assert mh.best_input(fit, utility, (0, 1000)).x == pytest.approx(1, abs=0.05)


def test_only_an_explorer_enters_a_wide_gap():
    x = np.append(X, X + 9)
    fit = ml2(x, np.random.default_rng(0).normal(np.sin(8 * x), 0.1), order=3)
    with pytest.warns(UserWarning, match=f"{RISES}.*from 1.* to [89]"):
        assert mh.best_input(fit, Mean()).expected_utility == pytest.approx(1, abs=0.1)
    with pytest.warns(UserWarning, match=RISES):
        assert 1.1 < mh.best_input(fit, MeanPlusSd(2)).x < 8.9


def test_a_gaussian_process_far_from_its_data(hills):
    near = mh.best_input(hills, Mean(minimize=True))
    wide = mh.best_input(hills, Mean(minimize=True), {"a": (-1000, 0.99)})
    assert wide.expected_utility >= near.expected_utility - 1e-6
    assert wide.x["a"] > -0.3
    assert "% of the bounds" in wide.notes[0]
    with pytest.raises(ValueError, match="prior alone"):
        mh.best_input(hills, Mean(), fixed={"a": 50})
