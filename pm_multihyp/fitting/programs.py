"""One compiled graph for each structure of model, shared by all fits."""

from collections.abc import Mapping
from typing import Any

from numba.core.compiler_lock import global_compiler_lock

from pm_multihyp.arrays import Point
from pm_multihyp.inference.density import Density, Program
from pm_multihyp.model.design import Design
from pm_multihyp.model.graph import Structure, build_model

_programs: dict[tuple[Structure, bool], Program] = {}


def bind(design: Design, data: Mapping[str, Any], point: Point, latent: bool = False) -> Density:
    """Return the design's density, compiling it only if no design of its structure came before.

    With ``latent``, a curve that cannot be integrated out exactly is among the variables.
    """
    key = structure, latent = Structure.of(design), latent and not design.is_gaussian
    if key not in _programs:
        # Numba's lock keeps threads from compiling at once, and its timer then sees this work too.
        with global_compiler_lock:
            model = build_model(structure, data, latent=latent)
            names = [variable.name for variable in model.free_RVs + model.deterministics]
            reported = [name for name in names if name != "shifts"]
            program = Program(model, ("u", "noise_u"), design.is_gaussian or latent, reported)
            Density(program, data, point)
        _programs[key] = program
    return Density(_programs[key], data, point)
