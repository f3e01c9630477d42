"""What the other models' results share with `Fit`."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import pm_multihyp as mh

RNG = np.random.default_rng(0)
X, Z = np.linspace(0, 1, 60), RNG.normal(size=(60, 2))


def gp():
    inputs = pd.DataFrame(
        {
            "when": pd.date_range("2026-01-01", periods=60, tz="Europe/Oslo"),
            "on/off": Z[:, 0] > 0,
            "site": RNG.choice(["north", "<south>"], 60),
            "size": pd.cut(Z[:, 1], [-9, 0, 9]),
        }
    )
    return mh.fit_gp(inputs, np.sin(5 * X) + inputs["on/off"] + Z[:, 1] / 9, method="evidence")


def covariance():
    return mh.covariance.fit(X, Z, method="evidence", basis_size=4, random_seed=0)


@pytest.mark.parametrize("make", [gp, covariance])
@pytest.mark.slow
def test_they_summarise_save_and_pickle(make, tmp_path):
    fit = make()
    assert (fit.converged, fit.diagnostics) == (True, {})
    assert f"{fit.log_evidence:.1f} (at the optimum)" in repr(fit)
    fit.save(tmp_path / "fit.nc")
    for copy in (mh.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert (type(copy), repr(copy)) == (type(fit), repr(fit))
        pd.testing.assert_frame_equal(copy.predict(), fit.predict())
        xr.testing.assert_equal(copy.idata["posterior"], fit.idata["posterior"])
        assert copy.model.str_repr() == fit.model.str_repr()


@pytest.mark.slow
def test_a_short_run_of_another_model_says_what_fit_would():
    with pytest.warns(mh.ConvergenceWarning, match="NOT converged.*ESS"):
        fit = mh.fit_gp(X[::6], Z[::6, 0], draws=20, chains=2, random_seed=0)
    assert set(fit.diagnostics) == {"rhat", "ess", "diverging"}
    assert "smallest ESS" in repr(fit)
