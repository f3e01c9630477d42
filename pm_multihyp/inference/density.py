"""A PyMC model's log density as a function of one flat, unconstrained vector."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property, partial
from threading import Lock
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_fn
from pytensor.compile import get_mode
from pytensor.graph import clone_replace, rewrite_graph
from pytensor.graph.rewriting.basic import MergeOptimizer

from pm_multihyp.arrays import Floats, Point
from pm_multihyp.inference.interpreted import INTERPRETED
from pm_multihyp.kernel import call
from pm_multihyp.precision import double_precision
from pm_multihyp.stacks import UNCOMPILED

# A PyTensor function has one workspace, and threads may share a program.
_UNCONSTRAINING = Lock()
# That rewrite is for sparse matrices, and would warn of a missing BLAS that Numba does not need.
_NATIVE = get_mode("NUMBA").excluding("local_usmm")


class Program:
    """A model's compiled graphs. They take the data and all shapes as inputs, so can be reused.

    Parameters
    ----------
    model
        A model whose free variables are all continuous.
    integrated
        The free variables whose transforms' Jacobians count, as they must under an integral.
    native
        Compile with Numba, which takes seconds but runs ten times faster than Python.
    reported
        The variables that describe a point, by default the free ones.
    """

    def __init__(
        self,
        model: pm.Model,
        integrated: Collection[str],
        native: bool,
        reported: Sequence[str] = (),
    ) -> None:
        self._model, self._native = model, native
        self.names = [rv.name for rv in model.free_RVs]
        self.reported = list(reported or self.names)
        self.data = {
            shared.name: pt.tensor(dtype=shared.dtype, shape=shared.type.shape)
            for shared in model.data_vars
        }
        self._integrated = [rv for rv in model.free_RVs if rv.name in integrated]

    @cached_property
    @double_precision()
    def evaluate(self) -> Any:
        """(flat, sizes, *data) → log density, gradient, log likelihood, flat constrained values."""
        model, flat, sizes = self._model, pt.dvector("flat"), pt.lvector("sizes")
        terms = dict(zip(model.basic_RVs, model.logp(model.basic_RVs, False, False), strict=True))
        likelihood = sum((terms[rv].sum() for rv in model.observed_RVs), model.potentiallogp)
        constrained = model.replace_rvs_by_values([model[name] for name in self.reported])
        density = sum((terms[rv].sum() for rv in model.free_RVs), likelihood)
        for rv in self._integrated:
            if (transform := model.rvs_to_transforms[rv]) is not None:
                jacobian = transform.log_jac_det(model.rvs_to_values[rv], *rv.owner.inputs)
                density += model.replace_rvs_by_values([jacobian.sum()])[0]
        outputs = [density, likelihood, pt.concatenate([value.ravel() for value in constrained])]
        values = [value.type.clone(dtype="float64")() for value in model.value_vars]
        outputs = clone_replace(
            outputs, dict(zip(model.value_vars, values, strict=True)), rebuild_strict=False
        )
        # Merging first keeps an Op that two terms share from being differentiated twice.
        outputs = rewrite_graph(outputs, ["canonicalize", "stabilize"], MergeOptimizer())
        density = outputs[0]

        pieces, start, axis = {}, 0, 0
        for value in values:
            shape = [sizes[axis + i] for i in range(value.ndim)]
            stop = start + (pt.prod(shape) if shape else 1)
            piece = flat[start:stop].reshape(shape) if shape else flat[start]
            pieces[value], start, axis = piece, stop, axis + value.ndim
        slopes = pt.grad(density, values, disconnected_inputs="ignore")
        outputs.insert(1, pt.concatenate([slope.ravel() for slope in slopes]))
        outputs = self._replace(outputs, pieces)
        function = pm.compile(
            [flat, sizes, *self.data.values()],
            outputs,
            mode=_NATIVE if self._native else INTERPRETED,
            on_unused_input="ignore",
            trust_input=True,
        )
        if not self._native:
            # A wild step may overflow. Optimisers and samplers back away from that by themselves.
            return np.errstate(all="ignore")(function)
        # Without the interpreter lock, chains run in parallel threads.
        function.vm.jit_fn.targetoptions["nogil"] = True
        return partial(call, function.vm.jit_fn)

    @cached_property
    @double_precision()
    def unconstrain(self) -> Any:
        """(*constrained values, *data) → the free variables' transformed values."""
        model, outputs = self._model, []
        inputs = {rv: rv.type() for rv in model.free_RVs}
        for rv in model.free_RVs:
            transform = model.rvs_to_transforms[rv]
            outputs.append(rv + 0 if transform is None else transform.forward(rv, *rv.owner.inputs))
        arguments = [*inputs.values(), *self.data.values()]
        outputs = self._replace(outputs, inputs)
        return pytensor.function(
            arguments, outputs, UNCOMPILED, on_unused_input="ignore", allow_input_downcast=True
        )

    def _replace(self, outputs: list[Any], replacements: dict[Any, Any]) -> list[Any]:
        replacements |= {self._model[name]: value for name, value in self.data.items()}
        typed = {old: old.type.filter_variable(new) for old, new in replacements.items()}
        return list(clone_replace(outputs, typed))


