"""Linear-time loops over the coefficients. Each returns a vector as long as its last argument."""

import numpy as np

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.kernel.jit import compiled


@compiled
def recur_forward(gain: Floats, push: Floats) -> Floats:
    """Solve x[i] = gain[i] x[i-1] + push[i]."""
    result, last = np.empty(len(push)), 0.0
    for i in range(len(push)):
        result[i] = last = gain[i] * last + push[i]
    return result


@compiled
def recur_backward(gain: Floats, push: Floats) -> Floats:
    """Solve x[i] = gain[i+1] x[i+1] + push[i], the transpose of `recur_forward`."""
    result, carried = np.empty(len(push)), 0.0
    for i in range(len(push) - 1, -1, -1):
        result[i] = carried + push[i]
        carried = gain[i] * result[i]
    return result


@compiled
def gather_precision(decay: Floats, variance: Floats, precision: Floats) -> Floats:
    """Solve P[i-1] = precision[i-1] + decay[i] P[i] / (1 + variance[i] P[i])."""
    result, carried = np.empty(len(precision)), 0.0
    for i in range(len(precision) - 1, -1, -1):
        result[i] = carried + precision[i]
        carried = decay[i] * result[i] / (1 + variance[i] * result[i])
    return result


@compiled
def add_product(
    entries: Floats, rows: Integers, columns: Integers, vector: Floats, base: Floats
) -> Floats:
    """Return base + A vector, for a sparse A in coordinate form."""
    result = base.copy()
    for k in range(len(entries)):
        result[np.uint64(rows[k])] += entries[k] * vector[np.uint64(columns[k])]
    return result
