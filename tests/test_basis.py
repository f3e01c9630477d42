import numpy as np
import pytest
from numpy.testing import assert_allclose

import pm_multihyp as mh

BASES = [mh.basis.Constant(), mh.basis.Humps(), mh.basis.BSplines(7), mh.basis.BSplines(50, 0)]


@pytest.mark.parametrize("basis", BASES, ids=repr)
def test_sums_to_one_whatever_the_units(basis):
    x = np.random.default_rng(0).normal(size=40)
    assert basis(x).shape == (40, basis.size)
    assert_allclose(basis(x).sum(axis=1), 1)
    assert_allclose(basis(1e6 * x - 3), basis(x), atol=1e-9)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: mh.basis.BSplines(10**6), "size=1000000"),
        (lambda: mh.basis.BSplines(3), "from 4"),
        (lambda: mh.basis.Humps(width=0), "width=0"),
        (lambda: mh.basis.Humps()([1, 1]), "not all equal"),
        (lambda: mh.SplinePrior(basis=np.eye(3)), "function from x"),
        (lambda: mh.SplinePrior(hyperprior=False), "small basis"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("name", mh.datasets.NAMES)
def test_signals_have_their_stated_noise(name):
    signal = mh.datasets.load(name, n=4000, random_seed=1)
    assert np.std(signal.y - signal.truth) == pytest.approx(signal.sigma, rel=0.05)
    assert np.all(np.diff(signal.x) > 0)
