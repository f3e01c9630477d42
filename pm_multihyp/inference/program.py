"""A PyMC model's log density and its gradient, compiled with all data and shapes as inputs."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile import get_mode
from pytensor.graph import ancestors, clone_replace, rewrite_graph
from pytensor.graph.rewriting.basic import MergeOptimizer
from pytensor.tensor.sharedvar import TensorSharedVariable

from pm_multihyp.distributions.wander import Hint, Preconditioner
from pm_multihyp.inference.interpreted import INTERPRETED
from pm_multihyp.inference.levels import Level, level_of
from pm_multihyp.internals.graphs import UNCOMPILED, bare_function, guarded
from pm_multihyp.internals.jit import call
from pm_multihyp.precision import double_precision

# That rewrite is for sparse matrices, and would warn of a missing BLAS that Numba does not need.
_NATIVE = get_mode("NUMBA").excluding("local_usmm")


class Compiled(NamedTuple):
    """A function whose last arguments stand for these shared variables, and any ``native`` code."""

    function: Callable[..., Any]
    shared: list[TensorSharedVariable]
    native: Any = None

    def arguments(self, data: Mapping[str, Any]) -> list[Any]:
        """Return those arguments: from ``data`` by name, or else as the model holds them."""
        values = (data.get(own.name, own.get_value(borrow=True)) for own in self.shared)
        pairs = zip(values, self.shared, strict=True)
        return [np.require(value, own.dtype, ["C", "W"]) for value, own in pairs]


class _Graph(NamedTuple):
    """What follows from the ``inputs``: a flat vector, and the sizes of its variables' axes."""

    inputs: list[Any]
    density: Any
    gradient: Any
    likelihood: Any
    reported: Any
    description: Any


