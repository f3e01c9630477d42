"""Rare events: jumps in the curve, and outliers among the readings."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pm_multihyp.arrays import Floats, Integers, Point
from pm_multihyp.distributions.variables import is_empty
from pm_multihyp.model.algebra import Values, add_at, library_of
from pm_multihyp.model.lifting import OutsideGraph


@dataclass(frozen=True)
class Events:
    """Normal steps within some cells, or normal errors at some readings.

    The search fixes them, and the model is conditioned on them. A draw of the hyperparameters may
    then have its own places and variances, as ``jump_place``, ``outlier_variance`` and so on.

    Attributes
    ----------
    name
        "jump" or "outlier".
    place, variance
        Each event's cell or reading, and its prior variance. That is zero for an event that is
        possible but not probable.
    stated
        Whether the user gave them, so that they are certain.
    """

    name: str
    place: Integers = field(default_factory=lambda: np.zeros(0, np.int64))
    variance: Floats = field(default_factory=lambda: np.zeros(0))
    stated: OutsideGraph[bool] = False

    @property
    def are_jumps(self) -> bool:
        """Whether they lie in cells, not at readings."""
        return self.name == "jump"

    @property
    def is_empty(self) -> bool:
        """Whether there are none, probable or possible."""
        return is_empty(self.place)

    @property
    def probable(self) -> Events:
        """Those that have a variance."""
        kept = self.variance > 0
        return replace(self, place=self.place[kept], variance=self.variance[kept])

    @property
    def keys(self) -> tuple[str, str]:
        """The names that a draw gives its own places and variances."""
        return f"{self.name}_place", f"{self.name}_variance"

    def at(self, point: Values) -> tuple[Any, Any]:
        """Return the places and variances of a draw, or else the search's."""
        if self.keys[0] not in point:
            return self.place, self.variance
        return point[self.keys[0]].astype(np.int64), point[self.keys[1]]

    def as_values(self, place: Any, variance: Any) -> Point:
        """Return what gives a draw these places and variances of its own."""
        return dict(zip(self.keys, (place, variance), strict=True))

    def spread(self, point: Values, length: Any) -> Any:
        """Return the variance at each of so many cells or readings."""
        place, variance = self.at(point)
        return add_at(library_of(place, length).zeros((length,)), place, variance)
