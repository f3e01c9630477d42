"""The input with the highest expected utility."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pm_multihyp.arrays import Floats
from pm_multihyp.checks import check_between
from pm_multihyp.decisions.decision import Decision
from pm_multihyp.decisions.expectation import Utility
from pm_multihyp.decisions.problem import Problem, surface_of
from pm_multihyp.decisions.support import NoSupportError, Support

# An optimum with less slack has over half of the widest sd that is supported.
_NEAR_THE_EDGE = np.log(2)


def best_input(
    fit: Any,
    utility: Utility,
    bounds: Any = None,
    *,
    fixed: Mapping[str, Any] | None = None,
    pred_noise: bool = False,
    prob: float = 0.95,
) -> Decision:
    """Find the input that maximises the expected utility, among those that the data support.

    Parts of the bounds where the curve is all but unknown are left out, and a note names them.

    Parameters
    ----------
    fit
        The result of `fit` or `fit_gp`, by any method.
    utility
        One from `pm_multihyp.utility`.
    bounds
        The lowest and highest x to consider, by default the data's. For several inputs, a dict of
        such pairs by name, or one pair for each input in order. A category takes a list of the
        levels allowed.
    fixed
        The value of each input that cannot be chosen, by name.
    pred_noise
        Take y as a new measurement, noise included, not as the curve.
    prob
        The probability in the reported intervals.

    Returns
    -------
    Decision

    Raises
    ------
    ValueError
        If the data support no part of the bounds.

    Warns
    -----
    UserWarning
        If the expected utility rises into a part that was left out, or if a few draws dominate an
        exponential utility.

    Examples
    --------
    >>> spike = mh.datasets.load("spike")
    >>> fit = mh.fit(spike.x, spike.y, method="evidence", progressbar=False)
    >>> print(round(mh.best_input(fit, mh.utility.Mean()).x, 2))
    0.3
    """
    check_between("prob", prob, 0, 1)
    if not isinstance(utility, Utility):
        raise ValueError("utility must come from mh.utility, such as Mean() or Custom(function).")
    surface = surface_of(fit)
    box = surface.space.box("bounds", bounds, fixed)
    support = Support.of(surface)
    problem = Problem(surface, utility, box, pred_noise, (1 + utility.daring) * support.widest)
    problem, points, left_out, drawn_out = _search(problem, support)
    curve = surface.curve(points)
    best = problem.belief(curve.take([0]), points[:1])
    if refusal := utility.refusal(best):
        raise ValueError(refusal)
    expected = utility.net(problem.belief(curve, points), surface.space, points)
    results = {"expected_utility": expected, **surface.band(curve, points, pred_noise, prob)}
    doubts, notes = utility.doubts(best), utility.notes(best)
    if drawn_out:
        doubts.append(
            "The expected utility rises away from the data, so there may be a better input than "
            f"this: measure there to find out. {left_out}"
        )
    elif left_out:
        notes.append(left_out)
    for doubt in doubts:
        warnings.warn(doubt, UserWarning, stacklevel=2)
    notes = doubts + notes + ["The fit has NOT converged."] * (not fit.converged)
    return Decision(problem, points, pd.DataFrame(results), notes, fit.method, fit.y_label, prob)


def _search(problem: Problem, support: Support) -> tuple[Problem, Floats, str, bool]:
    """Return the problem solved, its optima, a note of what it left out, and if that matters.

    An optimum near the edge of the supported part is put there by the prior and by that edge, not
    by the data. Unless the utility is out to explore, the search then falls back to where the
    curve is known as well as at the data.
    """
    points, left_out = problem.optima()
    best = points[:1]
    if not left_out or problem.slack(problem.surface.curve(best), best).item() > _NEAR_THE_EDGE:
        return problem, points, left_out, False
    if not problem.utility.daring:
        narrowed = replace(problem, widest_sd=support.measured)
        with suppress(NoSupportError):
            return narrowed, *narrowed.optima(), True
    return problem, points, left_out, True
