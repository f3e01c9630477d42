"""`fit_model`: from a user's PyMC model to a fitted curve."""

from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pymc as pm
import xarray as xr

from pm_multihyp.arrays import Floats, Point
from pm_multihyp.checks import check_choice
from pm_multihyp.distributions.fractional import FractionalRV
from pm_multihyp.fitting.fit import MAX_STORED
from pm_multihyp.fitting.running import Clock
from pm_multihyp.inference.diagnostics import diagnose
from pm_multihyp.inference.estimate import Estimate
from pm_multihyp.inference.sampling import Sampling
from pm_multihyp.inference.traces import as_trace
from pm_multihyp.internals.graphs import UNCOMPILED
from pm_multihyp.model.options import DEFAULT_DRAWS, METHODS
from pm_multihyp.own.graphs import at_draws, inputs_of, with_data
from pm_multihyp.own.latent import Latent, curves_in
from pm_multihyp.own.marginal import Marginal, RealOrder
from pm_multihyp.own.methods import Inference
from pm_multihyp.own.piece import Piece
from pm_multihyp.own.record import ModelRecord
from pm_multihyp.own.result import ModelFit
from pm_multihyp.own.spec import prefixed
from pm_multihyp.own.working import standard_variables
from pm_multihyp.results.trace import draw_curves
from pm_multihyp.seeds import separate_seeds


def fit_model(
    model: pm.Model | None = None,
    method: Literal["nuts", "laplace", "evidence"] = "nuts",
    *,
    trace: Any = None,
    curve: str | tuple[Any, ...] | None = None,
    x: Any = None,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    target_accept: float | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
) -> ModelFit:
    """Fit a PyMC model of your own, and answer for its curve as `fit` does.

    Parameters
    ----------
    model
        One that holds an observed `MarginalSpline`, or an `AdaptiveCurve`. It defaults to the model
        in context, and is not changed.
    method
        As for `fit`. ML-II and Laplace first integrate out each `AdaptiveCurve`, each `Wander`, and
        any variable with a learned scale. If they cannot, they say so.
    trace
        The result of your own ``pm.sample``, to be used in place of any fitting.
    curve
        Which curve to answer for, if there are several: its name, or for a batch its name and row,
        as in ``("y", 2)``.
    x
        Evenly spaced labels for a `MarginalSpline` on the grid. The default is 0, 1, 2 and so on.
    draws, tune, chains, target_accept, random_seed, progressbar
        As for `fit`.

    Returns
    -------
    ModelFit

    Warns
    -----
    ConvergenceWarning
        If the fit has not converged.

    Examples
    --------
    >>> spike = mh.datasets.load("spike")
    >>> with pm.Model() as model:
    ...     log_alpha = mh.basis.Humps(9)(spike.x) @ pm.Normal("u", -28, 5, shape=9)
    ...     y = mh.MarginalSpline("y", log_alpha, spike.sigma, x=spike.x, observed=spike.y)
    >>> ml2 = mh.fit_model(model, "evidence", progressbar=False)
    >>> print(ml2.peak()["x"]["median"].round(2))
    0.3
    """
    sampling = Sampling(draws, tune, chains, target_accept)
    piece = replace(find_curve(pm.modelcontext(model), curve, x), draws=draws or DEFAULT_DRAWS)
    record, estimate, variables = fit_piece(
        piece, method, sampling, random_seed, progressbar, trace
    )
    labelled = _trace_of(piece, record, estimate, variables)
    result = ModelFit(record, piece.trace(record, labelled), piece.model)
    result._warn_unless_converged()
    return result


class Fitted(NamedTuple):
    """The curve's record; the estimate of the model's variables; and their draws within bounds."""

    record: ModelRecord
    estimate: Estimate
    variables: Point


def fit_piece(
    piece: Piece,
    method: str,
    sampling: Sampling,
    random_seed: Any,
    progressbar: bool = False,
    trace: Any = None,
) -> Fitted:
    """Fit the model of this curve, or read its trace."""
    check_choice("method", method, METHODS)
    if trace is not None and (method != "nuts" or sampling != Sampling()):
        raise ValueError("trace= takes the place of fitting. Drop it, or the options for fitting.")
    clock, [seed] = Clock(), separate_seeds(random_seed, 1)
    points, spread = piece.size
    stored = sampling.chains * (sampling.draws or DEFAULT_DRAWS) * points
    if method == "nuts" and stored > MAX_STORED:
        raise ValueError(
            f"draws × chains × points is {stored:,}, over the limit of {MAX_STORED:,}. Ask for "
            "fewer draws, or use method='laplace'."
        )

    def curves_of(samples: Point) -> Floats:
        record = piece.record(Estimate("nuts", samples, xr.Dataset(), np.nan), seed)
        return draw_curves(record.observations, record.posterior, seed)

    with clock.running(progressbar) as report:
        inference = Inference(piece.model, points, spread, np.random.default_rng([seed, 1]), report)
        bounded: Point = {}
        if trace is not None:
            estimate = _read_trace(piece.model, trace, curves_of)
        elif method == "nuts":
            estimate = inference.sample(sampling, curves_of)
        elif method == "laplace":
            estimate, bounded = inference.approximate(sampling.draws, seed)
        else:
            estimate = inference.plug_in()
    estimate = clock.stamp(estimate)
    variables = estimate.samples | bounded
    record = piece.record(
        estimate if piece.is_linearised else replace(estimate, samples=variables), seed
    )
    shown = replace(record.estimate, samples=record.estimate.samples | prefixed(bounded))
    return Fitted(replace(record, estimate=shown), estimate, variables)


