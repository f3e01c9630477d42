import json
import pickle
from pathlib import Path
from zipfile import ZipFile

import arviz_stats as azs
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import pm_multihyp as mh
from pm_multihyp.files.schema import CURVE
from tests.fixtures.write import answers
from tests.helpers import ml2

FIXTURES = Path(__file__).parents[1] / "fixtures"
SAVED = [
    # Every kind is tried in the last released format, and the others only by CI.
    pytest.param(version, Path(name).stem, marks=[pytest.mark.slow] * (version != 2))
    for version in (1, 2, 3)
    for name in ZipFile(FIXTURES / f"format_{version}.zip").namelist()
    if name.endswith(".nc")
]


def test_a_saved_or_pickled_fit_is_whole(any_fit, tmp_path):
    any_fit.model  # noqa: B018
    any_fit.save(tmp_path / "fit.nc")
    for copy in (mh.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(any_fit))):
        pd.testing.assert_frame_equal(copy.predict([-1, 0.3]), any_fit.predict([-1, 0.3]))
        xr.testing.assert_equal(copy.idata, any_fit.idata)
        assert (repr(copy), copy._record.options) == (repr(any_fit), any_fit._record.options)
    with xr.open_datatree(tmp_path / "fit.nc") as opened:
        assert azs.summary(opened, var_names="curve", kind="stats").shape[0] == 100


def test_ones_own_basis_survives_without_its_code(spike, tmp_path):
    prior = mh.SplinePrior(basis=lambda x: x[:, None])
    fit = ml2(spike.x, spike.y, order=2, sigma=spike.sigma, prior=prior)
    fit.save(tmp_path / "fit.nc")
    for copy in (mh.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        pd.testing.assert_frame_equal(copy.predict(), fit.predict())
        with pytest.raises(ValueError, match="not its code"):
            mh.compare({"copy": copy}, cv=2, progressbar=False)


def test_format_1_still_opens():
    fit, expected = mh.load(FIXTURES / "format_1.nc"), pd.read_csv(FIXTURES / "format_1.csv")
    band = fit.predict(pd.to_datetime(expected["x"], utc=True), pred_noise=True)
    pd.testing.assert_frame_equal(band.drop(columns="x"), expected.drop(columns="x"), rtol=1e-6)
    assert (fit.method, fit.noise_model, fit.order) == ("nuts", "varying", 2)
    assert fit.idata["posterior"]["curve"].shape == (2, 10, 23)
    assert "level against when" in repr(fit)


def test_format_2_still_opens():
    fit, expected = mh.load(FIXTURES / "format_2.nc"), pd.read_csv(FIXTURES / "format_2.csv")
    pd.testing.assert_frame_equal(fit.predict(expected["x"]), expected, rtol=1e-6)
    assert (fit.method, fit.family, fit.order) == ("nuts", "negative_binomial", 2)
    assert fit.idata["posterior"]["log_concentration"].shape == (2, 10)


@pytest.mark.parametrize(("version", "name"), SAVED)
def test_every_kind_of_saved_fit_says_what_it_did(version, name, tmp_path):
    with ZipFile(FIXTURES / f"format_{version}.zip") as archive:
        fit = mh.load(archive.extract(f"{name}.nc", tmp_path))
        expected = json.loads(archive.read(f"{name}.json"))
    fit.save(tmp_path / "again.nc")
    for copy in (fit, mh.load(tmp_path / "again.nc")):
        found = answers(copy)
        assert found["facts"] == expected["facts"]
        for key, numbers in expected["numbers"].items():
            assert_allclose(found["numbers"][key], numbers, rtol=1e-6, atol=1e-7, err_msg=key)
    assert "predictions" in fit.idata.children


def test_the_manual_lists_every_key_of_a_file(fits):
    def keys(document):
        if isinstance(document, dict):
            for key, part in document.items():
                yield key
                yield from () if key in ("samples", "mode", "stats", "checks") else keys(part)

    manual = (FIXTURES.parents[1] / "docs" / "files.md").read_text(encoding="utf-8")
    assert not {
        key for key in keys(CURVE.write(fits["laplace"]._record)) if f"`{key}`" not in manual
    }


def test_bad_files(fits, tmp_path):
    path = tmp_path / "fit.nc"
    fits["evidence"].save(path)
    whole = path.read_bytes()
    for contents in (whole[: len(whole) // 2], b"x,y\n1,2\n", b""):
        path.write_bytes(contents)
        with pytest.raises(ValueError, match="not a whole netCDF"):
            mh.load(path)
    xr.Dataset({"a": 1}).to_netcdf(path, engine="h5netcdf")
    with pytest.raises(ValueError, match="no pm_multihyp fit"):
        mh.load(path)


def test_a_newer_file_asks_for_an_upgrade(fits, tmp_path, monkeypatch):
    with monkeypatch.context() as future:
        future.setattr("pm_multihyp.files.netcdf.FORMAT_VERSION", 99)
        fits["evidence"].save(tmp_path / "fit.nc")
    with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
        mh.load(tmp_path / "fit.nc")


def test_a_failed_save_leaves_the_old_file(fits, tmp_path):
    """A limit on the size of files fails a write as a full disk does."""
    resource = pytest.importorskip("resource")
    fits["evidence"].save(tmp_path / "fit.nc")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            fits["laplace"].save(tmp_path / "fit.nc")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in tmp_path.iterdir()] == ["fit.nc"]
    assert mh.load(tmp_path / "fit.nc").method == "evidence"


def test_overwriting_keeps_a_file_private(fits, tmp_path):
    (path := tmp_path / "fit.nc").touch(0o600)
    fits["evidence"].save(path)
    assert path.stat().st_mode & 0o777 == 0o600
