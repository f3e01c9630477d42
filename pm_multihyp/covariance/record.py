"""The plain record of a fitted covariance, and what a file holds of it."""

from dataclasses import dataclass

import pymc as pm

from pm_multihyp.arrays import Floats
from pm_multihyp.covariance.model import build_model
from pm_multihyp.covariance.trend import Trend, typical_size
from pm_multihyp.data.intake import Observations
from pm_multihyp.files.codecs import record
from pm_multihyp.files.schema import ESTIMATE, OBSERVATIONS
from pm_multihyp.inference.estimate import Estimate


@dataclass(frozen=True)
class Vectors:
    """The data with their trend taken out. ``observations`` has a gap where one is incomplete."""

    observations: Observations
    names: list[str]
    trend: Trend
    heavy_tails: bool
    basis_size: int

    @property
    def sds(self) -> Floats:
        """The size of each column's residuals, by which the model divides them."""
        residuals = self.trend.residuals
        return typical_size(residuals) if self.heavy_tails else residuals.std(axis=0)

    def model(self) -> pm.Model:
        """Return the PyMC model of the standardised residuals."""
        x, standard = self.observations.x, self.trend.residuals / self.sds
        position, shapes = x[self.observations.rows] / x.max(), self.trend.shapes
        return build_model(
            self.names, position, standard, shapes, self.basis_size, self.heavy_tails
        )


@dataclass(frozen=True)
class CovarianceRecord:
    """The data, and what the method found."""

    vectors: Vectors
    estimate: Estimate


_TREND = record(Trend, mean="mean", residuals="residuals", shapes="shapes", absorbed="absorbed")
_VECTORS = record(
    Vectors,
    observations=("observations", OBSERVATIONS),
    names="names",
    trend=("trend", _TREND),
    heavy_tails="heavy_tails",
    basis_size="basis_size",
)
SCHEMA = record(CovarianceRecord, vectors=("vectors", _VECTORS), estimate=("estimate", ESTIMATE))
