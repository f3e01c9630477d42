import joblib
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import Client, LocalCluster

import pm_multihyp as mh
from tests.helpers import assert_same_band, ml2, noisy_wave

X = noisy_wave(0)[0]
WIDE = pd.DataFrame(
    {name: noisy_wave(seed)[1] for seed, name in enumerate("abc")}, pd.Index(X, name="t")
)
LONG = WIDE.reset_index().melt("t", var_name="run").sample(frac=1, random_state=0)
OPTIONS = {"method": "evidence", "progressbar": False, "n_jobs": 1}


def assert_each_is_its_own_fit(fits, keys="abc"):
    assert set(fits) == set(keys)
    for key, name in zip(keys, "abc", strict=True):
        assert_same_band(fits[key].predict(X), ml2(WIDE[name]).predict(), 1e-3)


@pytest.mark.slow
def test_wide_and_long_forms():
    array = xr.DataArray(WIDE).T
    assert_each_is_its_own_fit(mh.fit_many(WIDE, **OPTIONS))
    assert_each_is_its_own_fit(mh.fit_many("t", list("abc"), data=WIDE, **OPTIONS))
    assert_each_is_its_own_fit(mh.fit_many(array["t"], array, **OPTIONS))
    assert_each_is_its_own_fit(mh.fit_many(X, WIDE.to_numpy(), **OPTIONS), range(3))
    assert_each_is_its_own_fit(mh.fit_many(X, WIDE.to_numpy().T, **OPTIONS), range(3))
    fits = mh.fit_many("t", "value", data=LONG, by="run", **OPTIONS)
    assert_each_is_its_own_fit(fits)
    assert fits.predict([1, 2])["curve"].tolist() == np.repeat(list(fits), 2).tolist()


def test_one_bad_curve_is_reported_and_the_rest_kept():
    with pytest.warns(UserWarning, match="1 of 4 curves failed"):
        fits = mh.fit_many(WIDE.assign(d=np.nan), **OPTIONS)
    assert list(fits) == list("abc")
    assert "too few" in fits.errors["d"]
    assert "Curve d failed" in repr(fits)


def test_ambiguous_or_bad_calls_are_refused():
    with pytest.raises(ValueError, match="square"):
        mh.fit_many(X, np.eye(len(X)), **OPTIONS)
    with pytest.raises(ValueError, match="curve is unknown"):
        mh.fit_many("t", "value", data=LONG.assign(run=None), by="run", **OPTIONS)
    with pytest.raises(ValueError, match="order=9"):
        mh.fit_many(WIDE, order=9, **OPTIONS)


@pytest.mark.slow
def test_worker_processes():
    assert_each_is_its_own_fit(mh.fit_many(WIDE, **OPTIONS | {"n_jobs": 2}))


@pytest.mark.slow
def test_a_dask_cluster():
    cluster = LocalCluster(
        n_workers=1, threads_per_worker=2, dashboard_address=None, host="127.0.0.1"
    )
    with cluster, Client(cluster) as client, joblib.parallel_config(backend="dask"):
        fits = mh.fit_many(WIDE, **OPTIONS | {"n_jobs": -1})
        assert all(client.run(lambda: "pm_multihyp" in __import__("sys").modules).values())
    assert_each_is_its_own_fit(fits)
