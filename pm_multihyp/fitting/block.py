"""`AdaptiveCurve`: the default prior as one term of a model of your own."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.tensor import TensorVariable

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.basis import Basis
from pm_multihyp.checks import check_between, check_choice
from pm_multihyp.data.intake import Abscissae, read, read_abscissae, read_query
from pm_multihyp.distributions.latent import declare_curve
from pm_multihyp.distributions.ops import SplineDraw
from pm_multihyp.distributions.sites import refuse_symbolic
from pm_multihyp.distributions.wander import Hint, hint_of, set_hint
from pm_multihyp.fitting.reach import HIGHEST, check_reach, refuse_if_far
from pm_multihyp.fitting.starts import climbed
from pm_multihyp.kernel import ORDERS
from pm_multihyp.likelihoods.families import FAMILIES
from pm_multihyp.likelihoods.links import IDENTITY
from pm_multihyp.model.lifting import lifted
from pm_multihyp.model.nodes import nearest
from pm_multihyp.model.noise import KnownNoise
from pm_multihyp.model.pilot import RESOLUTION
from pm_multihyp.model.planning import Plan, lay_spline
from pm_multihyp.model.prior import SplinePrior
from pm_multihyp.model.readings import NormalReadings
from pm_multihyp.model.spec import Spec
from pm_multihyp.model.spline import Spline
from pm_multihyp.precision import double_precision
from pm_multihyp.results import predictive
from pm_multihyp.results.posterior import SampledCurves
from pm_multihyp.results.predictive import Places
from pm_multihyp.results.query import Query


class AdaptiveCurve:
    """A curve whose smoothness varies along x, with `fit`'s hyperprior, in the model in context.

    You write the likelihood, in terms of `values`. Its variables are named ``name``,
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
        ``sigma``. It chooses coordinates, and the default centre and amplitude. Take rough
        estimates of the model's other terms out of y, or into the exposure.
    order
        Which derivative is penalised.
    centre, amplitude
        The curve starts within about five amplitudes of the centre. By default they are `fit`'s for
        the hint. With no hint they are 0 and 1, which suit a log or a logit, and data that they do
        not suit are refused. Beside a stated amplitude, the default centre is 0.
    within
        As for `SplinePrior`.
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
        centre: float | None = None,
        amplitude: float | None = None,
        within: float | None = None,
        basis: Basis | None = None,
        share: AdaptiveCurve | None = None,
        dims: str | None = None,
    ) -> None:
        check_choice("order", order, ORDERS)
        refuse_symbolic(x)
        self._x = along = read_abscissae(x)
        if share and not along.given_x.equals(share._x.given_x):
            raise ValueError("share= needs the same x. Give both curves every x, and index values.")
        self._prior: SplinePrior = (
            share._prior if share else SplinePrior(basis=basis, amplitude=amplitude, within=within)
        )
        plan = None if approximate is None else _read_hint(approximate, along, self._prior)
        usual = plan.scales if plan else (0.0, self._prior.amplitude or 1.0)
        check_between("centre", middle := usual[0] if centre is None else centre, -np.inf)
        self._spec: Spec = (
            share._spec if share else _read_exactly(along, self._prior, order, usual[1])
        )
        self._spec = replace(self._spec, spline=replace(self._spec.spline, centre=float(middle)))
        spline, readings = self._spec.spline, self._spec.readings
        value, log_sigma, hint = self._fit_hint(plan)

        self._stiffness: _Stiffness = share._stiffness if share else _declare(spline, name)
        if hint is not None:
            model, u = pm.modelcontext(None), self._stiffness.u
            pairs = zip(hint, hint_of(model, u), strict=True)
            set_hint(model, u, Hint._make(new + old if len(old) else new for new, old in pairs))
        chain = spline.layout.chain(self._stiffness.log_alpha, readings.node, value, log_sigma)
        curve = declare_curve(chain, f"{name}_")[np.argsort(readings.rows)]
        is_link = amplitude is None and (plan is None or FAMILIES[plan.family].link is not IDENTITY)
        self._is_link: bool = share._is_link if share else is_link
        if self._is_link and is_link:
            curve = pm.math.minimum(curve, HIGHEST)
        self.values = pm.Deterministic(name, spline.centre + curve, dims=dims)
        self.values.tag.declared = Declared(along.given_x, readings.rows, spline)
        if plan is None and None in (centre, self._prior.amplitude):
            model = pm.modelcontext(None)
            check = partial(
                check_reach, model.root, self.values, spline, self._prior.amplitude is None
            )
            model[f"{name}_shifts"].owner.op.check = check

    @double_precision()
    def conditional(self, name: str, x: Any, *, dims: str | None = None) -> TensorVariable:
        """Add the curve at new x to the model in context, as ``pm.gp``'s method of this name does.

        Call it after sampling, then ``pm.sample_posterior_predictive(trace, var_names=[name])``.
        """
        spec, query = self._spec, Query(self._spec, read_query(x, self._x.axis)[1])
        centre = spec.spline.centre
        known = spec.readings.node, self.values[spec.readings.rows] - centre, spec.noise.log_fixed
        chain = query.extend(spec.spline.layout.chain(self._stiffness.log_alpha, *known))
        normals = pm.Normal(f"{name}_normals", shape=chain.state_shape)
        states = SplineDraw.apply(*chain.arrays, normals, continuous=True, anchor=chain.anchor)
        return pm.Deterministic(name, centre + states[query.place, 0], dims=dims)

    def predict(self, trace: Any, x: Any = None, *, prob: float = 0.95) -> pd.DataFrame:
        """Return x, mean, sd, lower and upper of the curve, from the result of ``pm.sample``."""
        check_between("prob", prob, 0, 1)
        draws, along = trace["posterior"], self._x
        latent = draws[self.values.name].to_numpy()[..., self._spec.readings.rows]
        samples = {"u": draws[self._stiffness.u.name].to_numpy(), "latent": latent}
        posterior = SampledCurves(self._spec, samples)
        given, numbers = (along.given_x, along.x) if x is None else read_query(x, along.axis)
        band = predictive.in_pieces(
            posterior, Places.at(numbers), lambda some: posterior.mixture(some.x).band(prob)
        )
        return pd.DataFrame({"x": given, **band})

    def _fit_hint(self, plan: Plan | None) -> tuple[Floats, Floats, Hint | None]:
        """Fit it by ML-II. Return a normal stand-in for each value, and a hint for the stiffness.

        Where it says nothing, the curve is taken to be about its centre.
        """
        spline, readings = self._spec.spline, self._spec.readings
        value, log_sigma = (
            np.zeros(len(readings.y)),
            np.full(len(readings.y), np.log(spline.amplitude)),
        )
        if plan is None:
            return value, log_sigma, None
        own = plan.spec()
        # The hint's gaps must not move the nodes or the basis.
        place = np.argsort(readings.rows)[own.readings.rows]
        own = replace(own, spline=spline, readings=replace(own.readings, node=readings.node[place]))
        mode = climbed(own)[0]
        chain = mode.density.refined(mode.point).spec.chain(mode.point)
        log_sigma += np.log(1e3)
        value[place], log_sigma[place] = chain.value, chain.log_sigma
        refuse_if_far(chain.value, spline.amplitude)
        return value, log_sigma, mode.density.adapted_to_point(mode.point, 1.0).hints.get("u")


