"""A curve within a user's model, and what every kind of them must tell."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import xarray as xr

from pm_multihyp.arrays import Floats, Point
from pm_multihyp.inference.estimate import Estimate
from pm_multihyp.model.options import DEFAULT_DRAWS
from pm_multihyp.own.record import ModelRecord


@dataclass(frozen=True)
class Piece(ABC):
    """One ``variable`` of a ``model``: a `MarginalSpline`, or the values of an `AdaptiveCurve`.

    A trace by ML-II has so many ``draws``.
    """

    model: pm.Model
    variable: Any
    draws: int = field(default=DEFAULT_DRAWS, kw_only=True)

    # Whether Laplace's method is carried to the curve to first order, or else draw by draw.
    is_linearised: ClassVar[bool] = True

    @property
    @abstractmethod
    def size(self) -> tuple[int, float]:
        """The number of points, and the size of the curve."""

    @abstractmethod
    def record(self, estimate: Estimate, seed: int) -> ModelRecord:
        """Return the fit of the curve, given an estimate of the model's variables."""

    @abstractmethod
    def trace(self, record: ModelRecord, variables: xr.DataTree) -> xr.DataTree:
        """Add the curve, replicates and log likelihood to a trace of the model's variables."""

    @abstractmethod
    def simulate(self, count: int, seed: int) -> tuple[Floats, Floats, Point]:
        """Draw from the prior: the data, the curve with any mean, and the free variables."""

    def repeated(self, estimate: Estimate) -> Estimate:
        """Return ML-II's one point as many draws, and any other estimate as it is."""
        if estimate.method != "evidence":
            return estimate
        samples = {
            name: np.broadcast_to(own, (1, self.draws, *own.shape[2:]))
            for name, own in estimate.samples.items()
        }
        stats = estimate.stats.isel(draw=np.zeros(self.draws, int))
        return replace(estimate, samples=samples, stats=stats)


def with_curve(trace: xr.DataTree, curves: Floats) -> xr.DataTree:
    """Add draws of the curve under the name that `fit` gives them, if the model leaves it free."""
    posterior = trace["posterior"].to_dataset()
    if "curve" not in posterior:
        trace["posterior"] = posterior.assign(curve=(("chain", "draw", "curve_point"), curves))
    return trace
