"""Basis functions ψ for log α(x) = Σₕ uₕ ψₕ(x).

Call a basis on x to get the matrix ψ for a model of your own, or give it to `SplinePrior`. Each
sums to one at every x, so equal coefficients give the traditional model with one α.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import interpolate, sparse, special

from pm_multihyp.arrays import Floats
from pm_multihyp.checks import check_between, check_count

__all__ = ["BSplines", "Basis", "Constant", "Humps"]

MAX_SIZE = 16_385


class Basis(ABC):
    """Functions laid evenly over the interval from 0 to 1.

    Examples
    --------
    >>> isinstance(mh.basis.Humps(9), mh.basis.Basis)
    True
    """

    size: int

    @abstractmethod
    def at(self, position: Floats) -> sparse.csr_array:
        """Return ψ at positions from 0 to 1, as a sparse matrix with one column a function."""

    def __call__(self, x: ArrayLike) -> Floats:
        """Return ψ at x, as a dense matrix, with the functions laid over the range of x."""
        values = np.asarray(x, dtype=float)
        if values.ndim != 1 or not np.isfinite(values).all() or not np.ptp(values) > 0:
            raise ValueError("x must be a vector of finite numbers that are not all equal.")
        return np.asarray(self.at((values - values.min()) / np.ptp(values)).toarray())


@dataclass(frozen=True)
class Constant(Basis):
    """One constant function: the traditional spline with a single α.

    Examples
    --------
    >>> mh.basis.Constant()([0, 1]).tolist()
    [[1.0], [1.0]]
    """

    size = 1

    def at(self, position: Floats) -> sparse.csr_array:
        """Return a column of ones."""
        return sparse.csr_array(np.ones((len(position), 1)))


@dataclass(frozen=True)
class Humps(Basis):
    """The paper's hump-shaped functions, here Gaussians scaled to sum to one.

    Parameters
    ----------
    size
        The number of humps.
    width
        Each hump's standard deviation, in units of their spacing.

    Examples
    --------
    >>> mh.basis.Humps(9)(np.arange(100)).shape
    (100, 9)
    """

    size: int = 9
    width: float = 0.5

    def __post_init__(self) -> None:
        check_count("size", self.size, 2, 256)
        check_between("width", self.width, 0)

    def at(self, position: Floats) -> sparse.csr_array:
        """Return the humps, without the tails that are below rounding error."""
        distance = position[:, None] * (self.size - 1) - np.arange(self.size)
        humps = special.softmax(-0.5 * (distance / self.width) ** 2, axis=1)
        return sparse.csr_array(np.where(humps > 1e-17, humps, 0))


@dataclass(frozen=True)
class BSplines(Basis):
    """B-splines on evenly spaced knots.

    Parameters
    ----------
    size
        The number of functions.
    degree
        0 makes log α piecewise constant, 1 piecewise linear, and so on.

    Examples
    --------
    >>> mh.basis.BSplines(3, degree=1)([10.0, 15.0, 30.0])[1].tolist()
    [0.5, 0.5, 0.0]
    """

    size: int
    degree: int = 3

    def __post_init__(self) -> None:
        check_count("degree", self.degree, 0, 5)
        check_count("size", self.size, self.degree + 1, MAX_SIZE)

    def at(self, position: Floats) -> sparse.csr_array:
        """Return the B-splines."""
        knots = np.arange(-self.degree, self.size + 1) / (self.size - self.degree)
        return sparse.csr_array(interpolate.BSpline.design_matrix(position, knots, self.degree))
