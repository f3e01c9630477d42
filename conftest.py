"""Names that the docstrings' examples take as imported."""

import numpy as np
import pymc as pm
import pytest

import pm_multihyp as mh


@pytest.fixture(autouse=True)
def _usual_imports(doctest_namespace):
    doctest_namespace.update(np=np, pm=pm, mh=mh)
