"""The input with the highest expected utility."""

import warnings
from collections.abc import Mapping
from typing import Any

import pandas as pd

from pm_multihyp.checks import check_between
from pm_multihyp.decisions.decision import Decision
from pm_multihyp.decisions.problem import Problem, surface_of
from pm_multihyp.utility import Utility


def best_input(
    fit: Any,
    utility: Utility,
    bounds: Any = None,
    *,
    fixed: Mapping[str, Any] | None = None,
    pred_noise: bool = False,
    prob: float = 0.95,
) -> Decision:
    """Find the input that maximises the expected utility.

    Parameters
    ----------
    fit
        The result of `fit` or `fit_gp`, by any method.
    utility
        One from `pm_multihyp.utility`.
    bounds
        The lowest and highest x to consider, by default the data's. For several inputs, a dict of
        such pairs by name, or one pair for each input in order.
    fixed
        The value of each input that cannot be chosen, by name.
    pred_noise
        Take y as a new measurement, noise included, not as the curve.
    prob
        The probability in the reported intervals.

    Returns
    -------
    Decision

    Warns
    -----
    UserWarning
        If a few draws dominate an exponential utility.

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
    problem = Problem(surface, utility, box, utility.noise(pred_noise))
    points = problem.optima()
    expected = utility.net(surface.belief(points, problem.noise), surface.space, points)
    found = {"expected_utility": expected, **problem.band(points, prob)}
    table = pd.concat([surface.space.table(points), pd.DataFrame(found)], axis=1)
    table.index.name = "optimum"
    best = surface.belief(points[:1], problem.noise)
    for doubt in (doubts := utility.doubts(best)):
        warnings.warn(doubt, UserWarning, stacklevel=2)
    title = f"The best inputs for {fit.y_label}, under the utility {type(utility).__name__}"
    notes = doubts + utility.notes(best) + ["The fit has NOT converged."] * (not fit.converged)
    return Decision(title, {}, table, notes, problem, points, fit.method, fit.y_label, prob)
