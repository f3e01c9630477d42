"""The vectors' trend along x, found by the adaptive spline, which follows steps and peaks too."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from pm_multihyp.arrays import Floats
from pm_multihyp.data.intake import Observations
from pm_multihyp.fitting.curve import Fit
from pm_multihyp.fitting.fit import fit_observations
from pm_multihyp.inference.climb import climb
from pm_multihyp.model.options import Options
from pm_multihyp.model.prior import SplinePrior
from pm_multihyp.model.wanted import Noise

# A trend that spends over this share of the points as parameters may be a random walk.
_ROUGH = 0.25
# The local covariance is gauged in at most so many stretches of x, each with enough points.
_MOST_STRETCHES, _POINTS_A_COLUMN = 8, 15


class Trend(NamedTuple):
    """The trend of the complete vectors, with one row a point.

    Attributes
    ----------
    mean
        Its posterior mean, in the units of y.
    residuals
        y less one posterior draw of the trend. Those about the mean would be too small, since it
        has absorbed some noise; those about a draw are distributed as the noise itself.
    shapes
        The draw of each component, centred, and scaled to be at most about one noise sd in size.
    absorbed
        The largest share of the points that a component spends as effective parameters.
    """

    mean: Floats
    residuals: Floats
    shapes: Floats
    absorbed: float


def find_trend(
    observations: Observations, y: Floats, heavy_tails: bool, progressbar: bool
) -> Trend:
    """Fit a curve to each independent component of y, the vectors at ``observations.rows``."""
    rows, centre, size = observations.rows, np.median(y, axis=0), y.std(axis=0)
    standard = (y - centre) / size
    unmixing = _independent_axes(standard[np.argsort(observations.x[rows], kind="stable")])
    components, mixing = standard @ unmixing, np.linalg.inv(unmixing) * size
    # A stream of its own keeps ML-II repeatable, and apart from any that simulated the data.
    rng = np.random.default_rng(list(b"trend"))
    means, draws, parameters = np.empty_like(y), np.empty_like(y), []
    for index, component in enumerate(components.T):
        values = observations.y.copy()
        values[rows] = component
        curve = _fit_curve(replace(observations, y=values), heavy_tails, progressbar)
        means[:, index] = curve.predict()["mean"].to_numpy()[rows]
        draws[:, index] = curve.draw(draws=1, random_seed=rng)[0, rows]
        parameters.append(curve.effective_parameters)
    noise = components - draws
    shapes = (draws - draws.mean(axis=0)) / np.hypot(draws.std(axis=0), typical_size(noise))
    return Trend(centre + means @ mixing, noise @ mixing, shapes, max(parameters) / len(y))


def typical_size(residuals: Floats) -> Floats:
    """Return each column's sd if it is normal, by a quantile that a few outliers do not move."""
    return np.asarray(np.quantile(np.abs(residuals), 0.9, axis=0) / 1.645)


def _fit_curve(observations: Observations, heavy_tails: bool, progressbar: bool) -> Fit:
    """Fit one component.

    V varies by assumption: with constant noise, its loud stretches could pass for a ragged trend.
    Student-t fits are too slow to try every order and jump, so a normal fit chooses those.
    """

    def fit(**options: Any) -> Fit:
        return fit_observations(observations, Options("evidence", **options), 0, progressbar)

    noise = Noise(varying=True, correlated=False, outliers=heavy_tails)
    pilot = fit(noise=noise)
    if pilot.effective_parameters > _ROUGH * len(observations.rows):
        pilot = max(pilot, fit(noise=noise, order=1), key=_held_out)
    if not heavy_tails:
        return pilot
    prior = SplinePrior(jumps=len(pilot.jumps) > 0)
    return fit(family="student_t", noise="varying", order=pilot.order, prior=prior)


def _held_out(curve: Fit) -> float:
    each, count = curve._record.spec.held_out(curve._record.posterior.typical)
    return float(np.sum(each * count))


def _independent_axes(y: Floats) -> Floats:
    """Return W such that the columns of y W are as uncorrelated as can be, everywhere along x.

    Fitted column by column, the curves' separate errors would blur a strong correlation, and a
    faint trend that all columns share could escape each. So W nearly diagonalises both the total
    covariance, trend included, and that of neighbours' differences in each stretch of sorted y.
    """
    (count, k), steps = y.shape, np.diff(y, axis=0)
    total = np.cov(y.T)
    start = linalg.eigh(steps.T @ steps, total)[1]
    stretches = np.clip(count // (_POINTS_A_COLUMN * k), 1, _MOST_STRETCHES)
    local = np.array([part.T @ part for part in np.array_split(steps @ start, stretches)])
    # The ridge is for a stretch in which a column stands still.
    local += 1e-8 * local.mean(axis=0)
    matrices = np.array([*local, np.eye(k)])
    weights = np.append(np.full(stretches, 0.5 / stretches), 0.5)

    def log_likelihood(flat: Floats) -> tuple[float, Floats]:
        """Score the components as independent normals, with their own variance in each matrix."""
        axes = flat.reshape(k, k)
        turned = matrices @ axes
        variances = (axes * turned).sum(axis=1)
        value = np.linalg.slogdet(axes)[1] - weights @ np.log(variances).sum(axis=1) / 2
        gradient = np.linalg.pinv(axes).T - np.tensordot(weights, turned / variances[:, None], 1)
        return float(value), gradient.ravel()

    return np.asarray(start @ climb(log_likelihood, np.eye(k).ravel()).position.reshape(k, k))
