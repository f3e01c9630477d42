"""The distribution of one new count, with expectations that are sums and not simulations."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import interpolate, special

from pm_multihyp.arrays import Floats
from pm_multihyp.likelihoods.families import Family

# A sum has at most so many terms. The first few are always consecutive counts.
_TERMS, _CONSECUTIVE = 1024, 64
_TABLE_MEANS, _TABLE_TAILS = 400, 6


@dataclass(frozen=True)
class Count:
    """A count for one unit of exposure or one trial, at each of many places.

    Attributes
    ----------
    means
        Equally likely values of its mean, one row a value and one column a place.
    family
        Its distribution given the mean, with one ``tail`` a row.
    sign
        -1 if the quantity is minus the count.
    """

    means: Floats
    family: Family
    sign: int = 1

    @property
    def mean(self) -> Floats:
        """The mean at each place."""
        return np.asarray(self.sign * self.means.mean(axis=0))

    @property
    def sd(self) -> Floats:
        """The standard deviation at each place."""
        return np.sqrt(self.means.var(axis=0) + self.family.variance(self.means).mean(axis=0))

    def negated(self) -> Count:
        """Return the distribution of -y."""
        return replace(self, sign=-self.sign)

    def cumulants(self, t: float) -> Floats:
        """Return log E exp(t y) given each value of the mean."""
        with np.errstate(over="ignore"):
            return np.asarray(self.family.cumulant(self.sign * t, self.means))

    def cdf(self, values: Floats) -> Floats:
        """Return the probability of not exceeding one value, at each place."""
        return self.expect(lambda y: y <= values.item())

    def expect(self, function: Callable[[Floats], Any]) -> Floats:
        """Return the expectation of an elementwise function at each place.

        Given the mean and the tail, it is smooth in both and the same at every place. So it is
        summed once for a table of them, and read off from that.
        """
        # On this scale the table resolves rare counts as well as large ones.
        where = np.arcsinh(np.sqrt(self.means))
        grid = np.linspace(where.min() * (1 - 1e-6), where.max(), _TABLE_MEANS)
        total = np.zeros(self.means.shape[1])
        for tail, shares in _interpolation_over(np.ravel(self.family.tail)):
            counts, chances = _terms(replace(self.family, tail=tail), np.sinh(grid) ** 2)
            table = np.sum(chances * function(self.sign * counts), axis=0)
            if not np.isfinite(table).all():
                return total + np.nan
            total += shares @ interpolate.CubicSpline(grid, table)(where) / len(where)
        return total


def _interpolation_over(tails: Floats) -> list[tuple[float, Floats]]:
    """Return a few tails that stand for all, each with its weight in every one of those."""
    if not np.ptp(tails):
        return [(tails[0], np.ones(len(tails)))]
    spreads = tails**-0.5
    nodes = (
        spreads.min() + np.ptp(spreads) * (1 + np.polynomial.chebyshev.chebpts2(_TABLE_TAILS)) / 2
    )
    weights = interpolate.CubicSpline(nodes, np.eye(_TABLE_TAILS))(spreads)
    return list(zip(nodes**-2, weights.T, strict=True))


def _terms(family: Family, means: Floats) -> tuple[Floats, Floats]:
    """Return the likely counts and their probabilities, with one column a mean.

    Where there are too many, their spacing widens smoothly and the sum becomes a quadrature.
    """
    largest = family.link.limits[1]
    means = np.clip(means, 1e-100, largest * (1 - 1e-15))
    variance = family.variance(means)
    low = np.floor(np.maximum(means - 8 * np.sqrt(variance), 0))
    # A long tail falls by a factor of e over about the variance divided by the mean.
    high = np.ceil(means + 8 * np.sqrt(variance) + 25 * np.maximum(variance / means, 1))
    high = np.minimum(high, largest)
    turn = np.arange(min(np.max(high - low) + 1, _TERMS))[:, None]
    late = np.maximum(turn - _CONSECUTIVE, 0) / (_TERMS - _CONSECUTIVE)
    excess = np.maximum(high - low - _TERMS, 0)
    counts = low + turn + excess * late**3
    spacing = 1 + 3 * excess * late**2 / (_TERMS - _CONSECUTIVE)
    counts, wanted = np.minimum(counts, high), counts <= high
    logs = family.log_density(counts, family.link.apply(means)) + np.log(spacing)
    return counts, special.softmax(np.where(wanted, logs, -np.inf), axis=0)
