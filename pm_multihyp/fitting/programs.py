"""One compiled program for each structure of model, shared by all fits."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

from pm_multihyp.arrays import Point
from pm_multihyp.inference.density import Density
from pm_multihyp.inference.program import Program
from pm_multihyp.internals.jit import compiling

_programs: dict[Hashable, Program] = {}


def shared_program(
    structure: Hashable, build: Callable[[], Program], data: Mapping[str, Any], point: Point
) -> Program:
    """Return the program of this structure, building it only if none came before.

    A new one is run once, on the data at the point, so that all its compiling is done here.
    """
    if structure not in _programs:
        with compiling():
            density = Density(_programs.get(structure) or build(), data, point)
            density(density.start)
            _programs[structure] = density.program
    return _programs[structure]
