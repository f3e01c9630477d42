"""The sizes that a sweep is compiled for."""

from dataclasses import dataclass

from pm_multihyp.internals.constants import Constants
from pm_multihyp.internals.jit import step

MAX_ORDER = 4
ORDERS = tuple(range(1, MAX_ORDER + 1))


@dataclass(frozen=True)
class Shape(Constants):
    """The state is the spline's block, and then one entry for each drift.

    Attributes
    ----------
    order, continuous
        The size of the spline's block, and whether it holds derivatives or forward differences.
    drifts
        The number of stationary processes that the observations see beside the curve.
    sides
        The number of right-hand sides, which are sets of values that share everything else.
    """

    order: int
    continuous: bool
    drifts: int = 0
    sides: int = 1

    def __post_init__(self) -> None:
        if self.order not in ORDERS:
            raise ValueError(f"The kernel has no order {self.order}. Use one of {ORDERS}.")

    @property
    def size(self) -> int:
        """The length of the state."""
        return self.order + self.drifts

    @property
    def width(self) -> int:
        """The columns of a factor or of moments: the state's, and then one a side."""
        return self.size + self.sides

    @property
    def spline_inputs(self) -> int:
        """The spline's random inputs to a cell. They come first, and then one for each drift."""
        return self.order if self.continuous else 1

    @property
    def inputs(self) -> int:
        """All the inputs to a cell."""
        return self.spline_inputs + self.drifts

    @property
    def tile_side(self) -> int:
        """Room for the largest tile: a cell's pivots, or moments with a column for each input."""
        return max(self.width + 2, 2 * self.size, self.inputs + 3)


@step
def moved_by(k: int, shape: Shape) -> tuple[int, int]:
    """Return the start and end of the run of state entries that the k-th input moves."""
    if k < shape.spline_inputs:
        return 0, shape.order - k
    entry = shape.order + k - shape.spline_inputs
    return entry, entry + 1