class Declared(NamedTuple):
    """What `fit_model` needs of a curve, which its values carry. ``rows`` sorts them by x."""

    x: pd.Series
    rows: Integers
    spline: Spline


def _read_hint(hint: Any, along: Abscissae, prior: SplinePrior) -> Plan:
    if not isinstance(hint, tuple | list) or len(hint) not in (2, 3):
        raise ValueError('approximate must be (family, y), such as ("poisson", counts).')
    family, y, options = hint[0], hint[1], hint[2] if len(hint) == 3 else {}
    if not isinstance(options, Mapping) or options.keys() - {"exposure", "trials", "sigma"}:
        raise ValueError("approximate's third item must be a dict of exposure, trials or sigma.")
    data = read(
        along.given_x.array,
        y,
        data=None,
        family=family,
        covariates=(),
        **{"sigma": None, **options},
    )
    return Plan(data, prior, family)


class _Stiffness(NamedTuple):
    """The variables of a model that curves may share."""

    u: TensorVariable
    log_alpha: TensorVariable


def _declare(spline: Spline, name: str) -> _Stiffness:
    """Add the spline's hyperparameters to the model in context, under this name."""
    model, stiffness = pm.modelcontext(None), replace(spline.stiffness, prefix=f"{name}_")
    model.add_coord(model.name_for(stiffness.dim), range(stiffness.psi.shape[1]))
    symbolic = lifted(replace(spline, stiffness=stiffness))
    symbolic.declare()
    u = model[f"{name}_u"]
    return _Stiffness(u, symbolic.log_alpha({f"{name}_u": u}))


def _read_exactly(along: Abscissae, prior: SplinePrior, order: int, amplitude: float) -> Spec:
    """Return the model in which the curve is read at each x without noise, but is not yet known."""
    rows = np.argsort(along.x, kind="stable")
    x = along.x[rows]
    spline = replace(lay_spline(prior, along, x, x, 0.0, amplitude), order=order).restrained(x)
    unknown, exact = np.full(len(x), np.nan), np.full(len(x), np.log(RESOLUTION * amplitude))
    readings = NormalReadings(rows, nearest(spline.nodes, x), unknown, np.zeros(len(x)), "gaussian")
    return Spec(spline, KnownNoise(exact), readings)
