"""Replicates and log likelihoods from which importance sampling gets leave-one-out right.

ArviZ leaves yᵢ out by weighting each draw by one over its likelihood. Given the drawn curve f,
that fails where yᵢ pins the curve, as at the tip of a peak: no draw lies where the other data would
put it. So there both the likelihood and the replicate are conditioned only on a blurred *glimpse*
of f, and the rest is integrated out. Any blur gives the same answer; it is chosen to keep the
weights even. At most points there is none, and the glimpse is f itself.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from pm_multihyp.arrays import Floats
from pm_multihyp.kernel import Chain
from pm_multihyp.likelihoods.families import Family, Gaussian
from pm_multihyp.quadrature import normal_nodes


class HeldOut(NamedTuple):
    """Each observation as a normal ``value`` with ``noise`` variance, and its prediction.

    That has the ``mean`` and ``variance``, noise included, that the other observations give it.
    """

    value: Floats
    noise: Floats
    mean: Floats
    variance: Floats

    @classmethod
    def of(cls, chain: Chain, origin: Floats | float = 0.0) -> HeldOut:
        """Predict each of a chain's values, which are measured from ``origin``."""
        _, _, mean, variance, _ = chain.moments()
        return cls(chain.value + origin, np.exp(2 * chain.log_sigma), mean + origin, variance)

    @classmethod
    def from_other_nodes(cls, chain: Chain, origin: float = 0.0) -> HeldOut:
        """Predict each value without its ties, which would hide how the curve swings between x."""
        if np.all(np.diff(chain.node) > 0):
            return cls.of(chain, origin)
        plain = chain.without_columns()
        gathered = cls.of(nodes := plain.gathered(), origin)
        _, tied_noise, mean, variance = (
            field[np.searchsorted(nodes.node, chain.node)] for field in gathered
        )
        noise = np.exp(2 * chain.log_sigma)
        return cls(
            chain.value + origin,
            noise,
            mean + (chain.value - plain.value),
            variance - tied_noise + noise,
        )


class Replicates(NamedTuple):
    """New data from the curve; new data from the glimpse; and log p(yᵢ | glimpse, other data)."""

    from_curve: Floats
    from_glimpse: Floats
    log_likelihood: Floats


def replicate(
    family: Family, y: Floats, curve: Floats, held_out: HeldOut, rng: np.random.Generator
) -> Replicates:
    """Simulate and score the data, given one posterior draw of the curve at each of them."""
    value, noise, mean, variance = held_out
    # The weights' tail index is the share of the variance that the glimpse explains, and their
    # spread grows with the surprise.
    most_explained = variance / (4 + (value - mean) ** 2 / variance)
    blurred = np.flatnonzero(variance - noise > most_explained)
    from_curve, log_likelihood = family.draw(curve, rng), family.log_density(y, curve)

    value, noise, mean, variance = (field[blurred] for field in held_out)
    seen = most_explained[blurred] / (variance - noise)
    hidden = (1 - seen) * (variance - noise)
    glimpse = rng.normal(mean + seen * (curve[blurred] - mean), np.sqrt(seen * hidden))
    size, sigma = (np.broadcast_to(own, len(y))[blurred] for own in (family.size, family.sigma))
    family, from_glimpse = replace(family, size=size, sigma=sigma), from_curve.copy()
    from_glimpse[blurred] = family.draw(rng.normal(glimpse, np.sqrt(hidden)), rng)
    given_glimpse = HeldOut(value, noise, glimpse, hidden + noise)
    log_likelihood[blurred] = log_predictive(family, y[blurred], given_glimpse)
    return Replicates(from_curve, from_glimpse, log_likelihood)


def log_predictive(family: Family, y: Floats, held_out: HeldOut) -> Floats:
    """Return the log density of each y under its prediction.

    The likelihood may be far narrower than the prediction, so the quadrature is over the normal
    value's posterior, and only corrects for the difference between that value and y.
    """
    value, noise, mean, variance = held_out
    if_normal = np.asarray(Gaussian(sigma=np.sqrt(variance)).log_density(value, mean))
    if isinstance(family, Gaussian):
        return if_normal
    leverage, (nodes, shares) = np.maximum(1 - noise / variance, 0), normal_nodes()
    curves = mean + leverage * (value - mean) + np.sqrt(leverage * noise) * nodes[:, None]
    ratio = family.log_density(y, curves) - Gaussian(sigma=np.sqrt(noise)).log_density(
        value, curves
    )
    return np.asarray(if_normal + special.logsumexp(ratio, 0, shares[:, None]))
