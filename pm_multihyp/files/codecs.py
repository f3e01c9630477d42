"""Ways to write a value as a *document*, and to read it back.

A document is a dict or list of further documents, a NumPy array, or one of JSON's scalars.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse


class Codec(NamedTuple):
    """A function from a value to its document, and its inverse."""

    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


PLAIN = Codec(lambda value: value, lambda document: document)


def record(kind: Callable[..., Any], **entries: str | tuple[str, Codec]) -> Codec:
    """Return the codec of a record, from its keys in the file.

    Each key's value names the attribute that it holds, with a codec unless that is `PLAIN`. So an
    attribute can be renamed without changing any file. None stands for itself, and an absent key
    for the attribute's default.
    """
    pairs = {key: (own, PLAIN) if isinstance(own, str) else own for key, own in entries.items()}

    def write(value: Any) -> Any:
        return {
            key: _unless_none(codec.write, getattr(value, name))
            for key, (name, codec) in pairs.items()
        }

    def read(document: Any) -> Any:
        parts = {
            name: _unless_none(codec.read, document[key])
            for key, (name, codec) in pairs.items()
            if key in document
        }
        return kind(**parts)

    return Codec(write, read)


def one_of(kinds: Mapping[str, tuple[type, Codec]]) -> Codec:
    """Return the codec of a value of any of these types, whose name is kept under "kind"."""

    def write(value: Any) -> Any:
        [(name, codec)] = [
            (name, own) for name, (kind, own) in kinds.items() if type(value) is kind
        ]
        return {"kind": name, **codec.write(value)}

    return Codec(write, lambda document: kinds[document["kind"]][1].read(document))


def several(codec: Codec, container: Callable[[Any], Any] = list) -> Codec:
    """Return the codec of a list or tuple of such values."""
    return Codec(
        lambda values: list(map(codec.write, values)),
        lambda documents: container(map(codec.read, documents)),
    )


def _unless_none(function: Callable[[Any], Any], value: Any) -> Any:
    return None if value is None else function(value)


SPARSE = Codec(
    lambda matrix: {part: getattr(matrix, part) for part in ("data", "indices", "indptr", "shape")},
    lambda parts: sparse.csr_array(
        (parts["data"], parts["indices"], parts["indptr"]), shape=tuple(parts["shape"])
    ),
)

BY_CHAIN_AND_DRAW = Codec(
    lambda stats: {str(name): own.to_numpy() for name, own in stats.items()},
    lambda parts: xr.Dataset({name: (("chain", "draw"), own) for name, own in parts.items()}),
)


def _write_series(x: pd.Series) -> dict[str, Any]:
    """Store times as whole ticks, so that no digit is lost."""
    is_time = x.dtype.kind in "mM" or isinstance(x.dtype, pd.PeriodDtype)
    values = x.astype("int64") if is_time else x
    return {"values": values.to_numpy(), "dtype": str(x.dtype), "name": x.name}


def _read_series(parts: dict[str, Any]) -> pd.Series:
    kind: Any = pd.api.types.pandas_dtype(parts["dtype"])
    values, name = parts["values"], parts["name"]
    if isinstance(kind, pd.PeriodDtype):
        return pd.Series(pd.PeriodIndex.from_ordinals(values, freq=kind.freq), name=name)
    return pd.Series(values, name=name).astype(kind)


SERIES = Codec(_write_series, _read_series)


def _write_labels(labels: pd.Index) -> dict[str, Any]:
    if isinstance(labels, pd.CategoricalIndex):
        categories = _write_labels(labels.categories)
        return {
            "codes": np.asarray(labels.codes),
            "of": categories,
            "ordered": bool(labels.ordered),
        }
    if isinstance(labels, pd.IntervalIndex):
        left, right = _write_labels(labels.left), _write_labels(labels.right)
        return {"left": left, "right": right, "closed": labels.closed}
    if labels.dtype.kind != "O" or isinstance(labels, pd.PeriodIndex):
        return _write_series(labels.to_series(name=""))
    if others := [own for own in labels if not isinstance(own, str | int | float)]:
        raise ValueError(f"The label {others[0]!r} cannot be saved. Convert the labels to text.")
    return {"list": labels.tolist()}


def _read_labels(parts: dict[str, Any]) -> pd.Index:
    if "codes" in parts:
        categories = _read_labels(parts["of"])
        return pd.Index(pd.Categorical.from_codes(parts["codes"], categories, parts["ordered"]))
    if "left" in parts:
        left, right = _read_labels(parts["left"]), _read_labels(parts["right"])
        return pd.IntervalIndex.from_arrays(left, right, parts["closed"])
    return pd.Index(parts["list"]) if "list" in parts else pd.Index(_read_series(parts).array)


LABELS = Codec(_write_labels, _read_labels)

COLUMNS = Codec(
    lambda columns: [
        {"name": name, "values": _write_labels(pd.Index(own, tupleize_cols=False))}
        for name, own in columns.items()
    ],
    lambda parts: {
        own["name"]: pd.Series(_read_labels(own["values"]), name=own["name"]) for own in parts
    },
)


def _write_rows(index: pd.Index) -> list[dict[str, Any]]:
    """Write each level of a table's index. Labels of a kind that a file cannot hold become text."""
    levels = []
    for level in map(index.get_level_values, range(index.nlevels)):
        try:
            labels = _write_labels(level)
        except ValueError:
            labels = _write_labels(level.astype(str))
        levels.append({"name": None if level.name is None else str(level.name), "labels": labels})
    return levels


def _read_rows(levels: list[dict[str, Any]]) -> pd.Index:
    named = [_read_labels(own["labels"]).rename(own["name"]) for own in levels]
    return pd.MultiIndex.from_arrays(named) if named[1:] else named[0]


ROW_LABELS = Codec(_write_rows, _read_rows)
