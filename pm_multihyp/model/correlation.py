"""The correlated part of the noise: a drift, which tied x share."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
from scipy import linalg

from pm_multihyp.arrays import Floats, Point
from pm_multihyp.model.algebra import Values, library_of, log_add
from pm_multihyp.model.pilot import Shared

# The shortest length, in spacings of x, leaves neighbours independent. At the longest, as a share
# of x's range, the data can still tell the curve's level from the noise's.
_SHORTEST, _LONGEST = 0.25, 1 / 15


@dataclass(frozen=True)
class Correlation:
    """A correlation of exp(-distance / length), whose log length lies between these bounds.

    The correlated part's sd is at least ``floor``.
    """

    least: float
    most: float
    floor: float = 0.0

    @classmethod
    def along(cls, x: Floats, shared: Shared, period: float) -> Correlation:
        """Bound it for data at these x, which are known to share so much.

        Cycles slower than the ``period`` are to be curve, so the noise may not be slower either.
        """
        spacing = np.median(np.diff(np.unique(x)))
        most = max(min(_LONGEST * np.ptp(x), period / (4 * np.pi)), spacing)
        least = np.clip(shared.length, _SHORTEST * spacing, most / 2)
        return cls(float(np.log(least)), float(np.log(most)), shared.sd)

    def declare(self) -> None:
        """Add the hyperparameters to the model in context. The log length is about uniform."""
        pm.Normal("correlation_log_ratio", 0.7, 1.2)
        pm.Normal("correlation_reach", 0, 1.5)

    def start(self) -> Point:
        """Return values of them to climb from."""
        return {"correlation_log_ratio": np.array(0.7), "correlation_reach": np.array(-0.5)}

    def vanishing(self) -> Point:
        """Return values at which there is in effect no correlated part."""
        return self.start() | {"correlation_log_ratio": np.array(-15.0)}

    def log_length(self, point: Values) -> Any:
        """Return the log of the length."""
        library = library_of(reach := point["correlation_reach"])
        return self.least + (self.most - self.least) * (1 + library.tanh(reach / 2)) / 2

    @staticmethod
    def log_ratio(point: Values) -> Any:
        """Return the log of the correlated part's sd over the independent part's."""
        return point["correlation_log_ratio"]

    @classmethod
    def log_shares(cls, point: Values) -> tuple[Any, Any]:
        """Return the logs of the independent and the correlated part's sd, over the total."""
        log_total = log_add(0.0, 2 * cls.log_ratio(point)) / 2
        return -log_total, cls.log_ratio(point) - log_total


def draw_drift(x: Floats, length: float, rng: np.random.Generator) -> Floats:
    """Draw standard normals with the correlation exp(-distance / length), at x in any order."""
    places, index = np.unique(x, return_inverse=True)
    decay = np.diff(places, prepend=-np.inf) / length
    inputs = np.sqrt(-np.expm1(-2 * decay)) * rng.standard_normal(len(places))
    recursion = np.array([np.ones(len(places)), -np.exp(-np.roll(decay, -1))])
    return np.asarray(linalg.solve_banded((1, 0), recursion, inputs)[index])
