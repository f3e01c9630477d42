"""`GPFit`, the result of `fit_gp`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from matplotlib.figure import Figure

from pm_multihyp.checks import check_between
from pm_multihyp.gp.surface import GaussianSurface
from pm_multihyp.results import drawing
from pm_multihyp.results.record import METHOD_NAMES
from pm_multihyp.results.summary import Summary
from pm_multihyp.results.surface import in_pieces


@dataclass(frozen=True, repr=False)
class GPFit:
    """A fitted Gaussian process. `best_input` and `next_inputs` take it as they do a spline.

    Attributes
    ----------
    log_evidence
        The log density of y, in its own units: at the optimum for ML-II, and with the
        hyperparameters integrated out by Laplace's method for NUTS.
    idata, model
        The draws, for ArviZ, and the PyMC model. Both have x and y standardised.
    """

    method: str
    y_label: str
    converged: bool
    log_evidence: float
    idata: xr.DataTree
    model: pm.Model
    _surface: GaussianSurface

    @property
    def surface(self) -> GaussianSurface:
        """The posterior in the form that decisions use."""
        return self._surface

    @property
    def relevance(self) -> pd.DataFrame:
        """For each input, its sd over its length scale: median, and 95% interval under NUTS.

        An input that y does not depend on has a relevance near zero. For a category, any two
        levels count as √2 sds apart, as two typical values of a number are.
        """
        draws = np.exp(self.idata["posterior"]["log_relevance"].to_numpy())
        quantiles = np.quantile(draws, [0.5, 0.025, 0.975], axis=(0, 1)).T
        table = pd.DataFrame(quantiles, self.surface.space.names, ["relevance", "lower", "upper"])
        return table if self.method == "nuts" else table[["relevance"]]

    def predict(
        self, x: Any = None, *, prob: float = 0.95, pred_noise: bool = False
    ) -> pd.DataFrame:
        """Return the inputs, mean, sd, lower and upper, with one row a point.

        ``x`` is a DataFrame or dict with the inputs' names, or an array with their columns in
        order. It defaults to the inputs of the rows that were fitted. A category takes labels.
        """
        check_between("prob", prob, 0, 1)
        surface = self.surface
        points = surface.x if x is None else surface.space.read(x)
        bands = [
            pd.DataFrame(surface.band(surface.curve(some), some, pred_noise, prob))
            for some in in_pieces(points)
        ]
        return pd.concat([surface.space.table(points), pd.concat(bands, ignore_index=True)], axis=1)

    def summary(self) -> Summary:
        """Return the relevances, with the noise and the evidence."""
        facts = {
            "points": f"{len(self.surface.y):,}",
            "noise σ": f"{self.surface.sigmas.mean():.3g}",
            "log evidence": f"{self.log_evidence:.1f}",
        }
        title = f"{self.y_label} as a Gaussian process, by {METHOD_NAMES[self.method]}"
        return Summary(
            title, facts, self.relevance, ["The fit has NOT converged."] * (not self.converged)
        )

    def plot(self) -> Figure:
        """Plot each input's relevance."""
        table = self.relevance[::-1]
        figure, [ax] = drawing.panels([0.8 + 0.3 * len(table)])
        value, colour = table["relevance"], drawing.COLOURS[self.method]
        errors = np.abs(table[["lower", "upper"]].T - value) if "lower" in table else None
        ax.barh([drawing.plain(name) for name in table.index], value, xerr=errors, color=colour)
        ax.set(xlabel="relevance: the input's sd ÷ its length scale", ylabel="input")
        return figure

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
