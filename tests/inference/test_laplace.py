import numpy as np
import pymc as pm
import pytest

from pm_multihyp.inference.density import Density
from pm_multihyp.inference.laplace import Normal
from pm_multihyp.inference.program import Program


def approximate(log_density):
    with pm.Model() as model:
        pm.Potential("shape", log_density(pm.Flat("v", shape=2)).sum())
    density = Density(Program(model), {}, {"v": np.zeros(2)})
    normal = Normal.at_mode(density, [True, True])
    return normal, normal.pareto_k(density, np.random.default_rng(0).normal(size=(2000, 2)))


def test_a_nearly_normal_density_is_trusted():
    normal, pareto_k = approximate(lambda v: -2 * v**2 - 1e-3 * v**4)
    assert normal.log_integral == pytest.approx(np.log(2 * np.pi / 4), abs=1e-4)
    assert pareto_k < 0.5


def test_a_narrow_peak_on_a_wide_base_is_not():
    assert approximate(lambda v: pm.math.logaddexp(-50 * v**2, -(v**2) / 2))[1] > 0.7
