"""How the state moves across one cell: outer = F inner + Σₖ Gₖ wₖ, with independent inputs wₖ.

The state is the curve with its first ``order - 1`` derivatives (continuous prior) or forward
differences (grid prior). "Outer" is the node to the left in lane 0 and to the right in lane 1.
Across a cell of width h and stiffness α,

    F[i, j] = ADVANCE[j - i] h^(j-i),  Gₖ[i] = LOADING[k, i] h^(order-1-i),  Var wₖ = (2k+1) h / α.

The continuous prior has ``order`` inputs; the grid prior has one, and h = 1. A cell of width
zero changes nothing.
"""

from math import factorial

import numpy as np

from pm_multihyp.kernel.jit import step
from pm_multihyp.kernel.lanes import Pair, Tile, both, pair, root

MAX_ORDER = 4
ORDERS = tuple(range(1, MAX_ORDER + 1))

# Rows of a cell's tile, after one row for each Gₖ.
SHIFT, VARIANCE = MAX_ORDER, MAX_ORDER + 1


def _legendre_loading(k: int, power: int) -> float:
    """Effect of white noise's k-th Legendre component on its (power + 1)-fold integral."""
    if k > power:
        return 0.0
    return float((-1) ** k * factorial(power) / (factorial(power - k) * factorial(power + k + 1)))


_POWERS = range(MAX_ORDER)
LEGENDRE = np.array([[_legendre_loading(k, power) for power in _POWERS] for k in _POWERS])
_SIGN = (-1.0) ** np.arange(MAX_ORDER)
_TAYLOR = 1 / np.array([factorial(power) for power in _POWERS])
_UNIT = np.eye(MAX_ORDER)

# Indexed [continuous, lane, ..., power of h]. Leftwards, the continuous prior is its own mirror
# image; forward differences are not, so the grid prior takes F⁻¹ and F⁻¹G.
_ADVANCE = np.array([[_SIGN, _UNIT[0] + _UNIT[1]], [_SIGN * _TAYLOR, _TAYLOR]])
_LOADING = np.array(
    [[np.outer(_UNIT[0], _SIGN), np.outer(_UNIT[0], _UNIT[0])], [_SIGN * LEGENDRE, LEGENDRE]]
)


@step
def count_inputs(order: int, continuous: int) -> int:
    """Return the number of inputs to a cell."""
    return order if continuous else 1


@step
def describe_cell(cell: Tile, width: Pair, rate: Pair, order: int, continuous: int) -> None:
    """Fill ``cell`` with G, F's diagonals and the inputs' variances. ``rate`` is h / α."""
    scale = both(1.0)
    for power in range(order):
        advance = pair(_ADVANCE[continuous, 0, power], _ADVANCE[continuous, 1, power])
        cell[SHIFT, power] = advance * scale
        cell[VARIANCE, power] = rate * (2.0 * power + 1.0)
        for k in range(order):
            loading = pair(_LOADING[continuous, 0, k, power], _LOADING[continuous, 1, k, power])
            cell[k, order - 1 - power] = loading * scale
        scale *= width


@step
def push_of(cell: Tile, shifts: Tile, push: Tile, inputs: int, order: int) -> None:
    """Fill ``push`` with Σₖ Gₖ wₖ, for inputs of ``shifts`` standard deviations."""
    for i in range(order):
        push[i] = both(0.0)
        for k in range(inputs):
            push[i] += cell[k, i] * root(cell[VARIANCE, k]) * shifts[k]
