"""The data as the model sees them, and their likelihood: normal, or of another family."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pymc as pm

from pm_multihyp.arrays import Floats, Integers, Point
from pm_multihyp.distributions.latent import LaplaceEvidence, declare_curve
from pm_multihyp.distributions.signals import declare_marginal
from pm_multihyp.kernel import Chain
from pm_multihyp.likelihoods.approximation import Observed
from pm_multihyp.likelihoods.families import FAMILIES, Family
from pm_multihyp.model.algebra import Values, library_of
from pm_multihyp.model.lifting import OutsideGraph
from pm_multihyp.model.pooling import Scatter


@dataclass(frozen=True)
class Readings(ABC):
    """Values sorted by x. Methods take the *signal*: their chain, with y - centre and the real σ.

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

    def for_kernel(self, signal: Chain, centre: Any) -> Chain:
        """Return the chain of normal data that the kernel works on."""
        return signal._replace(log_sigma=signal.log_sigma + self.log_inflation)

    @abstractmethod
    def observe(self, signal: Chain, centre: Any, point: Values, approximate: bool) -> None:
        """Add the likelihood to the model in context.

        A curve that cannot be integrated out exactly is among the variables or, if ``approximate``,
        integrated out by Laplace's method.
        """

    @abstractmethod
    def held_out(self, signal: Chain, centre: float, point: Values) -> tuple[Floats, Any]:
        """Return values of log p(yᵢ | other data, point), and how many observations have each."""


@dataclass(frozen=True)
class NormalReadings(Readings):
    """Gaussian data. If they are pooled, ``scatter`` is what that left out."""

    scatter: Scatter | None = None

    is_exact = True

    @property
    def is_pooled(self) -> bool:
        return self.scatter is not None

    def observe(self, signal: Chain, centre: Any, point: Values, approximate: bool) -> None:
        declare_marginal("y", self.for_kernel(signal, centre), centre, self.y, dims="point")
        if self.scatter is not None:
            self.scatter.observe(signal.log_sigma)

    def held_out(self, signal: Chain, centre: float, point: Values) -> tuple[Floats, Any]:
        chain = self.for_kernel(signal, centre)
        if self.scatter is None:
            return chain.held_out_log_density(), 1.0
        return self.scatter.held_out(chain, signal.log_sigma)


@dataclass(frozen=True)
class FamilyReadings(Readings):
    """Data of any other family, with their exposure or trials as ``size``.

    The kernel sees a normal *stand-in* for each, whose value is ``stand_in``.
    """

    size: Floats
    stand_in: Floats

    is_exact = False

    def for_kernel(self, signal: Chain, centre: Any) -> Chain:
        return super().for_kernel(signal, centre)._replace(value=self.stand_in - centre)

    def observe(self, signal: Chain, centre: Any, point: Values, approximate: bool) -> None:
        chain, family, y, _ = self.observed(signal, centre, point)
        if approximate:
            evidence = LaplaceEvidence(self.family, chain.continuous)
            parameters = self.size, signal.log_sigma, pm.math.log(family.tail)
            pm.Potential("y", evidence(*chain[:7], y, centre, *parameters)[0])
        else:
            curve = pm.Deterministic("latent", centre + declare_curve(chain), dims="point")
            family.observe("y", curve, y, dims="point")

    def held_out(self, signal: Chain, centre: float, point: Values) -> tuple[Floats, Any]:
        return self.observed(signal, centre, point).held_out_log_density(), 1.0

    def observed(self, signal: Chain, centre: Any, point: Values) -> Observed:
        """Return the stand-ins' chain together with the real data and their family."""
        sigma = library_of(signal.log_sigma).exp(signal.log_sigma)
        family = self.family_at(point, self.size, sigma)
        return Observed(self.for_kernel(signal, centre), family, self.y, centre)

    def standing_in(self, signal: Chain, centre: float, chain: Chain) -> "FamilyReadings":
        """Return the readings whose stand-ins, for this signal, are the given chain's data."""
        log_inflation = chain.log_sigma - signal.log_sigma
        return replace(self, stand_in=chain.value + centre, log_inflation=log_inflation)
