"""Normal stand-ins for the evidence as a function of each field's coefficients."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pm_multihyp.arrays import SMALL_STEP, Floats
from pm_multihyp.model.design import Design
from pm_multihyp.model.graph import Structure


def stand_ins(design: Design, points: Sequence[Mapping[str, Any]]) -> dict[str, Floats]:
    """Return the data of each `Preconditioner`, matched on average at these points.

    Each coefficient's precision is its row sum of minus the Hessian, which costs one more
    gradient and is right for changes slower than the local smoothing length.
    """
    data: dict[str, Floats] = {}
    gradients = [_gradients(design, point) for point in points]
    for prefix in Structure.of(design).fields:
        name = f"{prefix}u"
        moved = [_gradients(design, {**point, name: point[name] + SMALL_STEP}) for point in points]
        slope, moved_slope, centre = (
            np.mean([one[name] for one in values], axis=0) for values in (gradients, moved, points)
        )
        precision = np.maximum((slope - moved_slope) / SMALL_STEP, 0)
        data |= {f"{prefix}precision": precision, f"{prefix}pull": slope + precision * centre}
    return data


def _gradients(design: Design, point: Mapping[str, Any]) -> dict[str, Floats]:
    """Return the log evidence's gradient with respect to u and, if the noise varies, noise_u."""
    by, layout, n = design.evidence(point), design.layout, len(design.nodes)
    by_site = np.bincount(layout.cell_source, by.log_alpha, n)
    by_site += np.bincount(layout.end_source, layout.end_tie * by.end_log_weight, n)
    by_site *= -np.expm1(design.least_log_alpha - design.log_alpha(point))
    gradients = {"u": by_site @ design.psi}
    if design.noise == "varying":
        by_field = np.bincount(design.node, design.noise_slope(point) * by.log_sigma, n)
        gradients["noise_u"] = by_field @ design.noise_psi
    return gradients
