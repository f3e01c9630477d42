"""The data as the model sees them, and their likelihood: normal, or of another family."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pm_multihyp.arrays import Floats, Integers, Point
from pm_multihyp.distributions.latent import LaplaceEvidence, Latent, declare_excess, declare_signal
from pm_multihyp.distributions.signals import declare_marginal
from pm_multihyp.kernel import Chain
from pm_multihyp.likelihoods.approximation import Observed, with_excess
from pm_multihyp.likelihoods.families import FAMILIES, Family, Gaussian
from pm_multihyp.likelihoods.replicates import HeldOut, log_predictive
from pm_multihyp.model.algebra import Values, add_at, library_of
from pm_multihyp.model.events import Events
from pm_multihyp.model.lifting import OutsideGraph
from pm_multihyp.model.pooling import Scatter


class Signal(NamedTuple):
    """What the hyperparameters at ``point`` imply for the readings.

    Attributes
    ----------
    chain
        Their chain, with y - ``centre`` and the independent noise's real σ.
    outliers, overdispersion
        Further independent noise, on the link scale: at a few readings, and as a variance at all.
    """

    chain: Chain
    centre: Any
    outliers: Events
    overdispersion: Any
    point: Values

    @property
    def excess(self) -> Any:
        """The variance of that further noise at each reading."""
        return self.outliers.spread(self.point, self.chain.node.shape[0]) + self.overdispersion


@dataclass(frozen=True)
class Readings(ABC):
    """Values sorted by x.

    Attributes
    ----------
    rows
        The rows of the `Observations` that have a y, in that order.
    node, y
        Each reading's node and value. Pooling makes them fewer than the rows.
    log_inflation
        The log of the noise that the kernel sees, less log σ.
    """

    rows: OutsideGraph[Integers]
    node: Integers
    y: Floats
    log_inflation: Floats
    family: str

    # Whether the curve is integrated out exactly, so that NUTS need not sample it.
    is_exact: ClassVar[bool]

    @property
    def is_pooled(self) -> bool:
        """Whether each reading stands for several observations."""
        return False

    def rows_of(self, readings: Integers) -> Integers:
        """Return the observation that each of these readings is, or -1 if it stands for several."""
        return self.rows[readings]

    def family_at(self, point: Values, size: Any, sigma: Any) -> Family:
        """Return the family with this exposure or trials, this noise, and the point's tail."""
        kind = FAMILIES[self.family]
        log_excess = point.get(f"log_{kind.tail_name}", 0.0)
        return kind(size, sigma, kind.least_tail + library_of(log_excess).exp(log_excess))

    def start(self) -> Point:
        """Return values of the family's own hyperparameters to climb from."""
        kind = FAMILIES[self.family]
        return {f"log_{kind.tail_name}": np.array(kind.tail_prior[0])} if kind.tail_name else {}

    def declare(self) -> None:
        """Add the family's own hyperparameters to the model in context."""
        if (kind := FAMILIES[self.family]).tail_name:
            pm.Normal(f"log_{kind.tail_name}", *kind.tail_prior)

    @abstractmethod
    def for_kernel(self, signal: Signal) -> Chain:
        """Return the chain of normal data that the kernel works on, with all independent noise."""

    @abstractmethod
    def observe(self, signal: Signal, latent: Latent | None) -> None:
        """Add the likelihood to the model in context.

        A curve that cannot be integrated out exactly is among the variables or, given no ``latent``
        to those, integrated out by Laplace's method.
        """

    @abstractmethod
    def held_out(self, signal: Signal) -> tuple[Floats, Any]:
        """Return values of log p(yᵢ | data at other x), and how many observations have each."""


