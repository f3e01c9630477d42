"""The distributions of y given the curve f. A new family is one subclass, listed in `FAMILIES`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import betaln, expit, gammaln, log_expit, xlog1py

from pm_multihyp.arrays import Floats
from pm_multihyp.likelihoods.links import IDENTITY, LOG, LOGIT, Link

# Samplers of counts overflow past this mean.
_LARGEST_MEAN = 1e15


@dataclass(frozen=True)
class Family(ABC):
    """A family with its parameters, which broadcast against y and f.

    Attributes
    ----------
    size, sigma, tail
        The exposure or number of trials; the noise's scale; and a further positive parameter, with
        which the tails grow lighter. A family uses those it needs.
    size_name, tail_name
        What users call them, or empty.
    least_tail, tail_prior
        The log of the tail's excess over the least has a normal prior, with this mean and sd.
    support
        The admissible y, in words.
    """

    size: Any = 1.0
    sigma: Any = 1.0
    tail: Any = 1.0

    link: ClassVar[Link] = IDENTITY
    size_name: ClassVar[str] = ""
    tail_name: ClassVar[str] = ""
    least_tail: ClassVar[float] = 0.0
    tail_prior: ClassVar[tuple[float, float]]
    support: ClassVar[str] = "a number"

    @abstractmethod
    def observe(self, name: str, f: Any, y: Any, dims: str | None = None) -> None:
        """Add the likelihood to the PyMC model in context."""

    @abstractmethod
    def draw(self, f: Floats, rng: np.random.Generator) -> Any:
        """Return new data."""

    @abstractmethod
    def log_density(self, y: Any, f: Floats) -> Any:
        """Return log p(y | f)."""

    @abstractmethod
    def score(self, y: Any, f: Floats) -> Any:
        """Return its derivative with respect to f."""

    @abstractmethod
    def curvature(self, y: Any, f: Floats) -> Any:
        """Return minus its second derivative."""

    def weight(self, y: Any, f: Floats) -> Any:
        """Return the precision of the normal that stands in for it: the curvature, if positive."""
        return self.curvature(y, f)

    def step_weight(self, y: Any, f: Floats) -> Any:
        """Return the positive curvature to use in a step of Newton's method."""
        return self.curvature(y, f)

    def admits(self, y: Floats) -> Any:
        """Return which y are in the support."""
        return np.isfinite(y)

    def guess(self, y: Any) -> Any:
        """Return a finite f that suits y alone."""
        return y

    @abstractmethod
    def variance(self, mean: Floats) -> Any:
        """Return the variance of a y that has this mean."""

    def cumulant(self, t: float, mean: Floats) -> Any:
        """Return log E exp(t y) for a count that has this mean. It may be infinite."""
        raise NotImplementedError


class Gaussian(Family):
    """Normal noise of sd ``sigma``."""

    def observe(self, name: str, f: Any, y: Any, dims: str | None = None) -> None:
        pm.Normal(name, f, self.sigma, observed=y, dims=dims)

    def draw(self, f: Floats, rng: np.random.Generator) -> Any:
        return f + self.sigma * rng.standard_normal(np.shape(f))

    def log_density(self, y: Any, f: Floats) -> Any:
        return -(((y - f) / self.sigma) ** 2 + np.log(2 * np.pi * self.sigma**2)) / 2

    def score(self, y: Any, f: Floats) -> Any:
        return (y - f) / self.sigma**2

    def curvature(self, y: Any, f: Floats) -> Any:
        return np.ones_like(f) / self.sigma**2

    def variance(self, mean: Floats) -> Any:
        return self.sigma**2


class StudentT(Family):
    """Noise of scale ``sigma``, with ``tail`` degrees of freedom."""

    # With no least ν, one huge outlier would lower it until the other points were hardly trusted.
    tail_name, least_tail, tail_prior = "excess_nu", 2.0, (0.7, 1.0)

    def observe(self, name: str, f: Any, y: Any, dims: str | None = None) -> None:
        pm.StudentT(name, nu=self.tail, mu=f, sigma=self.sigma, observed=y, dims=dims)

    def draw(self, f: Floats, rng: np.random.Generator) -> Any:
        return f + self.sigma * rng.standard_t(self.tail, np.shape(f))

    def log_density(self, y: Any, f: Floats) -> Any:
        spread = self.tail * self.sigma**2
        constant = betaln(self.tail / 2, 0.5) + np.log(spread) / 2
        return -(self.tail + 1) / 2 * np.log1p((y - f) ** 2 / spread) - constant

    def score(self, y: Any, f: Floats) -> Any:
        return (self.tail + 1) * (y - f) / (self.tail * self.sigma**2 + (y - f) ** 2)

    def curvature(self, y: Any, f: Floats) -> Any:
        spread, square = self.tail * self.sigma**2, (y - f) ** 2
        return (self.tail + 1) * (spread - square) / (spread + square) ** 2

    def weight(self, y: Any, f: Floats) -> Any:
        """Return the Fisher information, since the curvature is negative at an outlier."""
        return np.ones_like(f) * (self.tail + 1) / ((self.tail + 3) * self.sigma**2)

    def step_weight(self, y: Any, f: Floats) -> Any:
        """Keep it positive, but fading with distance, or the curve would creep past outliers."""
        secant = (self.tail + 1) / (self.tail * self.sigma**2 + (y - f) ** 2)
        return np.maximum(self.curvature(y, f), np.minimum(secant, 0.05 * self.weight(y, f)))

    def variance(self, mean: Floats) -> Any:
        return self.sigma**2 * self.tail / (self.tail - 2)


