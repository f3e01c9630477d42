"""The posterior of a squared-exponential Gaussian process, for each draw of its hyperparameters."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

from pm_multihyp.arrays import Floats
from pm_multihyp.gp.model import embed
from pm_multihyp.results.mixture import Mixture
from pm_multihyp.results.space import Box, Space
from pm_multihyp.results.surface import Outcome


@dataclass(frozen=True)
class GaussianSurface:
    """A `Surface`, in the units of the data.

    Attributes
    ----------
    x, y
        The data, with categories as codes. The constant's prior has the mean and variance of y.
    rates, amplitudes, sigmas
        One row a draw: the inverse length scales, the curve's prior sd, and the noise's sd.
    """

    space: Space
    x: Floats
    y: Floats
    rates: Floats
    amplitudes: Floats
    sigmas: Floats

    @property
    def ignorance(self) -> float:
        """Far from the data, all that is known is the constant."""
        flat = np.full((len(self.x), 1), self.y.var())
        return float(self._mixture(self._whiteners @ flat).sd.item())

    def landmarks(self, box: Box) -> Floats:
        """Return the data's inputs, moved into the box."""
        return box.clip(self.x)

    def steps(self, box: Box, least: float) -> Floats:
        """Space them evenly over the range of the data, by the shortest length scale."""
        [j] = box.sliding
        marks = np.unique(self.landmarks(box), axis=0)
        length = np.ptp(marks[:, j]) * self.rates[:, j].max()
        # The data shorten the posterior's correlations to a fraction of the prior's.
        count = int(3 * length / np.sqrt(-2 * np.log(least)))
        return np.linspace(marks[0], marks[-1], min(count, 4 * len(self.x)))

    def curve(self, points: Floats) -> Mixture:
        """Return one normal a draw."""
        return self._mixture(self._whitened(k, points) for k in range(len(self.rates)))

    def belief(self, curve: Mixture, points: Floats, outcome: Outcome) -> Mixture:
        """Add the noise, if it is wanted."""
        if outcome is Outcome.CURVE:
            return curve
        return curve._replace(sds=np.hypot(curve.sds, self.sigmas[:, None]))

    def band(self, curve: Mixture, points: Floats, noisy: bool, prob: float) -> dict[str, Floats]:
        """Summarise the `belief`."""
        outcome = Outcome.MEASUREMENT if noisy else Outcome.CURVE
        return self.belief(curve, points, outcome).band(prob)

    def slopes(self, point: Floats) -> tuple[Mixture, Floats, Floats]:
        """Differentiate the covariance function exactly."""
        apart, categories = self.x - point, list(self.space.levels)
        apart[:, categories] = np.sqrt(2) * (apart[:, categories] != 0)
        scaled = apart * self.rates[:, None]
        varying = self.amplitudes[:, None] ** 2 * np.exp(-np.vecdot(scaled, scaled) / 2)
        pulls = varying[..., None] * scaled * self.rates[:, None]
        pulls[..., categories] = 0
        both = self._whiteners @ np.dstack([varying + self.y.var(), pulls])
        whitened, slopes = both[..., :1], both[..., 1:]
        curve, by_mean = self._mixture(whitened), self._white_data[:, None] @ slopes
        return curve, by_mean[:, 0], -np.sum(whitened * slopes, axis=1) / curve.sds

    def covariance(
        self,
        points: Floats,
        others: Floats,
        sums: Any = None,
        measured: tuple[Any, Any] = (False, False),
    ) -> tuple[Floats, Floats]:
        """Add the covariance within draws to that between them. None of the noise is correlated."""
        here, there = self.curve(points), self.curve(others)
        total = (here.means - here.mean).T @ (there.means - there.mean)
        for k in range(len(self.rates)):
            total += self._prior(k, points, others)
            total -= self._whitened(k, points).T @ self._whitened(k, others)
        return (total if sums is None else total @ sums) / len(self.rates), here.sd**2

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
        return np.asarray(self._whiteners @ (self.y - self.y.mean()))

    def _prior(self, k: int, a: Floats, b: Floats) -> Floats:
        (a, owner), (b, _) = embed(self.space, a), embed(self.space, b)
        squares = cdist(a * self.rates[k, owner], b * self.rates[k, owner], "sqeuclidean")
        return np.asarray(self.amplitudes[k] ** 2 * np.exp(-squares / 2) + self.y.var())

    def _whitened(self, k: int, points: Floats) -> Floats:
        return np.asarray(self._whiteners[k] @ self._prior(k, self.x, points))

    def _mixture(self, whitened: Iterable[Floats]) -> Mixture:
        """Summarise each draw's whitened covariances between the data and the points."""
        pairs = zip(self._white_data, whitened, strict=True)
        means, known = np.stack([(data @ own, np.sum(own**2, 0)) for data, own in pairs], axis=1)
        prior = self.amplitudes[:, None] ** 2 + self.y.var()
        return Mixture(means + self.y.mean(), np.sqrt(np.maximum(prior - known, 1e-15 * prior)))
