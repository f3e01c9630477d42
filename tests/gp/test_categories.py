import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pm_multihyp as mh
from pm_multihyp.gp.inputs import read_table
from pm_multihyp.utility import Mean
from tests.helpers import assert_same_band

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "heat": RNG.uniform(size=70),
        "oven": RNG.choice(["gas", "$wood$", "<b>"], 70),
        "fan": RNG.uniform(size=70) < 0.5,
        "shelf": pd.Categorical(RNG.choice([10, 20, 30], 70), [30, 20, 10, 40]),
    }
)
EFFECT = (TABLE["oven"] == "$wood$") + 0.5 * TABLE["fan"] + 1.0 * (TABLE["shelf"] == 20)
Y = RNG.normal(np.sin(3 * TABLE["heat"]) + EFFECT, 0.05)


@pytest.fixture(scope="module")
def fit():
    return mh.fit_gp(TABLE, Y, method="evidence")


def test_the_fit_does_not_depend_on_coding_or_order(fit):
    recoded = TABLE.assign(
        oven=TABLE["oven"].map({"gas": 7, "$wood$": 1000, "<b>": -1}).astype("category"),
        fan=np.where(TABLE["fan"], "a", "b"),
        shelf=TABLE["shelf"].map({10: "z", 20: "a", 30: "m", 40: "unused"}),
    )
    other = mh.fit_gp(recoded[::-1], Y[::-1], method="evidence")
    assert_same_band(other.predict(recoded), fit.predict(TABLE))
    assert other.log_evidence == pytest.approx(fit.log_evidence, abs=1e-3)


def test_predict_takes_and_returns_labels(fit):
    pd.testing.assert_frame_equal(fit.predict().iloc[:, :4], TABLE)
    assert_same_band(fit.predict(TABLE.iloc[0].tolist()), fit.predict()[:1])
    with pytest.raises(ValueError, match=r"'oven' has no level 'coal'.*'gas'"):
        fit.predict(TABLE.assign(oven="coal"))
    with pytest.raises(ValueError, match="'shelf' has no level 40"):
        mh.best_input(fit, Mean(), fixed={"shelf": 40})


def test_proposals_are_real_levels_in_the_users_types(fit):
    best = mh.best_input(fit, Mean())
    assert best.x.tolist() == [pytest.approx(np.pi / 6, abs=0.05), "$wood$", True, 20]
    assert best.x["fan"] is True
    assert fit.predict(best.x)["mean"].item() == pytest.approx(best.expected_utility)
    chosen = mh.next_inputs(fit, {"oven": ["gas"]}, 4, bounds={"shelf": [10, 30]}, fixed={"fan": 0})
    assert set(chosen["shelf"]) <= {10, 30}
    assert not chosen["fan"].any()
    for table in (best.optima, chosen):
        assert table.dtypes[:4].equals(TABLE.dtypes)
    figure = best.plot()
    figure.canvas.draw()
    assert r"\$wood\$" in [label.get_text() for label in figure.axes[5].get_xticklabels()]
    assert "<b>" not in mh.best_input(fit, Mean(), fixed={"oven": "<b>"})._repr_html_()


def test_bounds_fixed_and_costs_take_labels(fit):
    bounds = {"oven": ["gas", "<b>"], "shelf": [20]}
    best = mh.best_input(fit, Mean(cost=lambda x: x["fan"] + (x["oven"] == "gas")), bounds)
    assert best.x.tolist()[1:] == ["<b>", False, 20]
    in_order = [(0, 1), ["gas"], [False, True], [10, 20, 30]]
    assert mh.best_input(fit, Mean(), in_order).x.tolist()[1:] == ["gas", True, 20]
    price = {"gas": 0, "$wood$": 5, "<b>": np.inf}
    best = mh.best_input(fit, Mean(cost=lambda x: price[x["oven"]]), fixed={"heat": 0.5})
    assert best.x.tolist()[1:] == ["gas", True, 20]
    with pytest.raises(ValueError, match="allows no level of 'oven'"):
        mh.best_input(fit, Mean(), {"oven": []})


def test_only_numbers_have_slopes(fit):
    ahead, behind = (
        Mean().expected(fit, TABLE[:3].assign(heat=0.2 + step)) for step in (1e-4, -1e-4)
    )
    gradient = Mean().gradient(fit, TABLE[:3].assign(heat=0.2))
    assert_allclose(gradient[:, 0], (ahead - behind) / 2e-4, rtol=1e-4)
    assert not gradient[:, 1:].any()


@pytest.mark.parametrize(
    ("column", "levels"),
    [
        (["1", "2.5", "1", "3e2", "2.5", None], 0),
        ([True, False, None, True, False, True], 2),
        (["a", "b", "1", "a", "b", None], 3),
        (["0-9", "10-19", "0-9", "20+", "10-19", "20+"], 3),
        (pd.Categorical(["1", "2", "n/a", "1", "2", "3"]), 4),
    ],
)
def test_what_counts_as_a_category(column, levels):
    space, *_ = read_table({"a": column}, np.arange(6.0), None)
    assert len(space.levels.get(0, [])) == levels


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (["1", "2", "n/a", "1", "2", "n/a"], "'n/a' at row 2, which is not a number"),
        ([1.0, 2.0, "1,5", 1.0, 2.0, 1.0], "'1,5' at row 2"),
        (3 * ["1,5", "2,5"], "'1,5' at row 0"),
        (3 * ["2020-01-01", "2020-02-01"], "parse_dates"),
        ([f"{weight} kg" for weight in range(6)], "most rows share theirs with no other"),
    ],
)
def test_spoiled_numbers_do_not_become_categories(column, message):
    with pytest.raises(ValueError, match=message):
        read_table({"a": column}, np.arange(6.0), None)
