import numpy as np
import pytest
from pytensor.compile import Mode

import pm_multihyp as mh

PYTHON = Mode("py", "fast_compile")
# A hyperparameter that one point pins, as at the spike's tip, is beyond any importance sampling.
PINNED_HYPERPARAMETER = pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")


def ml2(*data, **options):
    return mh.fit(*data, **{"method": "evidence", "progressbar": False, **options})


def assert_same_band(found, expected, tolerance=0.01):
    """Means and sds agree to within a share of the posterior sd."""
    sd = np.asarray(expected["sd"])
    for column in ("mean", "sd"):
        gap = (np.asarray(found[column]) - np.asarray(expected[column])) / sd
        assert np.abs(gap).max() < tolerance


def noisy_wave(seed, n=60):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.choice(1000, n, replace=False))
    return x, np.sin(x / 120) + 2 * np.exp(-(((x - 600) / 25) ** 2)) + rng.normal(0, 0.2, n)
