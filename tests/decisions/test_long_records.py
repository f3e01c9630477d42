"""Searches on records with far more detail than an even grid can see."""

import numpy as np
import pytest

import pm_multihyp as mh
from pm_multihyp.utility import Mean, Target
from tests.helpers import ml2

GAP = 0.6031, 0.6065


@pytest.fixture(scope="module")
def cycles():
    x = np.linspace(0, 1, 4000)
    x = x[(x < GAP[0]) | (x > GAP[1])]
    y = np.random.default_rng(0).normal(np.sin(2 * np.pi * 250 * x), 0.1)
    return ml2(x, y, order=3, sigma=0.1)


@pytest.mark.parametrize("utility", [Mean(), Target(0.5)])
def test_the_best_of_hundreds_of_peaks(cycles, utility):
    dense = utility.expected(cycles, np.linspace(0, 1, 300_001))
    assert mh.best_input(cycles, utility).expected_utility >= dense.max() - 1e-9


def test_the_next_experiment_finds_a_narrow_gap(cycles):
    chosen, surface = mh.next_inputs(cycles, (0, 1), n=2), cycles._surface
    assert GAP[0] < chosen["x"][0] < GAP[1]
    rivals = np.append(chosen["x"][0], np.linspace(*GAP, 9))[:, None]
    covariance, variance = surface.covariance(np.linspace(0, 1, 20_001)[:, None], rivals)
    measured = surface.curve(rivals).sd ** 2 + 0.1**2
    information = -np.log1p(-(covariance**2) / np.outer(variance, measured)).mean(axis=0) / 2
    assert chosen["information"][0] == pytest.approx(information[0], rel=0.1)
    assert information[0] > 0.9 * information.max()
