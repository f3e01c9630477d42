"""The posterior at given x on the data's scale: of the curve, or of a new observation."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import polynomial
from scipy import special

from pm_multihyp.arrays import Floats, Point
from pm_multihyp.likelihoods.families import Family, Gaussian
from pm_multihyp.model.correlation import draw_drift
from pm_multihyp.model.odds import LOG_CHANCES, SCALES
from pm_multihyp.model.terms import Design
from pm_multihyp.results.mixture import Mixture, Transformed
from pm_multihyp.results.posterior import Posterior
from pm_multihyp.results.query import cell_of

_MAX_VALUES = 20_000_000
_SIMULATED = 4000
_QUARTERS = np.arange(5) / 4
# In posterior sds.
_CUBIC_TOLERANCE = 1e-3


class Places(NamedTuple):
    """Some x, with the known noise (or NaN) and the exposure or trials of new data at each.

    Their ``design`` is what they see of the terms, unless the curve alone is meant.
    """

    x: Floats
    sigma: Floats
    size: Floats
    design: Design | None = None

    @classmethod
    def at(
        cls, x: Floats, sigma: Any = None, size: Any = None, design: Design | None = None
    ) -> Places:
        """Fill in the model's noise and a size of one."""
        return cls(
            x,
            np.full(len(x), np.nan if sigma is None else sigma),
            np.full(len(x), 1.0 if size is None else size),
            design,
        )

    def take(self, index: Any) -> Places:
        """Return some of the places."""
        design = self.design and self.design.take(index)
        return Places(self.x[index], self.sigma[index], self.size[index], design)


def of_curve(posterior: Posterior, x: Floats) -> Mixture | Transformed:
    """Return the posterior of the mean of y, for one unit of exposure or one trial."""
    return posterior.mixture(x).through(posterior.link)


def family_at(posterior: Posterior, places: Places, points: list[Point]) -> Family:
    """Return the family of new observations, with one row a point and one column a place.

    It has only their independent noise.
    """
    sigma = np.where(
        np.isnan(places.sigma), posterior.independent_sd(places.x, points), places.sigma
    )
    scalars = {
        name: np.array([[p[name]] for p in points]) for name, at in points[0].items() if not at.ndim
    }
    return posterior.spec.readings.family_at(scalars, places.size, sigma)


def of_signal(
    posterior: Posterior,
    places: Places,
    given_neighbours: bool = False,
    curve: Mixture | None = None,
) -> Mixture:
    """Return the distribution of the curve plus the noise that is correlated or on the link scale.

    That noise is fresh, unless the correlated part is to be taken ``given_neighbours``. ``curve``
    is the posterior's mixture at the x, if that is already at hand.
    """
    x, points = places.x, posterior.components()
    signal = curve or posterior.mixture(x, measured=given_neighbours, design=places.design)
    if given_neighbours:
        fresh: Any = np.sqrt([[posterior.spec.noise.overdispersion(point)] for point in points])
    else:
        fresh = posterior.shared_sd(x, points) if posterior.spec.has_shared_noise else 0.0
    return signal._replace(sds=np.hypot(signal.sds, fresh))


def fresh_noise(
    posterior: Posterior, x: Floats, point: Point, rng: np.random.Generator, correlated: bool = True
) -> Any:
    """Draw that noise at these x, with or without its ``correlated`` part."""
    noise, drawn = posterior.spec.noise, 0.0
    if variance := noise.overdispersion(point):
        drawn = np.sqrt(variance) * rng.standard_normal(len(x))
    if correlated and noise.correlation:
        x, nodes = posterior.spec.spline.fold(x), posterior.spec.spline.nodes
        sd = np.interp(x, nodes, np.broadcast_to(noise.correlated_sd(point), len(nodes)))
        drawn = drawn + sd * draw_drift(x, np.exp(noise.correlation.log_length(point)), rng)
    return drawn


def of_observation(posterior: Posterior, places: Places, curve: Mixture) -> Mixture:
    """Return a new observation's distribution, given `of_signal`: exact if Gaussian, else draws."""
    family = family_at(posterior, places, posterior.components())
    if posterior.spec.readings.is_exact:
        return curve._replace(sds=np.hypot(curve.sds, family.sigma))
    rows, drawn = np.arange(_SIMULATED) % len(curve.means), np.empty((len(places.x), _SIMULATED))
    normals = np.random.default_rng(0).standard_normal(_SIMULATED)
    tail = np.resize(family.tail, _SIMULATED)
    for i, size in enumerate(places.size):
        # Every place gets the same random numbers, so that none depends on the others asked for.
        own = type(family)(size, family.sigma[rows, i], tail)
        drawn[i] = own.draw(
            curve.means[rows, i] + curve.sds[rows, i] * normals, np.random.default_rng(1)
        )
    return Mixture(drawn.T, np.zeros_like(drawn.T))


