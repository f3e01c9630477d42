"""Choose the order and the noise model by ML-II fits, for every method to share."""

from dataclasses import replace

import numpy as np

from pm_multihyp.fitting.mode import Mode, find_mode
from pm_multihyp.kernel import ORDERS
from pm_multihyp.model.design import Design
from pm_multihyp.progress import Report

# The log Bayes factor that varying noise must reach.
_VARYING_THRESHOLD = 3.0


def choose(design: Design, order: int | str, noise: str, report: Report) -> Mode:
    """Return the mode of the design with the order and noise asked for, or found best.

    Orders are compared by leave-one-out prediction, which does not depend on the boundary's
    prior or the units of x. Noise models are compared by their evidence.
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
    best = _best_predictor(modes)
    if design.noise == "known" or noise == "constant":
        return best
    rival = varying(best)
    if (
        noise == "auto"
        and rival.normal.log_integral < best.normal.log_integral + _VARYING_THRESHOLD
    ):
        return best
    return _best_predictor([rival if mode is best else varying(mode) for mode in modes])


def _best_predictor(modes: list[Mode]) -> Mode:
    return modes[0] if len(modes) == 1 else max(modes, key=lambda mode: mode.held_out)
