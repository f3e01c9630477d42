"""A fit as one netCDF file: ArviZ's groups, and a group "fit" with all that prediction needs."""

import json
import os
import shutil
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from pm_multihyp import basis
from pm_multihyp.model.axis import Axis
from pm_multihyp.model.design import Design
from pm_multihyp.model.intake import Observations
from pm_multihyp.model.pooling import Scatter
from pm_multihyp.model.prior import SplinePrior
from pm_multihyp.results.posterior import Posterior
from pm_multihyp.results.record import Record

FORMAT_VERSION = 2
_VERSION_KEY = "pm_multihyp_format"

# The only classes that a file can name.
_BASES = basis.Constant, basis.Humps, basis.BSplines
_RECORDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (Record, Observations, Axis, Posterior, Design, Scatter, SplinePrior, *_BASES)
}


def save(path: Any, record: Record, trace: xr.DataTree, options: dict[str, Any]) -> None:
    """Write beside the target and then rename, so that a failure leaves any old file whole."""
    path, arrays = Path(path).expanduser().resolve(), dict[str, Any]()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {path.parent} to save in. Create it first.")
    contents = json.dumps(_pack({"record": record, "options": options}, "fit", arrays))
    tree = trace.copy()
    tree["fit"] = xr.Dataset(arrays, attrs={"contents": contents})
    tree.attrs = {**tree.attrs, _VERSION_KEY: FORMAT_VERSION}
    # HDF5 crashes if the disk fills as it writes, so it writes to memory.
    whole = tree.to_netcdf(engine="h5netcdf")
    with TemporaryDirectory(dir=path.parent, prefix=".saving") as folder:
        draft = Path(folder, "fit.nc")
        draft.write_bytes(whole)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)


def load(path: Any) -> tuple[Record, xr.DataTree, dict[str, Any]]:
    """Return what `save` was given."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    try:
        with xr.open_datatree(os.fspath(path), engine="h5netcdf") as opened:
            tree = opened.load()
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise ValueError(
            f"{path} is not a whole netCDF file: it is cut short, damaged, or of another kind. "
            "Copy or save it again."
        ) from error
    version = tree.attrs.pop(_VERSION_KEY, None)
    if version is None or "fit" not in tree.children:
        raise ValueError(f"{path} holds no pm_multihyp fit. Open only files that Fit.save wrote.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format {version}, but this pm_multihyp reads up to {FORMAT_VERSION}. "
            "Upgrade pm_multihyp."
        )
    contents = _unpack(json.loads(tree["fit"].attrs["contents"]), tree["fit"])
    return contents["record"], tree.drop_nodes("fit"), contents["options"]


def _pack(value: Any, name: str, arrays: dict[str, Any]) -> Any:
    """Turn a value into JSON, with its arrays set aside under dotted names."""

    def tagged(kind: str, parts: dict[str, Any]) -> dict[str, Any]:
        return {kind: {key: _pack(part, f"{name}.{key}", arrays) for key, part in parts.items()}}

    if type(value) in _RECORDS.values():
        return tagged(type(value).__name__, {f.name: getattr(value, f.name) for f in fields(value)})
    if isinstance(value, np.ndarray):
        arrays[name] = [f"{name}_{axis}" for axis in range(value.ndim)], value
        return {"array": name}
    if isinstance(value, sparse.csr_array):
        parts = {part: getattr(value, part) for part in ("data", "indices", "indptr", "shape")}
        return tagged("sparse", parts)
    if isinstance(value, pd.Series):
        return tagged("x", _x_parts(value))
    if isinstance(value, xr.Dataset):
        return tagged("statistics", {str(key): v.to_numpy() for key, v in value.items()})
    if isinstance(value, dict):
        return tagged("dict", value)
    if callable(value):
        return {"own basis": {}}
    return value.item() if isinstance(value, np.generic) else value


def _unpack(value: Any, arrays: Any) -> Any:
    if not isinstance(value, dict):
        return value
    [(kind, packed)] = value.items()
    if kind == "array":
        return arrays[packed].to_numpy()
    parts = {key: _unpack(part, arrays) for key, part in packed.items()}
    match kind:
        case "dict":
            return parts
        case "sparse":
            shape = tuple(parts.pop("shape"))
            return sparse.csr_array(tuple(parts.values()), shape=shape)
        case "x":
            return _x_from_parts(**parts)
        case "statistics":
            # Some versions of nutpie added empty statistics with one entry a coordinate.
            return xr.Dataset({k: (("chain", "draw"), v) for k, v in parts.items() if v.ndim == 2})
        case "own basis":
            return _lost_basis
    return _RECORDS[kind](**parts)


def _x_parts(x: pd.Series) -> dict[str, Any]:
    """Store times as whole ticks, so that no digit is lost."""
    is_time = x.dtype.kind in "mM" or isinstance(x.dtype, pd.PeriodDtype)
    values = x.astype("int64") if is_time else x
    return {"values": values.to_numpy(), "dtype": str(x.dtype), "name": x.name}


def _x_from_parts(values: np.ndarray, dtype: str, name: str) -> pd.Series:
    kind: Any = pd.api.types.pandas_dtype(dtype)
    if isinstance(kind, pd.PeriodDtype):
        return pd.Series(pd.PeriodIndex.from_ordinals(values, freq=kind.freq), name=name)
    return pd.Series(values, name=name).astype(kind)


def without_code(prior: SplinePrior) -> SplinePrior:
    """Return the prior as it comes back from a file."""
    restored: SplinePrior = _unpack(_pack(prior, "", {}), {})
    return restored


def _lost_basis(x: Any) -> NoReturn:
    raise ValueError("A saved fit keeps your own basis's values, not its code. Fit again to refit.")
