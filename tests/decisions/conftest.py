import numpy as np
import pytest

import pm_multihyp as mh


@pytest.fixture(scope="package")
def hills():
    """A positive surface of two inputs with several peaks."""
    rng = np.random.default_rng(0)
    a, b = rng.uniform(size=(2, 120))
    y = rng.normal(5 + np.sin(10 * a) * np.cos(8 * b) + 0.3 * a - 0.2 * b, 0.05)
    return mh.fit_gp({"a": a, "b": 100 * b}, y, method="evidence")
