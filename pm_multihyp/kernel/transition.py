"""How the state moves across one cell: outer = F inner + Σₖ Gₖ wₖ, with independent inputs wₖ.

The state is the curve with its first ``order - 1`` derivatives (continuous prior) or forward
differences (grid prior). "Outer" is the node to the left in lane 0 and to the right in lane 1.
Across a cell of width h and stiffness α,

    F[i, j] = ADVANCE[j - i] h^(j-i),  Gₖ[i] = LOADING[k, i] h^(order-1-i),  Var wₖ = (2k+1) h / α.

The continuous prior has ``order`` inputs; the grid prior has one, and h = 1. The continuous
prior's last input moves the curve's value alone. It is scaled to a loading of ±1, so that a *jump*
just adds to its variance. Each drift adds an entry to the state, which F multiplies by the *carry*
ρ, and an input of variance 1 - ρ². A cell of width zero changes nothing.
"""

from math import factorial

import numpy as np

from pm_multihyp.internals.jit import step
from pm_multihyp.internals.lanes import Tile, both, pair, square_root
from pm_multihyp.kernel.route import JUMP, RATE, WIDTH, loading_slot
from pm_multihyp.kernel.shape import MAX_ORDER, Shape, moved_by

# Rows of a cell's tile: the spline's diagonals of F and then the carries; the inputs' variances;
# and from there on, one row for each Gₖ.
SHIFT, VARIANCE, LOADINGS = range(3)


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
def describe_cell(cell: Tile, stop: Tile, shape: Shape) -> None:
    """Fill ``cell`` with F, the inputs' variances and G, for the cell inward of a stop."""
    kind, scale = shape.continuous, both(1.0)
    for k in range(shape.inputs):
        for i in range(shape.size):
            cell[LOADINGS + k, i] = both(1.0 if i == moved_by(k, shape)[0] else 0.0)
    for power in range(shape.order):
        cell[SHIFT, power] = pair(_ADVANCE[kind, 0, power], _ADVANCE[kind, 1, power]) * scale
        cell[VARIANCE, power] = stop[RATE] * (2.0 * power + 1.0)
        for k in range(shape.spline_inputs):
            loading = pair(_LOADING[kind, 0, k, power], _LOADING[kind, 1, k, power])
            cell[LOADINGS + k, shape.order - 1 - power] = loading * scale
        scale *= stop[WIDTH]
    if shape.continuous:
        last = shape.order - 1
        cell[VARIANCE, last] *= cell[LOADINGS + last, 0] * cell[LOADINGS + last, 0]
        cell[VARIANCE, last] += stop[JUMP]
        left, right = np.sign(_LOADING[1, 0, last, last]), np.sign(_LOADING[1, 1, last, last])
        cell[LOADINGS + last, 0] = pair(left, right)
    for drift in range(shape.drifts):
        lost = stop[loading_slot(drift, shape.sides) + 1]
        cell[SHIFT, shape.order + drift] = 1.0 - lost
        cell[VARIANCE, shape.spline_inputs + drift] = lost * (2.0 - lost)


@step
def push_of(cell: Tile, shifts: Tile, push: Tile, shape: Shape) -> None:
    """Fill ``push`` with Σₖ Gₖ wₖ, for inputs of ``shifts`` standard deviations."""
    for i in range(shape.size):
        push[i] = both(0.0)
        for k in range(shape.inputs):
            push[i] += cell[LOADINGS + k, i] * square_root(cell[VARIANCE, k]) * shifts[k]
