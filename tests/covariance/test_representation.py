"""The paper's desiderata 1 to 5, as seeded property tests."""

import mpmath
import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import pm_multihyp as mh
from pm_multihyp.covariance import directions, from_symmetric, to_symmetric
from pm_multihyp.covariance.representation import symmetric_basis
from tests.helpers import PYTHON

SIZES = [1, 2, 3, 5, 10]


def turned(eigenvalues, rng):
    axes = np.linalg.qr(rng.normal(size=(len(eigenvalues),) * 2))[0]
    return axes * eigenvalues @ axes.T


def test_at_zero_the_integral_and_the_mean_differ_by_the_spheres_area():
    assert_allclose(from_symmetric(np.zeros((2, 2))), np.eye(2) / np.pi, atol=1e-12)
    assert_allclose(from_symmetric(np.zeros((2, 2)), directions(2, 8)), 2 * np.eye(2), atol=1e-12)


@pytest.mark.parametrize("k", SIZES[1:])
@pytest.mark.parametrize("gap", [-600, -7, 0, 0.5, 40, 600])
def test_against_the_hypergeometric_form(k, gap):
    """With m equal eigenvalues apart from the rest, the squares along them are beta distributed."""
    m, area = k // 2, 2 * np.pi ** (k / 2) / special.gamma(k / 2)
    expected = [
        area / k * float(mpmath.hyp1f1(m / 2 + i, k / 2 + 1, gap) * mpmath.exp(-max(gap, 0)))
        for i in (1, 0)
    ]
    found = from_symmetric(np.diag([gap] * m + [0.0] * (k - m)) - max(gap, 0) * np.eye(k))
    assert_allclose(1 / np.diag(found)[[0, -1]], expected, rtol=1e-9)


@pytest.mark.parametrize(("k", "kind"), [(2, "systematic"), (3, "random"), (4, "random")])
def test_the_sum_tends_to_the_integral(k, kind):
    symmetric = turned(np.arange(k) - 1.0, np.random.default_rng(k))
    area = 2 * np.pi ** (k / 2) / special.gamma(k / 2)
    mean = from_symmetric(symmetric, directions(k, 200_000, kind))
    assert_allclose(mean / area, from_symmetric(symmetric), atol=0.02 * mean.max() / area)


