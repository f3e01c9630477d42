"""Part a record's numbers from its structure, so that one compiled graph serves many records.

A record is a dataclass, tuple or dict of further records, and its *leaves* are arrays and numbers,
each named by its path. All else is *structure*: the records' types, text, booleans and None.
"""

import copy
from collections.abc import Callable, Hashable
from dataclasses import fields, is_dataclass
from numbers import Real
from typing import Annotated, Any, NamedTuple, TypeVar

import numpy as np
import pytensor
import pytensor.tensor as pt
from scipy import sparse

from pm_multihyp.distributions.loops import expand

Record = TypeVar("Record")
# The type of a dataclass field that the graph never reads. It is None in a lifted record.
OutsideGraph = Annotated[Record, "outside"]
# The type of a hashable one that the graph may treat as a constant.
Structure = Annotated[Record, "structure"]


class _Entries(NamedTuple):
    """A sparse matrix whose products are differentiable."""

    entries: Any
    rows: Any
    columns: Any
    shape: Any

    def __matmul__(self, vector: Any) -> Any:
        return expand(vector, pt.zeros(self.shape[:1]), self.entries, self.rows, self.columns)


def lifted[Kind](record: Kind, shared: bool = False) -> Kind:
    """Return a copy in which each leaf is a PyTensor constant, or else a shared variable.

    Only a program can replace the latter. A model for users must not have them, since PyMC's
    predictive sampling would take them for new data, and redraw all that depends on them.
    """

    def lift(name: str, leaf: Any) -> Any:
        return pytensor.shared(leaf, name) if shared else pt.constant(leaf)

    result: Kind = _rebuilt(record, "", lift, [])
    return result


def taken_apart(record: Any) -> tuple[Hashable, dict[str, Any]]:
    """Return the record's structure, and its leaves under the names that `lifted` gives them."""
    leaves, structure = dict[str, Any](), list[Hashable]()
    _rebuilt(record, "", leaves.setdefault, structure)
    return tuple(structure), leaves


def _rebuilt(
    value: Any, path: str, on_leaf: Callable[[str, Any], Any], structure: list[Any]
) -> Any:
    """Return the value with each leaf replaced, and append its structure to the list."""

    def inner(key: Any, part: Any) -> Any:
        return _rebuilt(part, f"{path}_{key}", on_leaf, structure)

    if isinstance(value, sparse.csr_array):
        rows = np.repeat(np.arange(value.shape[0]), np.diff(value.indptr))
        value = _Entries(value.data, rows, value.indices.astype(np.int64), value.shape)
    if isinstance(value, np.ndarray | Real) and not isinstance(value, bool):
        leaf = np.asarray(value)
        structure.append((path, leaf.dtype.kind, leaf.ndim))
        return on_leaf(path, leaf)
    structure.append(
        type(value) if is_dataclass(value) or isinstance(value, tuple | dict) else value
    )
    if isinstance(value, dict):
        return {key: inner(key, part) for key, part in value.items()}
    if isinstance(value, tuple):
        parts = [inner(*pair) for pair in enumerate(value)]
        return value._make(parts) if hasattr(value, "_make") else tuple(parts)
    if not is_dataclass(value):
        return value
    result = copy.copy(value)
    for own in fields(value):
        part, role = getattr(value, own.name), getattr(own.type, "__metadata__", [None])[0]
        if role == "structure":
            structure.append(part)
        else:
            vars(result)[own.name] = None if role == "outside" else inner(own.name, part)
    return result
