"""A fit's inputs: from the user's names, dates and ranges to rows of numbers, and back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pm_multihyp.arrays import Floats
from pm_multihyp.checks import check_choice
from pm_multihyp.model.axis import Axis
from pm_multihyp.model.intake import line_up, read_query


@dataclass(frozen=True)
class Space:
    """One axis an input. ``extent`` holds the data's lowest and highest numbers along each.

    Unless it is ``named``, there is one input, and users give and get plain x.
    """

    axes: list[Axis]
    extent: Floats
    named: bool

    @property
    def names(self) -> list[str]:
        """The inputs' names in tables."""
        return [axis.label for axis in self.axes] if self.named else ["x"]

    def read(self, x: Any) -> Floats:
        """Return one row a point."""
        if not self.named:
            return read_query(x, self.axes[0])[1][:, None]
        if isinstance(x, pd.Series) and set(self.names) <= set(x.index):
            x = x.to_dict()
        if isinstance(x, pd.DataFrame | Mapping):
            by_name = {str(name): column for name, column in x.items()}
            if missing := [name for name in self.names if name not in by_name]:
                raise ValueError(f"x lacks the inputs {missing}. Give every one of {self.names}.")
            columns = [by_name[name] for name in self.names]
            line_up({n: by_name[n] for n in self.names if isinstance(by_name[n], pd.Series)}, None)
        else:
            array = np.asarray(x)
            columns = list(
                array.reshape(-1, 1).T if len(self.axes) == 1 else np.atleast_2d(array).T
            )
        if len(columns) != len(self.axes):
            raise ValueError(f"x has {len(columns)} columns. Give one for each of {self.names}.")
        numbers = [
            read_query(c, axis, axis.label)[1] for c, axis in zip(columns, self.axes, strict=True)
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
        return pd.Index(table["x"]) if self.axes[0].unit else table["x"].to_numpy()

    def box(self, argument: str, ranges: Any, fixed: Any, default: Floats | None = None) -> Floats:
        """Return the lowest and highest number along each input, which are equal if it is fixed."""
        box, names = np.array(self.extent if default is None else default), self.names
        if ranges is None or isinstance(ranges, Mapping):
            ranges = {str(name): pair for name, pair in (ranges or {}).items()}
        elif len(names) == 1 and np.ndim(ranges) < 2:
            ranges = {names[0]: ranges}
        elif np.ndim(ranges) == 2 and len(ranges) == len(names):
            ranges = dict(zip(names, ranges, strict=True))
        else:
            raise ValueError(f"{argument} must give (lowest, highest) for inputs among {names}.")
        for name, pair in ranges.items():
            check_choice(argument, name, names)
            if {np.inf, -np.inf} & set(np.ravel(pair).tolist()):
                raise ValueError(f"{argument}={pair!r} has no end. Give two finite {name}.")
            ends = read_query(pair, self.axes[names.index(name)], argument)[1]
            if len(ends) != 2 or not ends[0] < ends[1]:
                fault = "reversed" if np.any(np.diff(ends) < 0) else "empty, or not a range"
                cure = f"Give two {name}, the smaller first."
                raise ValueError(f"{argument}={pair!r} is {fault}. {cure}")
            box[:, names.index(name)] = ends
        for key, value in () if fixed is None else fixed.items():
            check_choice("fixed", name := str(key), names)
            if name in ranges or np.ndim(value):
                raise ValueError(
                    f"fixed needs one value of {name!r}, and {argument} no range for it."
                )
            box[:, names.index(name)] = read_query(value, self.axes[names.index(name)], "fixed")[1]
        if not np.ptp(box, axis=0).any():
            raise ValueError("fixed holds every input, so nothing is left to choose. Free one.")
        return box
