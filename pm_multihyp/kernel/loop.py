"""A closed curve, as an open one that is conditioned on ending in the state in which it began.

The *gap* is the last state less the first. Conditioning on it needs everything's covariance with
it, which is the response to a pull on it. Readings pull only on values, so the chain gets a few
rigid cells beyond each end, where the curve is its Taylor polynomial. *Faint* readings there, with
next to no weight but huge values, then pull on any derivative and constrain nothing.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from pm_multihyp.arrays import Floats
from pm_multihyp.kernel.columns import whitening_of

if TYPE_CHECKING:
    from pm_multihyp.kernel.chain import Chain

# A rigid cell's share of the period, and how far its log α is above any other.
_STEP, _RIGID = 1 / 8, 100.0
# How far a faint reading's log σ is above that of the curve's level.
_FAINT = 35.0
# Closure fixes the first derivatives. Their log variance is this far above any that it could need.
_SLACK = 23.0


@dataclass(frozen=True)
class Opening:
    """What opens a closed chain of this order. Its arrays may be those of another ``library``."""

    chain: Chain
    order: int
    library: Any = np

    @property
    def count(self) -> int:
        """The number of faint readings."""
        return 2 * self.order + 1

    @cached_property
    def opened(self) -> Chain:
        """The chain with its rigid cells, and with faint readings of zero after its own."""
        chain, order, library, ones = self.chain, self.order, self.library, np.ones(self.order)

        def between(pad: Any, own: Any) -> Any:
            return library.concatenate([pad, own, pad])

        beyond = order + chain.width.shape[0] + 1 + np.arange(order)
        # One more, at the seam, is where the lanes meet if there are no data.
        faint = library.concatenate([np.arange(order), beyond, np.array([order])])
        # The boundary is at the first node, and its rows take the state there on to the seam.
        reach, ahead = (
            order * _STEP * self._period,
            np.abs(np.arange(order) - np.arange(order)[:, None]),
        )
        return chain._replace(
            log_alpha=between((chain.log_alpha.max() + _RIGID) * ones, chain.log_alpha),
            width=between(_STEP * self._period * ones, chain.width),
            end_log_weight=library.concatenate([chain.end_log_weight[:1], self._slack_weights]),
            node=library.concatenate([chain.node + order, faint]),
            value=library.concatenate([chain.value, np.zeros(self.count)]),
            log_sigma=library.concatenate([chain.log_sigma, self._faint * np.ones(self.count)]),
            end_rows=reach**ahead / special.factorial(ahead) * np.triu(np.ones((order, order))),
            loading=chain.loading
            if _is_empty(chain.loading)
            else between(0 * ones[:, None] * chain.loading[0], chain.loading),
            jump=chain.jump if _is_empty(chain.jump) else between(0 * ones, chain.jump),
            columns=np.zeros((0, 0)),
            closed=False,
        )

    @cached_property
    def weights(self) -> Floats:
        """What takes the curve at the faint readings to the gap, with a rigid cell as x's unit."""
        powers = np.arange(self.order)
        before, after = (
            np.linalg.inv(steps[:, None] ** powers / special.factorial(powers))
            for steps in (powers - float(self.order), powers + 1.0)
        )
        return np.hstack([-before, after, np.zeros((self.order, 1))])

    def pulling(self, value: Any, pull: Any) -> Any:
        """Return the values, followed by faint ones that pull so hard on the gap."""
        faint = self.library.exp(2 * self._faint) * (pull @ self.weights)
        return self.library.concatenate([value, faint], axis=-1)

    @property
    def log_prior(self) -> Any:
        """The prior's log density for a gap of zero."""
        log, order = self.library.log, self.order
        units = order * (order - 1) / 2 * log(_STEP * self._period)
        slack = self._slack_weights.sum() / 2 - (order - 1) * log(self._period)
        return slack - units - log(self.roamed) / 2 - order * np.log(2 * np.pi) / 2

    @property
    def roaming(self) -> Any:
        """The variance that each cell adds to the last derivative."""
        return self.chain.width * self.library.exp(-self.chain.log_alpha)

    @property
    def roamed(self) -> Any:
        """That of the whole way round."""
        return self.roaming.sum() + (self.chain.jump.sum() if self.order == 1 else 0)

    @property
    def _period(self) -> Any:
        return self.chain.width.sum()

    @property
    def _faint(self) -> Any:
        return _FAINT - self.chain.end_log_weight[0] / 2

    @property
    def _slack_weights(self) -> Any:
        period, log = self._period, self.library.log
        reach = self.roaming.sum() * period ** (2 * self.order - 2) + self.chain.jump.sum()
        return 2 * np.arange(1, self.order) * log(period) - log(reach) - _SLACK


def _is_empty(array: Any) -> bool:
    return 0 in getattr(array, "type", array).shape