def find_curve(model: pm.Model, wanted: Any = None, x: Any = None) -> Piece:
    """Return the model's only curve, or the one that is wanted."""
    splines = [rv for rv in model.observed_RVs if hasattr(rv.tag, "sites")]
    found = {own.name: own for own in (*splines, *curves_in(model))}
    if not found:
        raise ValueError("model holds no observed MarginalSpline and no AdaptiveCurve. Add one.")
    if wanted is None and len(found) > 1:
        raise ValueError(f"model holds the curves {list(found)}. Name one with curve=.")
    name, *row = wanted if isinstance(wanted, tuple) else [wanted or next(iter(found))]
    check_choice("curve", name, found)
    variable, batches = found[name], ()
    if x is not None and (variable not in splines or variable.tag.sites):
        raise ValueError(f"x= labels a grid, but {name!r} has its own x. Drop it.")
    if variable in splines:
        batches = model.rvs_to_values[variable].eval(mode=UNCOMPILED).shape[:-1]
    if tuple(row) not in np.ndindex(batches):
        example = (name, *[0] * len(batches)) if batches else name
        raise ValueError(f"{name!r} has batches of shape {batches}. Pass curve={example!r}, or so.")
    if variable not in splines:
        return Latent(model, variable)
    kind = RealOrder if isinstance(variable.owner.op, FractionalRV) else Marginal
    return kind(model, variable, tuple(map(int, row)), x)


def _read_trace(model: pm.Model, trace: Any, curves_of: Any) -> Estimate:
    """Return the estimate that a user's own sampling gave, with our checks of it."""
    groups = getattr(trace, "children", {})
    posterior = groups["posterior"].to_dataset() if "posterior" in groups else xr.Dataset()
    if missing := [rv.name for rv in model.free_RVs if rv.name not in posterior]:
        raise ValueError(f"trace has no draws of {missing}. Pass what pm.sample gave for model.")
    samples = {
        rv.name: posterior[rv.name].transpose("chain", "draw", ...).to_numpy()
        for rv in model.free_RVs
    }
    given = groups["sample_stats"].items() if "sample_stats" in groups else ()
    plain = {name: own for name, own in given if own.ndim == 2 and own.dtype.kind in "biuf"}
    stats = xr.Dataset({name: (("chain", "draw"), own.to_numpy()) for name, own in plain.items()})
    unchecked = standard_variables(model)
    checked = {name: own for name, own in samples.items() if name not in unchecked}
    found = diagnose(checked, curves_of(samples), float(np.mean(stats.get("diverging", 0.0))))
    return Estimate("nuts", samples, stats, np.nan, found._asdict(), found.faults)


def _trace_of(
    piece: Piece, record: ModelRecord, estimate: Estimate, variables: Point
) -> xr.DataTree:
    """Label the variables' draws, and add the deterministics and any integrated curves."""
    model, whole = piece.model, replace(estimate, samples=variables)
    curves = [] if estimate.method == "nuts" else curves_in(model)
    if curves:
        drawn = {}
        for values, seed in zip(curves, separate_seeds(record.seed, len(curves)), strict=True):
            latent = Latent(model, values, draws=piece.draws)
            fitted = record if values is piece.variable else latent.record(estimate, seed)
            drawn[values.name] = latent.draw_values(fitted, seed)
        whole = replace(whole, samples=piece.repeated(whole).samples | drawn)
    given, draws = [*model.free_RVs, *curves], whole.samples
    wanted = [own for own in model.deterministics if own not in given]
    wanted = [own for own in wanted if all(i.name in draws for i in inputs_of([own], given))]
    if wanted:
        outputs = dict(zip([own.name for own in wanted], with_data(model, wanted), strict=True))
        whole = replace(whole, samples=draws | at_draws(outputs, given)(draws))
    whole = piece.repeated(whole)
    return as_trace(model, whole.samples, whole.stats)
