"""The `Spec` of a user's model, whose points hold the chain's arrays themselves.

A point has ``log_alpha`` at the sites, and ``log_sigma``. It may have a ``mean``, of which the
default ends added the ``level``; a drift's ``log_rate`` and ``loading``; and the ``stand_in`` or
``latent`` values of a curve. The mean and log σ have an entry for each reading and then for each
gap, or one that holds for all. The user's own variables are there too, under a prefix.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from pm_multihyp.arrays import Floats, Integers, Point
from pm_multihyp.model.algebra import Label, Values, unlabelled
from pm_multihyp.model.correlation import Correlation
from pm_multihyp.model.field import Field
from pm_multihyp.model.noise import KnownNoise, NoiseModel
from pm_multihyp.model.readings import Signal
from pm_multihyp.model.spec import Spec
from pm_multihyp.model.terms import Design

_PREFIX = "own:"


def prefixed(variables: Point) -> Point:
    """Return the user's variables under names that no array of ours has."""
    return {_PREFIX + name: own for name, own in variables.items()}


def variables_in(point: Values) -> Point:
    """Return the user's variables in a point, or in many, under their own names."""
    return {key.removeprefix(_PREFIX): own for key, own in point.items() if key.startswith(_PREFIX)}


def with_gaps(rows: Integers, count: int) -> Integers:
    """Return the readings' rows, and then those of the gaps among so many rows."""
    return np.append(rows, np.setdiff1d(np.arange(count), rows))


def no_basis(sites: int) -> Field:
    """Return the stiffness of a spline whose log α is given."""
    return Field("", sparse.csr_array((sites, 0)), "flat")


@dataclass(frozen=True)
class OwnCorrelation(Correlation):
    """A correlation whose length the point holds, so that it has no bounds."""

    least: float = 0.0
    most: float = 0.0

    def log_length(self, point: Values) -> Any:
        """Return the log of the length."""
        return -point["log_rate"][0]


@dataclass(frozen=True)
class OwnNoise(NoiseModel):
    """Noise whose sds the point holds. Its ``kind`` is what `Fit.noise_model` would call it."""

    kind: str

    def __post_init__(self) -> None:
        vars(self)["name"] = self.kind

    def log_sigma(self, point: Values, node: Integers, label: Label = unlabelled) -> Any:
        """Return it at each reading."""
        return np.full(len(node), point["log_sigma"][: len(node)])

    def log_sigma_at_nodes(self, point: Values, nodes: Floats, node: Integers) -> Floats:
        """Interpolate between the data."""
        return KnownNoise(self.log_sigma(point, node)).log_sigma_at_nodes(point, nodes, node)

    def _correlated_sd(self, point: Values, floor: float) -> Any:
        return point["loading"]


@dataclass(frozen=True)
class OwnSpec(Spec):
    """The curve of a user's model. It is reported about the average of its mean."""

    def signal(self, point: Values, label: Label = unlabelled) -> Signal:
        """Lay the point's arrays out as a chain."""
        mean, node = self.mean_of_readings(point), self.readings.node
        value, log_sigma = point.get("stand_in", self.readings.y), self.noise.log_sigma(point, node)
        chain = self.spline.layout.chain(self.log_alpha(point), node, value - mean, log_sigma)
        if not self.jumps.is_empty:
            chain = chain._replace(jump=self.jumps.spread(point, len(chain.width)))
        if self.noise.correlation:
            loading = np.full(len(self.spline.nodes), point["loading"])[:, None]
            chain = chain._replace(log_rate=point["log_rate"], loading=loading)
        return Signal(chain, mean, self.outliers, 0.0, point)

    def log_alpha(self, point: Values) -> Any:
        """Return log α at the spline's sites."""
        return np.full(len(self.spline.nodes), point["log_alpha"])

    def mean_of_readings(self, point: Values) -> Any:
        """Return the point's own, if it has one."""
        return point["mean"][: len(self.readings.y)] if "mean" in point else self.spline.centre

    def design_of(self, readings: Integers) -> Design | None:
        """Return what these readings, or gaps, see of the mean beyond its average."""

        def beside(point: Point) -> Floats:
            mean = np.take(point.get("mean", self.spline.centre), readings, mode="clip")
            return np.asarray(mean - self.centre_at(point))

        return adding(len(readings), beside)


def adding(count: int, beside: Any) -> Design:
    """Return the design of so many rows, to which a function of the point is added."""
    return Design.of(np.zeros((count, 0)))._replace(known=beside)