class Program:
    """The graphs of a model whose free variables are all continuous.

    Parameters
    ----------
    native
        Compile with Numba, which takes seconds but runs ten times faster than Python.
    integrated
        Free variables whose transforms' Jacobians count, as they must under an integral. Those of
        the ``wandering`` variables, which have a `Preconditioner`, always do.
    reported
        The variables that describe a point, by default the free ones.
    standard
        Vectors whose posterior is about standard normal, as the wandering ones' is. No curvature
        is measured for them, and they are not checked for convergence.
    adaptable
        Whether to also find the slopes from which hints are made, which can cost a further solve.
    """

    def __init__(
        self,
        model: pm.Model,
        *,
        native: bool = False,
        integrated: Collection[str] = (),
        reported: Sequence[str] = (),
        standard: Collection[str] = (),
        adaptable: bool = True,
    ) -> None:
        self.model, self._native, self._adaptable = model, native, adaptable
        self.names = [rv.name for rv in model.free_RVs]
        # Shared variables take the place of each wandering variable's hint.
        self.wandering = {
            rv.name: _shared(own.hint, rv.name)
            for rv, own in model.rvs_to_transforms.items()
            if isinstance(own, Preconditioner)
        }
        # Their levels have hints of their own, which only a sampler fills: they would move a mode.
        self.level_hints = {name: _shared(Hint(), f"{name}_level") for name in self.wandering}
        self.reported, self.standard = list(reported or self.names), {*standard, *self.wandering}
        self._integrated = [
            model[name] for name in self.names if name in {*integrated, *self.wandering}
        ]

    @property
    def of_wanders(self) -> list[str]:
        """The wandering variables, and those that their priors read."""
        read = set(ancestors([self.model[name] for name in self.wandering]))
        return [rv.name for rv in self.model.free_RVs if rv in read]

    def integrating(self, names: Collection[str]) -> Program:
        """Return the program in which these variables' Jacobians count too."""
        model = self.model
        if all(
            model[own] in self._integrated or not model.rvs_to_transforms[model[own]]
            for own in names
        ):
            return self
        return Program(model, integrated=[*names, *(rv.name for rv in self._integrated)])

    @cached_property
    @double_precision()
    def evaluate(self) -> Compiled:
        """(flat, sizes, *data) → log density, gradient, log likelihood, and a flat description.

        That holds the reported variables, and then the *slopes*: the log likelihood's gradient
        with respect to each wandering one.
        """
        graph = self._graph
        outputs = [graph.density, graph.gradient, graph.likelihood, graph.description]
        inputs, outputs, shared = _with_data_as_inputs(graph.inputs, outputs)
        mode = _NATIVE if self._native else INTERPRETED
        function = pm.compile(
            inputs, outputs, mode=mode, on_unused_input="ignore", trust_input=True
        )
        if not self._native:
            return Compiled(guarded(function), shared)
        return Compiled(partial(call, native := bare_function(function)), shared, native)

    @cached_property
    @double_precision()
    def constrain(self) -> Compiled:
        """The same inputs → outputs whose last starts with the reported variables.

        In Python, leaving out the density and its gradient saves most of the time.
        """
        graph = self._graph
        return self.evaluate if self._native else _uncompiled(graph.inputs, [graph.reported])

    def unconstrain(self, data: Mapping[str, Any]) -> Compiled:
        """Return the function (*values of the free variables, *data) → their transformed values.

        It runs in Python, so it leaves out the levels' coordinates unless the data use them.
        """
        plain, with_levels = self._unconstrain
        has_levels = any(hint.pull.name in data for hint in self.level_hints.values())
        return with_levels if has_levels else plain

    @cached_property
    def _unconstrain(self) -> tuple[Compiled, Compiled]:
        plain = self._unconstraining({})
        return plain, self._unconstraining(self._levels) if self._levels else plain

    @double_precision()
    def _unconstraining(self, levels: Mapping[Any, Level]) -> Compiled:
        model, outputs = self.model, []
        given = {rv: rv.type() for rv in model.free_RVs}
        for rv in model.free_RVs:
            hint = self.wandering.get(rv.name)
            transform = model.rvs_to_transforms[rv] if hint is None else Preconditioner(hint)
            value = rv if transform is None else transform.forward(rv, *rv.owner.inputs)
            level = levels.get(rv)
            outputs.append(value if level is None else (value - level.shift) / level.stretch)
        return _uncompiled([*given.values()], clone_replace(outputs, given))

    @cached_property
    def _levels(self) -> dict[Any, Level]:
        found = (level_of(self.model, *pair) for pair in self.level_hints.items())
        return {level.variable: level for level in found if level}

    @cached_property
    @double_precision()
    def _graph(self) -> _Graph:
        values, outputs = self._terms()
        count = len(outputs)
        for name, hint in self.wandering.items():
            value = values[self.names.index(name)]
            outputs, coloured = Preconditioner(hint).substituted(value, outputs)
            outputs.append(coloured)
        density, likelihood, *reported = outputs[:count]
        gradient = pt.grad(density, values, disconnected_inputs="ignore")
        coloured = outputs[count:] if self._adaptable else []
        slopes = pt.grad(likelihood, coloured, disconnected_inputs="ignore")

        flat, sizes = pt.dvector("flat"), pt.lvector("sizes")
        pieces, start, axis = {}, 0, 0
        for value in values:
            shape = [sizes[axis + i] for i in range(value.ndim)]
            stop = start + (pt.prod(shape) if shape else 1)
            piece = flat[start:stop].reshape(shape) if shape else flat[start]
            pieces[value], start, axis = value.type.filter_variable(piece), stop, axis + value.ndim
        whole = [
            density,
            _joined(gradient),
            likelihood,
            _joined(reported),
            _joined(reported + slopes),
        ]
        return _Graph([flat, sizes], *clone_replace(whole, pieces))

    def _terms(self) -> tuple[list[Any], list[Any]]:
        """Return the transformed values; and from them the density, likelihood and description."""
        model = self.model
        terms = dict(zip(model.basic_RVs, model.logp(model.basic_RVs, False, False), strict=True))
        likelihood = sum((terms[rv].sum() for rv in model.observed_RVs), model.potentiallogp)
        density = sum((terms[rv].sum() for rv in model.free_RVs), likelihood)
        for rv in self._integrated:
            if (transform := model.rvs_to_transforms[rv]) is not None:
                jacobian = transform.log_jac_det(model.rvs_to_values[rv], *rv.owner.inputs)
                density += model.replace_rvs_by_values([jacobian.sum()])[0]
        reported = model.replace_rvs_by_values([model[name] for name in self.reported])
        outputs = [density, likelihood, *reported]
        for rv, level in self._levels.items():
            shift, stretch = model.replace_rvs_by_values([level.shift, level.stretch])
            value = model.rvs_to_values[rv]
            outputs = clone_replace(outputs, {value: (shift + stretch * value).astype(value.dtype)})
            outputs[0] += pt.log(stretch)
        # A user's model may be in single precision, in which differences of gradients mean nothing.
        doubles = {value: value.type.clone(dtype="float64")() for value in model.value_vars}
        outputs = clone_replace(outputs, doubles, rebuild_strict=False)
        # Merging first keeps an Op that two terms share from being differentiated twice.
        outputs = rewrite_graph(outputs, ["canonicalize", "stabilize"], MergeOptimizer())
        return list(doubles.values()), outputs


def _shared(hint: Hint, name: str) -> Hint:
    parts = hint._asdict().items()
    return Hint._make(pytensor.shared(values, f"{name}_{part}") for part, values in parts)


def _joined(tensors: Sequence[Any]) -> Any:
    return pt.concatenate([tensor.ravel() for tensor in tensors])


def _with_data_as_inputs(inputs: list[Any], outputs: Any) -> tuple[list[Any], Any, list[Any]]:
    """Return the inputs with one more for each shared array, the outputs, and those arrays."""
    shared = [own for own in ancestors(outputs) if isinstance(own, TensorSharedVariable)]
    fresh = {own: own.type() for own in shared}
    return [*inputs, *fresh.values()], clone_replace(outputs, fresh), shared


def _uncompiled(inputs: list[Any], outputs: list[Any]) -> Compiled:
    """Return a function that is quick to build, for a small graph."""
    inputs, outputs, shared = _with_data_as_inputs(inputs, outputs)
    options: dict[str, Any] = {"on_unused_input": "ignore", "trust_input": True}
    return Compiled(guarded(pytensor.function(inputs, outputs, UNCOMPILED, **options)), shared)
