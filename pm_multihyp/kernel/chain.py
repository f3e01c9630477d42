"""The kernel's problem: a spline with fixed hyperparameters, and what its data imply."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.internals.jit import call
from pm_multihyp.kernel.columns import Coefficients
from pm_multihyp.kernel.loop import Loop
from pm_multihyp.kernel.passes import specialise

NO_RATES, NO_COLUMNS = np.zeros(0), np.zeros((0, 0))
# Further sides share one sweep in batches of this many, so that few shapes are ever compiled.
_BATCH = 8


class Evidence(NamedTuple):
    """The log evidence, and its gradient with respect to the chain's fields of the same names."""

    log_evidence: float
    log_alpha: Floats
    end_log_weight: Floats
    value: Floats
    log_sigma: Floats
    log_rate: Floats = NO_RATES
    loading: Floats = NO_COLUMNS
    prior_root: Floats = NO_COLUMNS


class Moments(NamedTuple):
    """The states' posterior, (nodes, size); and for each observation, what it tells of itself.

    That is its prediction from the others, noise included, and the share that it has in its own
    fitted value.
    """

    mean: Floats
    variance: Floats
    held_out_mean: Floats
    held_out_variance: Floats
    leverage: Floats


class Chain(NamedTuple):
    """Nodes joined by cells, with a boundary and observations. Every method is O(nodes).

    An observation is its *signal* plus independent noise. The signal is the curve at its node, plus
    each drift times its loading, plus its row of ``columns`` times normal coefficients.

    Attributes
    ----------
    log_alpha, width
        The log stiffness and width of each cell. On the grid every width is one.
    end_rows, end_log_weight
        The boundary: ``end_rows @ state`` at the anchor has independent normal entries with these
        log precisions; minus infinity is flat. The rows have determinant one and set the order.
    node, value, log_sigma
        The node, value and log noise of each observation, in any order. A NaN value is a gap.
    continuous
        Whether the state holds derivatives, or the grid's forward differences.
    anchor
        The node that the boundary applies to.
    log_rate, loading
        A *drift* is a standard normal process whose correlation over a distance h is exp(-rate h).
        These hold one log rate a drift, and their loadings with one row a node.
    jump
        The variance of a step in the curve's value within each cell, under the continuous prior.
        It may be empty.
    columns, prior_root
        One row an observation, and a square root of their coefficients' prior covariance.
    closed
        Whether the curve ends in the state in which it began. That needs the continuous prior and
        a wide boundary, of which only the level's weight is used.
    """

    log_alpha: Floats
    width: Floats
    end_rows: Floats
    end_log_weight: Floats
    node: Integers
    value: Floats
    log_sigma: Floats
    continuous: bool
    anchor: int = 0
    log_rate: Floats = NO_RATES
    loading: Floats = NO_COLUMNS
    jump: Floats = NO_RATES
    columns: Floats = NO_COLUMNS
    prior_root: Floats = NO_COLUMNS
    closed: bool = False

    @classmethod
    def of(cls, arrays: Sequence[Any], continuous: bool) -> Chain:
        """Return the chain that has these `arrays`, which its `further` fields may follow."""
        return cls(*arrays[:7], continuous, 0, *arrays[7:])  # type: ignore[call-arg]

    @property
    def arrays(self) -> tuple[Any, ...]:
        """The first seven fields, the drifts and the jumps: what one sweep needs."""
        return *self[:7], self.log_rate, self.loading, self.jump

    @property
    def state_shape(self) -> tuple[int, int]:
        """The number of nodes, and the length of each one's state."""
        return len(self.width) + 1, len(self.end_rows) + len(self.log_rate)

    @property
    def further(self) -> tuple[Any, ...]:
        """The fields that follow the `arrays`, which no single sweep can take."""
        return self.columns, self.prior_root, np.array(self.closed)

    def evidence(self) -> Evidence:
        """Return the log density of the values with the signal integrated out, and its gradient."""
        return self.evidence_of()(self.value)

    def evidence_of(self) -> Callable[[Floats], Evidence]:
        """Return it as a function of the values, which must have the chain's gaps.

        Given the coefficients there are no columns, so the gradient is that at their mean, plus
        that of each column of their posterior's root taken as a further side.
        """

        def plain(sides: Floats) -> Evidence:
            log_evidence, by_log_alpha, by_end, by_values, *rest, _ = self.sweep("evidence", sides)
            return Evidence(log_evidence, by_log_alpha, by_end, by_values[0], *rest)

        if not self.columns.size:
            return lambda value: plain(value[None])
        coefficients, zero = self.coefficients(), plain(0 * self.value[None])
        spread = [plain(batch) for batch in self._batches(coefficients.root)]

        def evidence(value: Floats) -> Evidence:
            totals = plain((value - self.columns @ coefficients.mean(value))[None])._asdict()
            for name in ("log_alpha", "end_log_weight", "log_sigma", "log_rate", "loading"):
                # Each batch counts the determinant again, which is all that zero values give.
                totals[name] += sum(getattr(own, name) - getattr(zero, name) for own in spread)
            log_occam, totals["prior_root"] = coefficients.occam(value)
            totals["log_evidence"] += log_occam
            return Evidence(**totals)

        return evidence

    def moments(self) -> Moments:
        """Return posterior means and variances."""
        if not self.columns.size:
            mean, variance, held_means, held_variance, leverage = self.sweep("moments")
            return Moments(mean, variance, held_means[0], held_variance, leverage)
        coefficients = self.coefficients()
        plain = self.given(coefficients.mean(self.value))
        mean, variance, held_mean, held_variance, leverage = plain.moments()
        responses, errors = self.responses(coefficients.root)
        surprise, unsure = np.nan_to_num(plain.value - held_mean), np.sum(errors**2, axis=0)
        # An observation has helped to fix the coefficients, unless it is a gap.
        own = ~np.isnan(self.value) * unsure / held_variance
        return Moments(
            mean,
            variance + np.sum(responses**2, axis=0),
            held_mean + self.columns @ coefficients.mean(self.value) - surprise * own / (1 - own),
            held_variance + unsure / (1 - own),
            leverage + own * np.exp(2 * self.log_sigma) / held_variance,
        )

    def responses(self, root: Floats) -> tuple[Floats, Floats]:
        """Take each column of ``columns @ root`` as the values, with no columns beside them.

        Return the states' means, (column, node, state), and the errors of held-out predictions.
        """
        means, errors = [], []
        for batch in self._batches(root):
            mean, _, held_means, _, _ = self.sweep("moments", batch)
            means.append(mean.reshape(len(mean), len(batch), -1).swapaxes(0, 1))
            errors.append(batch - held_means)
        return np.vstack(means)[: len(root)], np.vstack(errors)[: len(root)]

    def jump_scores(self) -> tuple[Floats, Floats]:
        """Return the score r and the information N for a further step in each cell.

        A step d multiplies the evidence by exp(r d - ½ N d²). Any columns are held at their mean.
        """
        chain = self.without_columns()
        if self.closed:
            return Loop(chain, len(self.end_rows)).jump_scores()
        chain = chain if len(chain.jump) else chain._replace(jump=np.zeros(len(chain.width)))
        _, _, _, [by_value], *_, information = chain.sweep("evidence")
        by_node = np.bincount(chain.node, by_value, len(chain.width) + 1)
        return -np.cumsum(by_node[:0:-1])[::-1], information

    def gathered(self) -> Chain:
        """Return the chain with one observation for each node's ties. The nodes are in order.

        Any columns are held at their mean.
        """
        chain = self.without_columns()
        if np.all(np.diff(chain.node) > 0):
            return chain
        node, index = np.unique(chain.node, return_inverse=True)
        weight = np.bincount(index, own := np.exp(-2 * chain.log_sigma))
        mean = np.bincount(index, own / weight[index] * chain.value)
        return chain._replace(node=node, value=mean, log_sigma=-np.log(weight) / 2)

    def with_readings(self, node: Integers, value: Any, log_sigma: Any) -> Chain:
        """Return the chain with further observations, which see none of the columns."""
        return self._replace(
            node=np.append(self.node, node),
            value=np.append(self.value, np.broadcast_to(value, len(node))),
            log_sigma=np.append(self.log_sigma, np.broadcast_to(log_sigma, len(node))),
            columns=np.pad(self.columns, ((0, len(node)), (0, 0))),
        )

    def scaled(self, factor: float) -> Chain:
        """Return the chain with every sd multiplied by this, which leaves the means as they are."""
        log_factor = np.log(factor)
        return self._replace(
            log_alpha=self.log_alpha - 2 * log_factor,
            end_log_weight=self.end_log_weight - 2 * log_factor,
            log_sigma=self.log_sigma + log_factor,
            loading=self.loading * factor,
            jump=self.jump * factor**2,
            prior_root=self.prior_root * factor,
        )

    def without_columns(self) -> Chain:
        """Return the chain that is left once any columns' coefficients are put at their mean."""
        return self.given(self.coefficients().mean(self.value)) if self.columns.size else self

    def coefficients(self) -> Coefficients:
        """Return what the observations say of the columns' coefficients."""
        pulls = [self.sweep("evidence", batch)[3] for batch in self._batches()]
        return Coefficients.of(
            self.prior_root, self.columns, -np.vstack(pulls)[: len(self.prior_root)]
        )

    def given(self, coefficients: Floats) -> Chain:
        """Return the chain without columns that is left once their coefficients are known."""
        value = self.value - self.columns @ coefficients if len(coefficients) else self.value
        return self._replace(value=value, columns=NO_COLUMNS, prior_root=NO_COLUMNS)

    def draw(self, normals: Floats) -> Floats:
        """Map standard normals of `state_shape` to an exact draw of the states, if no columns."""
        if self.columns.size:
            raise ValueError("The coefficients need normals of their own. Use `sample`.")
        return np.asarray(self.sweep("draw", None, normals, NO_COLUMNS)[0])

    def sample(self, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Return one posterior draw of the states, and of each observation's signal."""
        if self.columns.size:
            coefficients = self.coefficients().draw(self.value, rng)
            states, signal = self.given(coefficients).sample(rng)
            return states, signal + self.columns @ coefficients
        states = self.draw(rng.standard_normal(self.state_shape))
        return states, self.signal_of(states)

    def signal_of(self, states: Floats) -> Floats:
        """Return what each observation sees of these states: its signal, less any columns."""
        signal = states[:, 0]
        if self.log_rate.size:
            signal = signal + np.sum(self.loading * states[:, len(self.end_rows) :], axis=1)
        return signal[self.node]

    def solve(self, shifts: Floats = NO_COLUMNS) -> tuple[Floats, Floats]:
        """Return the posterior means of the states and of the prior's inputs, in prior sds.

        ``shifts`` moves the inputs' prior means, if there are no columns. Both have the boundary's
        in their first row, and then one row a cell; the grid prior has one input, not ``order``.
        """
        states, inputs, _ = self.without_columns().sweep("draw", None, NO_COLUMNS, shifts)
        return states, inputs

    def held_out_log_density(self) -> Floats:
        """Return the log density of each value given all the others; zero at a gap."""
        moments = self.moments()
        mean, variance = moments.held_out_mean, moments.held_out_variance
        deviance = (self.value - mean) ** 2 / variance + np.log(2 * np.pi * variance)
        return np.where(np.isnan(self.value), 0.0, -deviance / 2)

    def sweep(self, name: str, sides: Floats | None = None, *more: Floats) -> Any:
        """Run a pass on the values, or on other sides with the same gaps. It sees no columns."""
        values = self.value[None] if sides is None else sides
        if sides is not None and np.isnan(self.value).any():
            values = sides + 0 * self.value
        if self.closed:
            return getattr(Loop(self, len(self.end_rows)), name)(values, *more)
        sizes = len(self.end_rows), self.continuous, len(self.log_rate), len(values)
        arrays = *self[:5], values, *self.arrays[6:]
        return call(specialise(name, *sizes), arrays, self.anchor, *more)

    def _batches(self, root: Floats | None = None) -> Floats:
        """Return the columns, times any root, as sides: (batch, side, observation), zero-padded."""
        count = self.columns.shape[1]
        size = _BATCH if count > 2 else 1
        sides = np.zeros((count + -count % size, len(self.node)))
        sides[:count] = self.columns.T if root is None else root.T @ self.columns.T
        return sides.reshape(-1, size, len(self.node))
