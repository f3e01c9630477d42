"""The noise: its size σ, which is known, constant or varying, and any correlated part."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pymc as pm

from pm_multihyp.arrays import Floats, Integers, Point
from pm_multihyp.model.algebra import Label, Values, library_of, unlabelled
from pm_multihyp.model.correlation import Correlation
from pm_multihyp.model.field import Field

# For counts, a usual sd of noise on the link scale.
_LINK_SD = 0.15


@dataclass(frozen=True)
class NoiseModel(ABC):
    """Independent noise and, if there is a ``correlation``, a correlated part beside it.

    ``log_fixed`` holds the independent part's log σ at each reading where that is not inferred, and
    NaN elsewhere.
    """

    log_fixed: Floats
    correlation: Correlation | None = field(default=None, kw_only=True)
    name: ClassVar[str]
    # What any sd that is inferred lies along.
    dim: ClassVar[str | None] = None

    @property
    def fields(self) -> tuple[Field, ...]:
        """The exponential sums that it has."""
        return ()

    def declare(self) -> None:
        """Add its hyperparameters to the model in context."""
        if self.correlation:
            self.correlation.declare()

    def start(self) -> Point:
        """Return values of them to climb from."""
        return self.correlation.start() if self.correlation else {}

    def overdispersion(self, point: Values) -> Any:
        """Return the variance of independent noise on the link scale, for counts."""
        return 0.0

    def correlated_sd(self, point: Values) -> Any:
        """Return the sd of the correlated part: one number, or one a node."""
        return self._correlated_sd(point, self.correlation.floor) if self.correlation else 0.0

    @abstractmethod
    def log_sigma(self, point: Values, node: Integers, label: Label = unlabelled) -> Any:
        """Return the independent part's log σ at each reading, given its node."""

    @abstractmethod
    def log_sigma_at_nodes(self, point: Values, nodes: Floats, node: Integers) -> Floats:
        """Return the same for a new reading at each of the nodes."""

    @abstractmethod
    def _correlated_sd(self, point: Values, floor: float) -> Any:
        """Return it, given that there is a correlated part."""


@dataclass(frozen=True)
class KnownNoise(NoiseModel):
    """Independent noise that the user has stated."""

    name = "known"

    def _correlated_sd(self, point: Values, floor: float) -> Any:
        return library_of(self.log_fixed).exp(self.log_fixed.mean() + Correlation.log_ratio(point))

    def log_sigma(self, point: Values, node: Integers, label: Label = unlabelled) -> Any:
        return self.log_fixed

    def log_sigma_at_nodes(self, point: Values, nodes: Floats, node: Integers) -> Floats:
        """Interpolate between the data."""
        count, total = np.bincount(node), np.bincount(node, self.log_fixed)
        held = np.flatnonzero(count)
        return np.interp(nodes, nodes[held], total[held] / count[held])


@dataclass(frozen=True)
class CountNoise(KnownNoise):
    """For counts, whose mean sets their spread. Every σ is one, and only a unit.

    Any further noise is on the link scale: correlated, or independent if ``overdispersed``.
    """

    overdispersed: bool = False
    name = "none"

    def declare(self) -> None:
        super().declare()
        if self.overdispersed:
            pm.Normal("log_overdispersion", np.log(_LINK_SD) + 0.5, 1.2)

    def start(self) -> Point:
        own = {"log_overdispersion": np.array(np.log(_LINK_SD))} if self.overdispersed else {}
        return super().start() | own

    def overdispersion(self, point: Values) -> Any:
        if not self.overdispersed:
            return 0.0
        return library_of(log_sd := point["log_overdispersion"]).exp(2 * log_sd)

    def _correlated_sd(self, point: Values, floor: float) -> Any:
        return _LINK_SD * super()._correlated_sd(point, floor)


