"""Choose the order and the noise model by ML-II fits, for every method to share."""

from dataclasses import replace

import numpy as np

from pm_multihyp.arrays import Integers
from pm_multihyp.fitting.mode import Mode, find_mode, settle
from pm_multihyp.fitting.options import Options
from pm_multihyp.kernel import ORDERS
from pm_multihyp.likelihoods.links import IDENTITY
from pm_multihyp.model.design import Design
from pm_multihyp.model.planning import Plan
from pm_multihyp.progress import Report
from pm_multihyp.results.posterior import Posterior

# How far, in posterior sds, finer bins may move the curve.
_POOLING_TOLERANCE = 0.02
# The nats by which varying noise must improve leave-one-out prediction.
_VARYING_GAIN = 3.0
# The evidence favours orders too low to predict well, so it only settles lopsided cases.
_EVIDENCE_WEIGHT = 0.1
# Leave-one-out scores are noisy by a nat or two, and wrongly taking order 1 costs most.
_HANDICAP = {1: 3.0, 2: 0.5}
_WIDEST_SD = 10.0


def choose(plan: Plan, design: Design, options: Options, report: Report) -> Mode:
    """Return the mode of the design with the order and noise asked for, or found best.

    Pooled data are searched again on finer bins, until the winner has no use for finer ones.
    """
    while True:
        mode = _search(design, options.order, options.noise, report)
        if (finer := _finer_design(plan, mode)) is None:
            return mode.refined()
        report(description="Pooling less where the curve bends")
        design, near = finer, mode
        while design.scatter is not None:
            near = settle(design, near.point)
            if (finer := _finer_design(plan, near)) is None:
                break
            design = finer
        design = replace(design, noise="constant") if design.infers_noise else design


def _finer_design(plan: Plan, mode: Mode) -> Design | None:
    """Split the bins whose splitting moves the curve. Return None if there are none."""
    if mode.design.scatter is None:
        return None

    def pooled_by(edges: Integers) -> Design:
        return replace(plan.design(edges), order=mode.design.order, noise=mode.design.noise)

    edges = mode.design.scatter.edges
    finer = pooled_by(plan.sorted.split(edges, slice(None)))
    x, samples = finer.nodes[finer.node], {k: v[None, None] for k, v in mode.point.items()}
    coarse, fine = (Posterior(design, samples).mixture(x) for design in (mode.design, finer))
    moved = x[np.abs(coarse.mean - fine.mean) > _POOLING_TOLERANCE * fine.sd]
    bins = np.searchsorted(plan.sorted.x[edges[:-1]], moved, "right") - 1
    chosen = np.convolve(np.bincount(bins, minlength=len(edges) - 1), np.ones(3), "same") > 0
    refined = plan.sorted.split(edges, chosen)
    return pooled_by(refined) if len(refined) > len(edges) else None


def _search(design: Design, order: int | str, noise: str, report: Report) -> Mode:
    """Fit each candidate.

    Orders are compared mainly by leave-one-out prediction. The noise may vary only if that
    improves both this prediction and the evidence.
    """
    distinct = len(np.unique(design.node))
    orders = [p for p in ORDERS if p < max(distinct - 1, 3)] if order == "auto" else [int(order)]
    if orders[-1] >= distinct:
        raise ValueError(f"order={order} needs over {order} distinct x. Use a lower order.")

    def steady(order: int) -> Mode:
        report(description=f"Maximising the evidence at order {order}")
        return find_mode(replace(design, order=order))

    def varying(mode: Mode) -> Mode:
        report(description=f"Letting the noise vary at order {mode.design.order}")
        return find_mode(replace(mode.design, noise="varying"), near=mode.point)

    modes = [steady(order) for order in orders]
    modes = modes[:2] + [mode for mode in modes[2:] if not _runs_off(mode)]
    best = _best_predictor(modes)
    if not design.infers_noise or noise == "constant":
        return best
    rival = varying(best)
    if noise == "auto":
        if not _gains(rival, best):
            return best
        # The gain may come only from a better optimum of α, which constant noise could share.
        fair = settle(best.design, rival.point)
        if not _gains(rival, fair):
            return fair
    return _best_predictor([rival if mode is best else varying(mode) for mode in modes])


def _runs_off(mode: Mode) -> bool:
    """Whether the data bound the curve on one side only, as a long run of zero counts does.

    A high order then swings so widely that NUTS keeps hitting that bound, and diverges.
    """
    if mode.design.link is IDENTITY:
        return False
    chain = mode.design.chain(mode.point)
    return bool(chain.moments().variance[chain.node, 0].max() > _WIDEST_SD**2)


def _gains(varying: Mode, constant: Mode) -> bool:
    more_probable = varying.normal.log_integral > constant.normal.log_integral
    return more_probable and varying.held_out > constant.held_out + _VARYING_GAIN


def _best_predictor(modes: list[Mode]) -> Mode:
    return modes[0] if len(modes) == 1 else max(modes, key=_merit)


def _merit(mode: Mode) -> float:
    # Under flat ends the evidence cannot be compared across orders.
    weight = 0.0 if mode.design.boundary == "flat" else _EVIDENCE_WEIGHT
    return mode.held_out + weight * mode.normal.log_integral - _HANDICAP.get(mode.design.order, 0.0)