class Density:
    """A `Program` bound to data, and to the shapes of a starting point.

    Attributes
    ----------
    start
        The starting point as a flat vector.
    """

    def __init__(self, program: Program, data: Mapping[str, Any], point: Point) -> None:
        self._program, self._evaluate = program, program.evaluate
        self._data = [
            np.require(data[name], var.dtype, ["C", "W"]) for name, var in program.data.items()
        ]
        self._shapes = {name: np.shape(point[name]) for name in program.reported}
        parts = self._transform(point)
        self._sizes = np.array([size for part in parts for size in part.shape], dtype=np.int64)
        self._counts = [part.size for part in parts]
        self.start = np.concatenate([part.ravel() for part in parts], dtype=float)

    @classmethod
    def of(
        cls, model: pm.Model, point: Mapping[str, Any], integrated: Collection[str] = ()
    ) -> "Density":
        """Return a model's density with its current data, without compiling.

        It starts at ``point`` or, for any variable not in it, at the model's initial point.
        """
        data = {shared.name: shared.get_value() for shared in model.data_vars}
        shapes = make_initial_point_fn(model=model, return_transformed=False)(0)
        start = {
            name: np.broadcast_to(point.get(name, at), at.shape) for name, at in shapes.items()
        }
        return cls(Program(model, integrated, native=False), data, start)

    def __call__(self, flat: Floats) -> tuple[float, Floats]:
        """Return the log density and its gradient."""
        value, gradient, _, _ = self._evaluate(flat, self._sizes, *self._data)
        return float(value), gradient

    def describe(self, flats: Floats) -> tuple[Point, Floats]:
        """Return the variables' values and the log likelihood, for any array of flat vectors."""
        batch, rows = flats.shape[:-1], flats.reshape(-1, flats.shape[-1])
        results = [self._evaluate(row.copy(), self._sizes, *self._data)[2:] for row in rows]
        values = np.array([result[1] for result in results])
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in self._shapes.values()])
        parts = zip(self._shapes.items(), np.split(values, ends[:-1], axis=1), strict=True)
        point = {name: part.reshape((*batch, *shape)) for (name, shape), part in parts}
        return point, np.reshape([result[0] for result in results], batch)

    def flatten(self, point: Point) -> Floats:
        """Return the flat vector at which the variables have these values."""
        return np.concatenate([part.ravel() for part in self._transform(point)])

    def entries_of(self, names: Collection[str]) -> Any:
        """Return a mask of the flat vector's entries that belong to these variables."""
        return np.repeat([name in names for name in self._program.names], self._counts)

    def spread(self, by_name: Mapping[str, float], default: float) -> Floats:
        """Return a flat vector that holds each variable's number at all of its entries."""
        return np.repeat([by_name.get(name, default) for name in self._program.names], self._counts)

    def _transform(self, point: Point) -> Any:
        values = (np.asarray(point[name], dtype=float) for name in self._program.names)
        with _UNCONSTRAINING:
            return self._program.unconstrain(*values, *self._data)
