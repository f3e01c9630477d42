"""A fit's inputs: from the user's names, dates and ranges to rows of numbers, and back."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pm_multihyp.arrays import Floats
from pm_multihyp.checks import check_choice
from pm_multihyp.data.axis import Axis
from pm_multihyp.data.columns import as_pandas
from pm_multihyp.data.intake import line_up, read_query
from pm_multihyp.data.levels import Levels


@dataclass(frozen=True)
class Box:
    """The values that each input may take.

    Attributes
    ----------
    ends
        The lowest and highest number along each input, which are equal if it is fixed.
    levels
        The codes allowed for each category, by its position among the inputs. Its ends are unused.
    """

    ends: Floats
    levels: dict[int, Floats]

    @property
    def sliding(self) -> list[int]:
        """The positions of the numeric inputs that are not fixed."""
        varies = np.flatnonzero(np.ptp(self.ends, axis=0)).tolist()
        return [j for j in varies if j not in self.levels]

    @property
    def switching(self) -> list[int]:
        """The positions of the categories that have a choice of levels."""
        return [j for j, codes in self.levels.items() if len(codes) > 1]

    @property
    def free(self) -> list[int]:
        """The positions of both."""
        return sorted(self.sliding + self.switching)

    @property
    def is_line(self) -> bool:
        """Whether one number is all that there is to choose."""
        return len(self.sliding) == 1 and not self.switching

    def clip(self, points: Floats) -> Floats:
        """Move points into the box. A level that is not allowed becomes the first that is."""
        moved = np.clip(points, *self.ends)
        for j, codes in self.levels.items():
            moved[:, j] = np.where(np.isin(points[:, j], codes), points[:, j], codes[0])
        return np.asarray(moved)


@dataclass(frozen=True)
class Space:
    """One axis, or one set of levels, an input.

    ``extent`` holds the data's lowest and highest numbers along each. Unless the space is
    ``named``, there is one numeric input, and users give and get plain x.
    """

    axes: list[Axis | Levels]
    extent: Floats
    named: bool

    @property
    def levels(self) -> dict[int, Floats]:
        """The codes of each category, by its position among the inputs."""
        return {
            j: np.arange(len(axis.values), dtype=float)
            for j, axis in enumerate(self.axes)
            if isinstance(axis, Levels)
        }

    @property
    def names(self) -> list[str]:
        """The inputs' names in tables."""
        return [axis.label for axis in self.axes] if self.named else ["x"]

    def read(self, x: Any) -> Floats:
        """Return one row a point."""
        if not self.named:
            return _numbers(x, self.axes[0], "x")[:, None]
        x = as_pandas(x)
        if isinstance(x, pd.Series) and set(self.names) <= set(x.index):
            x = x.to_dict()
        if isinstance(x, pd.DataFrame | Mapping):
            by_name = {str(name): column for name, column in x.items()}
            if missing := [name for name in self.names if name not in by_name]:
                raise ValueError(f"x lacks the inputs {missing}. Give every one of {self.names}.")
            columns = [by_name[name] for name in self.names]
            line_up({n: by_name[n] for n in self.names if isinstance(by_name[n], pd.Series)}, None)
        else:
            array = np.asarray(x, dtype=object if self.levels else None)
            columns = list(
                array.reshape(-1, 1).T if len(self.axes) == 1 else np.atleast_2d(array).T
            )
        if len(columns) != len(self.axes):
            raise ValueError(f"x has {len(columns)} columns. Give one for each of {self.names}.")
        numbers = [
            _numbers(c, axis, axis.label) for c, axis in zip(columns, self.axes, strict=True)
        ]
        return np.stack(np.broadcast_arrays(*numbers), axis=1)

    def table(self, points: Floats) -> pd.DataFrame:
        """Return the points in the user's terms, with one column an input."""
        columns = [axis.from_numbers(own) for axis, own in zip(self.axes, points.T, strict=True)]
        return pd.DataFrame(dict(zip(self.names, columns, strict=True)))

    def argument(self, points: Floats) -> Any:
        """Return them as a user's function of x would expect: a table, an array, or times."""
        table = self.table(points)
        if self.named:
            return table
        return pd.Index(table["x"]) if table["x"].dtype.kind in "mM" else table["x"].to_numpy()

    def box(self, argument: str, ranges: Any, fixed: Any, default: Floats | None = None) -> Box:
        """Read ``bounds`` or ``region``, and ``fixed``. Other inputs take the default ends."""
        ends, levels = np.array(self.extent if default is None else default), self.levels
        ranges = self._by_name(argument, ranges)
        for name, allowed in ranges.items():
            check_choice(argument, name, self.names)
            axis = self.axes[j := self.names.index(name)]
            if isinstance(axis, Levels):
                levels[j] = _read_levels(argument, allowed, axis)
            else:
                ends[:, j] = _read_range(argument, allowed, axis, name)
        for key, value in () if fixed is None else fixed.items():
            check_choice("fixed", name := str(key), self.names)
            if name in ranges or np.ndim(value):
                raise ValueError(
                    f"fixed needs one value of {name!r}, and {argument} no range for it."
                )
            j = self.names.index(name)
            ends[:, j] = _numbers(value, self.axes[j], "fixed")
            if j in levels:
                levels[j] = ends[:1, j]
        if not (box := Box(ends, levels)).free:
            raise ValueError("Every input is held, so nothing is left to choose. Free one.")
        return box

    def _by_name(self, argument: str, ranges: Any) -> dict[str, Any]:
        if ranges is None or isinstance(ranges, Mapping):
            return {str(name): allowed for name, allowed in (ranges or {}).items()}
        # Lists of levels differ in length, which only an array of objects can hold.
        entries = list(np.atleast_1d(np.asarray(ranges, dtype=object)))
        is_nested = all(np.ndim(entry) for entry in entries)
        if len(self.names) == 1 and not (is_nested and entries):
            return {self.names[0]: ranges}
        if is_nested and len(entries) == len(self.names):
            return dict(zip(self.names, ranges, strict=True))
        raise ValueError(f"{argument} must give (lowest, highest) for inputs among {self.names}.")


def _numbers(values: Any, axis: Axis | Levels, argument: str) -> Floats:
    return axis.read(values) if isinstance(axis, Levels) else read_query(values, axis, argument)[1]


def _read_levels(argument: str, allowed: Any, axis: Levels) -> Floats:
    codes = np.unique(axis.read(list(allowed) if isinstance(allowed, Set) else allowed))
    if not len(codes):
        raise ValueError(f"{argument} allows no level of {axis.label!r}. List one or more.")
    return codes


def _read_range(argument: str, pair: Any, axis: Axis, name: str) -> Floats:
    if {np.inf, -np.inf} & set(np.ravel(pair).tolist()):
        raise ValueError(f"{argument}={pair!r} has no end. Give two finite {name}.")
    ends = read_query(pair, axis, argument)[1]
    if len(ends) != 2 or not ends[0] < ends[1]:
        fault = "reversed" if np.any(np.diff(ends) < 0) else "empty, or not a range"
        raise ValueError(f"{argument}={pair!r} is {fault}. Give two {name}, the smaller first.")
    return ends
