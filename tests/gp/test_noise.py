"""The priors keep ML-II from threading pure noise, and leave real signals alone."""

import numpy as np
import pytest
from scipy import stats

import pm_multihyp as mh


@pytest.mark.slow
def test_pure_noise_is_not_interpolated():
    coverages = []
    for seed, (n, inputs) in enumerate(2 * [(15, 3), (30, 5), (30, 10), (60, 8)]):
        rng = np.random.default_rng([77, seed])
        fit = mh.fit_gp(rng.uniform(size=(n, inputs)), rng.normal(size=n), method="evidence")
        band = fit.predict(rng.uniform(size=(300, inputs)), pred_noise=True)
        coverages.append(np.mean(stats.norm.cdf(band["upper"]) - stats.norm.cdf(band["lower"])))
        assert fit._surface.sigmas.item() > 0.2
        # The constant mean is not known exactly.
        assert fit.predict()["sd"].min() > 0.9 * fit._surface.sigmas.item() / np.sqrt(n)
    assert np.mean(coverages) >= 0.88


@pytest.mark.parametrize(("sigma", "error"), [(0.0, 0.005), (0.05, 0.06)])
def test_a_quiet_signal_is_kept_and_idle_inputs_add_no_optima(sigma, error):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(260, 8))
    truth = np.sin(4 * x[:, 0]) - 4 * (x[:, 1] - 0.5) ** 2
    fit = mh.fit_gp(x[:60], rng.normal(truth[:60], sigma), method="evidence")
    assert np.sqrt(np.mean((fit.predict(x[60:])["mean"] - truth[60:]) ** 2)) < error
    for utility in (mh.utility.Mean(), mh.utility.MeanPlusSd(2)):
        best = mh.best_input(fit, utility)
        assert len(best.optima) == 1
        assert best.x.iloc[:2].tolist() == pytest.approx([np.pi / 8, 0.5], abs=0.03)
