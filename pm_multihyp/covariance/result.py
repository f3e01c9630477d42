"""`CovarianceFit`, the result of `covariance.fit`."""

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
from pm_multihyp.covariance.record import SCHEMA, CovarianceRecord
from pm_multihyp.data.intake import read_query
from pm_multihyp.fitting.result import Result
from pm_multihyp.inference.estimate import METHOD_NAMES
from pm_multihyp.inference.traces import as_trace
from pm_multihyp.results import drawing
from pm_multihyp.results.mixture import band_of_draws
from pm_multihyp.results.summary import Summary

DRAWS = 500


class CovarianceFit(Result[CovarianceRecord]):
    """The result of `pm_multihyp.covariance.fit`.

    In its ``model`` and ``idata``, y is detrended and standardised. Under ML-II the two scales are
    fixed and the rest is drawn from Laplace's approximation. By either method, ``log_evidence`` is
    that of y given its trend, with the scales plugged in.

    Examples
    --------
    >>> y = np.random.default_rng(0).normal(size=(60, 2)) * [1, 10]
    >>> fitted = mh.covariance.fit(np.arange(60), y, method="evidence", basis_size=4)
    >>> len(fitted.predict(30))  # two variances and a covariance
    3
    """

    _kind, _schema = "covariance", SCHEMA

    @property
    def names(self) -> list[str]:
        """Those of y's columns."""
        return list(self._record.vectors.names)

    @property
    def trend(self) -> Floats:
        """The estimate of y's mean, with a row for each point that has an x; NaN if y has a gap."""
        data = self._record.vectors.observations
        means = np.full((len(data.x), len(self.names)), np.nan)
        means[data.rows] = self._record.vectors.trend.mean
        return means

    def predict(
        self, x: Any = None, *, correlation: bool = False, prob: float = 0.95
    ) -> pd.DataFrame:
        """Return x, row, column, mean, sd, lower and upper for each entry of the upper triangle.

        ``x`` defaults to the data's. Beyond them, the covariance holds its end value.
        """
        check_between("prob", prob, 0, 1)
        data, k = self._record.vectors.observations, len(self.names)
        given, numbers = (data.given_x, data.x) if x is None else read_query(x, data.axis)
        samples, own_sds = self._record.estimate.samples, self._record.vectors.sds
        every = {name: np.concatenate(values) for name, values in samples.items()}
        point = {name: values[:: -(-len(values) // DRAWS)] for name, values in every.items()}
        pairs = list((combinations if correlation else combinations_with_replacement)(range(k), 2))
        (rows, columns), bands = np.transpose(pairs), []
        for piece in np.array_split(numbers / data.x.max(), 1 + len(numbers) * k // 200):
            matrices = covariance_at(point, piece, k)
            sds = np.sqrt(np.diagonal(matrices, axis1=-2, axis2=-1))
            factor = 1 / sds if correlation else own_sds
            entries = matrices[..., rows, columns] * factor[..., rows] * factor[..., columns]
            bands.append(pd.DataFrame(band_of_draws(entries.reshape(len(entries), -1), prob)))
        labels = {"row": np.take(self.names, rows), "column": np.take(self.names, columns)}
        places = given.to_frame("x").merge(pd.DataFrame(labels), how="cross")
        return places.join(pd.concat(bands, ignore_index=True))

    def plot(self, *, prob: float = 0.95) -> Figure:
        """Plot the correlation of each pair of columns along x."""
        data = self._record.vectors.observations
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

    def _describe(self) -> Summary:
        """Tabulate each pair's correlation at the first, middle and last x."""
        data, samples = self._record.vectors.observations, self._record.estimate.samples
        table = self.predict(
            data.axis.from_numbers(np.linspace(0, data.x.max(), 3)), correlation=True
        )
        facts = {"points": f"{len(data.rows):,}"}
        if self._record.vectors.heavy_tails:
            facts["degrees of freedom ν"] = f"{2 + np.exp(np.median(samples['log_excess_nu'])):.1f}"
        title = f"The correlation of {', '.join(self.names)} against {data.axis.label}"
        return Summary(
            title, facts, table.set_index(["row", "column"]).sort_index(kind="stable"), []
        )

    def _build_model(self) -> pm.Model:
        return self._record.vectors.model()

    def _build_trace(self) -> xr.DataTree:
        return as_trace(self.model, self._record.estimate.samples, self._record.estimate.stats)
