"""A covariance that varies along x, as V(U(x)) with a smooth U."""

from dataclasses import dataclass, field
from itertools import combinations, combinations_with_replacement
from typing import Any, Literal

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from matplotlib.figure import Figure
from scipy import special

from pm_multihyp.arrays import Floats, Point
from pm_multihyp.basis import BSplines
from pm_multihyp.checks import check_between, check_choice, check_count
from pm_multihyp.covariance.representation import MAX_SIZE, from_symmetric, symmetric_basis
from pm_multihyp.covariance.sphere import SpherePrecision
from pm_multihyp.fitting import small
from pm_multihyp.inference.density import Density
from pm_multihyp.inference.evidence import maximize_evidence
from pm_multihyp.inference.laplace import Normal
from pm_multihyp.model.columns import as_floats
from pm_multihyp.model.intake import Observations, line_up, read, read_query
from pm_multihyp.model.tables import read_columns
from pm_multihyp.results import drawing
from pm_multihyp.results.mixture import band_of_draws
from pm_multihyp.results.record import METHOD_NAMES

MAX_POINTS = 100_000
_LINE_SD = 5.0
_DRAWS = 500


@dataclass(frozen=True)
class CovarianceFit:
    """The result of `pm_multihyp.covariance.fit`.

    Attributes
    ----------
    names
        Those of y's columns.
    idata, model
        The draws, for ArviZ, and the PyMC model, in which y is standardised. Under ML-II the scale
        is fixed and the coefficients are drawn from Laplace's approximation.
    """

    method: str
    names: list[str]
    converged: bool
    idata: xr.DataTree = field(repr=False)
    model: pm.Model = field(repr=False)
    _observations: Observations = field(repr=False)
    _sds: Floats = field(repr=False)

    def predict(
        self, x: Any = None, *, correlation: bool = False, prob: float = 0.95
    ) -> pd.DataFrame:
        """Return x, row, column, mean, sd, lower and upper for each entry of the upper triangle.

        ``x`` defaults to the data's. Beyond them, the covariance holds its end value.
        """
        check_between("prob", prob, 0, 1)
        data, k = self._observations, len(self.names)
        given, numbers = (data.given_x, data.x) if x is None else read_query(x, data.axis)
        draws = self.idata["posterior"].to_dataset().stack(sample=["chain", "draw"])
        draws = draws.isel(sample=slice(None, None, -(-draws.sizes["sample"] // _DRAWS)))
        point = {str(name): v.transpose("sample", ...).to_numpy() for name, v in draws.items()}
        point["log_scale"] = point["log_scale"][:, None, None]
        pairs = list((combinations if correlation else combinations_with_replacement)(range(k), 2))
        (rows, columns), bands = np.transpose(pairs), []
        for piece in np.array_split(numbers / data.x.max(), 1 + len(numbers) * k // 200):
            matrices = from_symmetric(_symmetric(point, piece, k, np))
            sds = np.sqrt(np.diagonal(matrices, axis1=-2, axis2=-1))
            factor = 1 / sds if correlation else self._sds
            entries = matrices[..., rows, columns] * factor[..., rows] * factor[..., columns]
            bands.append(pd.DataFrame(band_of_draws(entries.reshape(len(entries), -1), prob)))
        labels = {"row": np.take(self.names, rows), "column": np.take(self.names, columns)}
        places = given.to_frame("x").merge(pd.DataFrame(labels), how="cross")
        return places.join(pd.concat(bands, ignore_index=True))

    def plot(self, *, prob: float = 0.95) -> Figure:
        """Plot the correlation of each pair of columns along x."""
        data = self._observations
        places = np.linspace(0, data.x.max(), 100)
        table = self.predict(data.axis.from_numbers(places), correlation=True, prob=prob)
        pairs = table.groupby(["row", "column"], sort=False)
        figure, axes = drawing.panels([3 if len(pairs) == 1 else 1.4] * len(pairs))
        x, label = (
            drawing.plottable(data.axis, places),
            f"{METHOD_NAMES[self.method]}, {100 * prob:g}% band",
        )
        for ax, ((row, column), band) in zip(axes, pairs, strict=True):
            drawing.draw_band(ax, x, band, drawing.COLOURS[self.method], label)
            ax.set(ylabel=drawing.plain(f"correlation of\n{row} and {column}"), ylim=(-1, 1))
        axes[0].legend(frameon=False)
        drawing.label_x(axes[-1], data.axis)
        return figure


def fit(
    x: Any,
    y: Any,
    *,
    data: Any = None,
    method: Literal["nuts", "evidence"] = "nuts",
    basis_size: int = 10,
    draws: int | None = None,
    chains: int = 4,
    random_seed: Any = None,
    progressbar: bool = True,
) -> CovarianceFit:
    """Fit normal vectors whose covariance varies smoothly along x.

    Each entry of U(x) is a straight line plus a cubic spline, whose size is learned. The vectors'
    mean is taken as constant, so subtract any trend first.

    Parameters
    ----------
    x, data
        As for `pm_multihyp.fit`.
    y
        From 2 to 10 columns: a DataFrame, an array with one row a point, or names of columns of
        ``data``. A row with a missing value is left out.
    method
        "nuts" integrates the splines' size out; "evidence" plugs in its most probable value.
    basis_size
        The number of B-splines for each entry.
    draws, chains, random_seed, progressbar
        As for `pm_multihyp.fit`.

    Examples
    --------
    >>> x, z = np.linspace(-1, 1, 200), np.random.default_rng(0).normal(size=(2, 200))
    >>> y = {"a": z[0], "b": x * z[0] + 0.5 * z[1]}
    >>> fitted = mh.covariance.fit(x, y, method="evidence", progressbar=False)
    >>> np.sign(fitted.predict([-0.8, 0.8], correlation=True)["mean"]).tolist()
    [-1.0, 1.0]
    """
    check_choice("method", method, ("nuts", "evidence"))
    check_count("basis_size", basis_size, 4, 64)
    small.check_sampling(draws, chains)
    observations, names, values = _read(x, y, data)
    rows, k = observations.rows, len(names)
    standard, (first, second) = (values - values.mean(0)) / values.std(0), np.triu_indices(k)
    entries = [f"{names[i]}, {names[j]}" for i, j in zip(first, second, strict=True)]
    coords = {"entry": entries, "term": ["level", "slope"], "wiggle": range(basis_size - 2)}
    with pm.Model(coords=coords, model=None) as model:
        point = {
            "log_scale": pm.Normal("log_scale", 0, 1.5),
            "line": pm.Normal("line", 0, _LINE_SD, dims=("term", "entry")),
            "wiggles": pm.Normal(
                "wiggles", shape=(basis_size - 2, len(entries)), dims=("wiggle", "entry")
            ),
        }
        symmetric = _symmetric(point, observations.x[rows] / observations.x.max(), k, pt)
        precision, _, log_determinant, _, _ = SpherePrecision()(symmetric)
        misfit = (precision * (standard[:, :, None] * standard[:, None, :])).sum()
        pm.Potential("y", (log_determinant.sum() - misfit - standard.size * np.log(2 * np.pi)) / 2)
    best = maximize_evidence(
        model,
        integrate=["line", "wiggles"],
        starts=1,
        start={"log_scale": 0.0},
        progressbar=progressbar,
    )
    density, faults = Density.of(model, best.point), list[str]()
    normal = Normal.at_mode(density, density.entries_of(["line", "wiggles"]))
    if method == "nuts":
        samples, stats, faults = small.sample_about(
            density, normal, draws, chains, random_seed, progressbar
        )
    else:
        whites = np.random.default_rng(random_seed).standard_normal(
            (draws or _DRAWS, len(normal.mean))
        )
        flats = [normal.colour(white * ~density.entries_of(["log_scale"])) for white in whites]
        samples, stats = density.describe(np.array([flats]))[0], xr.Dataset()
    small.warn_of(faults)
    trace, converged = small.as_trace(model, samples, stats), best.converged and not faults
    return CovarianceFit(method, names, converged, trace, model, observations, values.std(0))


def _symmetric(point: Point, position: Floats, k: int, library: Any) -> Any:
    """Return U at positions from 0 to 1, in NumPy or PyTensor. Zero coefficients give V = I."""
    position, count = (
        np.clip(position, 0, 1),
        getattr(point["wiggles"], "type", point["wiggles"]).shape[-2],
    )
    # The wiggles are the B-spline curves whose second differences are independent.
    curves = np.linalg.pinv(np.diff(np.eye(count + 2), 2, axis=0)) * (10 / (count + 2)) ** 1.5
    wiggles, line = BSplines(count + 2).at(position) @ curves, np.vander(2 * position - 1, 2, True)
    entries = line @ point["line"] + library.exp(point["log_scale"]) * (wiggles @ point["wiggles"])
    unit = special.gammaln(k / 2 + 1) - k / 2 * np.log(np.pi)
    return library.tensordot(entries, symmetric_basis(k), 1) + unit * np.eye(k)


def _read(x: Any, y: Any, data: Any) -> tuple[Observations, list[str], Floats]:
    """Return x, with a gap wherever a vector is incomplete; y's names; and the whole vectors."""
    given = read_columns("y", y, data)
    if not 2 <= len(given) <= MAX_SIZE:
        raise ValueError(f"y has {len(given)} columns. Give 2 to {MAX_SIZE}, with one row a point.")
    places, *columns = line_up(
        {"x": x} | {f"y[{name!r}]": given[name] for name in given}, data
    ).values()
    if len(places) > MAX_POINTS:
        raise ValueError(f"x has {len(places):,} points, over {MAX_POINTS:,}. Fit them in pieces.")
    values = np.array([as_floats(column) for column in columns]).T
    observations = read(places, 0 * values.sum(axis=1), None, None)
    values = values[places.notna().to_numpy()][observations.rows]
    centred = values - values.mean(0)
    if not np.ptp(values, axis=0).all() or np.linalg.matrix_rank(
        centred / centred.std(0), 1e-6
    ) < len(given):
        raise ValueError("y has a column that is constant or that the others determine. Drop it.")
    return observations, list(given), values
