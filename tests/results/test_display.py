import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import signal

import pm_multihyp as mh
from tests.helpers import ml2


def test_names_stay_text(spike):
    x, y = r"<b>cost $\bad$", "_<i>$x^$"
    fit = ml2(x, y, data=pd.DataFrame({x: spike.x, y: spike.y}))
    comparison = mh.compare({"<b>$^$": fit})
    for shown in (fit, comparison):
        assert "<b>" not in shown._repr_html_()
        assert "&lt;b&gt;" in shown._repr_html_()
        shown.plot().canvas.draw()
    assert fit.plot().axes[-1].get_xlabel() == r"<b>cost \$\bad\$"


def test_plot_panels_and_given_axes(any_fit):
    assert [ax.get_ylabel()[:5] for ax in any_fit.plot().axes] == ["y", "log α", "basis"]
    figure, ax = plt.subplots()
    assert any_fit.plot(ax=ax) is figure
    x, mean = ax.lines[-1].get_data()
    np.testing.assert_allclose(mean, any_fit.predict(np.asarray(x))["mean"], atol=1e-6)


def test_teaching_plots(fits):
    curve = mh.plots.prior_draws(np.repeat([8, 0], 100), order=1, random_seed=0).axes[0].lines[0]
    steps = np.diff(curve.get_ydata())
    assert steps[100:].std() > 20 * steps[:99].std()
    ax = mh.plots.point_over_posterior(fits["evidence"], fits["nuts"]).axes[0]
    assert np.all(ax.lines[-1].get_ydata() == fits["evidence"].idata["posterior"]["u"][0, 0])


@pytest.mark.parametrize("seed", range(3))
def test_summary_flags_noise_that_breaks_the_model(seed):
    rng, x = np.random.default_rng(seed), np.linspace(0, 1, 500)
    noises = {
        "": rng.normal(size=500),
        "autocorrelated": signal.lfilter([1], [1, -0.6], rng.normal(size=500)),
        "heavy-tailed": rng.standard_t(2.5, 500),
    }
    for word, noise in noises.items():
        flags = ml2(x, np.sin(8 * x) + 0.2 * noise, noise="constant").summary().notes[2:]
        assert any(word in flag for flag in flags) == bool(word)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("x", "curve"),
    [
        (np.repeat(np.arange(40.0), 5), lambda x: np.sin(x / 6)),
        (np.geomspace(1e-6, 1e6, 200), lambda x: np.sin(x / 2e5)),
        (np.geomspace(1e-6, 1e6, 200), lambda x: np.sin(np.log10(x))),
    ],
)
def test_clean_data_at_awkward_x_are_fitted_and_not_flagged(x, curve, seed):
    fit = ml2(x, np.random.default_rng(seed).normal(curve(x), 0.05))
    assert np.std(fit.predict()["mean"] - curve(x)) < 0.025
    assert "autocorrelated" not in repr(fit)
