"""An equal mixture of normals at each of many places."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special
from scipy.optimize import elementwise

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.likelihoods.links import IDENTITY, Link
from pm_multihyp.quadrature import evenly_mixed, normal_nodes

_ATOMS = 2000
# Were a wide normal's far tail trusted, it would swamp the mean of a rate that zeros hold down.
_TRUSTED_SDS = 4.0


class Mixture(NamedTuple):
    """Means and standard deviations, with one row a component and one column a place.

    ``widening`` is the part of the components' variance that stands for further disagreement.
    """

    means: Floats
    sds: Floats
    widening: Floats | float = 0.0

    @property
    def mean(self) -> Floats:
        """The mean at each place."""
        return np.asarray(self.means.mean(axis=0))

    @property
    def sd(self) -> Floats:
        """The standard deviation at each place."""
        return np.asarray(np.sqrt(self.means.var(axis=0) + np.mean(self.sds**2, axis=0)))

    @property
    def share_between(self) -> Floats:
        """The share of the variance that comes from the components' disagreement."""
        return np.asarray((self.means.var(axis=0) + self.widening) / self.sd**2)

    def expect(self, function: Callable[[Floats], Any]) -> Floats:
        """Return the expectation of an elementwise function at each place."""
        return np.asarray(self.expect_each(function).mean(axis=0))

    def expect_each(self, function: Callable[[Floats], Any]) -> Floats:
        """Return it under each component. Few components get many nodes each."""
        count = int(np.clip(20_000 // len(self.means), 19, 601)) if self.sds.any() else 1
        pairs = zip(*normal_nodes(count), strict=True)
        return np.asarray(sum(share * function(self.means + z * self.sds) for z, share in pairs))

    def cumulants(self, t: float) -> Floats:
        """Return log E exp(t y) under each component."""
        return t * self.means + (t * self.sds) ** 2 / 2

    def negated(self) -> Mixture:
        """Return the distribution of -y."""
        return self._replace(means=-self.means)

    def take(self, places: Any) -> Mixture:
        """Return it at some of the places."""
        widening = np.broadcast_to(self.widening, self.means.shape[1])
        return Mixture(self.means[:, places], self.sds[:, places], widening[places])

    def through(self, link: Link) -> Mixture | Transformed:
        """Return it on the data's scale."""
        return self if link is IDENTITY else Transformed(self, link)

    def atoms(self, function: Callable[[Floats], Any]) -> Mixture:
        """Return a function of the variable, as equally likely values with no spread."""
        rows, levels = strata(len(self.means))
        values = function(self.means[rows] + special.ndtri(levels) * self.sds[rows])
        return Mixture(values, np.zeros_like(values))

    def cdf(self, values: Floats, places: Any = slice(None)) -> Floats:
        """Return the probability of lying under the value at each place."""
        if not self.sds.any():
            return np.asarray(np.mean(self.means[:, places] <= values, axis=0))
        standard = (values - self.means[:, places]) / self.sds[:, places]
        return np.asarray(special.ndtr(standard).mean(axis=0))

    def log_density(self, values: Floats) -> Floats:
        """Return the log density of the value at each place."""
        terms = -0.5 * ((values - self.means) / self.sds) ** 2 - np.log(self.sds)
        return np.asarray(special.logsumexp(terms, 0) - np.log(len(terms) * np.sqrt(2 * np.pi)))

    def quantile(self, prob: float) -> Floats:
        """Return a quantile at each place."""
        if len(self.means) == 1:
            return np.asarray(self.means[0] + special.ndtri(prob) * self.sds[0])
        # Quantiles of the components' quantiles enclose it, however wild a few components are.
        sides: Any = (prob / 2, "lower"), ((1 + prob) / 2, "higher")
        low, high = (
            np.quantile(self.means + special.ndtri(level) * self.sds, level, axis=0, method=side)
            for level, side in sides
        )

        # On the probit scale the equation is nearly linear, so few steps are needed.
        def excess(share: Floats, place: Any) -> Floats:
            below = self.cdf(low[place] + (high - low)[place] * share, place)
            return np.asarray(
                special.ndtri(np.clip(below, 1e-300, 1 - 1e-16)) - special.ndtri(prob)
            )

        tolerances, places = {"xatol": 1e-7, "fatol": 1e-7}, np.arange(len(low))
        root = elementwise.find_root(excess, (-0.01, 1.01), args=(places,), tolerances=tolerances)
        return np.asarray(low + (high - low) * root.x)

    def band(self, prob: float) -> dict[str, Floats]:
        """Return the mean, sd, and the equal-tailed interval that holds ``prob``."""
        if not self.sds.any():
            return band_of_draws(self.means, prob, "inverted_cdf")
        lower, upper = self.quantile((1 - prob) / 2), self.quantile((1 + prob) / 2)
        return {"mean": self.mean, "sd": self.sd, "lower": lower, "upper": upper}


class Transformed(NamedTuple):
    """A mixture on the link scale, seen on the data's."""

    mixture: Mixture
    link: Link

    @property
    def share_between(self) -> Floats:
        """See `Mixture`. It is taken on the link scale."""
        return self.mixture.share_between

    def band(self, prob: float) -> dict[str, Floats]:
        """Return the mean, sd, and the equal-tailed interval that holds ``prob``."""
        inverse, band = self.link.inverse, self.mixture.band(prob)
        most = self.mixture.means + _TRUSTED_SDS * self.mixture.sds
        mean = self.mixture.expect(lambda f: inverse(np.minimum(f, most)))
        sd = np.sqrt(self.mixture.expect(lambda f: (inverse(np.minimum(f, most)) - mean) ** 2))
        return {
            "mean": mean,
            "sd": sd,
            "lower": inverse(band["lower"]),
            "upper": inverse(band["upper"]),
        }


def strata(components: int) -> tuple[Integers, Floats]:
    """Share evenly spaced probabilities among components: return whose each is, and a column."""
    ranks = np.argsort(np.argsort(evenly_mixed((_ATOMS,))))
    return np.arange(_ATOMS) % components, (ranks[:, None] + 0.5) / _ATOMS


def band_of_draws(draws: Floats, prob: float, method: Any = "linear") -> dict[str, Floats]:
    """Return the same summaries of draws along the first axis."""
    lower, upper = np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2], axis=0, method=method)
    return {"mean": draws.mean(axis=0), "sd": draws.std(axis=0), "lower": lower, "upper": upper}
