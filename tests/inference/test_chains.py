"""The loop that runs chains until they have converged."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

from pm_multihyp.inference import nuts
from pm_multihyp.inference.chains import sample_until_converged
from pm_multihyp.inference.density import Density
from pm_multihyp.inference.sampling import Sampling, Settings
from pm_multihyp.inference.search import Guide, find_modes


@pytest.fixture(scope="module")
def mode():
    with pm.Model() as model:
        pm.Normal("v", 3, 2)
    density = Density.of(model, {})
    return find_modes(density, [density.start], Guide())[0]


@pytest.fixture
def runs(monkeypatch):
    """Record the settings, starts and draws of each run. Those listed in ``spoiled`` diverge."""

    def recording(density, normal, starts, settings, *rest, sample=nuts.sample):
        flats, statistics = sample(density, normal, starts, settings, *rest)
        if len(recording.calls) in recording.spoiled:
            statistics["diverging"][:, 0:-1:10] = True
        recording.calls.append((settings, starts, flats))
        return flats, statistics

    recording.calls, recording.spoiled = [], ()
    monkeypatch.setattr(nuts, "sample", recording)
    return recording


def sample(mode, asked, first_draws, derive=None):
    usual, rng = Settings(first_draws, 100, 0.8), np.random.default_rng(0)
    return sample_until_converged(mode, asked, usual, rng, lambda **_: None, derive).estimate


def test_short_chains_run_on_from_where_they_stopped(mode, runs):
    estimate = sample(mode, Sampling(), 150)
    lengths = [settings.draws for settings, _, _ in runs.calls]
    assert not estimate.faults
    assert len(lengths) > 1
    assert lengths == [150, 150, 300, 600, 1200][: len(lengths)]
    for (_, _, before), (_, starts, _) in zip(runs.calls, runs.calls[1:], strict=False):
        assert np.array_equal(starts, before[:, -1])
    draws = estimate.samples["v"]
    assert draws.shape == (4, 150)
    assert np.isin(draws, runs.calls[0][2]).mean() == pytest.approx(150 / sum(lengths), abs=0.02)
    assert stats.kstest((draws.ravel() - 3) / 2, "norm").pvalue > 0.001


@pytest.mark.parametrize(("asked", "accept"), [(None, 1 - 0.2 / 3), (0.85, 0.85)])
def test_divergences_restart_the_chains_with_shorter_steps(mode, runs, asked, accept):
    runs.spoiled = (0,)
    estimate = sample(mode, Sampling(target_accept=asked), 600)
    assert not estimate.faults
    assert runs.calls[1][0].target_accept == pytest.approx(accept)
    assert not np.isin(estimate.samples["v"], runs.calls[0][2]).any()


def test_given_draws_are_all_that_is_run(mode, runs):
    estimate = sample(mode, Sampling(draws=20), 600)
    assert len(runs.calls) == 1
    assert "ESS" in estimate.verdict


def test_chains_that_never_agree_stop_and_say_so(mode, runs):
    def by_chain(samples):
        return (samples["v"] + np.arange(4)[:, None])[..., None]

    estimate = sample(mode, Sampling(), 50, by_chain)
    assert sum(settings.draws for settings, _, _ in runs.calls) == 16 * 50
    assert "R-hat" in estimate.verdict
