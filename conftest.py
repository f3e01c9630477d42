"""What the tests and the docstrings' examples share."""

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest

import pm_multihyp as mh


@pytest.fixture(autouse=True)
def _usual_imports(doctest_namespace):
    doctest_namespace.update(np=np, pm=pm, mh=mh)
    plt.switch_backend("Agg")
    yield
    plt.close("all")
