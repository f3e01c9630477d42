"""The next measurements: those that say most about a region of interest."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pm_multihyp.arrays import Floats
from pm_multihyp.checks import check_count
from pm_multihyp.decisions.problem import surface_of
from pm_multihyp.decisions.search import cover
from pm_multihyp.decisions.targets import Targets
from pm_multihyp.results.surface import Surface

MAX_BATCH = 1000
_TARGETS = 96
_CANDIDATES = 384
_CANDIDATES_CORRELATION = 0.98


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
    hull = np.sort(np.vstack([space.extent, region.ends]), axis=0)[[0, -1]]
    box, breadth = space.box("bounds", bounds, fixed, hull), min(len(region.free), 4)
    targets = Targets.over(surface, region, _TARGETS * breadth)
    many = _CANDIDATES * min(len(space.axes), 4)
    candidates = [cover(box, many), box.clip(cover(region, many))]
    if box.is_line:
        candidates.append(surface.steps(box, _CANDIDATES_CORRELATION))
    places = np.unique(np.vstack(candidates), axis=0)
    chosen, gains = _choose_greedily(surface, places, targets, n)
    information = pd.Series(gains, name="information")
    return pd.concat([space.table(places[chosen]), information], axis=1)


def _choose_greedily(
    surface: Surface, candidates: Floats, targets: Targets, n: int
) -> tuple[list[int], list[float]]:
    """Return the best candidates in turn, each given those before, and what each adds."""
    points, count = np.vstack([candidates, targets.points]), len(candidates)
    sums, term = targets.sums(surface), targets.nearest_terms(candidates)
    is_candidate = np.arange(len(points)) < count
    covariance, variance = surface.covariance(points, targets.points, sums, (is_candidate, False))
    covariance, weights = covariance[:count], targets.weights[term]
    # This undoes the factor that each target has in its sum.
    scale = sums.sum(axis=1) ** -2.0
    noise, least = surface.noise_variance(candidates), 1e-12 * variance
    explained, chosen, gains = list[Floats](), [], []
    while True:
        measured = variance[:count] + noise
        squared = covariance**2 * (scale / variance[count:])[term] / measured[:, None]
        information = -np.vecdot(weights, np.log1p(-np.minimum(squared, 1 - 1e-12))) / 2
        chosen.append(best := int(information.argmax()))
        gains.append(float(information[best]))
        if len(chosen) == n:
            return chosen, gains
        shared = surface.covariance(points, points[[best]], None, (is_candidate, True))[0][:, 0]
        for earlier in explained:
            shared -= earlier[best] * earlier
        explained.append(latest := shared / np.sqrt(measured[best]))
        covariance -= np.outer(latest[:count], latest[count:] @ sums)
        variance = np.maximum(variance - latest**2, least)
