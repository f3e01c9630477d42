"""Addends beside the curve. Each is normal given its hyperparameters, so is integrated out too."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm

from pm_multihyp.arrays import Floats, Point
from pm_multihyp.kernel import Chain
from pm_multihyp.model.algebra import Values, library_of
from pm_multihyp.model.lifting import Structure


class Context(NamedTuple):
    """What a term may build its arrays from.

    Attributes
    ----------
    given_x
        Each reading's x, as the user holds it: numbers, dates or durations.
    x, nodes
        The x of each reading and of each node, as distances from the least x in the data. For
        times they are in days, or in seconds if the data span under two days.
    amplitude
        The sd of y.
    """

    given_x: pd.Series
    x: Floats
    nodes: Floats
    amplitude: float


class Columns(NamedTuple):
    """A matrix with one row a reading, times standard normal coefficients."""

    matrix: Any

    def misfit(self, context: Context) -> str:
        """Say what is wrong with its shape, if anything."""
        fits = np.ndim(self.matrix) == 2 and len(self.matrix) == len(context.x)
        return "" if fits else f"a matrix with one row for each of the {len(context.x)} readings"

    def added_to(self, chain: Chain) -> Chain:
        """Return the chain with these columns after its own."""
        return chain._replace(columns=_joined(chain.columns, self.matrix))


class Drift(NamedTuple):
    """A process with the sd ``loading`` at each node, and correlation exp(-rate × distance)."""

    log_rate: Any
    loading: Any

    def misfit(self, context: Context) -> str:
        """Say what is wrong with its shape, if anything."""
        fits = np.ndim(self.log_rate) == 0 and np.shape(self.loading) == context.nodes.shape
        return "" if fits else f"one log rate and a loading for each of {len(context.nodes)} nodes"

    def added_to(self, chain: Chain) -> Chain:
        """Return the chain with this drift after its own."""
        library = library_of(self.log_rate)
        log_rate, loading = library.atleast_1d(1.0 * self.log_rate), self.loading[:, None]
        return chain._replace(
            log_rate=_joined(chain.log_rate, log_rate), loading=_joined(chain.loading, loading)
        )


@dataclass(frozen=True)
class Term(ABC):
    """The base of terms. A subclass is a frozen dataclass, of numbers, text or tuples.

    Attributes
    ----------
    name
        What the names of its hyperparameters start with.
    priors
        The mean and sd of each hyperparameter's normal prior.
    kinds
        Every subclass by its `kind`, which is how a saved fit finds it again.
    """

    name: str

    priors: ClassVar[dict[str, tuple[float, float]]] = {}
    kinds: ClassVar[dict[str, type[Term]]] = {}

    def __init_subclass__(cls) -> None:
        Term.kinds[cls.kind()] = cls

    @classmethod
    def kind(cls) -> str:
        """Return the class's full name, with its module."""
        return f"{cls.__module__}.{cls.__qualname__}"

    @abstractmethod
    def prepare(self, context: Context) -> dict[str, Floats]:
        """Return, by name, all that `contribute` needs of the data."""

    @abstractmethod
    def contribute(self, library: Any, **values: Any) -> Columns | Drift:
        """Return the term, given each prepared array and each hyperparameter as a keyword.

        They are NumPy arrays or PyTensor variables, and ``library`` is the module to match.
        """


@dataclass(frozen=True)
class PreparedTerm:
    """A term with the arrays that it prepared for one data set."""

    term: Structure[Term]
    arrays: dict[str, Floats]

    @classmethod
    def of(cls, term: Term, context: Context) -> PreparedTerm:
        """Prepare the term, and refuse one whose contribution has the wrong shape."""
        arrays = {name: np.asarray(own, dtype=float) for name, own in term.prepare(context).items()}
        prepared = cls(term, arrays)
        if wanted := prepared.at(prepared.start()).misfit(context):
            raise ValueError(f"The term {term.name!r} has the wrong shape. Return {wanted}.")
        return prepared

    def start(self) -> Point:
        """Return values of its hyperparameters to climb from."""
        return {self._name_of(own): np.array(float(p[0])) for own, p in self.term.priors.items()}

    def declare(self) -> None:
        """Add its hyperparameters to the model in context."""
        for own, prior in self.term.priors.items():
            pm.Normal(self._name_of(own), *prior)

    def at(self, point: Values) -> Columns | Drift:
        """Return the term, given the hyperparameters."""
        values = self.arrays | {own: point[self._name_of(own)] for own in self.term.priors}
        return self.term.contribute(library_of(*values.values()), **values)

    def _name_of(self, hyperparameter: str) -> str:
        return f"{self.term.name}_{hyperparameter}"


def _joined(before: Any, more: Any) -> Any:
    """Append along the last axis. A chain starts with empty arrays, of no particular height."""
    if isinstance(before, np.ndarray) and not before.size:
        return more
    return library_of(before, more).concatenate([before, more], axis=-1)
