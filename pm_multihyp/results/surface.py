"""What a decision needs of a fitted model, and how a spline supplies it."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, Protocol

import numpy as np
from scipy import sparse, special

from pm_multihyp.arrays import Floats
from pm_multihyp.likelihoods.links import IDENTITY
from pm_multihyp.results import correlation, predictive
from pm_multihyp.results.counts import Count
from pm_multihyp.results.mixture import Mixture, strata
from pm_multihyp.results.predictive import Places
from pm_multihyp.results.record import Record
from pm_multihyp.results.space import Box, Space

Belief = Mixture | Count

_LEAST_LANDMARKS = 1000
_AT_ONCE = 5000


class Outcome(Enum):
    """What y stands for: the curve, or a new measurement, of which two moments may be enough."""

    CURVE = auto()
    MEASUREMENT_MOMENTS = auto()
    MEASUREMENT = auto()


class Surface(Protocol):
    """The posterior of y as a function of the inputs. Points are rows of numbers in ``space``.

    The costly step is `curve`. What a decision needs at those points then follows from it.
    """

    @property
    def space(self) -> Space:
        """The inputs."""

    @property
    def x(self) -> Floats:
        """The points at which there are data."""

    @property
    def ignorance(self) -> float:
        """The curve's sd infinitely far from the data."""

    def landmarks(self, box: Box) -> Floats:
        """Return points in the box that show the detail which an even scatter could miss."""

    def steps(self, box: Box, least: float) -> Floats:
        """Return points along a line, close enough for neighbours to be about so correlated."""

    def curve(self, points: Floats) -> Mixture:
        """Return the posterior of the curve, on the link scale."""

    def belief(self, curve: Mixture, points: Floats, outcome: Outcome) -> Belief:
        """Return what follows for y on the data's scale, as a smooth function of the curve."""

    def band(self, curve: Mixture, points: Floats, noisy: bool, prob: float) -> dict[str, Floats]:
        """Return the mean, sd, lower and upper of y, or of a new measurement if ``noisy``."""

    def slopes(self, point: Floats) -> tuple[Mixture, Floats, Floats]:
        """Return `curve` at a point, and the gradients of its means and sds, (component, input)."""

    def covariance(
        self,
        points: Floats,
        others: Floats,
        sums: Any = None,
        measured: tuple[Any, Any] = (False, False),
    ) -> tuple[Floats, Floats]:
        """Return the curve's covariance, (points, others), and its variance at the points.

        Those of either that are ``measured`` have the correlated noise of a measurement added.
        Given a sparse matrix ``sums``, the covariance comes multiplied by it.
        """

    def noise_variance(self, points: Floats) -> Floats:
        """Return that of the independent noise in one new measurement, on the link scale."""


