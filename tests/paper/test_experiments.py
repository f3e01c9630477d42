import numpy as np
import pytest
from scipy import special, stats

import pm_multihyp as mh


def test_table_1_has_the_papers_pattern():
    table = mh.paper.table_1(6, ["evidence"], n_jobs=1, progressbar=False)
    old, new = table.loc["traditional"], table.loc["adaptive"]
    assert (new["log evidence"] > old["log evidence"] + 10).all()
    assert (new["γ"] / old["γ"]).between(0.3, 0.65).all()
    assert (new["RMS error"] < 0.85 * old["RMS error"]).all()


def test_figures(spike):
    fits = mh.paper.fit_models(spike, ["evidence"])
    assert len(mh.paper.plot_fits(fits, spike.truth, "traditional").axes) == 4
    saving = mh.paper.data_saving(2, ["evidence"], (1, 3, 10), n_jobs=1, progressbar=False)
    assert saving.factors.between(1.3, 5).all()
    assert [len(ax.lines) for ax in saving.plot().axes] == [2, 2]


def test_the_bayes_factor_agrees_with_dense_quadrature():
    """At order 1 with one α, the curve is Brownian motion."""
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 15)
    sets = [(x, rng.normal(np.sin(5 * x), 0.3)), (x[::2], rng.normal(np.sin(6 * x[::2]), 0.3))]
    found = mh.compare_shapes(sets, sigma=0.3, order=1).loc["traditional"]
    x, y = np.hstack(sets[0][:1] + sets[1][:1]), np.hstack(sets[0][1:] + sets[1][1:])
    group, u = np.repeat([0, 1], [15, 8]), np.linspace(-8, 20, 141)
    for name, mask in (("same", 1), ("different", group[:, None] == group)):
        covariances = [
            y.var() * mask * (1 + np.exp(4 - level) * np.minimum.outer(x, x)) for level in u
        ]
        terms = [
            stats.multivariate_normal.logpdf(y - y.mean(), cov=c + 0.09 * np.eye(23))
            for c in covariances
        ]
        expected = special.logsumexp(terms + stats.norm.logpdf(u, 0, 5)) + np.log(0.2)
        assert found[f"log_evidence_{name}"] == pytest.approx(expected, abs=0.05)


def test_the_traditional_model_leans_towards_one_shape():
    first, second = (mh.datasets.load("spike", random_seed=seed) for seed in (3, 4))
    table = mh.compare_shapes(
        {"a": (first.x, first.y), "b": (second.x, second.y + 0.6 * second.truth)}
    )
    assert table["log_bayes_factor"]["adaptive"] > table["log_bayes_factor"]["traditional"] + 5
    assert table["standard_error"].max() < 0.3
    with pytest.raises(ValueError, match="two or more"):
        mh.compare_shapes([(first.x, first.y)])


@pytest.mark.parametrize("sigma", [None, (0.05, 0.5)])
def test_unequal_noise_is_not_a_second_shape(sigma):
    rng, fine, coarse = np.random.default_rng(0), np.linspace(0, 1, 400), np.linspace(0, 1, 20)
    precise, rough = rng.normal(np.sin(6 * fine), 0.05), rng.normal(np.sin(6 * coarse), 0.5)
    for shift, sign in ((0, -1), (1.5, 1)):
        table = mh.compare_shapes([(fine, precise), (coarse, rough + shift)], sigma=sigma)
        assert (sign * table["log_bayes_factor"] > 2).all()


@pytest.mark.parametrize("seed", range(3))
def test_only_real_optima_are_listed(seed):
    found = mh.paper.optima(mh.datasets.load("spike", random_seed=seed), starts=16).summary()
    assert found["converged"].all()
    assert found["objective"].min() > -1100
