"""A PyMC model's log density as a function of one flat, unconstrained vector."""

import copy
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor
from pymc.initial_point import make_initial_point_fn

from pm_multihyp.arrays import SMALL_STEP, Floats, Point
from pm_multihyp.distributions.wander import Hint
from pm_multihyp.inference.program import Program
from pm_multihyp.internals.graphs import UNCOMPILED
from pm_multihyp.internals.jit import compiling


def initial_point(model: pm.Model) -> Point:
    """Return PyMC's first value of each free variable."""
    # Compiling the function would take longer than many a fit.
    with compiling(), pytensor.config.change_flags(mode=UNCOMPILED):
        return dict(make_initial_point_fn(model=model, return_transformed=False)(0))


class Density:
    """A `Program` bound to data, and to the shapes of a starting point.

    A search or a sampler may ask it for better coordinates, which leave the posterior as it is.

    Attributes
    ----------
    start
        The starting point as a flat vector.
    data
        Values for the model's shared variables, by name. Any others keep their own.
    """

    def __init__(self, program: Program, data: Mapping[str, Any], point: Point) -> None:
        self.program, self.data = program, dict(data)
        self._evaluate, self._arguments = (
            program.evaluate.function,
            program.evaluate.arguments(data),
        )
        self._for_constraining = program.constrain.arguments(data)
        self._unconstrain = program.unconstrain(data)
        self._for_unconstraining = self._unconstrain.arguments(data)
        self._shapes = {name: np.shape(point[name]) for name in program.reported}
        parts = self._unconstrained(point)
        self._sizes = np.array([size for part in parts for size in part.shape], dtype=np.int64)
        self._counts = [part.size for part in parts]
        self.start = np.concatenate([part.ravel() for part in parts], dtype=float)

    @classmethod
    def of(cls, model: pm.Model, point: Mapping[str, Any]) -> Density:
        """Return a model's density with its current data, without compiling.

        It starts at ``point`` or, for any variable not in it, at the model's initial point.
        """
        usual = initial_point(model).items()
        start = {name: np.broadcast_to(point.get(name, at), at.shape) for name, at in usual}
        return Density(Program(model), {}, start)

    def __call__(self, flat: Floats) -> tuple[float, Floats]:
        """Return the log density and its gradient."""
        value, gradient, _, _ = self._evaluate(flat, self._sizes, *self._arguments)
        return float(value), gradient

    @property
    def arguments(self) -> tuple[Any, ...]:
        """What the program's function takes after the flat vector."""
        return self._sizes, *self._arguments

    def log_likelihood(self, flat: Floats) -> float:
        """Return the log density of the observed variables, with any potentials."""
        return float(self._evaluate(flat, self._sizes, *self._arguments)[2])

    def point_at(self, flats: Floats) -> Point:
        """Return the reported variables' values, for a flat vector or any array of them."""
        function, rows = self.program.constrain.function, flats.reshape(-1, flats.shape[-1])
        described = [function(row.copy(), self._sizes, *self._for_constraining)[-1] for row in rows]
        return self._split(described, flats.shape[:-1])

    def describe(self, flats: Floats) -> tuple[Point, Floats]:
        """Return `point_at` and the log likelihood together."""
        batch, rows = flats.shape[:-1], flats.reshape(-1, flats.shape[-1])
        results = [self._evaluate(row.copy(), self._sizes, *self._arguments)[2:] for row in rows]
        likelihoods, described = zip(*results, strict=True)
        return self._split(described, batch), np.reshape(likelihoods, batch)

    def flatten(self, point: Point) -> Floats:
        """Return the flat vector at which the variables have these values."""
        return np.concatenate([part.ravel() for part in self._unconstrained(point)], dtype=float)

    def entries_of(self, names: Collection[str]) -> Any:
        """Return a mask of the flat vector's entries that belong to these variables."""
        return np.repeat([name in names for name in self.program.names], self._counts)

    def per_entry(self, by_name: Mapping[str, float], default: float) -> Floats:
        """Return a flat vector that holds each variable's number at all of its entries."""
        return np.repeat([by_name.get(name, default) for name in self.program.names], self._counts)

    def starting_at(self, flat: Floats) -> Self:
        """Return the same density with another start."""
        moved = copy.copy(self)
        moved.start = flat
        return moved

    def with_data(self, data: Mapping[str, Any], point: Point) -> Self:
        """Return the density with some of its data replaced, starting at this point."""
        other = copy.copy(self)
        Density.__init__(other, self.program, self.data | dict(data), point)
        return other

    @property
    def hints(self) -> dict[str, Hint]:
        """The hint in use for each wandering variable."""
        return {
            name: Hint._make(self.data.get(part.name, part.get_value()) for part in hint)
            for name, hint in self.program.wandering.items()
        }

    @property
    def adapts(self) -> bool:
        """Whether other coordinates might suit other parts of the posterior."""
        return bool(self.program.wandering)

    def adapted_to_point(self, point: Point, share: float) -> Self:
        """Start at the point, in coordinates moved this share of the way to those that suit it."""
        return self._preconditioned([point], point, share)

    def adapted_to_draws(self, points: Sequence[Point], typical: Point) -> Self:
        """Start at the typical point, in coordinates that suit these draws on average."""
        adapted = self._preconditioned(points, typical, 1.0)
        for_levels = {
            part.name: values
            for name, hint in adapted.hints.items()
            for part, values in zip(self.program.level_hints[name], hint, strict=True)
        }
        return adapted.with_data(for_levels, typical)

    def for_sampling(self, point: Point) -> Density:
        """Return the exact density, if this one is an approximation.

        Any variables that it adds come last, are about standard normal, and are not reported.
        """
        return self

    def resuming(self, point: Point, rng: np.random.Generator) -> Floats:
        """Return a flat vector from which a chain can go on from this reported point."""
        return self.flatten(point)

    def _preconditioned(self, points: Sequence[Point], start: Point, share: float) -> Self:
        """Match each hint to the likelihood's slope and curvature, on average at the points.

        A coefficient's precision is its row sum of minus the Hessian, which costs one more
        gradient and is right for changes slower than the local smoothing length.
        """
        data, at_points = {}, [self._slopes(point) for point in points if self.program.wandering]
        for name, old in self.hints.items():
            moved = [self._slopes(point | {name: point[name] + SMALL_STEP}) for point in points]
            slope, moved_slope, centre = (
                np.mean([one[name] for one in each], axis=0) for each in (at_points, moved, points)
            )
            precision = np.maximum((slope - moved_slope) / SMALL_STEP, 0)
            new = precision, slope + precision * centre
            for part, before, after in zip(self.program.wandering[name], old, new, strict=True):
                data[part.name] = after if share == 1 else before + share * (after - before)
        return self.with_data(data, start)

    def _slopes(self, point: Point) -> Point:
        """Return the log likelihood's gradient with respect to each wandering variable."""
        described = self._evaluate(self.flatten(point), self._sizes, *self._arguments)[3]
        slopes, stop = {}, len(described)
        for name in reversed(self.program.wandering):
            start = stop - len(point[name])
            slopes[name], stop = described[start:stop], start
        return slopes

    def _split(self, described: Sequence[Floats], batch: tuple[int, ...]) -> Point:
        values, point, start = np.array(described), {}, 0
        for name, shape in self._shapes.items():
            stop = start + math.prod(shape)
            point[name], start = values[:, start:stop].reshape((*batch, *shape)).copy(), stop
        return point

    def _unconstrained(self, point: Point) -> Any:
        variables = self.program.model.free_RVs
        values = (np.array(point[rv.name], dtype=rv.dtype) for rv in variables)
        return self._unconstrain.function(*values, *self._for_unconstraining)
