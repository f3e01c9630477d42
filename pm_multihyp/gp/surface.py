"""The posterior of a squared-exponential Gaussian process, for each draw of its hyperparameters."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

from pm_multihyp.arrays import Floats
from pm_multihyp.results.mixture import Mixture
from pm_multihyp.results.space import Space
from pm_multihyp.results.surface import Noise


@dataclass(frozen=True)
class GaussianSurface:
    """A `Surface`, in the units of the data.

    Attributes
    ----------
    x, y, centre
        The data, and the prior mean.
    rates, amplitudes, sigmas
        One row a draw: the inverse length scales, the curve's prior sd, and the noise's sd.
    """

    space: Space
    x: Floats
    y: Floats
    centre: float
    rates: Floats
    amplitudes: Floats
    sigmas: Floats

    def landmarks(self, box: Floats) -> Floats:
        """Return the data's inputs, moved into the box."""
        return np.asarray(self.x.clip(*box))

    def belief(self, points: Floats, noise: Noise) -> Mixture:
        """Return one normal a draw."""
        return self._mixture((self._whitened(k, points) for k in range(len(self.rates))), noise)

    def slopes(self, point: Floats, noise: Noise) -> tuple[Mixture, Floats, Floats]:
        """Differentiate the covariance function exactly."""
        rates = self.rates[:, None]
        apart = (self.x - point) * rates
        prior = (self.amplitudes[:, None] ** 2 * np.exp(-np.vecdot(apart, apart) / 2))[..., None]
        both = self._whiteners @ np.dstack([prior, prior * apart * rates])
        whitened, slopes = both[..., :1], both[..., 1:]
        belief, by_mean = self._mixture(whitened, noise), self._white_data[:, None] @ slopes
        return belief, by_mean[:, 0], -np.sum(whitened * slopes, axis=1) / belief.sds

    def covariance(self, points: Floats, others: Floats) -> tuple[Floats, Floats]:
        """Add the covariance within draws to that between them."""
        here, there = self.belief(points, Noise.NONE), self.belief(others, Noise.NONE)
        total = (here.means - here.mean).T @ (there.means - there.mean)
        for k in range(len(self.rates)):
            total += self._prior(k, points, others)
            total -= self._whitened(k, points).T @ self._whitened(k, others)
        return total / len(self.rates), here.sd**2

    def noise_variance(self, points: Floats) -> Floats:
        """Return the same everywhere."""
        return np.full(len(points), np.mean(self.sigmas**2))

    @cached_property
    def _whiteners(self) -> Floats:
        """The inverse Cholesky factor of the data's covariance, for each draw."""
        eye = np.eye(len(self.x))
        covariances = (
            self._prior(k, self.x, self.x) + s**2 * eye for k, s in enumerate(self.sigmas)
        )
        return np.array(
            [linalg.solve_triangular(np.linalg.cholesky(c), eye, lower=True) for c in covariances]
        )

    @cached_property
    def _white_data(self) -> Floats:
        return np.asarray(self._whiteners @ (self.y - self.centre))

    def _prior(self, k: int, a: Floats, b: Floats) -> Floats:
        squares = cdist(a * self.rates[k], b * self.rates[k], "sqeuclidean")
        return np.asarray(self.amplitudes[k] ** 2 * np.exp(-squares / 2))

    def _whitened(self, k: int, points: Floats) -> Floats:
        return np.asarray(self._whiteners[k] @ self._prior(k, self.x, points))

    def _mixture(self, whitened: Iterable[Floats], noise: Noise) -> Mixture:
        """Summarise each draw's whitened covariances between the data and the points."""
        pairs = zip(self._white_data, whitened, strict=True)
        means, known = np.stack([(data @ own, np.sum(own**2, 0)) for data, own in pairs], axis=1)
        prior = self.amplitudes[:, None] ** 2
        variance = (
            np.maximum(prior - known, 1e-15 * prior) + bool(noise) * self.sigmas[:, None] ** 2
        )
        return Mixture(means + self.centre, np.sqrt(variance))
