"""A curve within a user's model, and what every kind of them must tell."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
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
    """One ``variable`` of a ``model``: a `MarginalSpline`, or the values of an `AdaptiveCurve`."""

    model: pm.Model
    variable: Any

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


def repeated(estimate: Estimate) -> Estimate:
    """Return ML-II's one point as many draws, and any other estimate as it is."""
    if estimate.method != "evidence":
        return estimate
    index = np.zeros(DEFAULT_DRAWS, int)
    samples = {name: own[:, index] for name, own in estimate.samples.items()}
    return replace(estimate, samples=samples, stats=estimate.stats.isel(draw=index))


def with_curve(trace: xr.DataTree, curves: Floats) -> xr.DataTree:
    """Add draws of the curve under the name that `fit` gives them, if the model leaves it free."""
    posterior = trace["posterior"].to_dataset()
    if "curve" not in posterior:
        trace["posterior"] = posterior.assign(curve=(("chain", "draw", "curve_point"), curves))
    return trace
