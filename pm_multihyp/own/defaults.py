"""`Defaults`: the parts of `fit`'s model, for a model of your own."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pm_multihyp.checks import check_choice
from pm_multihyp.data.intake import read
from pm_multihyp.distributions.sites import refuse_symbolic
from pm_multihyp.kernel import ORDERS
from pm_multihyp.model.lifting import lifted
from pm_multihyp.model.noise import ConstantNoise, above_floor
from pm_multihyp.model.planning import Plan
from pm_multihyp.model.prior import SplinePrior
from pm_multihyp.precision import double_precision
from pm_multihyp.results.query import cell_of


class Defaults:
    """What `fit` would take from these data, and its priors, for a `MarginalSpline` of your own.

    A method that is given no variable adds `fit`'s own to the model in context, under the names
    that `fit` uses. For two sets of them in one model, nest each in a named ``pm.Model``.

    Parameters
    ----------
    x, y
        As for `fit`.
    order
        Which derivative is penalised.
    prior
        Its ``basis``, ``amplitude``, ``noise_scale`` and ``within`` apply.

    Attributes
    ----------
    size : int
        The number of coefficients u.
    nodes, end_scale
        For `MarginalSpline`'s arguments of these names.

    Examples
    --------
    >>> spike = mh.datasets.load("spike")
    >>> usual = mh.Defaults(spike.x, spike.y)
    >>> with pm.Model() as model:
    ...     where = {"x": spike.x, "nodes": usual.nodes}
    ...     y = mh.MarginalSpline("y", usual.log_alpha(), usual.sigma(), **where, observed=spike.y)
    >>> [variable.name for variable in model.free_RVs]
    ['level', 'log_scale', 'log_range', 'local', 'u', 'noise_level']
    """

    def __init__(
        self, x: Any, y: Any, *, order: int = 2, prior: SplinePrior = SplinePrior()
    ) -> None:
        check_choice("order", order, ORDERS)
        refuse_symbolic(x)
        kept = {
            name: getattr(prior, name) for name in ("basis", "amplitude", "noise_scale", "within")
        }
        if prior != SplinePrior(**kept):
            raise ValueError(f"prior may state only {list(kept)}. Give MarginalSpline the rest.")
        data = read(x, y, None, None)
        self._plan = Plan(data, prior)
        self._spec = self._plan.spec().of_order(order)
        spline = self._spec.spline
        # Gaps need nodes too.
        self.nodes = np.union1d(spline.nodes, np.delete(data.x, data.rows))
        self.size: int = spline.stiffness.psi.shape[1]
        self.end_scale = float(np.exp(-spline.layout.end_offset[0] / 2))

    @double_precision()
    def log_alpha(self, u: Any = None) -> TensorVariable:
        """Return log α on each cell, in the data's units, given `size` coefficients about zero."""
        spline = lifted(self._spec.spline)
        if u is None:
            model = pm.modelcontext(None)
            model.add_coord(model.name_for(spline.stiffness.dim), range(self.size))
            spline.declare()
            u = _declared("u")
        u = pt.specify_shape(pt.as_tensor(u).astype("float64"), self.size)
        return spline.log_alpha({"u": u})[1 + cell_of(self._spec.spline.nodes, self.nodes[:-1])]

    @double_precision()
    def sigma(self, noise_level: Any = None) -> TensorVariable:
        """Return the noise's sd, given its log ratio to a guess from differences of the data."""
        pilot = self._plan.pilot
        if noise_level is None:
            self._spec.noise.declare()
            noise_level = _declared("noise_level")
        return above_floor(pilot.sigma, pt.as_tensor(noise_level), pilot.floor)

    @double_precision()
    def correlated_noise(self) -> dict[str, TensorVariable]:
        """Return `MarginalSpline`'s ``sigma``, ``correlated_sigma`` and ``correlation_length``."""
        noise = self._plan.with_correlation(self._spec).noise
        assert isinstance(noise, ConstantNoise)
        assert noise.correlation
        noise.declare()
        point = {name: _declared(name) for name in noise.start()}
        return {
            "sigma": noise.independent_sd(point),
            "correlated_sigma": noise.correlated_sd(point),
            "correlation_length": pt.exp(noise.correlation.log_length(point)),
        }


def _declared(name: str) -> TensorVariable:
    """Return the variable of the model in context, even if an outer model has its namesake."""
    model = pm.modelcontext(None)
    return model[model.name_for(name)]
