"""Draws from `fit`'s priors."""

import numpy as np
import pymc as pm
import pytest
from statsmodels.datasets import nile

import pm_multihyp as mh
from pm_multihyp.data.intake import read
from pm_multihyp.model.planning import Plan
from tests.helpers import PYTHON

YEAR, FLOW = nile.load_pandas().data.to_numpy().T
FAMILIES = {
    "gaussian": (FLOW, {}),
    "student_t": (FLOW, {}),
    "poisson": (FLOW, {"exposure": 1e6}),
    "negative_binomial": (FLOW, {}),
    "binomial": (FLOW, {"trials": 2000}),
    "bernoulli": (FLOW > 900, {}),
}


def spec_of(family, order, prior):
    y, sizes = FAMILIES[family]
    return Plan(read(YEAR, y, None, None, family, **sizes), prior, family).spec().of_order(order)


@pytest.mark.parametrize("family", FAMILIES)
def test_no_draw_overflows(family):
    """The hyperprior is pushed far into its tail, where few draws would otherwise go."""
    model = spec_of(family, 4, mh.SplinePrior()).model()
    with np.errstate(over="ignore", under="ignore"):
        draws = pm.draw(pm.do(model, {"log_scale": 6.0})["y"], 40, random_seed=0, mode=PYTHON)
    assert np.isfinite(draws).all()
    assert family in ("gaussian", "student_t") or draws.min() >= 0


@pytest.mark.parametrize(("family", "order"), [("gaussian", 1), ("gaussian", 4), ("poisson", 2)])
def test_a_tighter_prior_keeps_nine_draws_in_ten_within_its_bound(family, order):
    spec = spec_of(family, order, mh.SplinePrior(within=10))
    curve = spec.model()["y" if family == "gaussian" else "latent"]
    draws = pm.draw(curve, 400, random_seed=0, mode=PYTHON)
    furthest = np.abs(draws - spec.spline.centre).max(axis=1) / spec.spline.amplitude
    assert np.mean(furthest < 10) > 0.9
    assert np.median(furthest) > 1
