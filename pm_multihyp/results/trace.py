"""A fit as a DataTree for ArviZ."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from pm_multihyp.arrays import Floats, Integers, Point
from pm_multihyp.likelihoods.replicates import HeldOut, Replicates, replicate
from pm_multihyp.model.intake import Observations
from pm_multihyp.results.posterior import Posterior
from pm_multihyp.results.query import Query

# The most values stored for a variable with one entry a draw and an observation.
MAX_POINTWISE = 10_000_000
_MIN_DRAWS = 4
_CURVE_POINTS = 500


def draw_curves(observations: Observations, posterior: Posterior, seed: int) -> Floats:
    """Draw the curve given each draw of the hyperparameters, (chain, draw, point).

    Where that would pass `MAX_POINTWISE`, it is drawn at fewer of the data's x.
    """
    rng, shape = np.random.default_rng(seed), posterior.samples["u"].shape[:2]
    rows, design = _shown_rows(observations, posterior), posterior.design
    if "latent" in posterior.samples:
        return posterior.samples["latent"][..., _places_in(design.rows, rows)]
    query = Query(design, observations.x[rows])
    curves = [posterior.draw_states(point, query, rng)[:, 0] for point in _every(posterior)]
    return np.reshape(curves, (*shape, -1))


def build_trace(
    observations: Observations,
    posterior: Posterior,
    stats: xr.Dataset,
    draws: int,
    seed: int,
    curves: Floats | None = None,
) -> xr.DataTree:
    """Add the curve, replicates and pointwise log likelihood to the hyperparameters' draws.

    A single point is repeated ``draws`` times. Where there is not room for a whole curve a draw,
    the others are kept for fewer draws.
    """
    design, rows = posterior.design, observations.rows
    if posterior.samples["u"].shape[:2] == (1, 1):
        draws = int(np.clip(MAX_POINTWISE // len(rows), _MIN_DRAWS, draws))
        repeated = {name: np.repeat(one, draws, axis=1) for name, one in posterior.samples.items()}
        posterior = Posterior(design, repeated, posterior.typical, spread=False)
        stats = stats.isel(draw=np.zeros(draws, int))
    curves = draw_curves(observations, posterior, seed) if curves is None else curves
    (chains, draws), whole = curves.shape[:2], curves.shape[2] == len(rows)
    stride = -(-draws // max(MAX_POINTWISE // (len(rows) * chains), 1))

    coords = {"chain": np.arange(chains), "draw": np.arange(draws)}
    axes = {"u": ["basis"], "local": ["basis"], "noise_u": ["noise_basis"]}
    kept = {name: values for name, values in posterior.samples.items() if name != "latent"}
    hyperparameters = xr.Dataset(
        {name: ([*coords, *axes.get(name, [])], values) for name, values in kept.items()}, coords
    )
    if design.infers_noise:
        sigma = [posterior.mean_sigma(point) for point in _every(posterior)]
        hyperparameters["sigma"] = list(coords), np.reshape(sigma, (chains, draws))
    where = {"point" if whole else "curve_point": _shown_rows(observations, posterior)}
    hyperparameters["curve"] = xr.DataArray(curves, coords | where, [*coords, *where])

    each = coords | {"draw": coords["draw"][::stride], "point": rows}
    from_curve, from_glimpse, log_likelihoods = (
        xr.Dataset({"y": (list(each), np.reshape(values, (chains, -1, len(rows))))}, each)
        for values in zip(*_pointwise(observations, posterior, curves, stride, seed), strict=True)
    )
    # Times stay numbers, since netCDF has no time zones and xarray overflows on long spans.
    axis, x = observations.axis, observations.x[rows]
    about = (
        {"measure": f"{axis.unit}s after {axis.from_numbers(x[:1] * 0)[0]}"} if axis.unit else {}
    )
    x = x if axis.unit else observations.given_x.to_numpy()[rows]
    groups = {
        "posterior": hyperparameters,
        "sample_stats": stats.assign_coords(coords),
        "observed_data": xr.Dataset({"y": ("point", observations.y[rows])}, {"point": rows}),
        "constant_data": xr.Dataset({"x": ("point", x, about)}, {"point": rows}),
        "predictions": from_curve,
        "posterior_predictive": from_glimpse,
        "log_likelihood": log_likelihoods,
    }
    return xr.DataTree.from_dict(groups)


def _pointwise(
    observations: Observations, posterior: Posterior, curves: Floats, stride: int, seed: int
) -> Iterator[Replicates]:
    """Yield new data and each observation's log likelihood, for every so many draws."""
    design, rows, rng = posterior.design, observations.rows, np.random.default_rng([seed, 1])
    x, y, unsorted = observations.x[rows], observations.y[rows], _places_in(design.rows, rows)
    query, size = Query(design, x), 1.0 if observations.size is None else observations.size[rows]

    def sigma_at(point: Point) -> Floats:
        if design.scatter is None:
            return np.exp(design.observed_log_sigma(point))[unsorted]
        return (
            posterior.sigma(x, [point])[0]
            if observations.sigma is None
            else observations.sigma[rows]
        )

    def held_out(point: Point) -> HeldOut:
        if design.scatter is None:
            in_order = HeldOut.of(design.chain(point), design.centre)
            return HeldOut._make(field[unsorted] for field in in_order)
        (mean, variance), noise = posterior.moments(point, query, 0), sigma_at(point) ** 2
        unexplained = np.maximum(1 - variance / noise, 1e-12)
        return HeldOut(y, noise, y - (y - mean) / unexplained, noise / unexplained)

    at_mode = held_out(posterior.mode) if posterior.mode else None
    for (chain, draw), point in zip(np.ndindex(curves.shape[:2]), _every(posterior), strict=True):
        if draw % stride:
            continue
        if "latent" in point:
            curve = point["latent"][unsorted]
        elif curves.shape[2] == len(rows):
            curve = curves[chain, draw]
        else:
            curve = posterior.draw_states(point, query, rng)[:, 0]
        family = design.family_at(point, size, sigma_at(point))
        yield replicate(family, y, curve, at_mode or held_out(point), rng)


def _every(posterior: Posterior) -> Iterator[Point]:
    return map(posterior.point_at, np.ndindex(posterior.samples["u"].shape[:2]))


def _shown_rows(observations: Observations, posterior: Posterior) -> Integers:
    rows, (chains, draws) = posterior.design.rows, posterior.samples["u"].shape[:2]
    if chains * draws * len(rows) <= MAX_POINTWISE or len(rows) <= _CURVE_POINTS:
        return observations.rows
    return rows[np.linspace(0, len(rows) - 1, _CURVE_POINTS).astype(int)]


def _places_in(rows: Integers, wanted: Integers) -> Integers:
    places = np.zeros(rows.max() + 1, int)
    places[rows] = np.arange(len(rows))
    return places[wanted]
