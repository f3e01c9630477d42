"""What every term is: features of each row, times coefficients with a normal prior."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from numpy.polynomial.chebyshev import chebvander

from pm_multihyp.arrays import Floats
from pm_multihyp.data.axis import Axis

# Numbers and arrays by name: what a term has learned of the data, or its hyperparameters.
Named = Mapping[str, Any]


class Context(NamedTuple):
    """The rows that a term is fitted to, in the order of their x.

    Attributes
    ----------
    x, axis
        Distances from the least x, and what turns them into the user's x and back.
    values
        The term's column, if it has one that holds numbers.
    y
        The data, or for counts a guess at them on the link scale.
    others
        The fit's other terms.
    """

    x: Floats
    axis: Axis
    values: Any
    y: Floats
    others: tuple[Term, ...]


@dataclass(frozen=True)
class Term(ABC):
    """The base of terms. A subclass is a frozen dataclass, of numbers, text or tuples.

    Parameters
    ----------
    name
        Its key in ``fit.terms``. By default that is its first argument, as text.

    Attributes
    ----------
    is_sample
        Whether its groups are a sample from a population. If not, the term is made to average zero
        over the data, and a new group is refused.

    Examples
    --------
    >>> mh.terms.Season("7D").name, mh.terms.Season("7D", name="week").name
    ('7D', 'week')
    """

    name: str = field(default="", kw_only=True)

    is_sample: ClassVar[bool] = False
    # Every subclass by its `kind`, which is how a saved fit finds it again.
    kinds: ClassVar[dict[str, type[Term]]] = {}

    def __init_subclass__(cls) -> None:
        Term.kinds[cls.kind()] = cls

    def __post_init__(self) -> None:
        arguments = [getattr(self, own.name) for own in fields(self)[1:]]
        vars(self)["name"] = str(self.name or next(iter(arguments), type(self).__name__))

    @classmethod
    def kind(cls) -> str:
        """Return the class's full name, with its module."""
        return f"{cls.__module__}.{cls.__qualname__}"

    @property
    def prefix(self) -> str:
        """What the names of its hyperparameters start with."""
        return re.sub(r"\W+", "_", f"{type(self).__name__.lower()}_{self.name}_")

    @property
    def reads(self) -> Any:
        """The column of the data that it needs: that in its field ``column``, if it has one."""
        return getattr(self, "column", None)

    @property
    def priors(self) -> dict[str, tuple[float, float]]:
        """The mean and sd of each hyperparameter's normal prior."""
        return {"log_scale": (-0.5, 1.5)}

    @property
    def richer(self) -> Term | None:
        """Any term with more features that the search may put in its place, if that is better."""
        return None

    @property
    def least_order(self) -> int:
        """The least order that "auto" may choose for the curve beside it."""
        return 1

    def is_grouped_by(self, column: pd.Series) -> bool:
        """Whether its column holds labels, each of which has coefficients of its own."""
        return False

    def learn(self, context: Context) -> dict[str, Any]:
        """Return the numbers and arrays that the other methods need of the data."""
        return {}

    @abstractmethod
    def features(self, x: Floats, values: Any, learned: Named) -> Floats:
        """Return a matrix with one row for each of these rows, old or new, of about unit size."""

    @abstractmethod
    def root(self, library: Any, point: Named, learned: Named) -> Any:
        """Return the prior sd of each feature's coefficient, or a root of their covariance.

        The unit is the amplitude of y. All numbers are NumPy's or PyTensor's, as ``library`` is.
        """

    def effects(self, learned: Named, levels: pd.Index | None) -> dict[str, Floats]:
        """Name any weighted sums of its coefficients that users would want to see."""
        return {}

    def spreads(self, root: Floats, learned: Named) -> dict[str, float]:
        """Name any sds that follow from the `root`, which is here in the units of y."""
        return {}

    def shown(self, places: Floats, learned: Named) -> Floats:
        """Return the values of its column at which to plot it, or else the x, given the data's."""
        return np.linspace(places.min(), places.max(), 400)


def refuse_if_curve_spans(name: str, columns: Floats, x: Floats) -> None:
    """Refuse a term whose columns are all but a polynomial in x."""
    degree = min(8, len(np.unique(x)) - 1, max(len(x) // 4, 1))
    polynomials: Any = chebvander(2 * (x - x.min()) / np.ptp(x) - 1, degree)
    if is_spanned(columns, polynomials, 1e-5):
        raise ValueError(
            f"The term {name!r} is constant, or a smooth function of x, so the curve already spans "
            "it. Drop the term."
        )


def is_spanned(columns: Floats, others: Floats, tolerance: float) -> bool:
    """Whether the others leave at most this share of the columns' variance unexplained."""
    columns = columns - columns.mean(axis=0)
    unexplained = columns - others @ np.linalg.lstsq(others, columns)[0]
    return bool(np.sum(unexplained**2) <= tolerance * np.sum(columns**2))
