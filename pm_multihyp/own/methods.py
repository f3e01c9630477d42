"""ML-II, Laplace's approximation and NUTS for the variables of a user's model."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import pymc as pm

from pm_multihyp.arrays import SMALL_STEP, Floats, Point
from pm_multihyp.inference.chains import sample_until_converged
from pm_multihyp.inference.density import Density, initial_point
from pm_multihyp.inference.estimate import Estimate, approximate, plug_in, shape_of, thinned_points
from pm_multihyp.inference.evidence import climb_from_many
from pm_multihyp.inference.program import Program
from pm_multihyp.inference.sampling import Sampling, Settings
from pm_multihyp.inference.search import Guide, Mode, NestedMode
from pm_multihyp.model.options import DEFAULT_DRAWS
from pm_multihyp.own.latent import Latent, curves_in
from pm_multihyp.own.likelihood import CannotIntegrateError
from pm_multihyp.own.working import (
    standard_variables,
    stiffness_variables,
    to_integrate,
    working_model,
)
from pm_multihyp.progress import Report

# Where the coordinates adapt, or variables are integrated, a climb is dear and has few rivals.
_STARTS, _DEAR_STARTS = 8, 3
# From a mode, in coordinates that whiten it; and from the model's initial point, as it was written.
_FROM_MODE = Settings(DEFAULT_DRAWS, 300, 0.93, cores=2, maxdepth=10)
_AS_WRITTEN = _FROM_MODE._replace(tune=600, target_accept=0.9)


class _Compiling(Density):
    """A density that is searched in NumPy, and compiled only to be sampled."""

    compiled: Callable[[], Program]

    def for_sampling(self, point: Point) -> Density:
        return Density(self.compiled(), self.data, point).starting_at(self.start)


class _AsWritten(Density):
    """A density that keeps the model's own coordinates."""

    adapts = False


@dataclass(frozen=True)
class Inference:
    """The methods for a model, which observes about so many ``points`` of this ``spread``."""

    model: pm.Model
    points: int
    spread: float
    rng: np.random.Generator
    report: Report

    def plug_in(self) -> Estimate:
        """Take the mode in the variables as they were declared."""
        return plug_in(self._mode(self._working(self._curves), jacobians=False))

    def approximate(self, draws: int | None, seed: int) -> tuple[Estimate, Point]:
        """Return Laplace's estimate, which is linear, and its draws within their bounds."""
        self._refuse_improper()
        mode = self._mode(self._working(self._curves), jacobians=True)
        estimate = approximate(mode, draws, np.random.default_rng(seed), self.rng)
        return estimate, estimate.samples | _within_bounds(mode, estimate.samples)

    def sample(self, asked: Sampling, derive: Callable[[Point], Floats]) -> Estimate:
        """Sample about the mode or, if there is none to trust, as ``pm.sample`` would."""
        self._refuse_improper()
        working = self._working([])
        if not self._curves:
            with suppress(CannotIntegrateError):
                mode = self._mode(working, jacobians=True)
                return self._run(mode, asked, _FROM_MODE, derive)
        program = self._program(working, jacobians=True, native=True, adaptable=False)
        density = _AsWritten(program, {}, self._start)
        start = Mode(density, self._start, np.nan, True, density.entries_of([]))
        return replace(self._run(start, asked, _AS_WRITTEN, derive), log_evidence=np.nan)

    def _run(self, mode: Mode[Any], asked: Sampling, usual: Settings, derive: Any) -> Estimate:
        return sample_until_converged(mode, asked, usual, self.rng, self.report, derive).estimate

    def _mode(self, working: pm.Model, jacobians: bool) -> Mode[Any]:
        integrated = to_integrate(working, self._start, self.points)
        density = _Compiling(self._program(working, jacobians), {}, self._start)
        density.compiled = cache(lambda: self._program(working, jacobians, native=True))
        starts = _DEAR_STARTS if integrated or density.adapts else _STARTS
        self.report(description="Maximising the evidence")
        guide, rng = Guide(tolerance=1e-4, integrated=integrated), np.random.default_rng(0)
        mode = climb_from_many(density, guide, starts, False, rng, lambda **_: None)[0]
        if not np.isfinite(mode.height):
            raise ValueError(
                "The model's log density is not finite at any start. See model.debug()."
            )
        parts = mode.density, mode.point, mode.height, mode.converged, mode.coupled
        return NestedMode(*parts, integrated) if integrated else mode

    def _program(self, working: pm.Model, jacobians: bool, **options: Any) -> Program:
        names = [rv.name for rv in working.free_RVs] * jacobians
        return Program(working, integrated=names, standard=standard_variables(working), **options)

    def _working(self, integrated: list[Latent]) -> pm.Model:
        if self.model.discrete_value_vars:
            raise ValueError(
                "The model has discrete variables. Sum them out, or sample it with pm.sample and "
                "pass the result as trace=."
            )
        return working_model(self.model, self._start, self.spread, integrated)

    def _refuse_improper(self) -> None:
        flat = pm.Flat.rv_type, pm.HalfFlat.rv_type
        names = [rv.name for rv in stiffness_variables(self.model) if isinstance(rv.owner.op, flat)]
        if names:
            raise ValueError(
                f"{names} set α and have a flat prior, so their posterior has no integral. Give "
                "them a proper prior, or use method='evidence'."
            )

    @cached_property
    def _curves(self) -> list[Latent]:
        return [Latent(self.model, values) for values in curves_in(self.model)]

    @cached_property
    def _start(self) -> Point:
        return initial_point(self.model)


def _within_bounds(mode: Mode[Any], linear: Point) -> Point:
    """Return draws of the bounded variables, which are normal on their unbounded scale."""
    density, program = mode.density, mode.density.program
    transforms = program.model.rvs_to_transforms.items()
    names = {rv.name for rv, transform in transforms if transform} - {*program.wandering}
    nearby = (
        {name: at + SMALL_STEP * (point[name] - at) for name, at in mode.point.items()}
        for point in thinned_points(linear)
    )
    steps = np.array([density.flatten(point) - density.start for point in nearby]) / SMALL_STEP
    exact = density.point_at(np.reshape(density.start + steps, (*shape_of(linear), -1)))
    return {name: exact[name] for name in names}