class Poisson(Family):
    """Counts with mean exposure × exp(f)."""

    link, size_name, support = LOG, "exposure", "a whole number from 0 up"

    def observe(self, name: str, f: Any, y: Any, dims: str | None = None) -> None:
        pm.Poisson(name, self._bounded_mean(f), observed=y, dims=dims)

    def draw(self, f: Floats, rng: np.random.Generator) -> Any:
        return rng.poisson(np.minimum(self.mean(f), _LARGEST_MEAN))

    def log_density(self, y: Any, f: Floats) -> Any:
        return y * (f + np.log(self.size)) - self.mean(f) - gammaln(y + 1)

    def score(self, y: Any, f: Floats) -> Any:
        return y - self.mean(f)

    def curvature(self, y: Any, f: Floats) -> Any:
        return self.mean(f)

    def admits(self, y: Floats) -> Any:
        return (y >= 0) & (y % 1 == 0)

    def guess(self, y: Any) -> Any:
        return np.log((y + 0.5) / self.size)

    def mean(self, f: Floats) -> Any:
        """Return the expected count."""
        return self.size * LOG.inverse(f)

    def variance(self, mean: Floats) -> Any:
        return mean

    def cumulant(self, t: float, mean: Floats) -> Any:
        return mean * np.expm1(t)

    def _bounded_mean(self, f: Any) -> Any:
        """Return the expected count in a PyMC model, whose vague prior would overflow a draw."""
        return pm.math.exp(pm.math.minimum(f + pm.math.log(self.size), np.log(_LARGEST_MEAN)))


class NegativeBinomial(Poisson):
    """Counts with the same mean μ, and variance μ + μ² / ``tail``."""

    tail_name, tail_prior = "concentration", (2.5, 2.0)

    def observe(self, name: str, f: Any, y: Any, dims: str | None = None) -> None:
        pm.NegativeBinomial(name, mu=self._bounded_mean(f), alpha=self.tail, observed=y, dims=dims)

    def draw(self, f: Floats, rng: np.random.Generator) -> Any:
        return Poisson(self.size * rng.gamma(self.tail, 1 / self.tail, np.shape(f))).draw(f, rng)

    def log_density(self, y: Any, f: Floats) -> Any:
        ways, odds = -betaln(y + 1, self.tail) - np.log(y + self.tail), self._log_odds(f)
        return ways + y * log_expit(odds) + self.tail * log_expit(-odds)

    def score(self, y: Any, f: Floats) -> Any:
        return y - (y + self.tail) * expit(self._log_odds(f))

    def curvature(self, y: Any, f: Floats) -> Any:
        return (y + self.tail) * LOGIT.slope(self._log_odds(f))

    def variance(self, mean: Floats) -> Any:
        return mean + mean**2 / self.tail

    def cumulant(self, t: float, mean: Floats) -> Any:
        return xlog1py(-self.tail, np.maximum(-mean * np.expm1(t) / self.tail, -1))

    def _log_odds(self, f: Floats) -> Any:
        return f + np.log(self.size / self.tail)


class Binomial(Family):
    """Successes in a number of trials, each with log odds f."""

    link, size_name, support = LOGIT, "trials", "a whole number from 0 to trials"

    def observe(self, name: str, f: Any, y: Any, dims: str | None = None) -> None:
        pm.Binomial(name, pt.cast(self.size, "int64"), logit_p=f, observed=y, dims=dims)

    def draw(self, f: Floats, rng: np.random.Generator) -> Any:
        return rng.binomial(np.asarray(self.size, int), expit(f))

    def log_density(self, y: Any, f: Floats) -> Any:
        ways = -betaln(y + 1, self.size - y + 1) - np.log1p(self.size)
        return ways + y * f + self.size * log_expit(-f)

    def score(self, y: Any, f: Floats) -> Any:
        return y - self.size * expit(f)

    def curvature(self, y: Any, f: Floats) -> Any:
        return self.size * LOGIT.slope(f)

    def admits(self, y: Floats) -> Any:
        return (y >= 0) & (y <= self.size) & (y % 1 == 0)

    def guess(self, y: Any) -> Any:
        return np.log((y + 0.5) / (self.size - y + 0.5))

    def variance(self, mean: Floats) -> Any:
        return mean * (1 - mean / self.size)

    def cumulant(self, t: float, mean: Floats) -> Any:
        return xlog1py(self.size, mean / self.size * np.expm1(t))


class Bernoulli(Binomial):
    """One trial a point."""

    size_name, support = "", "0 or 1"

    def observe(self, name: str, f: Any, y: Any, dims: str | None = None) -> None:
        pm.Bernoulli(name, logit_p=f, observed=y, dims=dims)


FAMILIES: dict[str, type[Family]] = {
    "gaussian": Gaussian,
    "student_t": StudentT,
    "poisson": Poisson,
    "negative_binomial": NegativeBinomial,
    "binomial": Binomial,
    "bernoulli": Bernoulli,
}
