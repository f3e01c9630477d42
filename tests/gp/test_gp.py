import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel

import pm_multihyp as mh
from tests.helpers import assert_same_band

RNG = np.random.default_rng(0)
X = RNG.uniform(size=(80, 8))
Y = RNG.normal(np.sin(5 * X[:, 2]) + 4 * (X[:, 6] - 0.5) ** 2, 0.1)


@pytest.fixture(scope="module")
def fit():
    return mh.fit_gp(X, Y, method="evidence")


def test_two_relevant_inputs_among_eight(fit):
    relevance = fit.relevance["relevance"].sort_values()
    assert set(relevance.index[-2:]) == {"x2", "x6"}
    assert relevance.iloc[-2] > 5 * relevance.iloc[-3]
    assert len(fit.plot().axes[0].patches) == 8


def log_posterior(logs):
    """The documented model, from scikit-learn's evidence and SciPy's densities."""
    relevance, (amplitude, sigma) = np.exp(logs[:8]), np.exp(logs[8:])
    kernel = ConstantKernel(amplitude**2) * RBF(1 / relevance) + ConstantKernel(1)
    theirs = GaussianProcessRegressor(kernel, alpha=sigma**2 + 1e-8, optimizer=None)
    evidence = theirs.fit(stats.zscore(X), stats.zscore(Y)).log_marginal_likelihood_value_
    prior = stats.norm.logpdf(logs[:8], -2.5 - np.log(8), 1.75).sum() + stats.norm.logpdf(logs[8])
    return evidence + prior + stats.loggamma.logpdf(logs[9], 2, -np.log(2))


def test_ml2_is_at_the_mode_of_the_documented_posterior(fit):
    posterior = fit.idata["posterior"]
    logs = np.hstack([np.ravel(posterior[f"log_{n}"]) for n in ("relevance", "amplitude", "sigma")])
    for step in 0.01 * np.vstack([np.eye(10), -np.eye(10)]):
        assert log_posterior(logs + step) < log_posterior(logs)


def test_against_scikit_learn(fit):
    surface, new = fit._surface, RNG.uniform(-0.5, 1.5, (20, 8))
    same = ConstantKernel(surface.amplitudes[0] ** 2) * RBF(1 / surface.rates[0])
    theirs = GaussianProcessRegressor(
        same + ConstantKernel(Y.var()), alpha=surface.sigmas[0] ** 2, optimizer=None
    ).fit(X, Y - Y.mean())
    mean, covariance = theirs.predict(new, return_cov=True)
    assert_same_band(
        fit.predict(new), {"mean": mean + Y.mean(), "sd": np.sqrt(np.diag(covariance))}, 1e-6
    )
    points = surface.space.read(new)
    assert_allclose(surface.covariance(points, points[:3])[0], covariance[:, :3], atol=1e-9)
    assert fit.log_evidence == pytest.approx(theirs.log_marginal_likelihood_value_)


def test_names_units_and_missing_rows(fit):
    table = pd.DataFrame(X * 1e6 + 1e9, columns=list("abcdefgh")).assign(y=Y)
    table.loc[80] = [np.nan, *range(8)]
    named = mh.fit_gp(list("abcdefgh"), "y", data=table, method="evidence")
    assert_same_band(named.predict(table.iloc[:80, ::-1]), fit.predict())
    with pytest.raises(ValueError, match=r"lacks the inputs \['a'\]"):
        named.predict(table.drop(columns="a"))
    with pytest.raises(ValueError, match="'b' does not vary"):
        mh.fit_gp(["a", "b"], "y", data=table.assign(b=1))


@pytest.mark.filterwarnings("ignore::pm_multihyp.ConvergenceWarning")
@pytest.mark.slow
def test_nuts_widens_the_band():
    x, y = X[:25, [2, 6]], Y[:25]
    full = mh.fit_gp(x, y, draws=200, chains=1, random_seed=0, progressbar=False)
    plug_in = mh.fit_gp(x, y, method="evidence").predict(X[25:, [2, 6]])
    assert 1 < (full.predict(X[25:, [2, 6]])["sd"] / plug_in["sd"]).mean() < 1.8
    assert (full.relevance["lower"] < full.relevance["upper"]).all()
    gradient = mh.utility.Exponential(2).gradient(full, [0.3, 0.6])
    utility = mh.utility.Exponential(2)
    near = utility.expected(full, np.add([0.3, 0.6], 1e-5 * np.vstack([np.eye(2), -np.eye(2)])))
    assert_allclose(gradient[0], (near[:2] - near[2:]) / 2e-5, rtol=1e-4)


def test_inputs_may_be_named_like_results_or_by_numbers():
    table = pd.DataFrame(X[:, [2, 6, 0]], columns=["mean", "expected_utility", 0])
    gp = mh.fit_gp(table, Y, method="evidence")
    best = mh.best_input(gp, mh.utility.Mean(), fixed=pd.Series({0: 0.5}))
    assert best.x.index.tolist() == ["mean", "expected_utility", "0"]
    assert best.expected_utility == pytest.approx(gp.predict(best.x).iloc[0, -4])
    with pytest.raises(ValueError, match="different indexes"):
        gp.predict({**table, 0: table[0][::-1]})


@pytest.mark.parametrize("table", [pl.DataFrame, pa.table])
def test_arrow_tables_are_read_by_name(fit, table):
    columns = {f"x{j}": X[:5, j] for j in reversed(range(8))}
    assert_same_band(fit.predict(table(columns)), fit.predict(X[:5]), 1e-9)
