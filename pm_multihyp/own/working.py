"""A user's model as the search and the sampler see it. The user's own is left untouched."""

import math
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pymc.util import UNSET
from pytensor.graph import ancestors
from pytensor.tensor.math import Dot
from pytensor.tensor.random.basic import NormalRV
from scipy import stats

from pm_multihyp.arrays import Point
from pm_multihyp.distributions.fractional import FractionalRV
from pm_multihyp.distributions.latent import ShiftsRV
from pm_multihyp.distributions.signals import MarginalSignalRV
from pm_multihyp.distributions.variables import SplineRV
from pm_multihyp.distributions.wander import WanderRV
from pm_multihyp.internals.graphs import UNCOMPILED
from pm_multihyp.own.graphs import inputs_of
from pm_multihyp.own.latent import Latent
from pm_multihyp.own.likelihood import CannotIntegrateError

MAX_INTEGRATED = 150
# Plugging in more coefficients than this share of the points would leave the noise too small.
_FEW = 0.1
_PRIOR_DRAWS = 32


class Rescaled(Transform):
    """Measure a variable in a unit of its own, so that steps and tolerances suit it."""

    name = "rescaled"

    def __init__(self, unit: float) -> None:
        self.unit = np.float64(unit)

    def forward(self, value: Any, *inputs: Any) -> Any:
        """Divide by the unit."""
        return (value / self.unit).astype(value.dtype)

    def backward(self, value: Any, *inputs: Any) -> Any:
        """Multiply by it."""
        return (value * self.unit).astype(value.dtype)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        """Return its log."""
        return pt.full_like(value, np.log(self.unit))


def working_model(
    model: pm.Model, start: Point, spread: float, integrated: Collection[Latent] = ()
) -> pm.Model:
    """Return a model of the same variables, with these curves integrated out.

    An unbounded variable is measured in sds of its prior, or in the data's ``spread`` if that is
    less. Those that set α are logs, and have no units.
    """
    evidences = [curve.integrated(start) for curve in integrated]
    replaced = {own for curve in integrated for own in (curve.shifts, *curve.likelihood.terms)}
    unitless = {*stiffness_variables(model), *ancestors(_of_kind(model, WanderRV))}
    with pm.Model(model=None) as working:
        for rv in (own for own in model.basic_RVs if own not in replaced):
            transform, data = model.rvs_to_transforms[rv], None
            if rv in model.observed_RVs:
                data = model.rvs_to_values[rv]
            elif transform is None and not (rv in unitless or isinstance(rv.owner.op, ShiftsRV)):
                transform = Rescaled(min(_prior_sd(rv), max(spread, 1.0)))
            (working.free_RVs if data is None else working.observed_RVs).append(rv)
            working.create_value_var(
                rv, default_transform=transform, transform=UNSET, value_var=data
            )
            working.add_named_variable(rv)
        working.potentials.extend([own for own in model.potentials if own not in replaced])
        working.potentials.extend(evidences)
    return working


def stiffness_variables(model: pm.Model) -> list[Any]:
    """Return the free variables that any spline's log α reads."""
    splines = _of_kind(model, SplineRV, MarginalSignalRV, ShiftsRV, FractionalRV)
    return inputs_of([rv.owner.inputs[2] for rv in splines], model.free_RVs)


def standard_variables(model: pm.Model) -> list[str]:
    """Name those whose posterior is about standard normal: shifts, and `Wander`s' local scales."""
    scales = inputs_of([rv.owner.inputs[-2] for rv in _of_kind(model, WanderRV)], model.free_RVs)

    def is_standard(rv: Any) -> bool:
        parameters = rv.owner.inputs[2:]
        if not isinstance(rv.owner.op, NormalRV) or inputs_of(parameters, model.free_RVs):
            return False
        mean, sd = (own.eval(mode=UNCOMPILED) for own in parameters)
        return bool(rv.ndim and np.all(mean == 0) and np.all(sd == 1))

    return [rv.name for rv in (*filter(is_standard, scales), *_of_kind(model, ShiftsRV))]


def to_integrate(model: pm.Model, start: Point, points: int) -> list[str]:
    """Name the variables that a joint mode would fit, at the cost of a scale or of the noise.

    They are those whose prior has learned parameters, vectors that another variable multiplies,
    and coefficients that are many beside the points. A `Wander` needs no such care.
    """
    free, size = model.free_RVs, {rv: start[rv.name].size for rv in model.free_RVs}
    found = {rv for rv in free if inputs_of(rv.owner.inputs, free)}
    for product in filter(_is_product, ancestors([*model.observed_RVs, *model.potentials])):
        factors = [inputs_of([own], free) for own in product.owner.inputs]
        for factor in factors:
            others = [size[rv] for own in factors for rv in own if rv not in factor]
            found |= {rv for rv in factor if size[rv] >= max(min(others, default=math.inf), 2)}
    wanders = set(ancestors(_of_kind(model, WanderRV)))
    coefficients = {rv for rv in free if size[rv] > 1} - {*stiffness_variables(model), *wanders}
    if sum(map(size.__getitem__, coefficients)) > _FEW * points:
        found |= coefficients
    names = [rv.name for rv in free if rv in found - wanders]
    if (count := sum(start[name].size for name in names)) > MAX_INTEGRATED:
        raise CannotIntegrateError(
            f"{names} must be integrated out, but have {count:,} entries, over the limit of "
            f"{MAX_INTEGRATED}. Only mh.Wander has no limit."
        )
    return names


def _of_kind(model: pm.Model, *kinds: type) -> list[Any]:
    return [rv for rv in model.basic_RVs if isinstance(rv.owner.op, kinds)]


def _is_product(variable: Any) -> bool:
    op = variable.owner and variable.owner.op
    return op in (pt.mul, pt.true_div) or isinstance(getattr(op, "core_op", op), Dot)


def _prior_sd(variable: Any) -> float:
    """Return a robust one; or infinity if the prior is flat."""
    with suppress(NotImplementedError):
        draws = pm.draw(variable, _PRIOR_DRAWS, random_seed=0, mode=UNCOMPILED)
        return float(np.median(stats.iqr(draws, axis=0, scale="normal"))) or math.inf
    return math.inf
