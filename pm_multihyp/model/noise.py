"""The size σ of the independent noise: known, constant, or varying along x."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pymc as pm

from pm_multihyp.arrays import Floats, Integers, Point
from pm_multihyp.model.algebra import Label, Values, library_of, unlabelled
from pm_multihyp.model.field import Field


@dataclass(frozen=True)
class NoiseModel(ABC):
    """``log_fixed`` holds log σ of each reading where it is not inferred, and NaN elsewhere."""

    log_fixed: Floats

    name: ClassVar[str]

    @property
    def fields(self) -> tuple[Field, ...]:
        """The exponential sums that it has."""
        return ()

    @abstractmethod
    def declare(self) -> None:
        """Add its hyperparameters to the model in context."""

    def start(self, near: Values) -> Point:
        """Return values of them to climb from, given those of a simpler model, if any."""
        return {}

    @abstractmethod
    def log_sigma(self, point: Values, node: Integers, label: Label = unlabelled) -> Any:
        """Return log σ of each reading, given its node."""

    @abstractmethod
    def log_sigma_at_nodes(self, point: Values, nodes: Floats, node: Integers) -> Floats:
        """Return log σ of a new reading at each of the nodes."""


@dataclass(frozen=True)
class KnownNoise(NoiseModel):
    """Noise that the user has stated."""

    name = "known"

    def declare(self) -> None:
        """Add nothing."""

    def log_sigma(self, point: Values, node: Integers, label: Label = unlabelled) -> Any:
        return self.log_fixed

    def log_sigma_at_nodes(self, point: Values, nodes: Floats, node: Integers) -> Floats:
        """Interpolate between the data."""
        count, total = np.bincount(node), np.bincount(node, self.log_fixed)
        held = np.flatnonzero(count)
        return np.interp(nodes, nodes[held], total[held] / count[held])


@dataclass(frozen=True)
class NoNoise(KnownNoise):
    """For counts, whose mean sets their spread. Every σ is one, and only a unit."""

    name = "none"


@dataclass(frozen=True)
class InferredNoise(NoiseModel):
    """σ² = floor² + (pilot eᵛ)², where the ``pilot`` is a guess from differences of the data."""

    pilot: float
    floor: float

    dim: ClassVar[str | None]

    def sigma(self, point: Values) -> Any:
        """Return σ: one number, or one a node."""
        return above_floor(self.pilot, self.log_ratio(point), self.floor)

    def log_sigma(self, point: Values, node: Integers, label: Label = unlabelled) -> Any:
        library = library_of(sigma := label("sigma", self.sigma(point), dims=self.dim))
        inferred = library.log(sigma)[node] if self.dim else library.log(sigma)
        return library.where(library.isnan(self.log_fixed), inferred, self.log_fixed)

    def log_sigma_at_nodes(self, point: Values, nodes: Floats, node: Integers) -> Floats:
        return np.full(len(nodes), np.log(self.sigma(point)))

    @abstractmethod
    def log_ratio(self, point: Values) -> Any:
        """Return v."""

    def _declare_level(self) -> Any:
        """Add v's level. Its density r e⁻ʳ, r = (pilot / σ)², lets σ grow but not collapse."""
        return pm.Gumbel("noise_level", 0, 0.5)


@dataclass(frozen=True)
class ConstantNoise(InferredNoise):
    """One σ."""

    name, dim = "constant", None

    def declare(self) -> None:
        self._declare_level()

    def start(self, near: Values) -> Point:
        return {"noise_level": near.get("noise_level", np.zeros(()))}

    def log_ratio(self, point: Values) -> Any:
        return point["noise_level"]


@dataclass(frozen=True)
class VaryingNoise(InferredNoise):
    """σ as an exponential sum. It has light tails, so that it cannot explain a narrow peak away."""

    variation: Field

    name, dim = "varying", "node"

    @property
    def fields(self) -> tuple[Field, ...]:
        return (self.variation,)

    def declare(self) -> None:
        self.variation.declare_wander(self._declare_level(), (-0.5, 0.8), (-0.5, 1.0), abrupt=False)

    def start(self, near: Values) -> Point:
        level = near.get("noise_level", np.zeros(()))
        return {
            "noise_level": level,
            "noise_log_scale": np.array(np.log(0.5)),
            "noise_log_range": np.array(-1.0),
            "noise_u": np.full(self.variation.psi.shape[1], level),
        }

    def log_ratio(self, point: Values) -> Any:
        return self.variation.at_nodes(point)


def above_floor(pilot: Any, log_ratio: Any, floor: Any) -> Any:
    """Return σ, whose variance is the floor's plus that of the pilot times a ratio."""
    library = library_of(log_ratio)
    return library.sqrt(floor**2 + (pilot * library.exp(log_ratio)) ** 2)
