"""Mix the draws of two readings of the data, where the search could not tell which is right."""

from dataclasses import replace

import numpy as np

from pm_multihyp.arrays import Point
from pm_multihyp.inference.estimate import Estimate, shape_of
from pm_multihyp.model.spec import Spec
from pm_multihyp.quadrature import evenly_mixed
from pm_multihyp.results.record import Doubt

_WORST = {"rhat": max, "ess": min, "diverging": max, "pareto_k": max}


def blend(
    doubt: Doubt, best: tuple[Spec, Estimate], rival: tuple[Spec, Estimate]
) -> tuple[Spec, Estimate]:
    """Return the model that has the part in doubt, and draws from both in proportion.

    The draws of the other model are those at which that part vanishes.
    """
    is_present = doubt.chance > 0.5
    spec = (best if is_present else rival)[0]
    first, second = (
        _completed(own, _values(spec, doubt.part, present))
        for own, present in ((best[1], is_present), (rival[1], not is_present))
    )
    shape = shape_of(first.samples)
    is_rival = evenly_mixed(shape) < min(doubt.chance, 1 - doubt.chance)
    # The chains of one may have had to run on for longer than the other's.
    chain, draw = np.nonzero(is_rival)
    taken = chain, draw * shape_of(second.samples)[1] // shape[1]
    samples = {name: own.copy() for name, own in first.samples.items()}
    for name, own in samples.items():
        own[is_rival] = second.samples[name][taken]
    stats = first.stats.copy(deep=True)
    for key, values in stats.items():
        values.data[is_rival] = second.stats[key].data[taken]
    return spec, replace(
        first,
        samples=samples | {"rival": is_rival.astype(float)},
        stats=stats,
        checks={name: _WORST[name](own, second.checks[name]) for name, own in first.checks.items()},
        faults=first.faults or second.faults,
        rival_mode=second.mode,
    )


def _values(spec: Spec, part: str, present: bool) -> Point:
    """Return what a point needs, beside its own values, to have the part or to lack it."""
    if part == "jumps":
        jumps = spec.jumps
        return jumps.as_values(jumps.place, jumps.variance * present)
    assert spec.noise.correlation
    return {} if present else spec.noise.correlation.vanishing()


def _completed(estimate: Estimate, values: Point) -> Estimate:
    shape = shape_of(estimate.samples)
    repeated = {name: np.broadcast_to(own, (*shape, *own.shape)) for name, own in values.items()}
    mode = None if estimate.mode is None else estimate.mode | values
    return replace(estimate, samples=estimate.samples | repeated, mode=mode)
