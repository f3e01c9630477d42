"""A fit as a DataTree for ArviZ, and whether its chains can be trusted."""

from typing import NamedTuple

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats

from pm_multihyp.distributions.recover import recover
from pm_multihyp.model.intake import Observations
from pm_multihyp.results.posterior import Posterior

# The most values stored for a variable with one entry a draw and an observation.
MAX_POINTWISE = 10_000_000
_MIN_DRAWS = 4
_CURVE_POINTS = 500

MAX_RHAT, MIN_ESS, MAX_DIVERGING = 1.01, 400, 0.005


def build_trace(
    observations: Observations, posterior: Posterior, stats: xr.Dataset, draws: int, seed: int
) -> xr.DataTree:
    """Add the curve, replicates and pointwise log likelihood to the hyperparameters' draws.

    A single point is repeated ``draws`` times. Where a curve for every draw would pass
    `MAX_POINTWISE`, it is kept at fewer x, and the other two for fewer draws.
    """
    design, rng = posterior.design, np.random.default_rng(seed)
    samples, unsorted = posterior.samples, np.argsort(design.rows)
    n, rows = len(unsorted), design.rows[unsorted]
    if samples["u"].shape[:2] == (1, 1):
        draws = int(np.clip(MAX_POINTWISE // n, _MIN_DRAWS, draws))
        samples = {name: np.repeat(values, draws, axis=1) for name, values in samples.items()}
        stats = stats.isel(draw=np.zeros(draws, int))
    chains, draws = samples["u"].shape[:2]
    stride = -(-draws // max(MAX_POINTWISE // (n * chains), 1))
    shown = unsorted if stride == 1 else np.linspace(0, n - 1, min(n, _CURVE_POINTS)).astype(int)

    curves, replicates, log_likelihoods, sigmas = [], [], [], []
    for at in np.ndindex(chains, draws):
        point = {name: values[at] for name, values in samples.items()}
        drawn = recover(design.chain(posterior.mode or point), rng)
        shift = posterior.shift(point)[design.node, 0] if posterior.mode else np.zeros(n)
        curves.append((drawn.curve + shift)[shown])
        sigmas.append(np.exp(design.log_sigma(point)[design.node].mean()))
        if at[1] % stride == 0:
            replicates.append((drawn.replicate + shift)[unsorted])
            log_likelihoods.append(drawn.log_likelihood[unsorted])

    coords = {"chain": np.arange(chains), "draw": np.arange(draws)}
    axes = {"u": ["basis"], "local": ["basis"], "noise_u": ["noise_basis"]}
    hyperparameters = xr.Dataset(
        {name: ([*coords, *axes.get(name, [])], values) for name, values in samples.items()}, coords
    )
    if design.noise != "known":
        hyperparameters["sigma"] = list(coords), np.reshape(sigmas, (chains, draws))
    where = {"point" if stride == 1 else "curve_point": design.rows[shown]}
    curve = np.reshape(curves, (chains, draws, -1)) + design.centre
    hyperparameters["curve"] = xr.DataArray(curve, coords | where, [*coords, *where])

    def pointwise(values: list[np.ndarray], shift: float) -> xr.Dataset:
        axes = coords | {"draw": coords["draw"][::stride], "point": rows}
        return xr.Dataset({"y": (list(axes), np.reshape(values, (chains, -1, n)) + shift)}, axes)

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
        "posterior_predictive": pointwise(replicates, design.centre),
        "log_likelihood": pointwise(log_likelihoods, 0.0),
    }
    return xr.DataTree.from_dict(groups)


class Diagnostics(NamedTuple):
    """The worst R-hat and bulk ESS over the curve and the scalars, and the share of divergences."""

    rhat: float
    ess: float
    diverging: float

    @property
    def faults(self) -> list[str]:
        """What is wrong, in words."""
        checks = {
            f"R-hat is {self.rhat:.3f}, over {MAX_RHAT}": self.rhat > MAX_RHAT,
            f"the smallest ESS is {self.ess:.0f}, under {MIN_ESS}": not self.ess >= MIN_ESS,
            f"{self.diverging:.1%} of draws diverged": self.diverging >= MAX_DIVERGING,
        }
        return [fault for fault, found in checks.items() if found]


def diagnose(trace: xr.DataTree) -> Diagnostics:
    """Check the scalars, and the points of the curve that mix worst by a quick measure."""
    posterior = trace["posterior"].to_dataset()
    curve = posterior["curve"].to_numpy()
    standard = (curve - curve.mean(axis=(0, 1))) / curve.std(axis=(0, 1))
    worst = set()
    for values in (standard, np.abs(standard)):
        batches = np.array([part.mean(axis=1) for part in np.array_split(values, 4, axis=1)])
        worst |= set(np.argsort(batches.var(axis=(0, 1)))[-12:])
    scalars = [values.to_numpy() for values in posterior.values() if values.ndim == 2]
    watched = np.array([*scalars, *(curve[..., point] for point in worst)])
    if posterior.sizes.get("basis", 0) <= 32 and "level" not in posterior:
        watched = np.concatenate([watched, np.moveaxis(posterior["u"].to_numpy(), -1, 0)])
    rhat = np.max(array_stats.rhat(watched)) if len(curve) > 1 else np.nan
    diverging = trace["sample_stats"]["diverging"].mean()
    return Diagnostics(float(rhat), float(np.min(array_stats.ess(watched))), float(diverging))