@dataclass(frozen=True)
class InferredNoise(NoiseModel):
    """σ² = floor² + (pilot eᵛ)², where the ``pilot`` is a guess from differences of the data.

    This σ is the total. Any correlated part takes its share of the second term.
    """

    pilot: float
    floor: float

    def declare(self) -> None:
        """Give v's level the density r e⁻ʳ, r = (pilot / σ)²: σ may grow but not collapse."""
        self._declare_size(pm.Gumbel("noise_level", 0, 0.5))
        super().declare()

    def start(self) -> Point:
        return super().start() | {"noise_level": np.zeros(())}

    def _correlated_sd(self, point: Values, floor: float) -> Any:
        log_size = self.log_size(point) + Correlation.log_shares(point)[1]
        return above_floor(self.pilot, log_size, floor)

    def log_sigma(self, point: Values, node: Integers, label: Label = unlabelled) -> Any:
        name = "independent_sigma" if self.correlation else "sigma"
        library = library_of(sigma := label(name, self.independent_sd(point), dims=self.dim))
        inferred = library.log(sigma)[node] if self.dim else library.log(sigma)
        return library.where(library.isnan(self.log_fixed), inferred, self.log_fixed)

    def log_sigma_at_nodes(self, point: Values, nodes: Floats, node: Integers) -> Floats:
        return np.full(len(nodes), np.log(self.independent_sd(point)))

    @abstractmethod
    def log_size(self, point: Values) -> Any:
        """Return v: one number, or one a node."""

    def independent_sd(self, point: Values) -> Any:
        """Return that part's sd, where it is not fixed."""
        log_share = Correlation.log_shares(point)[0] if self.correlation else 0.0
        return above_floor(self.pilot, self.log_size(point) + log_share, self.floor)

    def _declare_size(self, level: Any) -> None:
        """Add whatever else v depends on."""


@dataclass(frozen=True)
class ConstantNoise(InferredNoise):
    """One σ."""

    name = "constant"

    def log_size(self, point: Values) -> Any:
        return point["noise_level"]


@dataclass(frozen=True)
class VaryingNoise(InferredNoise):
    """σ as an exponential sum along x, which changes gradually."""

    variation: Field
    name, dim = "varying", "node"

    @property
    def fields(self) -> tuple[Field, ...]:
        return (self.variation,)

    def start(self) -> Point:
        return super().start() | {
            "noise_log_scale": np.array(np.log(0.5)),
            "noise_log_range": np.array(-1.0),
            "noise_u": np.zeros(self.variation.psi.shape[1]),
        }

    def log_size(self, point: Values) -> Any:
        return self.variation.at_nodes(point)

    def _declare_size(self, level: Any) -> None:
        self.variation.declare_wander(level, (-0.5, 0.8), (-0.5, 1.0), abrupt=False)


@dataclass(frozen=True)
class UnevenNoise(VaryingNoise):
    """σ as a sum that may change abruptly, times a power of the curve's height above a base.

    ``height`` holds a fitted curve at each node, less its lowest value, in units of the pilot. The
    base is at least one such unit, so that the noise cannot follow the curve's slightest wiggles.
    """

    height: Floats

    def start(self) -> Point:
        return super().start() | {
            "noise_local": np.zeros(self.variation.psi.shape[1]),
            "noise_power": np.zeros(()),
            "noise_log_base": np.ones(()),
        }

    def log_size(self, point: Values) -> Any:
        library = library_of(log_base := point["noise_log_base"])
        log_height = library.log(self.height + 1 + library.exp(log_base))
        return super().log_size(point) + point["noise_power"] * (log_height - log_height.mean())

    def _declare_size(self, level: Any) -> None:
        self.variation.declare_wander(level, (-1.0, 1.0), (-0.5, 1.0), abrupt=True)
        pm.Normal("noise_power", 0, 0.6)
        pm.Normal("noise_log_base", 1.0, 2.0)


def above_floor(pilot: Any, log_ratio: Any, floor: Any) -> Any:
    """Return σ, whose variance is the floor's plus that of the pilot times a ratio."""
    library = library_of(log_ratio)
    return library.sqrt(floor**2 + (pilot * library.exp(log_ratio)) ** 2)
