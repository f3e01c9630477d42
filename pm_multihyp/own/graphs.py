"""Read a user's model, and evaluate parts of it at many draws."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph import ancestors, graph_replace

from pm_multihyp.arrays import SMALL_STEP, Point
from pm_multihyp.inference.estimate import Estimate, shape_of
from pm_multihyp.inference.interpreted import INTERPRETED
from pm_multihyp.internals.graphs import guarded
from pm_multihyp.precision import double_precision

OfDraws = Callable[[Point], Point]


def inputs_of(outputs: Iterable[Any], among: Collection[Any]) -> list[Any]:
    """Return those of some variables that the outputs read directly, or that they are."""
    found = set(ancestors(outputs, blockers=among))
    return [own for own in among if own in found]


def with_data(model: pm.Model, outputs: list[Any]) -> list[Any]:
    """Let any observed variable that the outputs read stand for its data."""
    read = inputs_of(outputs, [*model.basic_RVs])
    data = {rv: model.rvs_to_values[rv].astype(rv.dtype) for rv in read if rv in model.observed_RVs}
    return graph_replace(outputs, data, strict=False) if data else outputs


@double_precision()
def function_of(inputs: list[Any], outputs: list[Any], seed: int = 0) -> Callable[..., Any]:
    """Return a function that runs in NumPy."""
    options: dict[str, Any] = {"on_unused_input": "ignore", "allow_input_downcast": True}
    return guarded(pm.compile(inputs, outputs, seed, INTERPRETED, **options))


def at_draws(outputs: Mapping[str, Any], given: Collection[Any], seed: int = 0) -> OfDraws:
    """Return the function from draws of the ``given`` variables to those of the outputs."""
    inputs = inputs_of(outputs.values(), given)
    function = function_of(inputs, [own.copy() for own in outputs.values()], seed)

    def evaluate(draws: Point) -> Point:
        shape = shape_of(draws)
        found = [function(*(draws[own.name][at] for own in inputs)) for at in np.ndindex(shape)]
        columns = zip(outputs, zip(*found, strict=True), strict=True)
        return {name: np.reshape(own, (*shape, *own[0].shape)) for name, own in columns}

    return evaluate


def carried(estimate: Estimate, function: OfDraws) -> Estimate:
    """Return the estimate of a function of its variables; for Laplace's, to first order."""
    if (mode := estimate.mode) is None:
        return replace(estimate, samples=function(estimate.samples))
    nearby = {
        name: at + SMALL_STEP * np.insert(estimate.samples[name] - at, 0, 0, axis=1)
        for name, at in mode.items()
    }
    found = function(nearby)
    at_mode = {name: np.asarray(own[0, 0]) for name, own in found.items()}
    samples = {name: at + (found[name][:, 1:] - at) / SMALL_STEP for name, at in at_mode.items()}
    return replace(estimate, samples=samples, mode=at_mode)
