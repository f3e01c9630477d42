"""The coefficients of a chain's columns, with its states integrated out."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from pm_multihyp.arrays import Floats


def whitening_of(matrix: Floats) -> Floats:
    """Return the inverse of its Cholesky factor; or NaN, from which a search backs away."""
    factor, failed = linalg.lapack.dpotrf(matrix, lower=True)
    return np.asarray(factor * np.nan if failed else linalg.lapack.dtrtri(factor, lower=True)[0])


class Coefficients(NamedTuple):
    """Coefficients ``prior_root @ z``, where z is standard normal until the values are seen.

    Attributes
    ----------
    pulls
        The columns, one a row, times the inverse of the values' covariance without them.
    information
        The precision that the values give the coefficients.
    whitening
        The inverse of the Cholesky factor of z's posterior precision.
    """

    prior_root: Floats
    pulls: Floats
    information: Floats
    whitening: Floats

    @classmethod
    def of(cls, prior_root: Floats, columns: Floats, pulls: Floats) -> Coefficients:
        """Find all that does not depend on the values."""
        information = pulls @ columns
        precision = np.eye(len(prior_root)) + prior_root.T @ information @ prior_root
        return cls(prior_root, pulls, information, whitening_of(precision))

    @property
    def root(self) -> Floats:
        """A root of their posterior covariance."""
        return self.prior_root @ self.whitening.T

    def pull(self, value: Floats) -> Floats:
        """Return the slope of the values' log density with respect to them, at zero."""
        return self.pulls @ np.where(np.isnan(value), 0, value)

    def standard(self, value: Floats) -> Floats:
        """Return z's posterior mean."""
        return self.whitening.T @ (self.whitening @ (self.pull(value) @ self.prior_root))

    def mean(self, value: Floats) -> Floats:
        """Return their posterior mean."""
        return self.prior_root @ self.standard(value)

    def draw(self, value: Floats, rng: np.random.Generator) -> Floats:
        """Return a posterior draw."""
        offset = rng.standard_normal(len(self.whitening)) @ self.whitening
        return self.prior_root @ (self.standard(value) + offset)

    def occam(self, value: Floats) -> tuple[float, Floats]:
        """Return the log evidence less that at their mean, and its gradient for `prior_root`."""
        z = self.standard(value)
        unmet = self.pull(value) - self.information @ (self.prior_root @ z)
        by_root = np.outer(unmet, z) - self.information @ self.root @ self.whitening
        return float(np.log(self.whitening.diagonal()).sum() - z @ z / 2), by_root
