"""A spline observed through any family, by way of normal *stand-ins* for its data."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pm_multihyp.arrays import Floats
from pm_multihyp.kernel import Chain, Evidence
from pm_multihyp.likelihoods.families import Family
from pm_multihyp.likelihoods.replicates import HeldOut, log_predictive
from pm_multihyp.quadrature import normal_nodes

# Added to every weight, in units of 1/σ², so that a stand-in's value stays finite.
_LEAST_WEIGHT = 1e-9
_MAX_STEPS = 200
_STEP = 1e-5


class Observed(NamedTuple):
    """Data y from ``family``, about a curve that is ``centre`` plus the chain's.

    The chain's values and noise are the current stand-ins. Every search starts from them.
    """

    chain: Chain
    family: Family
    y: Floats
    centre: float

    def laplace(self) -> tuple[Evidence, float]:
        """Return Laplace's evidence, and its gradient with respect to the log of the tail.

        The gradients follow the mode as it moves. That of ``log_sigma`` is for the family's σ.
        """
        (f, inputs), family, y = self._mode(), self.family, self.y
        weight = self._weight(family, f)
        # With values of zero, the evidence is just the determinant.
        empty = self._standing_in(np.zeros_like(f), weight).evidence()
        log_evidence = empty.log_evidence + np.log(2 * np.pi / weight).sum() / 2
        log_evidence += family.log_density(y, f).sum() - np.sum(inputs**2) / 2

        by_weight, step = -(empty.log_sigma + 1) / weight / 2, _STEP * family.sigma
        change = (family.weight(y, f + step) - family.weight(y, f - step)) / (2 * step)
        response, moved = self._solve(by_weight * change / weight, weight)
        by_log_weight = -inputs * (inputs / 2 + moved)

        def by_log_of(name: str) -> Floats:
            def terms(factor: float) -> Floats:
                near = replace(family, **{name: getattr(family, name) * factor})
                direct = near.log_density(y, f) + by_weight * near.weight(y, f)
                return np.asarray(direct + response * near.score(y, f))

            return (terms(1 + _STEP) - terms(1 - _STEP)) / (2 * _STEP)

        evidence = Evidence(
            log_evidence,
            empty.log_alpha + by_log_weight[1:].sum(axis=1),
            empty.end_log_weight + by_log_weight[0],
            np.zeros_like(f),
            by_log_of("sigma") if family.link.name == "identity" else np.zeros_like(f),
        )
        return evidence, by_log_of("tail").sum() if family.tail_name else 0.0

    def at_mode(self) -> Chain:
        """Return the stand-ins of Laplace's approximation."""
        return self.matched(self._mode()[0][None])

    def matched(self, curves: Floats, shares: Floats | None = None) -> Chain:
        """Return the stand-ins that match the likelihood on average over these curves."""
        mean, score, weight = (
            np.average(values, axis=0, weights=shares)
            for values in (
                curves,
                self.family.score(self.y, curves),
                self._weight(self.family, curves),
            )
        )
        return self._standing_in(mean - self.centre + score / weight, weight)

    def variational(self) -> Chain:
        """Return the stand-ins that match the likelihood over their own posterior.

        Where counts are all zero, the curvature at the mode is tiny, and Laplace's normal reaches
        rates that the data rule out. This one does not.
        """
        chain, (nodes, shares) = self.at_mode(), normal_nodes()
        limit, change = np.ones(len(self.y)), np.zeros(len(self.y))
        for _ in range(_MAX_STEPS):
            mean, sd = self._marginals(chain)
            aim = self.matched(mean + sd * nodes[:, None], shares)
            # Each log weight moves part of the way, within a limit that tightens if it turns back.
            wanted = chain.log_sigma - aim.log_sigma
            limit = np.where(wanted * change < 0, limit / 2, np.minimum(1.2 * limit, 1))
            gain = np.exp(change := np.clip(wanted, -limit, limit))
            pull = (aim.value + self.centre - mean) * np.exp(-2 * aim.log_sigma)
            weight = gain * np.exp(-2 * chain.log_sigma)
            before = chain.value + self.centre - mean
            after = pull / np.maximum(weight, np.exp(-2 * aim.log_sigma))
            chain = self._standing_in(mean - self.centre + (before + after) / 2, weight)
            if max(np.abs(gain - 1).max(), np.max(np.abs(after - before) * weight * sd)) < 1e-3:
                break
        return chain

    def held_out_log_density(self) -> Floats:
        """Return the log density of each y, given the stand-ins of the others."""
        return log_predictive(self.family, self.y, HeldOut.of(self.chain, self.centre))

    def _mode(self) -> tuple[Floats, Floats]:
        """Return the most probable curve at the data and its inputs, by Newton's method."""
        family, y = self.family, self.y
        f, inputs = self._solve(self.chain.value, np.exp(-2 * self.chain.log_sigma))
        f += self.centre

        def height(f: Floats, inputs: Floats) -> float:
            return float(family.log_density(y, f).sum() - np.sum(inputs**2) / 2)

        for _ in range(_MAX_STEPS):
            weight = family.step_weight(y, f) + _LEAST_WEIGHT / family.sigma**2
            aim, aim_inputs = self._solve(f - self.centre + family.score(y, f) / weight, weight)
            step, input_step, share = aim + self.centre - f, aim_inputs - inputs, 1.0
            size = np.max(np.abs(step) / family.sigma)
            reached = height(f, inputs) if size > 0.05 else -np.inf
            while share * size > 0.05 and not (
                height(f + share * step, inputs + share * input_step) > reached
            ):
                share /= 2
            f, inputs = f + share * step, inputs + share * input_step
            if not 1e-6 < size < np.inf:
                break
        return f, inputs

    def _weight(self, family: Family, f: Floats) -> Floats:
        return np.asarray(family.weight(self.y, f) + _LEAST_WEIGHT / family.sigma**2)

    def _standing_in(self, value: Floats, weight: Floats) -> Chain:
        return self.chain._replace(value=value, log_sigma=-np.log(weight) / 2)

    def _solve(self, value: Floats, weight: Floats) -> tuple[Floats, Floats]:
        states, inputs = self._standing_in(value, weight).solve()
        return states[self.chain.node, 0], inputs

    def _marginals(self, chain: Chain) -> tuple[Floats, Floats]:
        mean, variance, *_ = chain.moments()
        return mean[chain.node, 0] + self.centre, np.sqrt(variance[chain.node, 0])
