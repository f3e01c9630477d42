"""Choose the model and the bins by ML-II fits, for every method to share."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from pm_multihyp.arrays import Integers
from pm_multihyp.fitting.candidate import Candidate
from pm_multihyp.fitting.events import with_possible
from pm_multihyp.fitting.fitter import Fitter
from pm_multihyp.fitting.missed import bump_lengths
from pm_multihyp.fitting.parts import Parts
from pm_multihyp.fitting.starts import SpecMode, mode_from
from pm_multihyp.fitting.structure import Search
from pm_multihyp.kernel import ORDERS
from pm_multihyp.model.nodes import midpoints, nearest
from pm_multihyp.model.noise import UnevenNoise, VaryingNoise
from pm_multihyp.model.odds import with_events
from pm_multihyp.model.options import Options
from pm_multihyp.model.pilot import suspects
from pm_multihyp.model.planning import Plan
from pm_multihyp.model.readings import NormalReadings
from pm_multihyp.model.spec import Spec
from pm_multihyp.progress import Report
from pm_multihyp.results.posterior import PluggedIn
from pm_multihyp.results.query import cell_of
from pm_multihyp.results.record import Doubt

# How far, in posterior sds, finer bins may move the curve.
_POOLING_TOLERANCE = 0.02
_ABOUT_JUMP = np.arange(-32, 33)


class Choice(NamedTuple):
    """The mode of the best model. If one part is in ``doubt``, ``rival`` is that of the other."""

    mode: SpecMode
    doubt: Doubt | None = None
    rival: SpecMode | None = None


def choose(plan: Plan, spec: Spec, options: Options, report: Report) -> Choice:
    """Return the model with the order, noise and jumps that were asked for, or found best.

    Pooled data are searched again on finer bins, until the winner has no use for finer ones.
    """
    search = _search(plan, spec, options, report)
    if search.noise.correlated is True or (search.noise.outliers and _hides_outliers(plan, spec)):
        spec = plan.spec() if spec.readings.is_pooled else spec
    while True:
        best = search.run(spec)
        if spec.readings.is_pooled and best.spec.noise.correlation:
            spec = plan.spec()
        elif (edges := _finer_edges(plan, best.mode)) is None:
            return _with_any_rival(search, best)
        else:
            report(description="Pooling less where the curve bends")
            mode = best.mode
            while edges is not None and (spec := plan.spec(edges)).readings.is_pooled:
                mode = mode_from(_like(mode.density.spec, plan, spec), mode.point)
                edges = _finer_edges(plan, mode)


def _search(plan: Plan, spec: Spec, options: Options, report: Report) -> Search:
    distinct, asked, prior = len(np.unique(spec.readings.node)), options.order, options.prior
    possible = ORDERS if prior.grid else ORDERS[1:]
    orders = [p for p in possible if p < max(distinct - 1, 3)] if asked == "auto" else [int(asked)]
    if orders[-1] >= distinct:
        raise ValueError(f"order={asked} needs over {asked} distinct x. Use a lower order.")
    noise = options.noise_wanted(plan.observations.sigma is not None)
    if noise.correlated and plan.pilot.shared.sd:
        noise = replace(noise, correlated=True, varying=noise.varying is True)
    uneven = options.noise != "varying" and not (prior.grid or prior.noise_scale)
    fitter = Fitter(Parts(plan, uneven))
    return Search(fitter, orders, noise, options.seeks_jumps, not options.states_curve, report)


def _with_any_rival(search: Search, best: Candidate) -> Choice:
    """Give the best model's events their possible fellows, unless it has a rival."""
    spec = best.spec
    if not spec.readings.is_pooled and (found := search.rival(best)):
        doubt = Doubt(found[0], float(special.expit(search.log_odds[found[0]])))
        return Choice(_refined(best.mode), doubt, _refined(found[1].mode))
    if search.noise.outliers and not spec.readings.is_pooled:
        spec = with_possible(spec, best.point, spec.outliers)
    if search.seeks_jumps:
        spec = with_possible(spec, best.point, spec.jumps)
    if spec is best.spec:
        return Choice(_refined(best.mode))
    density = best.mode.density.with_spec(spec, best.point).starting_at(best.mode.density.start)
    return Choice(_refined(replace(best.mode, density=density)))


def _refined(mode: SpecMode) -> SpecMode:
    return replace(mode, density=mode.density.refined(mode.point))


def _hides_outliers(plan: Plan, spec: Spec) -> bool:
    """Whether any point that is far from its neighbours has been pooled with them."""
    if not spec.readings.is_pooled:
        return False
    alone = spec.readings.rows_of(np.arange(len(spec.readings.y)))
    return not np.isin(
        plan.rows[suspects(plan.sorted.x, plan.sorted.y, plan.pilot.sigma)], alone
    ).all()


def _like(model: Spec, plan: Plan, spec: Spec) -> Spec:
    """Return one of the plan's specs with the order, noise and events of the model."""
    spec, old, new = spec.of_order(model.spline.order), model.spline.nodes, spec.spline.nodes
    if isinstance(noise := model.noise, VaryingNoise):
        curve = np.interp(new, old, noise.height) if isinstance(noise, UnevenNoise) else None
        spec = plan.with_varying_noise(spec, curve)
    if model.stiffest:
        spec = spec.keeping(2 * np.pi / model.stiffest.frequency)
    cells = cell_of(new, midpoints(old)[1:][model.jumps.place])
    readings = nearest(new[spec.readings.node], old[model.readings.node[model.outliers.place]])
    spec = with_events(spec, spec.jumps, cells, model.jumps.variance)
    return with_events(spec, spec.outliers, readings, model.outliers.variance)


def _finer_edges(plan: Plan, mode: SpecMode) -> Integers | None:
    """Split the bins whose splitting moves the curve, or shows a bump. Return None if none do."""
    spec = mode.density.spec
    if not isinstance(spec.readings, NormalReadings) or spec.readings.scatter is None:
        return None
    edges = spec.readings.scatter.edges
    finer = _like(spec, plan, plan.spec(plan.sorted.split(edges, slice(None))))
    x = finer.spline.nodes[finer.readings.node]
    coarse, fine = (PluggedIn.at(own, mode.point).mixture(x) for own in (spec, finer))
    moved = x[np.abs(coarse.mean - fine.mean) > _POOLING_TOLERANCE * fine.sd]
    chain = finer.chain(mode.point).gathered()
    in_bump = bump_lengths(finer, chain, len(plan.rows)) < np.inf
    moved = np.append(moved, finer.spline.nodes[chain.node[in_bump]])
    # A jump can lie only between bins, so those about it are made exact.
    about = (
        np.searchsorted(plan.sorted.x, spec.spline.nodes[spec.jumps.place])[:, None] + _ABOUT_JUMP
    )
    moved = np.append(moved, plan.sorted.x.take(about, mode="clip"))
    bins = np.searchsorted(plan.sorted.x[edges[:-1]], moved, "right") - 1
    chosen = np.convolve(np.bincount(bins, minlength=len(edges) - 1), np.ones(3), "same") > 0
    refined = plan.sorted.split(edges, chosen)
    return refined if len(refined) > len(edges) else None
