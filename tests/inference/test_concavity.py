"""`check_concavity` on densities whose answer is known."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

import pm_multihyp as mh


def normal(z):
    return -(z**2).sum() / 2


def within(condition, value):
    return pt.switch(condition, value, -np.inf)


def two_peaks(z):
    return -abs(abs(z) - 2)


# Each has the number of variables, and the log density of z, tested from -4 to 5.
CONCAVE = {
    "kinks": (3, lambda z: -abs(z).sum() - abs(z[0] - z[1] + 1)),
    "flat and linear directions": (4, lambda z: 3 * z[0] - (z[1] + z[2]) ** 2),
    "linear but for rounding": (1, lambda z: (pt.log(pt.exp(z) * 3 + pt.exp(z + 1)) - z).sum()),
    "badly scaled": (3, lambda z: normal(z * np.array([1e-8, 1, 1e8]))),
    "strongly correlated": (2, lambda z: normal(z) - 1e14 * (z[0] - 0.7 * z[1]) ** 2),
    "huge constant": (2, lambda z: 1e15 + normal(z)),
    "huge terms that cancel": (2, lambda z: 1e10 * (z.sum() / 1e6 - pt.exp(z.sum() / 1e6)) + 1e10),
    "a disc": (2, lambda z: within((z**2).sum() < 4, z[0])),
    "a corner of the box": (20, lambda z: within(z.min() > 0, -z.sum())),
}
NOT_CONCAVE = {
    "Cauchy beside a narrow normal": (2, lambda z: -pt.log1p(z[0] ** 2) + normal(1e8 * z[1])),
    "the same, turned": (2, lambda z: -pt.log1p(z.sum() ** 2) + normal(1e4 * (z[0] - z[1]))),
    "two peaks": (1, lambda z: two_peaks(z[0])),
    "two peaks and a huge constant": (1, lambda z: 1e18 + two_peaks(z[0])),
    "a kink under a strong curvature": (1, lambda z: abs(z[0] - 1) + 100 * normal(z)),
    "a jump": (1, lambda z: 0.1 * (z[0] > 1) + 10 * normal(z)),
    "a hole": (2, lambda z: within((z**2).sum() > 0.25, normal(z))),
    "two islands": (1, lambda z: within(abs(abs(z[0]) - 3) < 0.5, z[0])),
    "a narrow bump": (1, lambda z: normal(z) + 0.1 * pt.exp(normal((z - 1.234) / 0.005))),
    "a saddle": (2, lambda z: z[0] * z[1]),
    "one Cauchy in twenty": (20, lambda z: normal(30 * z[:-1]) - pt.log1p(z[-1] ** 2)),
    "one kink in twenty": (20, lambda z: normal(30 * z[:-1]) + two_peaks(z[-1])),
    "a slanted kink in twenty": (20, lambda z: normal(z) + two_peaks(z.sum())),
}


def check(size, log_density, unit=1.0, origin=0.0, between=(-4, 5), **options):
    with pm.Model():
        pm.Potential("p", log_density((pm.Flat("v", shape=size) - origin) / unit))
        return mh.check_concavity({"v": [origin + unit * end for end in between]}, **options)


@pytest.mark.parametrize("name", CONCAVE | NOT_CONCAVE)
def test_the_verdict_in_any_units_and_about_any_origin(name):
    size, log_density = (CONCAVE | NOT_CONCAVE)[name]
    unit = np.resize([1e-9, 1e7, 0.3], size)
    for units in ({}, {"unit": unit, "origin": unit * np.resize([1e6, -37], size)}):
        found = check(
            size, log_density, points=16 if name in CONCAVE else 128 if size < 20 else 48, **units
        )
        assert found.concave == (name in CONCAVE)
        assert (found.chord is None) == found.concave


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_one_point_in_any_units(unit):
    def log_density(z):
        return -pt.log1p(z[0] ** 2) + normal(z[1])

    units = np.array([1, unit])
    assert check(2, log_density, units, between=(0.9, 0.9)).concave
    found = check(2, log_density, units, between=(2, 2))
    assert not found.concave
    assert_allclose(np.diag(found.hessian) * units**2, [0.24, -1], rtol=1e-6)


def test_the_chord_can_be_checked_by_hand():
    found = check(1, lambda z: two_peaks(z[0]))
    places = np.concatenate([found.chord.start["v"], found.chord.end["v"]])
    chord = np.interp(found.point["v"], np.sort(places), two_peaks(np.sort(places)))
    assert found.chord.sag > 0
    assert_allclose(chord - two_peaks(found.point["v"]), found.chord.sag)
    assert "below its chord" in repr(found)


def test_a_hole_has_no_hessian():
    found = check(*NOT_CONCAVE["two islands"])
    assert found.chord.sag == np.inf
    assert "no Hessian" in repr(found)


def test_a_box_outside_the_support_is_refused():
    with pytest.raises(ValueError, match="not finite anywhere"):
        check(1, lambda z: within(z[0] > 9, z[0]))
