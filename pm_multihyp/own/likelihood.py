"""A user's likelihood for an `AdaptiveCurve`, and Laplace's integral over the curve."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError
from pytensor.graph import graph_replace

from pm_multihyp.arrays import Floats, Integers, Point
from pm_multihyp.distributions.evaluated import Evaluated
from pm_multihyp.kernel import Chain
from pm_multihyp.likelihoods.approximation import Observed
from pm_multihyp.likelihoods.families import Gaussian
from pm_multihyp.model.spline import Spline
from pm_multihyp.own.graphs import function_of, inputs_of, with_data


class CannotIntegrateError(ValueError):
    """ML-II and Laplace's method cannot treat a model, though NUTS can."""

    def __init__(self, why: str) -> None:
        super().__init__(f"{why} A joint mode would be misleading, so use method='nuts'.")

    def __reduce__(self) -> tuple[Any, ...]:
        return ValueError, self.args


class Likelihood:
    """All the observed variables and potentials that read a curve's ``values``.

    Attributes
    ----------
    terms, parameters
        Those, and the other variables that they read. Any other curves are among the ``given``.
    """

    def __init__(self, model: pm.Model, values: Any, rows: Integers, given: list[Any]) -> None:
        self._name, self._f = values.name, pt.dvector()
        readers = [*model.observed_RVs, *model.potentials]
        self.terms = [own for own in readers if values in inputs_of([own], given)]
        logs = [log_density_of(model, own, given).sum() for own in self.terms]
        [total] = with_data(model, [sum(logs, 0 * values.sum())])
        self.parameters = [own for own in inputs_of([total], given) if own is not values]
        unsorted = values.type.filter_variable(self._f[np.argsort(rows)])
        self._total = graph_replace(total, {values: unsorted})
        self._score = pt.grad(self._total, self._f)

    def values_in(self, point: Point) -> list[Floats]:
        """Return the parameters' values."""
        return [point[own.name] for own in self.parameters]

    @cached_property
    def score(self) -> Callable[..., Floats]:
        """(f, *parameters) → the slope of the log likelihood at each reading."""
        function = function_of([self._f, *self.parameters], [self._score])
        return lambda *inputs: function(*inputs)[0]

    @cached_property
    def derivatives(self) -> Callable[..., list[Floats]]:
        """The same → the log likelihood, its score, and minus its curvature."""
        outputs = [self._total, self._score, self._curvature]
        return function_of([self._f, *self.parameters], outputs)

    @cached_property
    def gradients(self) -> Callable[..., list[Floats]]:
        """(f, by_weight, response, *parameters) → the parameters' gradients. See `Expansion`."""
        by_weight, response = pt.dvectors(2)
        cost = self._total + by_weight @ pt.maximum(self._curvature, 0) + response @ self._score
        gradients = pt.grad(cost, self.parameters, disconnected_inputs="ignore")
        return function_of([self._f, by_weight, response, *self.parameters], gradients)

    def check_pointwise(self, f: Floats, step: float, point: Point) -> None:
        """Refuse a likelihood that is not a sum of smooth terms in one value each."""
        change, values = step * np.random.default_rng(0).normal(size=len(f)), self.values_in(point)
        try:
            curvature = self.derivatives(f, *values)[2]
        except NotImplementedError, NullTypeGradError:
            curvature = np.zeros(len(f))
        found = (self.score(f - change, *values) - self.score(f + change, *values)) / 2
        if not np.linalg.norm(found - curvature * change) < 1e-3 * np.linalg.norm(found):
            raise CannotIntegrateError(
                f"The curve {self._name!r} can be integrated out only if each observation reads "
                "one of its values, through a density with a second derivative."
            )

    @cached_property
    def _curvature(self) -> Any:
        return -pt.grad(self._score.sum(), self._f, disconnected_inputs="ignore")


def log_density_of(model: pm.Model, term: Any, given: list[Any]) -> Any:
    """Return that of an observed variable's data, or a potential itself, in terms of the given."""
    if term in model.potentials:
        return term
    # PyMC may copy the graph, and only its roots then stay the same variables.
    others = [*given, *(rv for rv in model.observed_RVs if rv is not term)]
    roots = {own: own.type() for own in inputs_of([term], others)}
    log_density = pm.logp(graph_replace(term, roots), model.rvs_to_values[term], warn_rvs=False)
    back = {root: own for own, root in roots.items()}
    return with_data(model, [graph_replace(log_density, back, strict=False)])[0]


@dataclass(frozen=True)
class _Bound(Gaussian):
    """A likelihood at given parameters, as a family. Its ``sigma`` is only the curve's unit."""

    derivatives: Any = None

    def log_density(self, y: Any, f: Floats) -> Any:
        return self.derivatives(f)[0]

    def score(self, y: Any, f: Floats) -> Any:
        return self._along(1, f)

    def curvature(self, y: Any, f: Floats) -> Any:
        return np.maximum(self._along(2, f), 0)

    def _along(self, which: int, f: Floats) -> Floats:
        return np.reshape([self.derivatives(one)[which] for one in np.atleast_2d(f)], f.shape)


def observed_through(
    likelihood: Likelihood, values: Sequence[Floats], chain: Chain, spline: Spline
) -> Observed:
    """Return the chain as seen through the likelihood, at these values of its parameters."""
    # Newton's method asks for each derivative in turn at the same f.
    at = lru_cache(1)(lambda entries: likelihood.derivatives(np.frombuffer(entries), *values))
    family = _Bound(sigma=spline.amplitude, derivatives=lambda f: at(f.tobytes()))
    return Observed(chain, family, np.zeros(len(chain.node)), spline.centre)


class LikelihoodEvidence(Evaluated):
    """Laplace's integral over the curve, given seven of its chain's arrays and the parameters."""

    def __init__(self, likelihood: Likelihood, spline: Spline) -> None:
        self._likelihood, self._spline = likelihood, spline
        self.differentiable = (0, *range(7, 7 + len(likelihood.parameters)))

    def evaluate(self, *inputs: Any) -> Sequence[Any]:
        """Return the log evidence, and its gradient for log α and for each parameter."""
        chain, values = Chain.of(inputs[:7], True), inputs[7:]
        found = observed_through(self._likelihood, values, chain, self._spline).expansion()
        by_values = self._likelihood.gradients(found.f, found.by_weight, found.response, *values)
        return found.by.log_evidence, found.by.log_alpha, *by_values