def log_predictive_density(posterior: Posterior, places: Places, y: Floats) -> Floats:
    """Return the log density of new observations, given their neighbours' noise.

    They may be outliers, if the data had any.
    """
    curve = of_signal(posterior, places, given_neighbours=True)
    family = family_at(posterior, places, posterior.components())
    usual, spec = _log_density(curve, family, y), posterior.spec
    if not (rate := np.count_nonzero(spec.outliers.variance) / len(spec.readings.rows)):
        return usual
    noise = (
        1 / family.weight(y, family.guess(y))
        + posterior.shared_sd(places.x, posterior.components()) ** 2
    )
    wild = [
        _log_density(curve._replace(sds=np.sqrt(curve.sds**2 + scale**2 * noise)), family, y)
        + log_chance
        for scale, log_chance in zip(SCALES, LOG_CHANCES, strict=True)
    ]
    return np.asarray(
        np.logaddexp(np.log1p(-rate) + usual, np.log(rate) + special.logsumexp(wild, 0))
    )


def _log_density(curve: Mixture, family: Family, y: Floats) -> Floats:
    if isinstance(family, Gaussian):
        return curve._replace(sds=np.hypot(curve.sds, family.sigma)).log_density(y)
    # The likelihood may be too narrow for the curve's nodes, so nodes near y share the integral.
    weight = family.weight(y, guess := family.guess(y))
    variance = 1 / (weight + curve.sds**-2)
    near = Mixture(curve.means + variance * weight * (guess - curve.means), np.sqrt(variance))

    def integrand(f: Floats) -> Floats:
        own, other = (((f - m.means) / m.sds) ** 2 / 2 + np.log(m.sds) for m in (curve, near))
        return np.asarray(np.exp(family.log_density(y, f)) * special.expit(other - own))

    density = curve.expect(integrand) + near.expect(integrand)
    return np.asarray(np.log(np.maximum(density, np.finfo(float).tiny)))


def mean_and_sd(posterior: Posterior, x: Floats, derivative: int) -> tuple[Floats, Floats]:
    """Return those of a derivative on the link scale."""

    def summary(some: Places) -> dict[str, Floats]:
        mixture = posterior.mixture(some.x, derivative)
        return {"mean": mixture.mean, "sd": mixture.sd}

    mean, sd = summarise(posterior, Places.at(x), summary).values()
    return mean, sd


def summarise(posterior: Posterior, places: Places, summary: Callable[[Places], Point]) -> Point:
    """Apply a summary of the curve or of a new observation to any number of places.

    Averaging over draws at each of a great many x would undo the gain of pooling. So the summary
    is found at four x a cell and joined by a cubic, in those cells where a fifth x confirms it.
    """
    nodes, x = posterior.spec.spline.nodes, posterior.spec.spline.fold(places.x)
    pooled = posterior.spec.readings.is_pooled and len(posterior.points) > 1
    if not (pooled and len(x) > 8 * len(nodes) and np.isnan(places.sigma).all()):
        return in_pieces(posterior, places, summary)
    cell, width = cell_of(nodes, x), np.diff(nodes)
    anchors = np.append(nodes[:-1, None] + width[:, None] * _QUARTERS[:4], nodes[-1])
    found = in_pieces(posterior, Places.at(anchors), summary)
    on_cells = 4 * np.arange(len(width)) + np.arange(5)[:, None]
    share, result = (x - nodes[cell]) / width[cell], {}
    unconfirmed = (share < 0) | (share > 1)
    for name, values in found.items():
        cubic = polynomial.polyfit(np.delete(_QUARTERS, 2), values[np.delete(on_cells, 2, 0)], 3)
        result[name] = polynomial.polyval(share, cubic[:, cell], tensor=False)
        if name in ("mean", "sd", "lower", "upper"):
            miss = polynomial.polyval(0.5, cubic) - values[on_cells[2]]
            unconfirmed |= (np.abs(miss) > _CUBIC_TOLERANCE * found["sd"][on_cells].min(0))[cell]
    if unconfirmed.any():
        for name, values in in_pieces(posterior, places.take(unconfirmed), summary).items():
            result[name][unconfirmed] = values
    return result


def in_pieces(posterior: Posterior, places: Places, summary: Callable[[Places], Point]) -> Point:
    """Apply a summary to a few places at a time, so that memory stays bounded."""
    size = _MAX_VALUES // (
        len(posterior.points) if posterior.spec.readings.is_exact else _SIMULATED
    )
    starts = range(0, max(len(places.x), 1), size)
    pieces = [summary(places.take(slice(start, start + size))) for start in starts]
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
