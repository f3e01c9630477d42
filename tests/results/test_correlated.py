"""Answers about new data under correlated noise and outliers, against dense algebra."""

import arviz_stats as azs
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import pm_multihyp as mh
from tests.helpers import PYTHON, ml2

X = np.sort(np.random.default_rng(0).uniform(size=250))
APART = np.abs(X - X[:, None])
Y = np.random.default_rng(1).multivariate_normal(
    np.sin(5 * X), 0.09 * np.exp(-APART / 0.015) + 0.01 * np.eye(250)
)
NEW = np.array([0.2, 0.205, X[100], 0.7])


@pytest.fixture(scope="module")
def fit():
    return ml2(X, Y, order=2, noise=mh.Noise(correlated=True, varying=False, outliers=False))


@pytest.fixture(scope="module")
def dense(fit):
    """The covariances of the curve and of the correlated noise at X and NEW, and the rest."""
    spec, point, values = (
        fit._record.spec,
        fit._record.posterior.typical,
        fit.summary().table["value"],
    )
    x, nodes = np.append(X, NEW) - X[0], spec.spline.nodes
    fine = np.linspace(0, nodes[-1], 20_001)
    middles = (fine[1:] + fine[:-1]) / 2
    alpha = np.exp(spec.log_alpha(point)[np.searchsorted(nodes, middles)])
    lever = np.maximum(x[:, None] - middles, 0)
    curve = lever * fine[1] / alpha @ lever.T + (1e3 * Y.std()) ** 2 * (
        1 + np.outer(x, x) / nodes[-1] ** 2
    )
    shared = values["correlated_sigma"] ** 2 * np.exp(
        -np.abs(x - x[:, None]) / values["correlation_length"]
    )
    return curve, shared, values["sigma"] ** 2 - values["correlated_sigma"] ** 2


def conditional(prior, dense):
    """Return the mean and covariance at NEW of a part whose prior covariance this is."""
    curve, shared, independent = dense
    gain = np.linalg.solve(
        (curve + shared)[:250, :250] + independent * np.eye(250), prior[:250, 250:]
    ).T
    return Y.mean() + gain @ (Y - Y.mean()), prior[250:, 250:] - gain @ prior[:250, 250:]


@pytest.mark.parametrize("given_neighbours", [False, True])
def test_new_data(fit, dense, given_neighbours):
    curve, shared, independent = dense
    mean, covariance = conditional(curve + shared * given_neighbours, dense)
    covariance += shared[250:, 250:] * (not given_neighbours) + independent * np.eye(4)
    options, sd = (
        {"pred_noise": True, "given_neighbours": given_neighbours},
        np.sqrt(covariance.diagonal()),
    )
    band = fit.predict(NEW, **options)
    assert_allclose(band["mean"], mean, atol=1e-3)
    assert_allclose(band["sd"], sd, rtol=1e-3)
    standard = (fit.draw(NEW, draws=3000, random_seed=0, **options) - mean) / sd
    assert_allclose(standard.T @ standard / 3000, covariance / np.outer(sd, sd), atol=0.09)


def test_effective_parameters_count_the_curve_alone(fit, dense):
    curve, shared, independent = (own[:250, :250] if np.ndim(own) else own for own in dense)
    hat = np.linalg.solve(curve + shared + independent * np.eye(250), curve)
    assert fit.effective_parameters == pytest.approx(np.trace(hat), abs=0.01)


def test_a_new_measurement_shares_its_neighbours_noise(fit, dense):
    curve, shared, independent = dense
    marginal = (curve + shared)[:250, :250] + independent * np.eye(250)
    gain = np.linalg.solve(marginal, curve[:250, 250:])
    expected = curve[250:, 250:] - (curve + shared)[250:, :250] @ gain
    points = NEW[:, None] - X[0]
    found, variance = fit._surface.covariance(points, points, None, (True, False))
    assert_allclose(found, expected, atol=2e-5)
    assert_allclose(variance, conditional(curve + shared, dense)[1].diagonal(), rtol=1e-3)
    assert mh.next_inputs(fit, (0.4, 0.6), n=6)["x"].nunique() == 6


def test_its_model_is_the_one_that_was_fitted(fit):
    model, point = fit.model, fit._record.posterior.typical
    values = {model[name]: at for name, at in point.items()}
    found = pm.logp(model["y"], Y).eval(values, mode=PYTHON, on_unused_input="ignore")
    assert found == pytest.approx(fit.log_evidence)
    trace = mh.recover_curve(fit.idata.copy(), "y", model=model, random_seed=0)
    curve, band = trace["posterior"]["y_curve"][0] + Y.mean(), fit.predict()
    assert_allclose(curve.std("draw"), band["sd"], rtol=0.15)


def test_cross_validation_scores_given_the_neighbours(fit):
    white = ml2(X, Y, order=3, noise="constant", prior=mh.SplinePrior(shortest=0.3))
    scores = mh.compare({"a": fit, "b": white}, cv=5, progressbar=False)
    assert np.diff(scores.table.loc["cross-validated log density"]) < -0.2
    assert any("correlation" in note for note in scores.notes)


# Of 250 estimates of Pareto k, one may pass 0.7 by chance. Their bulk is checked below.
@pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")
@pytest.mark.parametrize("method", ["evidence", "laplace"])
@pytest.mark.slow
def test_leave_one_out_and_replicates(method):
    y = Y + 6 * np.isin(np.arange(250), [40, 170])
    fit = ml2(X, y, method=method, draws=2000, random_seed=0)
    assert list(fit.outliers.index) == [40, 170]
    assert stats.kstest(azs.loo_pit(fit.idata)["y"], "uniform").pvalue > 0.05
    loo = azs.loo(fit.idata, pointwise=True)
    held_out = loo.elpd_i.to_numpy()
    assert np.quantile(loo.pareto_k, 0.99) < 0.6
    refitted = mh.compare({"a": fit}, cv=25, progressbar=False).table.loc[
        "cross-validated log density"
    ]
    assert held_out.mean() == pytest.approx(refitted.item(), abs=0.06)
    fresh = (fit.idata["predictions"]["y"] - fit.idata["posterior"]["curve"]).to_numpy()[0]
    assert fresh.std() == pytest.approx(0.316, rel=0.2)
    assert np.mean(fresh[:, 1:] * fresh[:, :-1]) > 0.5 * fresh.var()


@pytest.mark.slow
def test_calibrate_simulates_flawed_noise():
    x = np.linspace(0, 1, 200)
    methods = {"default": {}, "constant": {"noise": "constant"}}
    flaws = {"correlation_length": 0.012, "correlated_share": 0.9, "outlier_rate": 0.01}
    options = {"method": "evidence", "replicates": 6, "n_jobs": 1, "random_seed": 0}
    table = mh.calibrate(x, np.sin(5 * x), 0.3, methods=methods, **flaws, **options).table
    assert table.loc["RMSE", "default"] < table.loc["RMSE", "constant"] / 2
    assert table.loc["coverage", "default"] > 0.8
    counts = mh.calibrate(x, 30 + 20 * x, family="poisson", link_sigma=0.5, **options).table
    assert counts.loc["coverage", "ML-II"] > 0.8