def pieces_of(points: Floats) -> list[Floats]:
    """Split the points, so that a belief about any one piece fits in memory."""
    return np.array_split(points, 1 + len(points) // _AT_ONCE)


@dataclass(frozen=True)
class SplineSurface:
    """A spline's `Surface`."""

    record: Record

    def __post_init__(self) -> None:
        if not self.record.spec.spline.continuous:
            raise ValueError(
                "The grid prior has no curve between its nodes. Refit with grid=False."
            )

    @property
    def space(self) -> Space:
        """The one input."""
        ends = np.array(self.record.view.extent)[:, None]
        return Space([self.record.observations.axis], ends, named=False)

    @property
    def x(self) -> Floats:
        """The nodes that have data."""
        spec = self.record.spec
        return np.sort(self.record.view.fold(spec.spline.nodes[np.unique(spec.readings.node)]))[
            :, None
        ]

    @property
    def ignorance(self) -> float:
        """A spline's sd grows without limit."""
        return np.inf

    def landmarks(self, box: Box) -> Floats:
        """Return the nodes, with every cell divided, and gaps filled at the average spacing."""
        edges = np.union1d(self.record.curve.nodes_between(*np.ravel(box.ends)), box.ends)
        widths = np.diff(edges)
        least = max(2, _LEAST_LANDMARKS // len(widths))
        parts = least + (2 * widths / widths.mean()).astype(int) * (widths > 2 * widths.mean())
        ends = np.append(0, np.cumsum(parts))
        return np.interp(np.arange(ends[-1] + 1), ends, edges)[:, None]

    def steps(self, box: Box, least: float) -> Floats:
        """Choose among the landmarks."""
        return correlation.steps(self.record.posterior, self.landmarks(box)[:, 0], least)[:, None]

    def curve(self, points: Floats) -> Mixture:
        """Return one normal for each draw of the hyperparameters."""
        return self.record.curve.mixture(points[:, 0])

    def belief(self, curve: Mixture, points: Floats, outcome: Outcome) -> Belief:
        """Stand for what is not normal by evenly spaced quantiles: a rate, or Student-t noise."""
        posterior, link = self.record.curve, self.record.spec.link
        if outcome is Outcome.CURVE:
            return curve if link is IDENTITY else curve.atoms(posterior.link.inverse)
        curve = predictive.of_signal(posterior, Places.at(points[:, 0]), curve=curve)
        family = predictive.family_at(posterior, Places.at(points[:, 0]), posterior.components())
        rows, levels = strata(len(curve.means))
        tails = np.resize(family.tail, len(curve.means))[rows, None]
        if link is not IDENTITY:
            count = Count(curve.atoms(link.inverse).means, replace(family, size=1.0, tail=tails))
            if outcome is Outcome.MEASUREMENT:
                return count
            return Mixture(count.means, np.sqrt(count.family.variance(count.means)))
        if posterior.spec.readings.is_exact or outcome is Outcome.MEASUREMENT_MOMENTS:
            return curve._replace(sds=np.sqrt(curve.sds**2 + family.variance(curve.means)))
        noise = family.sigma[rows] * special.stdtrit(tails, levels)
        return Mixture(curve.means[rows] + noise, curve.sds[rows])

    def band(self, curve: Mixture, points: Floats, noisy: bool, prob: float) -> dict[str, Floats]:
        """Return what `predict` would."""
        posterior = self.record.curve
        if noisy:
            signal = predictive.of_signal(posterior, Places.at(points[:, 0]), curve=curve)
            return predictive.of_observation(posterior, Places.at(points[:, 0]), signal).band(prob)
        return curve.through(posterior.link).band(prob)

    def slopes(self, point: Floats) -> tuple[Mixture, Floats, Floats]:
        """Take differences, since the posterior is exact at any x."""
        step = 1e-7 * np.ptp(self.space.extent)
        curve = self.curve(point + step * np.array([[0], [-1], [1]]))
        by_mean, by_sd = (np.diff(own[:, 1:]) / (2 * step) for own in (curve.means, curve.sds))
        return curve.take([0]), by_mean, by_sd

    def covariance(
        self,
        points: Floats,
        others: Floats,
        sums: Any = None,
        measured: tuple[Any, Any] = (False, False),
    ) -> tuple[Floats, Floats]:
        """Take one linear-time solve a column."""
        sums = sparse.csc_array(sparse.eye_array(len(others)) if sums is None else sums)
        return correlation.covariance(
            self.record.posterior, points[:, 0], others[:, 0], sums, measured
        )

    def noise_variance(self, points: Floats) -> Floats:
        """Return the inverse of the information in a measurement of the data's usual size."""
        posterior, data = self.record.posterior, self.record.observations
        size = None if data.size is None else np.median(data.size[data.rows])
        places = Places.at(points[:, 0], size=size)
        family, f = predictive.family_at(posterior, places, [posterior.typical]), 0 * places.x
        if posterior.spec.link is not IDENTITY:
            f = posterior.mixture(places.x).mean
        expected = places.size * posterior.spec.link.inverse(f)
        own = np.ravel(1 / np.maximum(family.weight(expected, f), 1e-100))
        return np.asarray(own + posterior.spec.noise.overdispersion(posterior.typical))
