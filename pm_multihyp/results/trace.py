"""A fitted curve as a DataTree for ArviZ."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import xarray as xr

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.data.intake import Observations
from pm_multihyp.inference.estimate import shape_of
from pm_multihyp.model.options import DEFAULT_DRAWS
from pm_multihyp.results.findings import derived
from pm_multihyp.results.monotone import Monotone
from pm_multihyp.results.pointwise import places_in, replicates
from pm_multihyp.results.posterior import Linearised, PluggedIn, Posterior, SampledCurves
from pm_multihyp.results.query import Query
from pm_multihyp.results.record import Record

# The most values stored for a variable with one entry a draw and an observation.
MAX_POINTWISE = 10_000_000
_MIN_DRAWS = 4
_CURVE_POINTS = 500


def draw_curves(observations: Observations, posterior: Posterior, seed: int) -> Floats:
    """Draw the curve given each draw of the hyperparameters, (chain, draw, point).

    Where that would pass `MAX_POINTWISE`, it is drawn at fewer of the data's x.
    """
    rng, rows = np.random.default_rng(seed), _shown_rows(observations, posterior)
    spec = posterior.spec
    if (
        isinstance(posterior, SampledCurves)
        and spec.outliers.is_empty
        and not (spec.has_shared_noise or spec.terms)
    ):
        return posterior.samples["latent"][..., places_in(posterior.spec.readings.rows, rows)]
    query = Query(posterior.spec, observations.x[rows])
    curves = [posterior.draw(point, query, rng)[0][:, 0] for point in posterior.some()]
    return np.reshape(curves, (*shape_of(posterior.samples), -1))


def _hyperparameters(posterior: Posterior) -> xr.Dataset:
    """Return their draws, those of the events, and what follows from them for the noise."""
    spec = posterior.spec
    dims = {f"{own.prefix}{name}": [own.dim] for own in spec.fields for name in ("u", "local")}
    dims |= {key: [own.name] for own in (spec.jumps, spec.outliers) for key in own.keys}
    dims["coefficients"] = ["coefficient"]
    samples = {name: own for name, own in posterior.samples.items() if name != "latent"}
    samples |= derived(posterior)
    return xr.Dataset(
        {name: (["chain", "draw", *dims.get(name, [])], own) for name, own in samples.items()}
    )


def build_trace(
    record: Record, labelled: Callable[[Posterior], xr.Dataset] = _hyperparameters
) -> xr.DataTree:
    """Add the curve, replicates and pointwise log likelihood to the ``labelled`` draws.

    ML-II's single point is repeated. Where there is not room for a whole curve a draw, the others
    are kept for fewer draws.
    """
    observations, posterior, stats = record.observations, record.posterior, record.estimate.stats
    rows = observations.rows
    if isinstance(posterior, PluggedIn) and not isinstance(posterior, Linearised):
        asked = record.options.sampling.draws or DEFAULT_DRAWS
        draws = int(np.clip(MAX_POINTWISE // len(rows), _MIN_DRAWS, asked))
        posterior, stats = posterior.repeated(draws), stats.isel(draw=np.zeros(draws, int))
    curves = draw_curves(observations, posterior, record.seed)
    (chains, draws), whole = curves.shape[:2], curves.shape[2] == len(rows)
    stride = -(-draws // max(MAX_POINTWISE // (len(rows) * chains), 1))

    coords = {"chain": np.arange(chains), "draw": np.arange(draws)}
    hyperparameters = labelled(posterior).assign_coords(coords)
    where = {"point" if whole else "curve_point": _shown_rows(observations, posterior)}
    hyperparameters["curve"] = xr.DataArray(curves, coords | where, [*coords, *where])

    each = coords | {"draw": coords["draw"][::stride], "point": rows}
    pointwise = replicates(observations, posterior, curves, stride, record.seed)
    if isinstance(record.curve, Monotone):
        projected = replace(record.curve, samples=posterior.samples)
        hyperparameters["curve"].data = draw_curves(observations, projected, record.seed)
    from_curve, from_glimpse, log_likelihoods = (
        xr.Dataset({"y": (list(each), np.reshape(values, (chains, -1, len(rows))))}, each)
        for values in zip(*pointwise, strict=True)
    )
    groups = {
        "posterior": hyperparameters,
        "sample_stats": stats.assign_coords(coords),
        "observed_data": xr.Dataset({"y": ("point", observations.y[rows])}, {"point": rows}),
        "constant_data": _constant_data(observations),
        "predictions": from_curve,
        "posterior_predictive": from_glimpse,
        "log_likelihood": log_likelihoods,
    }
    return xr.DataTree.from_dict(groups)


def _constant_data(observations: Observations) -> xr.Dataset:
    """Return x. Times stay numbers, as netCDF has no zones and xarray overflows on long spans."""
    axis, rows = observations.axis, observations.rows
    if not axis.unit:
        return xr.Dataset({"x": ("point", observations.given_x.to_numpy()[rows])}, {"point": rows})
    about = {"measure": f"{axis.unit}s after {axis.from_numbers(np.zeros(1))[0]}"}
    return xr.Dataset({"x": ("point", observations.x[rows], about)}, {"point": rows})


def _shown_rows(observations: Observations, posterior: Posterior) -> Integers:
    rows, (chains, draws) = posterior.spec.readings.rows, shape_of(posterior.samples)
    if chains * draws * len(rows) <= MAX_POINTWISE or len(rows) <= _CURVE_POINTS:
        return observations.rows
    return rows[np.linspace(0, len(rows) - 1, _CURVE_POINTS).astype(int)]
