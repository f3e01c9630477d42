"""The odds of a jump in each cell, or of an outlier at each reading, given the hyperparameters.

With everything else integrated out, the data give an event's size an estimate d of variance V. A
prior variance q for it then has the Bayes factor N(d; 0, V + q) / N(d; 0, V).
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.kernel import Chain
from pm_multihyp.likelihoods.links import IDENTITY
from pm_multihyp.model.algebra import Values
from pm_multihyp.model.events import Events
from pm_multihyp.model.spec import Spec

# An event's prior sd is one of these multiples of the noise, whose chances fall only slowly. The
# last few reach the values with which files mark a missing reading.
SCALES = 3.0 ** np.append(np.arange(1, 15), np.arange(15, 90, 5))
LOG_CHANCES = special.log_softmax(-np.log(SCALES) / 2)
# Past this, the misfit of having no event grows only as its log. Otherwise it would round away the
# differences between the scales.
_HOPELESS = 1e9
# Counts often bound a step on one side only, so on their link scale its sd is limited.
_WIDEST_ON_LINK = 6.0
# The shape of the gamma prior on the events' rate. It makes the first dear, and later ones cheap.
_RATE_SHAPE = 0.15


class Estimates(NamedTuple):
    """For each place, d and V as if it had no event, and the variance of the noise there.

    No event's prior variance is over ``most``.
    """

    size: Floats
    variance: Floats
    noise: Floats
    most: float = np.inf

    def take(self, places: Any) -> Estimates:
        """Return those of some places."""
        return Estimates(self.size[places], self.variance[places], self.noise[places], self.most)

    def log_factor(self, variance: Any, mean: Any = 0.0) -> Floats:
        """Return the log Bayes factor for giving each size this prior variance and mean."""
        without = self.size**2 / self.variance
        without = np.minimum(without, _HOPELESS * (1 + np.log(np.maximum(without / _HOPELESS, 1))))
        misfit = (self.size - mean) ** 2 / (self.variance + variance)
        return np.asarray(without - misfit - np.log1p(variance / self.variance)) / 2

    def variance_at(self, scale: Any) -> Floats:
        """Return the prior variance of an event that has this scale."""
        return np.asarray(np.minimum(scale**2 * self.noise, self.most))

    def log_factors(self) -> Floats:
        """Return it for each of the `SCALES`, one a row, times that scale's prior chance."""
        return self.log_factor(self.variance_at(SCALES[:, None])) + LOG_CHANCES[:, None]

    def log_total(self) -> Floats:
        """Return the log Bayes factor of an event of any scale."""
        return np.asarray(special.logsumexp(self.log_factors(), axis=0))

    @property
    def plugged_in(self) -> Floats:
        """The variance that stands for the scales' posterior."""
        return np.clip(self.size**2, self.variance_at(SCALES[0]), self.most)


def log_prior_odds(others: Any, spec: Spec) -> Floats:
    """Return those of an event at one place, given so many others, whether pooled or not."""
    return np.asarray(np.log((others + _RATE_SHAPE) / len(spec.readings.rows)))


def log_prior_at(at: Integers, events: Events, spec: Spec) -> Floats:
    """Return them at some of the places, given the probable events elsewhere."""
    held = events.probable.place
    return log_prior_odds(len(held) - np.isin(at, held), spec)


def of_outliers(spec: Spec, point: Values) -> Estimates:
    """Estimate each reading's error by leaving it out."""
    chain, usual = _chains(spec, point)
    _, _, mean, variance, _ = chain.moments()
    own, noise = spec.outliers.spread(point, len(chain.node)), np.exp(2 * usual.log_sigma)
    # Subtracting a huge variance can round away the rest.
    return Estimates(
        chain.value - mean, np.maximum(variance - own, noise), noise_of(usual), _most(spec)
    )


def of_jumps(spec: Spec, point: Values) -> Estimates:
    """Estimate the step in each cell."""
    chain, usual = _chains(spec, point)
    (score, information), own = chain.jump_scores(), spec.jumps.spread(point, len(chain.width))
    if spec.readings.is_pooled:
        usual = usual._replace(log_sigma=usual.log_sigma - spec.readings.log_inflation)
    noise = np.interp(np.arange(len(own)) + 0.5, chain.node, noise_of(usual))
    information = np.maximum(information, 1e-30 / noise)
    return Estimates(
        score / information, np.maximum(1 / information - own, 1e-12 * own), noise, _most(spec)
    )


def _most(spec: Spec) -> float:
    return np.inf if spec.link is IDENTITY else _WIDEST_ON_LINK**2


def _chains(spec: Spec, point: Values) -> tuple[Chain, Chain]:
    """Return the spec's chain, and the same without the outliers' variances."""
    signal = spec.signal(point)
    usual = signal._replace(outliers=Events("outlier"), point={})
    return spec.readings.for_kernel(signal), spec.readings.for_kernel(usual)


def estimates_of(events: Events, spec: Spec, point: Values) -> Estimates:
    """Return those for this kind of event."""
    return (of_jumps if events.are_jumps else of_outliers)(spec, point)


class Whereabouts(NamedTuple):
    """The cells that one jump may lie in, their estimates, and its log odds by scale and cell."""

    cells: Integers
    estimates: Estimates
    log_odds: Floats


def whereabouts(spec: Spec, point: Values, slot: int) -> Whereabouts:
    """Weigh the places of one jump, near where the search put it, given the point's other jumps."""
    jumps, (place, variance) = spec.jumps, spec.jumps.at(point)
    others = np.where(np.arange(len(place)) == slot, 0, variance)
    estimates = of_jumps(spec, {**point, **jumps.as_values(place, others)})
    home, count = jumps.place[slot], len(estimates.size)
    size, noise = float(estimates.size[home]), float(estimates.noise[home])
    # A small jump can stray further before the data object. None passes halfway to the next.
    reach = 0 if jumps.stated else int(min(10 + 100 * noise / max(size**2, 1e-9 * noise), count))
    borders = np.concatenate([[0], (jumps.place[1:] + jumps.place[:-1] + 1) // 2, [count]])
    cells = np.arange(max(home - reach, borders[slot]), min(home + reach + 1, borders[slot + 1]))
    some, width = estimates.take(cells), spec.spline.layout.width[cells]
    prior = log_prior_odds(np.count_nonzero(others), spec) + np.log(width / width.mean())
    return Whereabouts(cells, some, some.log_factors() + prior)


def outlier_odds(spec: Spec, point: Values) -> tuple[Estimates, Floats]:
    """Return the estimates for the spec's possible outliers, and log odds by scale and outlier."""
    some = of_outliers(spec, point).take(place := spec.outliers.place)
    return some, some.log_factors() + log_prior_at(place, spec.outliers, spec)


def with_events(spec: Spec, events: Events, place: Integers, variance: Floats) -> Spec:
    """Return the spec with others of this kind of event, in order of place."""
    order = np.argsort(place)
    changed: Any = {
        f"{events.name}s": replace(events, place=place[order], variance=variance[order])
    }
    return replace(spec, **changed)


def noise_of(chain: Chain) -> Floats:
    """Return the variance of each reading's noise, drifts included."""
    drifts = np.sum(chain.loading**2, axis=1)[chain.node] if chain.log_rate.size else 0.0
    return np.asarray(np.exp(2 * chain.log_sigma) + drifts)
