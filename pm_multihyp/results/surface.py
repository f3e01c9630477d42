"""What a decision needs of a fitted model, and how a spline supplies it."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol

import numpy as np

from pm_multihyp.arrays import Floats
from pm_multihyp.likelihoods.links import IDENTITY
from pm_multihyp.results import beliefs
from pm_multihyp.results.beliefs import Places
from pm_multihyp.results.grids import fine_grid
from pm_multihyp.results.mixture import Mixture
from pm_multihyp.results.record import Record
from pm_multihyp.results.space import Space


class Noise(IntEnum):
    """How much of a new measurement's noise a belief must hold."""

    NONE, MOMENTS, WHOLE = range(3)


class Surface(Protocol):
    """The posterior of y as a function of the inputs. Points are rows of numbers in ``space``."""

    @property
    def space(self) -> Space:
        """The inputs."""

    def landmarks(self, box: Floats) -> Floats:
        """Return points in the box that show the detail which an even scatter could miss."""

    def belief(self, points: Floats, noise: Noise) -> Mixture:
        """Return the posterior of y, or of a new measurement, on the data's scale."""

    def slopes(self, point: Floats, noise: Noise) -> tuple[Mixture, Floats, Floats]:
        """Return it at one point, and the gradients of its means and sds, (component, input)."""

    def covariance(self, points: Floats, others: Floats) -> tuple[Floats, Floats]:
        """Return y's covariance, (points, others), and its variance at the points."""

    def noise_variance(self, points: Floats) -> Floats:
        """Return that of one new measurement, on the same scale as `covariance`."""


@dataclass(frozen=True)
class SplineSurface:
    """A spline's `Surface`. Covariances are on the link scale."""

    record: Record

    def __post_init__(self) -> None:
        if not self.record.posterior.design.continuous:
            raise ValueError(
                "The grid prior has no curve between its nodes. Refit with grid=False."
            )

    @property
    def space(self) -> Space:
        """The one input."""
        ends = self.record.posterior.design.nodes[[0, -1], None]
        return Space([self.record.observations.axis], ends, named=False)

    def landmarks(self, box: Floats) -> Floats:
        """Return the nodes, and x between them."""
        return fine_grid(self.record.posterior, *box[:, 0])[:, None]

    def belief(self, points: Floats, noise: Noise) -> Mixture:
        """Return a mixture of normals or, under a link, of many equally likely values."""
        posterior, x = self.record.posterior, points[:, 0]
        link = posterior.design.link
        if noise is Noise.MOMENTS and link is not IDENTITY:
            return beliefs.moments_of_count(posterior, x)
        if noise:
            return beliefs.of_observation(posterior, Places.at(x))
        mixture = posterior.mixture(x)
        return mixture if link is IDENTITY else mixture.atoms(link.inverse)

    def slopes(self, point: Floats, noise: Noise) -> tuple[Mixture, Floats, Floats]:
        """Take differences, since the posterior is exact at any x."""
        step = 1e-7 * np.ptp(self.space.extent)
        means, sds, _ = self.belief(point + step * np.array([[0], [-1], [1]]), noise)
        slopes = [np.diff(values[:, 1:]) / (2 * step) for values in (means, sds)]
        return Mixture(means[:, :1], sds[:, :1]), slopes[0], slopes[1]

    def covariance(self, points: Floats, others: Floats) -> tuple[Floats, Floats]:
        """Take one linear-time solve for each of the others."""
        return self.record.posterior.covariance(points[:, 0], others[:, 0])

    def noise_variance(self, points: Floats) -> Floats:
        """Return the inverse of the information in a measurement of the data's usual size."""
        posterior, data = self.record.posterior, self.record.observations
        size = None if data.size is None else np.median(data.size[data.rows])
        places = Places.at(points[:, 0], size=size)
        family, f = beliefs.family_at(posterior, places, [posterior.typical]), 0 * places.x
        if posterior.design.link is not IDENTITY:
            f = posterior.mixture(places.x).mean
        expected = places.size * posterior.design.link.inverse(f)
        return np.ravel(1 / np.maximum(family.weight(expected, f), 1e-100))