@pytest.mark.parametrize("k", SIZES)
def test_valid_onto_one_to_one_and_symmetric(k):
    rng = np.random.default_rng(k)
    for condition in (1, 3, 30, 1e3):
        for variances in (
            np.geomspace(1, condition, k),
            np.where(np.arange(k) < k // 2, 1, condition),
            np.append(np.ones(k - 1), condition),
        ):
            covariance = turned(variances * 10.0 ** rng.uniform(-6, 6), rng)
            symmetric = to_symmetric(covariance)
            assert_allclose(
                from_symmetric(symmetric), covariance, atol=1e-8 * np.abs(covariance).max()
            )
        symmetric = turned(rng.uniform(-condition / 2, 0, k), rng) + condition / 2 / (
            k + 1
        ) * np.eye(k)
        covariance = from_symmetric(symmetric)
        rotation = stats.ortho_group.rvs(k, random_state=rng) if k > 1 else np.eye(1)
        assert np.linalg.eigvalsh(covariance)[0] > 0
        assert_allclose(to_symmetric(covariance), symmetric, atol=1e-6)
        assert_allclose(
            from_symmetric(rotation @ symmetric @ rotation.T),
            rotation @ covariance @ rotation.T,
            atol=1e-9 * covariance.max(),
        )


@pytest.mark.parametrize("units", [None, directions(3, 30)])
@pytest.mark.parametrize("eigenvalues", [[0, 0, 0], [1, 1, -2], [0.3, -1, 4]])
def test_gradients_are_right_and_of_full_rank(eigenvalues, units):
    rng, basis, entries = np.random.default_rng(0), symmetric_basis(3), pt.dvector()
    at, cotangent = turned(np.array(eigenvalues, float), rng), pt.dmatrix()
    covariance = from_symmetric(at + pt.tensordot(entries, basis, 1), units)
    pull = pytensor.function(
        [entries, cotangent], pt.grad((covariance * cotangent).sum(), entries), mode=PYTHON
    )
    slopes = (
        from_symmetric(at + 1e-5 * basis, units) - from_symmetric(at - 1e-5 * basis, units)
    ) / 2e-5
    jacobian = np.array([pull(np.zeros(6), one) for one in basis])
    assert_allclose(jacobian, np.einsum("aij,bij->ab", basis, slopes), atol=1e-7)
    assert np.linalg.matrix_rank(jacobian) == 6


@pytest.mark.parametrize("count", [3, 8])
def test_a_finite_sum_caps_the_condition_number(count):
    units, angle = directions(2, count), np.pi / (2 * count)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    cap = np.tan(angle) ** -2
    extreme = from_symmetric(
        rotation @ np.diag([0, -3000.0]) @ rotation.T + 3000 * np.sin(angle) ** 2 * np.eye(2), units
    )
    assert np.linalg.cond(extreme) == pytest.approx(cap)
    within, beyond = (rotation @ np.diag([1, share * cap]) @ rotation.T for share in (0.95, 1.05))
    assert_allclose(from_symmetric(to_symmetric(within, units), units), within, atol=1e-8)
    with pytest.raises(ValueError, match="cannot reach"):
        to_symmetric(beyond, units)


def test_systematic_directions_treat_the_indices_alike():
    units, order = directions(4, 40), [2, 0, 3, 1]
    symmetric = turned(np.arange(4.0), np.random.default_rng(0))
    assert_allclose(
        from_symmetric(symmetric[order][:, order], units),
        from_symmetric(symmetric, units)[order][:, order],
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: from_symmetric([[0, 1], [0, 0]]), "symmetric"),
        (lambda: from_symmetric(np.eye(11)), "10 wide at most"),
        (lambda: to_symmetric(np.ones((2, 2)) - np.eye(2)), "positive definite"),
        (lambda: from_symmetric(np.eye(2), np.ones((4, 2))), "unit vectors"),
        (lambda: mh.covariance.fit(range(5), {"a": range(5), "b": range(5)}), "others determine"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.filterwarnings("ignore::pm_multihyp.ConvergenceWarning")
@pytest.mark.slow
def test_a_correlation_that_changes_sign():
    x, z = np.linspace(0, 1, 200), np.random.default_rng(2).normal(size=(2, 200))
    rho = 0.8 * np.cos(np.pi * x)
    y = np.stack([1e3 * z[0] + 5, rho * z[0] + np.sqrt(1 - rho**2) * z[1]], axis=1)
    y[50, 0] = np.nan
    fit = mh.covariance.fit(
        x, y, basis_size=4, draws=100, chains=1, random_seed=0, progressbar=False
    )
    band = fit.predict(correlation=True)
    assert np.mean((band["lower"] < rho) & (rho < band["upper"])) > 0.85
    assert band["upper"][180] < 0 < band["lower"][20]
    assert_allclose(fit.predict(0.5)["mean"][[0, 2]], [1e6, 1], rtol=0.3)
    assert len(fit.plot().axes) == 1


@pytest.mark.slow
def test_neither_a_strong_correlation_nor_a_quiet_end_is_biased():
    x, z = np.linspace(0, 1, 400), np.random.default_rng(0).normal(size=(2, 400))
    rho, sd = np.tanh(5 * x), 10 ** (2 * x - 2)
    y = 5 + sd * np.stack([z[0], rho * z[0] + np.sqrt(1 - rho**2) * z[1]])
    fit = mh.covariance.fit(
        x, y.T, method="evidence", basis_size=5, random_seed=0, progressbar=False
    )
    found = fit.predict([0.05, 0.5, 1], correlation=True)["mean"]
    assert_allclose(np.arctanh(found), [0.25, 2.5, 5], atol=0.3)
    assert_allclose(fit.predict(0.05)["mean"][[0, 2]], 10**-3.8, rtol=0.5)
