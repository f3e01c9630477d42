"""One netCDF file: ArviZ's groups, and a group "fit" that holds a document."""

import json
import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

import numpy as np
import xarray as xr

from pm_multihyp.files.migration import migrate

FORMAT_VERSION = 3
_VERSION_KEY, _ARRAY = "pm_multihyp_format", "@array"


def write(path: Any, kind: str, document: Any, trace: xr.DataTree) -> None:
    """Write beside the target and then rename, so that a failure leaves any old file whole."""
    path, arrays = Path(path).expanduser().resolve(), dict[str, Any]()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {path.parent} to save in. Create it first.")
    contents = json.dumps(_without_arrays(document, "fit", arrays))
    tree = trace.copy()
    tree["fit"] = xr.Dataset(arrays, attrs={"kind": kind, "contents": contents})
    tree.attrs = {**tree.attrs, _VERSION_KEY: FORMAT_VERSION}
    # HDF5 crashes if the disk fills as it writes, so it writes to memory.
    whole = tree.to_netcdf(engine="h5netcdf")
    with TemporaryDirectory(dir=path.parent, prefix=".saving") as folder:
        draft = Path(folder, "fit.nc")
        draft.write_bytes(whole)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)


def read(path: Any) -> tuple[str, Any, xr.DataTree]:
    """Return the kind, document and trace of a file of this format or an earlier one."""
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
        raise ValueError(f"{path} holds no pm_multihyp fit. Open only files that `save` wrote.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format {version}, but this pm_multihyp reads up to {FORMAT_VERSION}. "
            "Upgrade pm_multihyp."
        )
    group, trace = tree["fit"], tree.drop_nodes("fit")
    if version < FORMAT_VERSION:
        return "curve", *migrate(json.loads(group.attrs["contents"]), group, trace)

    def with_array(entries: dict[str, Any]) -> Any:
        return group[entries[_ARRAY]].to_numpy() if _ARRAY in entries else entries

    return group.attrs["kind"], json.loads(group.attrs["contents"], object_hook=with_array), trace


def _without_arrays(document: Any, path: str, arrays: dict[str, Any]) -> Any:
    """Return the document as JSON's types, with its arrays set aside under their dotted paths."""
    if isinstance(document, np.ndarray):
        # A user's name may hold a slash, which netCDF takes for a group.
        name = quote(path, safe="")
        arrays[name] = [f"{name}_{axis}" for axis in range(document.ndim)], document
        return {_ARRAY: name}
    if isinstance(document, dict):
        return {key: _without_arrays(own, f"{path}.{key}", arrays) for key, own in document.items()}
    if isinstance(document, list | tuple):
        return [_without_arrays(own, f"{path}.{i}", arrays) for i, own in enumerate(document)]
    return document.item() if isinstance(document, np.generic) else document