@dataclass(frozen=True)
class NormalReadings(Readings):
    """Gaussian data. If they are pooled, ``scatter`` is what that left out."""

    scatter: Scatter | None = None

    is_exact = True

    @property
    def is_pooled(self) -> bool:
        return self.scatter is not None

    def rows_of(self, readings: Integers) -> Integers:
        if self.scatter is None:
            return super().rows_of(readings)
        place = self.scatter.row_of(readings)
        return np.where(place < 0, -1, self.rows[place])

    def for_kernel(self, signal: Signal) -> Chain:
        log_sigma = signal.chain.log_sigma + self.log_inflation
        if not signal.outliers.is_empty:
            (place, variance), library = signal.outliers.at(signal.point), library_of(log_sigma)
            growth = library.log1p(variance * library.exp(-2 * log_sigma[place])) / 2
            log_sigma = add_at(log_sigma, place, growth)
        return signal.chain._replace(log_sigma=log_sigma)

    def observe(self, signal: Signal, latent: Latent | None) -> None:
        declare_marginal("y", self.for_kernel(signal), signal.centre, self.y, dims="point")
        if self.scatter is not None:
            self.scatter.observe(signal.chain.log_sigma)

    def held_out(self, signal: Signal) -> tuple[Floats, Any]:
        chain = self.for_kernel(signal)
        if self.scatter is not None:
            return self.scatter.held_out(chain, chain.log_sigma - self.log_inflation)
        return log_predictive(Gaussian(), chain.value, HeldOut.from_other_nodes(chain)), 1.0


@dataclass(frozen=True)
class FamilyReadings(Readings):
    """Data of any other family, with their exposure or trials as ``size``.

    The kernel sees a normal *stand-in* for each, whose value is ``stand_in``.
    """

    size: Floats
    stand_in: Floats

    is_exact = False

    def for_kernel(self, signal: Signal) -> Chain:
        return with_excess(self._stand_ins(signal), signal.excess)

    def observe(self, signal: Signal, latent: Latent | None) -> None:
        chain, family, y, centre, excess = self.observed(signal)
        if latent is None:
            evidence = LaplaceEvidence(self.family, chain.continuous)
            parameters = self.size, excess, signal.chain.log_sigma, pm.math.log(family.tail)
            pm.Potential("y", evidence(*chain.arrays, *chain.further, y, centre, *parameters)[0])
            return
        whole = chain._replace(log_sigma=pm.math.log(pm.math.exp(2 * chain.log_sigma) + excess) / 2)
        f = declare_signal(whole, latent)
        if not isinstance(signal.overdispersion, float):
            f = declare_excess(f, chain, excess, pt.arange(y.shape[0]))
        elif not signal.outliers.is_empty:
            f = declare_excess(f, chain, excess, signal.outliers.place)
        family.observe("y", pm.Deterministic("latent", centre + f, dims="point"), y, dims="point")

    def held_out(self, signal: Signal) -> tuple[Floats, Any]:
        chain, family, y, centre, _ = self.observed(signal)
        held_out = HeldOut.from_other_nodes(self.for_kernel(signal), centre)
        return log_predictive(family, y, held_out._replace(noise=np.exp(2 * chain.log_sigma))), 1.0

    def observed(self, signal: Signal) -> Observed:
        """Return the stand-ins' chain together with the real data and their family."""
        log_sigma = signal.chain.log_sigma
        family = self.family_at(signal.point, self.size, library_of(log_sigma).exp(log_sigma))
        return Observed(self._stand_ins(signal), family, self.y, signal.centre, signal.excess)

    def standing_in(self, signal: Signal, chain: Chain) -> FamilyReadings:
        """Return the readings whose stand-ins, for this signal, are the given chain's data."""
        log_inflation = chain.log_sigma - signal.chain.log_sigma
        return replace(self, stand_in=chain.value + signal.centre, log_inflation=log_inflation)

    def _stand_ins(self, signal: Signal) -> Chain:
        log_sigma = signal.chain.log_sigma + self.log_inflation
        return signal.chain._replace(value=self.stand_in - signal.centre, log_sigma=log_sigma)
