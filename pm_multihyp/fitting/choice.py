"""Choose the order, the noise model and the bins by ML-II fits, for every method to share."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pm_multihyp.arrays import SMALL_STEP, Integers
from pm_multihyp.fitting.candidate import Candidate
from pm_multihyp.fitting.structure import Search
from pm_multihyp.fitting.starts import SpecMode, best_mode, mode_from
from pm_multihyp.kernel import ORDERS
from pm_multihyp.likelihoods.links import IDENTITY
from pm_multihyp.model.noise import InferredNoise, VaryingNoise
from pm_multihyp.model.options import Options
from pm_multihyp.model.planning import Plan
from pm_multihyp.model.readings import NormalReadings
from pm_multihyp.model.spec import Spec
from pm_multihyp.progress import Report
from pm_multihyp.results.posterior import PluggedIn

# How far, in posterior sds, finer bins may move the curve.
_POOLING_TOLERANCE = 0.02


def choose(plan: Plan, spec: Spec, options: Options, report: Report) -> SpecMode:
    """Return the mode of the model with the order and noise asked for, or found best.

    Pooled data are searched again on finer bins, until the winner has no use for finer ones.
    """
    while True:
        mode = _search(plan, spec, options, report).mode
        if (edges := _finer_edges(plan, mode)) is None:
            return replace(mode, density=mode.density.refined(mode.point))
        report(description="Pooling less where the curve bends")
        while edges is not None and (spec := plan.spec(edges)).readings.is_pooled:
            mode = mode_from(_like(mode.density.spec, plan, spec), mode.point)
            edges = _finer_edges(plan, mode)


def _like(model: Spec, plan: Plan, spec: Spec) -> Spec:
    """Return one of the plan's specs with the order and noise of the model."""
    spec = spec.of_order(model.spline.order)
    return plan.with_varying_noise(spec) if isinstance(model.noise, VaryingNoise) else spec


def _finer_edges(plan: Plan, mode: SpecMode) -> Integers | None:
    """Split the bins whose splitting moves the curve. Return None if there are none."""
    spec = mode.density.spec
    if not isinstance(spec.readings, NormalReadings) or spec.readings.scatter is None:
        return None
    edges = spec.readings.scatter.edges
    finer = _like(spec, plan, plan.spec(plan.sorted.split(edges, slice(None))))
    x = finer.spline.nodes[finer.readings.node]
    coarse, fine = (PluggedIn.at(own, mode.point).mixture(x) for own in (spec, finer))
    moved = x[np.abs(coarse.mean - fine.mean) > _POOLING_TOLERANCE * fine.sd]
    bins = np.searchsorted(plan.sorted.x[edges[:-1]], moved, "right") - 1
    chosen = np.convolve(np.bincount(bins, minlength=len(edges) - 1), np.ones(3), "same") > 0
    refined = plan.sorted.split(edges, chosen)
    return refined if len(refined) > len(edges) else None


def _search(plan: Plan, spec: Spec, options: Options, report: Report) -> Candidate:
    distinct, asked = len(np.unique(spec.readings.node)), options.order
    possible = ORDERS if options.prior.grid else ORDERS[1:]
    orders = [p for p in possible if p < max(distinct - 1, 3)] if asked == "auto" else [int(asked)]
    if orders[-1] >= distinct:
        raise ValueError(f"order={asked} needs over {asked} distinct x. Use a lower order.")
    noise = options.noise_wanted(plan.observations.sigma is not None)
    if noise.correlated and plan.pilot.shared.sd:
        noise = replace(noise, correlated=True)
    return Search(plan, orders, noise, options.seeks_jumps, report).run(spec)
