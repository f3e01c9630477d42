"""A spline observed through any family, by way of normal *stand-ins* for its data."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pm_multihyp.arrays import Floats
from pm_multihyp.kernel import Chain, Evidence
from pm_multihyp.likelihoods.families import Family
from pm_multihyp.quadrature import normal_nodes

# Added to every weight, in units of 1/σ², so that a stand-in's value stays finite.
LEAST_WEIGHT = 1e-9
_MAX_STEPS = 200
_STEP = 1e-5


class Gradient(NamedTuple):
    """Laplace's log evidence, and its gradient for the fields of these names."""

    log_evidence: float
    log_alpha: Floats
    end_log_weight: Floats
    log_rate: Floats
    loading: Floats
    prior_root: Floats
    excess: Floats
    log_sigma: Floats
    log_tail: float


class Expansion(NamedTuple):
    """Laplace's evidence about the mode f, with its gradient ``by`` the fields of the whole chain.

    The ``noise`` is that chain's. For a parameter of the likelihood, the gradient is that of
    Σ (log density + ``by_weight`` × weight + ``response`` × score) at fixed f.
    """

    by: Evidence
    noise: Floats
    f: Floats
    by_weight: Floats
    response: Floats


class Observed(NamedTuple):
    """Data y from ``family``, about f: ``centre``, the chain's signal, and independent normals.

    Those have the variance ``excess``. The chain's values and noise are the current stand-ins for
    what each y says of its own f. Every search starts from them.
    """

    chain: Chain
    family: Family
    y: Floats
    centre: float
    excess: Any = 0.0

    def expansion(self) -> Expansion:
        """Return Laplace's evidence. The gradients follow the mode as it moves.

        At fixed stand-ins they would be the kernel's. The mode's move changes the determinant as
        a *nudge* to the stand-ins' values would change the evidence, to first order in the nudge.
        """
        (f, inputs), family, y = self._mode(), self.family, self.y
        weight, step = self._weight(family, f), _STEP * family.sigma
        noise = 1 / weight + self.excess

        evidence = self._whole(self._standing_in(f, weight)).evidence_of()

        # With values of zero, the evidence is just the determinant.
        empty = evidence(np.zeros_like(f))
        log_evidence = empty.log_evidence + np.log(2 * np.pi / weight).sum() / 2
        log_evidence += family.log_density(y, f).sum() - inputs @ inputs / 2

        by_weight = -(1 + empty.log_sigma / (weight * noise)) / weight / 2
        change = (family.weight(y, f + step) - family.weight(y, f - step)) / (2 * step)
        alone = evidence(nudge := by_weight * change / weight)
        nudged = evidence(f - self.centre + family.score(y, f) / weight + nudge)
        fields: Any = zip(nudged, alone, empty, strict=True)
        by = Evidence._make(total - own + fixed for total, own, fixed in fields)
        by = by._replace(log_evidence=log_evidence)
        return Expansion(by, noise, f, by_weight, nudge + alone.value / weight)

    def laplace(self) -> Gradient:
        """Return the same with the gradients for the family's own parameters."""
        (by, noise, f, by_weight, response), family, y = self.expansion(), self.family, self.y

        def by_log_of(name: str) -> Floats:
            def terms(factor: float) -> Floats:
                near = replace(family, **{name: getattr(family, name) * factor})
                direct = near.log_density(y, f) + by_weight * near.weight(y, f)
                return np.asarray(direct + response * near.score(y, f))

            return (terms(1 + _STEP) - terms(1 - _STEP)) / (2 * _STEP)

        return Gradient(
            by.log_evidence,
            by.log_alpha,
            by.end_log_weight,
            by.log_rate,
            by.loading,
            by.prior_root,
            by.log_sigma / noise / 2,
            by_log_of("sigma") if family.link.name == "identity" else np.zeros_like(f),
            by_log_of("tail").sum() if family.tail_name else 0.0,
        )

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
            mean, sd = self._replace(chain=chain).marginals()
            aim = self.matched(mean + sd * nodes[:, None], shares)
            # Each log weight moves part of the way, within a limit that tightens if it turns back.
            wanted = chain.log_sigma - aim.log_sigma
            limit = np.where(wanted * change < 0, limit / 2, np.minimum(1.2 * limit, 1))
            gain = np.exp(change := np.clip(wanted, -limit, limit))
            pull = (aim.value + self.centre - mean) * np.exp(-2 * aim.log_sigma)
            weight = gain * np.exp(-2 * chain.log_sigma)
            before = chain.value + self.centre - mean
            after = pull / np.maximum(weight, np.exp(-2 * aim.log_sigma))
            # These values keep each stand-in's pull, and so the mean. No step may move that by over
            # an sd, or data that bound it on one side only would throw it back and forth.
            still, step = mean - self.centre + before / gain, (before + after) / 2 - before / gain
            moved = np.max(np.abs(self._solve(step, weight)[0]) / sd)
            chain = self._standing_in(still + step / max(moved, 1), weight)
            if max(np.abs(gain - 1).max(), np.max(np.abs(after - before) * weight * sd)) < 1e-3:
                break
        return chain

    def marginals(self) -> tuple[Floats, Floats]:
        """Return the mean and sd of each f, given the stand-ins."""
        chain = self.chain
        _, _, mean, _, leverage = self._whole(chain).moments()
        noise = np.exp(2 * chain.log_sigma)
        explained = (self.excess + noise * leverage) / (self.excess + noise)
        mean = mean + explained * (chain.value - mean)
        return mean + self.centre, np.sqrt(noise * explained)

    def completed(self, signal: Floats, rng: np.random.Generator) -> Floats:
        """Draw each f, given the centre plus a draw of the signal."""
        noise = np.exp(2 * self.chain.log_sigma)
        share = self.excess / (self.excess + noise)
        mean = signal + share * (self.chain.value + self.centre - signal)
        return np.asarray(rng.normal(mean, np.sqrt(share * noise)))

    def _mode(self) -> tuple[Floats, Floats]:
        """Return the most probable f and the prior's inputs, by Newton's method."""
        family, y = self.family, self.y
        f, inputs = self._solve(self.chain.value, np.exp(-2 * self.chain.log_sigma))
        f += self.centre

        def height(f: Floats, inputs: Floats) -> float:
            return float(family.log_density(y, f).sum() - inputs @ inputs / 2)

        for _ in range(_MAX_STEPS):
            weight = family.step_weight(y, f) + LEAST_WEIGHT / family.sigma**2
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
        return np.asarray(family.weight(self.y, f) + LEAST_WEIGHT / family.sigma**2)

    def _standing_in(self, value: Floats, weight: Floats) -> Chain:
        return self.chain._replace(value=value, log_sigma=-np.log(weight) / 2)

    def _whole(self, chain: Chain) -> Chain:
        return with_excess(chain, self.excess)

    def _solve(self, value: Floats, weight: Floats) -> tuple[Floats, Floats]:
        """Return f less the centre, and all the inputs that make it, in prior sds."""
        chain, standard = self._whole(self._standing_in(value, weight)), np.zeros(0)
        if chain.columns.size:
            standard = chain.coefficients().standard(value)
        states, inputs = (plain := chain.given(chain.prior_root @ standard)).solve()
        signal = plain.signal_of(states) + (value - plain.value)
        own = (value - signal) * np.sqrt(self.excess) / (1 / weight + self.excess)
        return signal + np.sqrt(self.excess) * own, np.concatenate([inputs.ravel(), own, standard])


def with_excess(chain: Chain, excess: Any) -> Chain:
    """Return the chain with this variance added to its noise."""
    return chain._replace(log_sigma=np.log(np.exp(2 * chain.log_sigma) + excess) / 2)