class Loop(Opening):
    """The kernel's passes for a closed chain, each as the open one's with a correction."""

    def evidence(self, values: Floats) -> Any:
        """Add the pull that closes the gap, and take away the variance that lies along the gap."""
        count, opened, (_, whitening) = values.shape[1], self.opened, self._responses
        gaps = np.where(np.isnan(values), 0, values) @ self._gap_by_value
        found = list(opened.sweep("evidence", self.pulling(values, -gaps @ whitening)))
        zero = opened.sweep("evidence", self._unpulled(0 * values[:1]))
        for pull in whitening:
            along = opened.sweep("evidence", self.pulling(0 * values[0], pull)[None])
            for i in (1, 2, 4, 5, 6):
                found[i] = found[i] - along[i] + zero[i]
        _, by_log_alpha, by_end, by_values, by_log_sigma, by_log_rate, by_loading, _ = found
        log_evidence = opened.sweep("evidence", self._unpulled(values[:1]))[0] - self.log_prior
        log_evidence += np.log(whitening.diagonal()).sum() - gaps[0] @ gaps[0] / 2
        log_evidence += self.count * self._faint + (self.count - self.order) * np.log(2 * np.pi) / 2
        return (
            log_evidence,
            by_log_alpha[self._inside] - self.roaming / self.roamed / 2,
            by_end * (np.arange(self.order) == 0),
            by_values[:, :count],
            by_log_sigma[:count],
            by_log_rate,
            by_loading[self._inside],
            None,
        )

    def moments(self, values: Floats) -> Any:
        """Treat the gap as one more observation, which has no noise."""
        count, responses = values.shape[1], self._responses[0][:, 0, self._inside]
        means, variance, *of_readings = self.opened.sweep("moments", self._unpulled(values))
        held_means, held_variance, leverage = (own[..., :count] for own in of_readings)
        means = means[self._inside].reshape(-1, len(values), variance.shape[1]).swapaxes(0, 1)
        gaps = np.array([self._gap(own) for own in means]) @ self._responses[1].T
        means = (means - np.tensordot(gaps, responses, 1)).swapaxes(0, 1)

        # Leaving an observation out loosens the gap, and strengthens their covariance.
        is_gap, seen = np.isnan(values[0]), self._seen_responses
        linked = np.where(is_gap, seen, self._gap_by_value.T * held_variance)
        share = np.sum(linked**2, axis=0) / held_variance
        own = np.where(is_gap, 0, share)
        surprise = np.where(is_gap, 0, values - held_means)
        return (
            means.reshape(len(means), -1),
            variance[self._inside] - np.sum(responses**2, axis=0),
            held_means - (gaps @ linked - own * surprise) / (1 + own),
            held_variance * (1 - share / (1 + own)),
            leverage - np.sum(seen * self._gap_by_value.T, axis=0),
        )

    def draw(self, values: Floats, normals: Floats, shifts: Floats) -> Any:
        """Move an open draw by the response to the pull that closes it."""
        (responses, whitening), order = self._responses, self.order
        if len(normals):
            normals = np.pad(normals, ((order, order), (0, 0)))
        if len(shifts):
            shifts = np.insert(np.pad(shifts, ((0, order), (0, 0))), [1] * order, 0, axis=0)
        found = np.array(self.opened.sweep("draw", self._unpulled(values), normals, shifts)[:2])
        gap = whitening @ self._gap(found[0, self._inside])
        states, inputs = found - np.tensordot(gap, responses, 1)
        return states[self._inside], np.vstack([inputs[:1], inputs[order + 1 : -order]]), None

    def jump_scores(self) -> tuple[Floats, Floats]:
        """See `Chain.jump_scores`."""
        value, whitening = self.chain.value, self._responses[1]

        def scores(value: Floats, pull: Floats) -> Floats:
            pulled = self.opened._replace(value=self.pulling(value, pull))
            return np.array(pulled.jump_scores())[:, self._inside]

        score, information = scores(value, -np.nan_to_num(value) @ self._gap_by_value @ whitening)
        return score, information + sum(scores(0 * value, pull)[0] ** 2 for pull in whitening)

    @cached_property
    def _responses(self) -> tuple[Floats, Floats]:
        """The states' and the inputs' covariances with the whitened gap; and its whitening."""
        pulled = (self.pulling(0 * self.chain.value, pull) for pull in np.eye(self.order))
        found = np.array([self.opened._replace(value=value).solve() for value in pulled])
        covariance = np.array([self._gap(states[self._inside]) for states in found[:, 0]])
        whitening = whitening_of(covariance)
        return np.tensordot(whitening, found, 1), whitening

    @cached_property
    def _seen_responses(self) -> Floats:
        responses = self._responses[0][:, 0, self._inside]
        return np.array([self.chain.signal_of(states) for states in responses])

    @cached_property
    def _gap_by_value(self) -> Floats:
        """How far each value moves the whitened gap's mean."""
        log_sigma = np.where(np.isnan(self.chain.value), np.inf, self.chain.log_sigma)
        return np.asarray((self._seen_responses * np.exp(-2 * log_sigma)).T)

    @property
    def _inside(self) -> slice:
        return slice(self.order, -self.order)

    def _gap(self, states: Floats) -> Floats:
        unit = (_STEP * self._period) ** np.arange(self.order)
        return np.asarray((states[-1] - states[0])[: self.order] * unit)

    def _unpulled(self, values: Floats) -> Floats:
        return np.pad(values, ((0, 0), (0, self.count)))
