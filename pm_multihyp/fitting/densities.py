"""The density of a `Spec`'s model, for the search and the sampler."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from pm_multihyp.arrays import Floats, Point
from pm_multihyp.fitting.programs import shared_program
from pm_multihyp.inference.density import Density
from pm_multihyp.inference.program import Program
from pm_multihyp.kernel.loop import Opening
from pm_multihyp.likelihoods.approximation import Observed
from pm_multihyp.model.lifting import taken_apart
from pm_multihyp.model.pooling import Scatter
from pm_multihyp.model.readings import NormalReadings
from pm_multihyp.model.spec import Spec

# The variables that make a sampled curve. They come last, and are not kept.
_CURVE_VARIABLES = "coefficient_shifts", "shifts", "excess_shifts"


class SpecDensity(Density):
    """The hyperparameters' density, with the curve integrated out exactly.

    ``hints`` is any data, beyond the spec's, to carry over from another density.
    """

    # Whether a curve that cannot be integrated out exactly is integrated by Laplace's method.
    approximate = False
    # Whether it is run so often as to repay compiling, even if its likelihood stays in Python.
    is_sampled = False
    # Whether the curve is among its variables.
    has_curve = False

    def __init__(self, spec: Spec, point: Point, hints: Mapping[str, Any] | None = None) -> None:
        self.spec = spec
        if isinstance(spec.readings, NormalReadings) and not spec.readings.is_pooled:
            # An empty scatter adds nothing, and lets pooled data share the program.
            empty = Scatter(np.zeros(0), np.zeros(0), 0.0)
            spec = replace(spec, readings=replace(spec.readings, scatter=empty))

        in_python = self.approximate or spec.terms or spec.spline.closed
        native = self.is_sampled or not in_python

        def build() -> Program:
            model = spec.model(approximate=self.approximate, shared=True)
            names = [
                variable.name
                for variable in model.free_RVs
                if variable.name not in _CURVE_VARIABLES
            ]
            sampled = [name for name in ("latent", "coefficients") if name in model.named_vars]
            return Program(
                model,
                native=native,
                reported=names + sampled,
                standard=("local", "noise_local", *_CURVE_VARIABLES),
                adaptable=not sampled,
            )

        structure, leaves = taken_apart(spec)
        data = {**(hints or {}), **leaves, **spec.lengths}
        # Only the graph that closes a sampled curve differs from one order to another.
        order = spec.spline.order * (spec.spline.closed and self.has_curve)
        program = shared_program((structure, self.approximate, native, order), build, data, point)
        super().__init__(program, data, point)

    def with_spec(self, spec: Spec, point: Point) -> Self:
        """Return the density of a spec with the same hyperparameters, in the same coordinates."""
        return type(self)(spec, point, self.data)

    def refined(self, point: Point) -> Self:
        """Return the density whose spec best describes the curve's posterior, given the mode."""
        return self

    def for_sampling(self, point: Point) -> Density:
        """Return the same density, compiled."""
        if self.program.evaluate.native:
            return self
        return CompiledDensity(self.spec, point, self.data).starting_at(self.start)


class CompiledDensity(SpecDensity):
    """The same, for a sampler."""

    is_sampled = True


class LaplaceDensity(SpecDensity):
    """The same for another family. Its coordinates include the spec's stand-ins for the data."""

    approximate = True

    @property
    def adapts(self) -> bool:
        """The stand-ins always do."""
        return True

    def adapted_to_point(self, point: Point, share: float) -> Self:
        """Also move the stand-ins to the curve's mode, where the next search for it starts."""
        moved = self._standing_in(point, Observed.at_mode)
        return super(LaplaceDensity, moved).adapted_to_point(point, share)

    def adapted_to_draws(self, points: Sequence[Point], typical: Point) -> Self:
        """Also match the stand-ins to the sampled curves. Slopes are dear, so few are taken."""
        curves = np.array([point["latent"] for point in points])
        moved = self._standing_in(typical, lambda observed: observed.matched(curves))
        return super(LaplaceDensity, moved).adapted_to_draws(
            points[:: 1 + len(points) // 40], typical
        )

    def refined(self, point: Point) -> Self:
        """Replace the stand-ins at the curve's mode by those that suit its whole posterior."""
        return self._standing_in(point, Observed.variational)

    def for_sampling(self, point: Point) -> Density:
        """Return the density that has the curve among its variables."""
        return ShiftedDensity(self.spec, point, self.data)

    def _standing_in(self, point: Point, choose: Any) -> Self:
        return self.with_spec(self.spec.with_stand_ins(point, choose), point)


class ShiftedDensity(CompiledDensity):
    """The exact density for another family, in which shifts of the stand-ins make the curve."""

    has_curve = True

    def __init__(self, spec: Spec, point: Point, hints: Mapping[str, Any]) -> None:
        chain, count = spec.chain(point), len(spec.readings.y)
        chain = Opening(chain, spec.spline.order).opened if chain.closed else chain
        excess = count if spec.signal(point).overdispersion else len(spec.outliers.place)
        lengths = len(chain.prior_root), len(chain.node) + math.prod(chain.state_shape), excess
        self._lengths = dict(zip(_CURVE_VARIABLES, lengths, strict=True))
        unshifted = {name: np.zeros(length) for name, length in self._lengths.items()}
        sampled = {"latent": spec.readings.y, "coefficients": np.zeros(len(chain.prior_root))}
        super().__init__(spec.for_sampling(point), point | unshifted | sampled, hints)

    def resuming(self, point: Point, rng: np.random.Generator) -> Floats:
        """Draw the shifts afresh, since they are not kept."""
        shifts = {name: rng.standard_normal(length) for name, length in self._lengths.items()}
        return self.flatten(point | shifts)


def density_of(spec: Spec, point: Point) -> SpecDensity:
    """Return the density of a spec's hyperparameters, starting at this point."""
    return (SpecDensity if spec.readings.is_exact else LaplaceDensity)(spec, point)
