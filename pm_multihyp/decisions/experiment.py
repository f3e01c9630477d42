"""The next measurements: those that say most about a region of interest."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pm_multihyp.arrays import Floats
from pm_multihyp.checks import check_count
from pm_multihyp.decisions.problem import surface_of
from pm_multihyp.decisions.search import scatter
from pm_multihyp.results.surface import Surface

MAX_BATCH = 1000
_TARGETS = 96
_CANDIDATES = 384


def next_inputs(
    fit: Any,
    region: Any,
    n: int = 1,
    *,
    bounds: Any = None,
    fixed: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Choose where to measure next, to learn most about y over a region.

    One measurement at x gives -½ log(1 - ρ²) nats about y(z), where ρ is their posterior
    correlation, noise included. That is averaged over z in the region. Each choice of a batch
    allows for those before it, with the hyperparameters' posterior held as it is.

    Parameters
    ----------
    fit
        The result of `fit` or `fit_gp`, by any method.
    region
        Where y is of interest, in the form of `best_input`'s ``bounds``.
    n
        How many measurements to choose. A place may be chosen more than once.
    bounds
        Where measuring is possible. It defaults to the data's range, widened to hold the region.
    fixed
        Inputs that are held, by name, both in the region and in the measurements.

    Returns
    -------
    pandas.DataFrame
        The inputs in the order chosen, and the ``information`` that each adds, in nats.

    Examples
    --------
    >>> spike = mh.datasets.load("spike")
    >>> fit = mh.fit(spike.x, spike.y, method="evidence", progressbar=False)
    >>> bool(mh.next_inputs(fit, region=(0.25, 0.45), n=5)["x"].between(0.2, 0.5).all())
    True
    """
    check_count("n", n, 1, MAX_BATCH)
    if region is None or (hasattr(region, "__len__") and not len(region)):
        raise ValueError(
            "region is empty. Give the lowest and highest x at which y is of interest."
        )
    surface = surface_of(fit)
    space, region = surface.space, surface.space.box("region", region, fixed)
    hull = np.sort(np.vstack([space.extent, region]), axis=0)[[0, -1]]
    box, many = space.box("bounds", bounds, fixed, hull), _CANDIDATES * min(region.shape[1], 4)
    candidates = np.vstack([scatter(box, many), scatter(region, many).clip(*box)])
    chosen, gains = _choose_greedily(surface, candidates, scatter(region, _TARGETS), n)
    information = pd.Series(gains, name="information")
    return pd.concat([space.table(candidates[chosen]), information], axis=1)


def _choose_greedily(
    surface: Surface, candidates: Floats, targets: Floats, n: int
) -> tuple[list[int], list[float]]:
    """Return the best candidates in turn, each given those before, and what each adds."""
    points, count = np.vstack([candidates, targets]), len(candidates)
    covariance, variance = surface.covariance(points, targets)
    noise, least = surface.noise_variance(candidates), 1e-12 * variance
    explained, chosen, gains = np.zeros((0, len(points))), [], []
    while True:
        measured = variance[:count] + noise
        squared = covariance[:count] ** 2 / np.outer(measured, variance[count:])
        information = -np.log1p(-np.minimum(squared, 1 - 1e-12)).mean(axis=1) / 2
        chosen.append(best := int(information.argmax()))
        gains.append(float(information[best]))
        if len(chosen) == n:
            return chosen, gains
        shared = surface.covariance(points, points[[best]])[0][:, 0]
        shared -= explained[:, best] @ explained
        explained = np.vstack([explained, shared / np.sqrt(measured[best])])
        covariance -= np.outer(explained[-1], explained[-1, count:])
        variance = np.maximum(variance - explained[-1] ** 2, least)
