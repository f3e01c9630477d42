"""`CovarianceFit`, the result of `covariance.fit`."""

from dataclasses import dataclass, field
from itertools import combinations, combinations_with_replacement
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from matplotlib.figure import Figure

from pm_multihyp.arrays import Floats
from pm_multihyp.checks import check_between
from pm_multihyp.covariance.model import covariance_at
from pm_multihyp.model.intake import Observations, read_query
from pm_multihyp.results import drawing
from pm_multihyp.results.mixture import band_of_draws
from pm_multihyp.results.record import METHOD_NAMES

DRAWS = 500


@dataclass(frozen=True)
class CovarianceFit:
    """The result of `pm_multihyp.covariance.fit`.

    Attributes
    ----------
    names
        Those of y's columns.
    idata, model
        The draws, for ArviZ, and the PyMC model, in which y is detrended and standardised. Under
        ML-II the scales are fixed and the rest is drawn from Laplace's approximation.
    trend
        The adaptive spline's estimate of y's mean, with a row for each point that has an x. It is
        NaN where the vector is incomplete.

    Examples
    --------
    >>> y = np.random.default_rng(0).normal(size=(60, 2)) * [1, 10]
    >>> fitted = mh.covariance.fit(np.arange(60), y, method="evidence", basis_size=4)
    >>> len(fitted.predict(30))  # two variances and a covariance
    3
    """

    method: str
    names: list[str]
    converged: bool
    idata: xr.DataTree = field(repr=False)
    model: pm.Model = field(repr=False)
    trend: Floats = field(repr=False)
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
        draws = draws.isel(sample=slice(None, None, -(-draws.sizes["sample"] // DRAWS)))
        point = {str(name): v.transpose("sample", ...).to_numpy() for name, v in draws.items()}
        pairs = list((combinations if correlation else combinations_with_replacement)(range(k), 2))
        (rows, columns), bands = np.transpose(pairs), []
        for piece in np.array_split(numbers / data.x.max(), 1 + len(numbers) * k // 200):
            matrices = covariance_at(point, piece, k)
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
        x = drawing.plottable(data.axis, places)
        label = f"{METHOD_NAMES[self.method]}, {100 * prob:g}% band"
        for ax, ((row, column), band) in zip(axes, pairs, strict=True):
            drawing.draw_band(ax, x, band, drawing.COLOURS[self.method], label)
            ax.set(ylabel=drawing.plain(f"correlation of\n{row} and {column}"), ylim=(-1, 1))
        axes[0].legend(frameon=False)
        drawing.label_x(axes[-1], data.axis)
        return figure
