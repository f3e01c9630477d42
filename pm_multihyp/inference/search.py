"""The search for a mode of any model's density, which every method starts from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from pm_multihyp.arrays import SMALL_STEP, Floats, Point
from pm_multihyp.inference.climb import climb
from pm_multihyp.inference.density import Density
from pm_multihyp.inference.integrating import Integrating
from pm_multihyp.inference.laplace import Normal

_MAX_ROUNDS, _UNDAMPED_ROUNDS = 40, 6
_SETTLED = 0.01
# While the coordinates are still changing, short and rough climbs are enough.
_ROUND_TOLERANCE, _ROUND_STEPS, _ROUND_REACH = 3e-3, 60, 1.5


@dataclass(frozen=True)
class Guide:
    """What is known of a density's shape before the search.

    Attributes
    ----------
    unit
        A typical uncertainty of some variables. That of the others is one.
    reach
        How far one climb may move some variables. The others are free, unless the coordinates
        adapt, which long moves would leave stale.
    tolerance
        The gradient, in those units, under which a climb in fixed coordinates has converged.
    integrated
        Variables to integrate out by Laplace's method while the others are chosen.
    """

    unit: Mapping[str, float] = field(default_factory=dict)
    reach: Mapping[str, float] = field(default_factory=dict)
    tolerance: float = 1e-5
    integrated: Sequence[str] = ()


@dataclass(frozen=True)
class Mode[Kind: Density]:
    """Where a search ended. The ``density`` starts there, in coordinates that suit it.

    ``height`` is what was maximised, and ``coupled`` masks the entries that `normal` measures.
    """

    density: Kind
    point: Point
    height: float
    converged: bool
    coupled: Any

    @cached_property
    def normal(self) -> Normal:
        """Laplace's approximation."""
        return Normal.at_mode(self.density, self.coupled)

    @cached_property
    def log_likelihood(self) -> float:
        """The log density of the data at the mode."""
        return self.density.log_likelihood(self.density.start)

    def linearised(self, whites: Floats) -> Point:
        """Carry standard normals through `normal` to first order, so that the draws are normal."""
        flats = np.array([self.normal.colour(SMALL_STEP * white) for white in whites])
        nearby = self.density.point_at(flats)
        return {name: at + (nearby[name] - at) / SMALL_STEP for name, at in self.point.items()}


@dataclass(frozen=True)
class NestedMode[Kind: Density](Mode[Kind]):
    """A mode with these variables ``integrated``, whose `normal` lets the others vary too."""

    integrated: Sequence[str]

    @cached_property
    def normal(self) -> Normal:
        """Laplace's approximation within Laplace's approximation."""
        return Integrating(self.density, self.integrated).normal(self.density.start)


def find_modes[Kind: Density](
    density: Kind, starts: Iterable[Floats], guide: Guide
) -> list[Mode[Kind]]:
    """Climb from each flat start, and return where each climb ended, highest first.

    Wandering variables are integrated out by their coordinates, and the guide's by dense algebra.
    """
    search = _settle_integrating if guide.integrated else _settle
    modes = [search(density.starting_at(start), guide) for start in starts]
    return sorted(modes, key=lambda mode: -mode.height)


def _settle_integrating[Kind: Density](density: Kind, guide: Guide) -> Mode[Kind]:
    """Choose the variables that are not integrated; in turn with any wandering ones and theirs."""
    program, has_settled = density.program, True
    held = dict.fromkeys({*program.names} - {*program.of_wanders}, 0.0)
    for _ in range(_MAX_ROUNDS):
        if program.wandering:
            wandered = _settle(density, replace(guide, reach={**guide.reach, **held}))
            density, has_settled = wandered.density, wandered.converged
        integrating = Integrating(density, guide.integrated)
        position, height, converged = integrating.climb(density.start)
        is_still = not program.wandering or np.abs(position - density.start).max() < _SETTLED
        density = density.starting_at(position)
        if is_still:
            break
    converged = bool(converged and has_settled and is_still)
    return Mode(density, density.point_at(position), height, converged, integrating.inner)


def _settle[Kind: Density](density: Kind, guide: Guide) -> Mode[Kind]:
    """Adapt the coordinates to the point and climb, in turn, until the climb stays where it is."""
    wandering = density.program.wandering
    coupled = ~density.entries_of(density.program.standard)
    reach = dict.fromkeys(wandering, np.inf) | dict(guide.reach)
    options: dict[str, Any] = {
        "unit": density.per_entry(guide.unit, 1.0),
        "reach": density.per_entry(reach, _ROUND_REACH if wandering else np.inf),
        "tolerance": _ROUND_TOLERANCE if wandering else guide.tolerance,
        "steps": _ROUND_STEPS if wandering else 2000,
    }
    mode = Mode(density, density.point_at(density.start), -np.inf, False, coupled)
    for turn in range(_MAX_ROUNDS if wandering else 1):
        if density.adapts:
            # The alternation can cycle, so late rounds average the coordinates.
            density = density.adapted_to_point(mode.point, 1 / max(1, turn - _UNDAMPED_ROUNDS))
        summit = climb(density, density.start, **options)
        if not np.isfinite(summit.value):
            break
        moved = np.abs(summit.position - density.start)[coupled].max(initial=0)
        converged = bool(summit.converged and (not wandering or moved < _SETTLED))
        point = density.point_at(summit.position)
        mode = Mode(density.starting_at(summit.position), point, summit.value, converged, coupled)
        if converged:
            break
    return mode
