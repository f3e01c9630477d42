"""`GPFit`, the result of `fit_gp`."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from matplotlib.figure import Figure

from pm_multihyp.checks import check_between
from pm_multihyp.fitting.result import Result
from pm_multihyp.gp.model import build_model
from pm_multihyp.gp.record import SCHEMA, GPRecord
from pm_multihyp.gp.surface import GaussianSurface
from pm_multihyp.inference.traces import as_trace
from pm_multihyp.results import drawing
from pm_multihyp.results.summary import Summary
from pm_multihyp.results.surface import pieces_of


class GPFit(Result[GPRecord]):
    """A fitted Gaussian process. `best_input` and `next_inputs` take it as they do a spline.

    Its ``model`` and ``idata`` have x and y standardised.
    """

    _kind, _schema = "gp", SCHEMA

    @property
    def y_label(self) -> str:
        """The name of y in tables and plots."""
        return self._record.y_label

    @property
    def relevance(self) -> pd.DataFrame:
        """For each input, its sd over its length scale: median, and 95% interval under NUTS.

        An input that y does not depend on has a relevance near zero. For a category, any two
        levels count as √2 sds apart, as two typical values of a number are.
        """
        draws = np.exp(self._record.estimate.samples["log_relevance"])
        quantiles = np.quantile(draws, [0.5, 0.025, 0.975], axis=(0, 1)).T
        table = pd.DataFrame(quantiles, self._surface.space.names, ["relevance", "lower", "upper"])
        return table if self.method == "nuts" else table[["relevance"]]

    def predict(
        self, x: Any = None, *, prob: float = 0.95, pred_noise: bool = False
    ) -> pd.DataFrame:
        """Return the inputs, mean, sd, lower and upper, with one row a point.

        ``x`` is a DataFrame or dict with the inputs' names, or an array with their columns in
        order. It defaults to the inputs of the rows that were fitted. A category takes labels.
        """
        check_between("prob", prob, 0, 1)
        surface = self._surface
        points = surface.x if x is None else surface.space.read(x)
        bands = [
            pd.DataFrame(surface.band(surface.curve(some), some, pred_noise, prob))
            for some in pieces_of(points)
        ]
        return pd.concat([surface.space.table(points), pd.concat(bands, ignore_index=True)], axis=1)

    def plot(self) -> Figure:
        """Plot each input's relevance."""
        table = self.relevance[::-1]
        figure, [ax] = drawing.panels([0.8 + 0.3 * len(table)])
        value, colour = table["relevance"], drawing.COLOURS[self.method]
        errors = np.abs(table[["lower", "upper"]].T - value) if "lower" in table else None
        ax.barh([drawing.plain(name) for name in table.index], value, xerr=errors, color=colour)
        ax.set(xlabel="relevance: the input's sd ÷ its length scale", ylabel="input")
        return figure

    @cached_property
    def _surface(self) -> GaussianSurface:
        return self._record.surface()

    def _describe(self) -> Summary:
        facts = {
            "points": f"{len(self._record.y):,}",
            "noise σ": f"{self._surface.sigmas.mean():.3g}",
        }
        return Summary(f"{self.y_label} as a Gaussian process", facts, self.relevance, [])

    def _build_model(self) -> pm.Model:
        return build_model(self._record.space, self._record.inputs, self._record.y)

    def _build_trace(self) -> xr.DataTree:
        return as_trace(self.model, self._record.estimate.samples, self._record.estimate.stats)
