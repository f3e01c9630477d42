"""The kernel's problem: a spline with fixed hyperparameters, and what its data imply."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.internals.jit import call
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
    columns: Floats = NO_COLUMNS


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


class Coefficients(NamedTuple):
    """The normal posterior of the columns' coefficients, with covariance root rootᵀ."""

    mean: Floats
    root: Floats


class Chain(NamedTuple):
    """Nodes joined by cells, with a boundary and observations. Every method is O(nodes).

    An observation is its *signal* plus independent noise. The signal is the curve at its node, plus
    each drift times its loading, plus its row of ``columns`` times standard normal coefficients.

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
    columns
        One row an observation.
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

    @classmethod
    def of(cls, arrays: Sequence[Any], continuous: bool) -> Chain:
        """Return the chain that has these `arrays`, which its columns may follow."""
        return cls(*arrays[:7], continuous, 0, *arrays[7:])  # type: ignore[call-arg]

    @property
    def arrays(self) -> tuple[Any, ...]:
        """The first seven fields, the drifts and the jumps: what one sweep needs."""
        return *self[:7], self.log_rate, self.loading, self.jump

    @property
    def state_shape(self) -> tuple[int, int]:
        """The number of nodes, and the length of each one's state."""
        return len(self.width) + 1, len(self.end_rows) + len(self.log_rate)

    def evidence(self) -> Evidence:
        """Return the log density of the values with the signal integrated out, and its gradient.

        Given the coefficients there are no columns, so the gradient is that at their mean, plus
        that of each column of their posterior's root taken as a further side.
        """
        if not self.columns.size:
            log_evidence, by_log_alpha, by_end, [by_value], *rest, _ = self._sweep("evidence")
            return Evidence(log_evidence, by_log_alpha, by_end, by_value, *rest)
        mean, root = self.coefficients()
        totals = self.given(mean).evidence()._asdict()
        # Each batch counts the determinant again, which is all that zero values give.
        zero, pulls = self._replace(value=0 * self.value, columns=NO_COLUMNS).evidence(), []
        for batch in self._batches(self.columns @ root):
            by = Evidence(*self._sweep("evidence", batch)[:-1])
            pulls.append(by.value)
            for name in ("log_alpha", "end_log_weight", "log_sigma", "log_rate", "loading"):
                totals[name] = totals[name] + getattr(by, name) - getattr(zero, name)
        totals["log_evidence"] += np.linalg.slogdet(root)[1] - mean @ mean / 2
        totals["columns"] = np.vstack(pulls)[: len(mean)].T @ root.T - np.outer(
            totals["value"], mean
        )
        return Evidence(**totals)

    def moments(self) -> Moments:
        """Return posterior means and variances."""
        if not self.columns.size:
            mean, variance, held_means, held_variance, leverage = self._sweep("moments")
            return Moments(mean, variance, held_means[0], held_variance, leverage)
        coefficients, root = self.coefficients()
        mean, variance, held_mean, held_variance, leverage = self.given(coefficients).moments()
        surprise, unsure = np.nan_to_num(self.value - self.columns @ coefficients - held_mean), 0.0
        for batch in self._batches(self.columns @ root):
            means, _, held_means, _, _ = self._sweep("moments", batch)
            variance = variance + np.sum(means.reshape(len(mean), _BATCH, -1) ** 2, axis=1)
            unsure += np.sum((batch - held_means) ** 2, axis=0)
        # An observation has helped to fix the coefficients, unless it is a gap.
        own = ~np.isnan(self.value) * unsure / held_variance
        leverage = leverage + own * np.exp(2 * self.log_sigma) / held_variance
        held_mean = held_mean + self.columns @ coefficients - surprise * own / (1 - own)
        return Moments(mean, variance, held_mean, held_variance + unsure / (1 - own), leverage)

    def jump_scores(self) -> tuple[Floats, Floats]:
        """Return the score r and the information N for a further step in each cell.

        A step d multiplies the evidence by exp(r d - ½ N d²). Any columns are held at their mean.
        """
        chain = self.without_columns()
        chain = chain if len(chain.jump) else chain._replace(jump=np.zeros(len(chain.width)))
        _, _, _, [by_value], *_, information = chain._sweep("evidence")
        by_node = np.bincount(chain.node, by_value, len(chain.width) + 1)
        return -np.cumsum(by_node[:0:-1])[::-1], information

    def gathered(self) -> Chain:
        """Return the chain with one observation for each node's ties. The nodes are in order."""
        if np.all(np.diff(self.node) > 0):
            return self
        node, index = np.unique(self.node, return_inverse=True)
        weight = np.bincount(index, own := np.exp(-2 * self.log_sigma))
        mean = sparse.csr_array((own / weight[index], (index, np.arange(len(index)))))
        columns = mean @ self.columns if self.columns.size else self.columns
        return self._replace(
            node=node, value=mean @ self.value, log_sigma=-np.log(weight) / 2, columns=columns
        )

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
            columns=self.columns * factor,
        )

    def without_columns(self) -> Chain:
        """Return the chain that is left once any columns' coefficients are put at their mean."""
        return self.given(self.coefficients().mean) if self.columns.size else self

    def coefficients(self) -> Coefficients:
        """Return the posterior of the columns' coefficients, with the states integrated out."""
        count, seen = self.columns.shape[1], ~np.isnan(self.value)
        pulls = [self._sweep("evidence", batch)[3] for batch in self._batches(self.columns)]
        inverse_times_columns = -np.vstack(pulls)[:count, seen]
        precision = np.eye(count) + inverse_times_columns @ self.columns[seen]
        root = np.linalg.inv(np.linalg.cholesky(precision)).T
        return Coefficients(root @ (root.T @ (inverse_times_columns @ self.value[seen])), root)

    def given(self, coefficients: Floats) -> Chain:
        """Return the chain without columns that is left once their coefficients are known."""
        return self._replace(value=self.value - self.columns @ coefficients, columns=NO_COLUMNS)

    def draw(self, normals: Floats) -> Floats:
        """Map standard normals of `state_shape` to an exact draw of the states, if no columns."""
        if self.columns.size:
            raise ValueError("The coefficients need normals of their own. Use `sample`.")
        return np.asarray(self._sweep("draw", None, normals, NO_COLUMNS)[0])

    def sample(self, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Return one posterior draw of the states, and of each observation's signal."""
        if self.columns.size:
            mean, root = self.coefficients()
            coefficients = mean + root @ rng.standard_normal(len(mean))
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
        states, inputs, _ = self.without_columns()._sweep("draw", None, NO_COLUMNS, shifts)
        return states, inputs

    def held_out_log_density(self) -> Floats:
        """Return the log density of each value given all the others; zero at a gap."""
        moments = self.moments()
        mean, variance = moments.held_out_mean, moments.held_out_variance
        deviance = (self.value - mean) ** 2 / variance + np.log(2 * np.pi * variance)
        return np.where(np.isnan(self.value), 0.0, -deviance / 2)

    def _batches(self, columns: Floats) -> Floats:
        """Return the columns as sides, (batch, side, observation), padded with zeros."""
        sides = np.pad(columns.T, ((0, -columns.shape[1] % _BATCH), (0, 0)))
        return sides.reshape(-1, _BATCH, len(self.node))

    def _sweep(self, name: str, sides: Floats | None = None, *more: Floats) -> Any:
        """Run a pass on the values, or on other sides with the same gaps."""
        values = self.value[None] if sides is None else sides + 0 * self.value
        sizes = len(self.end_rows), self.continuous, len(self.log_rate), len(values)
        arrays = *self[:5], values, *self.arrays[6:]
        return call(specialise(name, *sizes), arrays, self.anchor, *more)
