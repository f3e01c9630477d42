import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pm_multihyp as mh

QUIET = {"n_jobs": 1, "random_seed": 0, "progressbar": False}


def test_an_understated_sigma_shows_as_undercoverage():
    methods = {"right": {}, "wrong": {"sigma": 0.1}}
    x = np.linspace(0, 6, 80)
    study = mh.calibrate(x, np.sin, 0.3, methods=methods, method="evidence", order=2, **QUIET)
    coverage, covered = study.table.loc["coverage"], study.results["covered"].sel(label="right")
    assert coverage["wrong"] < 0.8 < 0.9 < coverage["right"]
    error = covered.mean("point").std(ddof=1) / np.sqrt(20)
    assert study.table.loc["coverage, standard error", "right"] == pytest.approx(float(error))
    assert len(study.plot().axes) == 3


@pytest.mark.slow
def test_ranks_are_uniform_under_the_prior_unless_the_model_is_wrong():
    prior = mh.SplinePrior(basis=mh.basis.Constant(), amplitude=1.0)
    methods = {"right": {}, "wrong": {"sigma": 0.02}}
    options = {"order": 1, "prior": prior, "method": "laplace", "draws": 50, "replicates": 100}
    tests = mh.calibrate(np.arange(30), None, 0.3, methods=methods, **options, **QUIET).uniformity()
    assert tests["right"].min() > 1e-3 > tests["wrong"].min()


def test_simulating_needs_a_fixed_prior_or_a_sigma():
    with pytest.raises(ValueError, match="fixed in advance"):
        mh.calibrate(np.arange(30), **QUIET)
    with pytest.raises(ValueError, match="sigma is missing"):
        mh.calibrate(np.arange(30), np.sin, **QUIET)


def test_a_method_of_another_family_is_scored_on_the_data_s_scale():
    x, methods = np.linspace(0, 1, 60), {"own": {}, "other": {"family": "gaussian"}}
    options = {"family": "poisson", "method": "evidence", "order": 2, "replicates": 2, **QUIET}
    errors = mh.calibrate(x, 10 * np.exp(np.sin(6 * x)), methods=methods, **options).table.iloc[0]
    assert errors["other"] < 2 * errors["own"]


def test_exposures_follow_their_rows_through_shuffling_and_a_missing_x():
    rows = pd.DataFrame({"x": [*range(30), None], "hours": range(1, 32)}).iloc[::-1]
    options = {"family": "poisson", "methods": "evidence", "order": 2, "replicates": 2, **QUIET}
    studies = [
        mh.calibrate(table["x"], np.ones_like, exposure=table["hours"], **options)
        for table in (rows, rows.dropna().reset_index())
    ]
    assert_allclose(*(study.table.loc["RMSE"] for study in studies))


def test_method_names_the_one_to_run():
    arguments = np.linspace(0, 6, 30), np.sin, 0.3
    study = mh.calibrate(*arguments, method="evidence", order=2, replicates=2, **QUIET)
    assert list(study.table) == ["ML-II"]
    with pytest.raises(ValueError, match="both name"):
        mh.calibrate(*arguments, method="evidence", methods=["laplace"], **QUIET)


@pytest.mark.slow
def test_default_nuts_is_calibrated():
    """The default hyperprior and sampler, run-on loop included, on data from that prior."""
    prior = mh.SplinePrior(amplitude=1.0, noise_scale=0.3)
    options = {"order": 2, "noise": "constant", "prior": prior, "replicates": 40, **QUIET}
    study = mh.calibrate(np.linspace(0, 1, 25), method="nuts", **options)
    assert study.uniformity()["NUTS"].min() > 0.002
    assert study.table.loc["coverage", "NUTS"] == pytest.approx(0.95, abs=0.03)
    assert study.table.loc["converged", "NUTS"] > 0.85
