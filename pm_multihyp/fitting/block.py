"""`AdaptiveCurve`: the default prior as one term of a model of your own."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pm_multihyp.arrays import Floats
from pm_multihyp.basis import Basis
from pm_multihyp.checks import check_between, check_choice
from pm_multihyp.distributions.ops import SplineDraw
from pm_multihyp.fitting.mode import find_mode
from pm_multihyp.kernel import ORDERS, Chain
from pm_multihyp.model.columns import as_series
from pm_multihyp.model.design import Design
from pm_multihyp.model.graph import add_curve, add_spline, model_data
from pm_multihyp.model.intake import read, read_query
from pm_multihyp.model.pilot import RESOLUTION
from pm_multihyp.model.planning import Plan
from pm_multihyp.model.prior import SplinePrior
from pm_multihyp.model.stand_in import stand_ins
from pm_multihyp.precision import double_precision
from pm_multihyp.results import beliefs
from pm_multihyp.results.beliefs import Places
from pm_multihyp.results.posterior import Posterior
from pm_multihyp.results.query import Query
from pm_multihyp.stacks import as_datatree

_OF_THE_PRIOR = "order", "nodes", "psi", "noise_psi", "end_scale", "end_span", "spacing"
_FAR = 15


class AdaptiveCurve:
    """A curve whose smoothness varies along x, with `fit`'s hyperprior, in the model in context.

    You write the likelihood, in terms of `values`. The curve starts within about five amplitudes
    of zero, so add an intercept only if y lies further away. Its variables are named ``name``,
    ``name_level``, ``name_u`` and so on.

    Parameters
    ----------
    name
        The name of the curve's values in the trace.
    x
        Where the values lie: numbers or dates, in any order, ties allowed.
    approximate
        A hint at the likelihood, which makes sampling many times faster: ``(family, y)`` as for
        `fit`, or ``(family, y, {"exposure": ...})`` with any of ``exposure``, ``trials`` and
        ``sigma``. It only chooses coordinates; the prior and posterior are the same for any hint.
        Take rough estimates of the model's other terms out of y, or into the exposure.
    order
        Which derivative is penalised.
    amplitude
        The size of the curve. One suits a log or logit; otherwise give about the sd of y.
    basis
        One from `pm_multihyp.basis`, in place of the default.
    share
        Another curve at the same x, whose α(x), order, amplitude and basis this one takes.
    dims
        The dimension of the values.

    Attributes
    ----------
    values : TensorVariable
        The curve at x.

    Examples
    --------
    >>> x = np.linspace(0, 1, 100)
    >>> counts = np.random.default_rng(0).poisson(np.exp(np.sin(6 * x)))
    >>> with pm.Model():
    ...     curve = mh.AdaptiveCurve("f", x, approximate=("poisson", counts))
    ...     y = pm.Poisson("y", pm.math.exp(curve.values), observed=counts)
    """

    @double_precision()
    def __init__(
        self,
        name: str,
        x: Any,
        *,
        approximate: tuple[Any, ...] | None = None,
        order: int = 2,
        amplitude: float = 1.0,
        basis: Basis | None = None,
        share: "AdaptiveCurve | None" = None,
        dims: str | None = None,
    ) -> None:
        check_choice("order", order, ORDERS)
        pm.modelcontext(None)
        self._prior: SplinePrior = (
            share._prior if share else SplinePrior(basis=basis, amplitude=amplitude)
        )
        self._blank = blank = read(x, np.zeros(len(as_series("x", x)[0])), 1.0, None)
        if blank.left_out:
            raise ValueError("x has missing values. Drop those rows from the whole model.")
        if share and not blank.given_x.equals(share._blank.given_x):
            raise ValueError("share= needs the same x. Give both curves every x, and index values.")
        design = Plan(blank, self._prior).design().modest()
        self._design: Design = replace(design, order=share._design.order if share else order)
        value, log_sigma, coefficients = self._stand_ins(approximate)

        if share:
            self._spline: list[Any] = share._spline
            self._u: TensorVariable = share._u
            self._hints: dict[str, Any] = share._hints
            for key, shared in self._hints.items():
                shared.set_value(shared.get_value() + coefficients[key])
        else:
            given = {key: pt.as_tensor(own) for key, own in model_data(self._design).items()}
            self._hints = {key: pm.Data(f"{name}_{key}", own) for key, own in coefficients.items()}
            self._spline = add_spline(design.hyperprior, given | self._hints, f"{name}_")
            self._u = pm.modelcontext(None)[f"{name}_u"]
        curve = add_curve(
            [*self._spline, *map(pt.as_tensor, (design.node, value, log_sigma))], True, f"{name}_"
        )
        self.values = pm.Deterministic(name, curve[np.argsort(design.rows)], dims=dims)

    @double_precision()
    def conditional(self, name: str, x: Any, *, dims: str | None = None) -> TensorVariable:
        """Add the curve at new x to the model in context, as ``pm.gp``'s method of this name does.

        Call it after sampling, then ``pm.sample_posterior_predictive(trace, var_names=[name])``.
        """
        design, (cells, width, rows, ends) = self._design, self._spline
        query, known = Query(design, read_query(x, self._blank.axis)[1]), self.values[design.rows]
        exact = np.full(len(design.y), np.log(RESOLUTION * design.amplitude))
        chain = query.extend(Chain(cells, width, rows, ends, design.node, known, exact, True))
        normals = pm.Normal(f"{name}_normals", shape=(len(chain.width) + 1, design.order))
        states = SplineDraw.apply(*chain[:7], normals, continuous=True, anchor=chain.anchor)
        return pm.Deterministic(name, states[query.place, 0], dims=dims)

    def predict(self, trace: Any, x: Any = None, *, prob: float = 0.95) -> pd.DataFrame:
        """Return x, mean, sd, lower and upper of the curve, from the result of ``pm.sample``."""
        check_between("prob", prob, 0, 1)
        draws, blank = as_datatree(trace)["posterior"], self._blank
        latent = draws[self.values.name].to_numpy()[..., self._design.rows]
        posterior = Posterior(self._design, {"u": draws[self._u.name].to_numpy(), "latent": latent})
        given, numbers = (blank.given_x, blank.x) if x is None else read_query(x, blank.axis)
        band = beliefs.in_pieces(
            posterior, Places.at(numbers), lambda some: posterior.mixture(some.x).band(prob)
        )
        return pd.DataFrame({"x": given, **band})

    def _stand_ins(self, hint: Any) -> tuple[Floats, Floats, dict[str, Floats]]:
        """Fit the hint by ML-II. Where it says nothing, the curve is taken to be about zero."""
        design, n = self._design, len(self._design.y)
        value, log_sigma = np.zeros(n), np.full(n, np.log(design.amplitude))
        coefficients = dict.fromkeys(("precision", "pull"), np.zeros(design.psi.shape[1]))
        if hint is None:
            return value, log_sigma, coefficients
        if not isinstance(hint, tuple | list) or len(hint) not in (2, 3):
            raise ValueError('approximate must be (family, y), such as ("poisson", counts).')
        family, y, options = hint[0], hint[1], hint[2] if len(hint) == 3 else {}
        if not isinstance(options, Mapping) or options.keys() - {"exposure", "trials", "sigma"}:
            raise ValueError(
                "approximate's third item must be a dict of exposure, trials or sigma."
            )
        data = read(
            self._blank.given_x.array, y, data=None, family=family, **{"sigma": None, **options}
        )
        own = Plan(data, self._prior, family).design()
        # The hint's gaps must not move the nodes or the basis.
        frozen = {name: getattr(design, name) for name in _OF_THE_PRIOR}
        place = np.argsort(design.rows)[own.rows]
        mode = find_mode(replace(own, node=design.node[place], **frozen)).refined()
        chain = mode.design.chain(mode.point)
        log_sigma += np.log(1e3)
        value[place], log_sigma[place] = chain.value, chain.log_sigma
        if (away := np.abs(value[place] + own.centre).min() / design.amplitude) > _FAR:
            message = (
                f"The hint lies {away:.0f} amplitudes from zero, which the prior does not reach. "
                "Subtract y's mean from the hint, and add it to values in the likelihood."
            )
            warnings.warn(message, stacklevel=3)
        return value, log_sigma, coefficients | stand_ins(mode.design, [mode.point])
