"""`Fit`, the fitted curve that every method returns."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pm_multihyp.distributions.marginal import tagged
from pm_multihyp.distributions.sites import Sites
from pm_multihyp.distributions.wander import set_hint
from pm_multihyp.files.schema import CURVE
from pm_multihyp.fitting.densities import density_of
from pm_multihyp.fitting.result import Result
from pm_multihyp.results import answers
from pm_multihyp.results.answers import Asked
from pm_multihyp.results.description import describe
from pm_multihyp.results.effects import FittedTerms
from pm_multihyp.results.events import list_jumps, list_outliers
from pm_multihyp.results.questions import Questions, View
from pm_multihyp.results.record import Record
from pm_multihyp.results.summary import Summary
from pm_multihyp.results.surface import SplineSurface
from pm_multihyp.results.trace import build_trace

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Fit(Result[Record], Questions):
    """A fitted curve. `fit` and `load` make these.

    Wherever a method takes ``x``, it defaults to the data's x, gaps included, in the order given.
    Tables have one row for each x, in the order asked, and x in the type it was asked in.

    Examples
    --------
    >>> spike = mh.datasets.load("spike")
    >>> fit = mh.fit(spike.x, spike.y, method="evidence", progressbar=False)
    >>> print(fit.peak()["x"]["median"].round(2))
    0.3
    """

    _kind, _schema = "curve", CURVE

    @property
    def family(self) -> str:
        """The distribution of y given the curve."""
        return self._record.spec.readings.family

    @property
    def order(self) -> int:
        """The order of the penalised derivative."""
        return self._record.spec.spline.order

    @property
    def noise_model(self) -> str:
        """Whether the noise is "known", "constant" or "varying"; for counts, "none"."""
        return self._record.spec.noise.name

    @property
    def effective_parameters(self) -> float:
        """γ, the number of well-determined parameters of the curve: the hat matrix's trace."""
        return self._record.posterior.effective_parameters

    @cached_property
    def jumps(self) -> pd.DataFrame:
        """The curve's jumps: x with its 95% lower and upper, size and its sd, and probability.

        Sizes are on the link scale, and are negative for a fall.
        """
        return list_jumps(self._record)

    @cached_property
    def outliers(self) -> pd.DataFrame:
        """The outliers, by the user's row labels: x, y, size and its sd, and probability."""
        return list_outliers(self._record)

    @cached_property
    def terms(self) -> FittedTerms:
        """Each term by name, with its ``predict``, ``draw``, ``effects`` and ``plot``."""
        return FittedTerms.of(self._record)

    @property
    def y_label(self) -> str:
        """The name of the curve in tables and plots."""
        return self._record.curve_label

    def predict(
        self,
        x: Any = None,
        *,
        data: Any = None,
        derivative: int = 0,
        prob: float = 0.95,
        pred_noise: bool = False,
        given_neighbours: bool = False,
        simultaneous: bool = False,
        scale: Literal["data", "link"] = "data",
        exposure: Any = None,
        trials: Any = None,
    ) -> pd.DataFrame:
        """Return x, mean, sd, lower and upper for the curve, between or beyond the data.

        Parameters
        ----------
        data
            A table of new rows, for the curve and all the terms together. It holds the terms'
            columns and, unless ``x`` is given, x under the name that it had in the fit. A subject
            that the fit has not seen is a new one from the population.
        derivative
            Which derivative, below the fit's order. For times, ``attrs["unit"]`` of the table
            says whether it is per day or per second.
        prob
            The probability between lower and upper, which are quantiles of the posterior.
        pred_noise
            Predict a new observation, with any terms and fresh noise.
        given_neighbours
            With ``pred_noise``, let it share the correlated noise of the data around it. This is
            the best way to fill a gap.
        simultaneous
            Widen the band to hold the whole curve, over the data's range, with that probability.
        scale
            For counts, "data" gives the rate per unit of exposure or the probability of success,
            and "link" its log or logit.
        exposure, trials
            Those of the new observations, with ``pred_noise``. They default to the data's.
        """
        asked = Asked(x, data, derivative, pred_noise, given_neighbours, scale, exposure, trials)
        return answers.predict(self._record, asked, prob, simultaneous)

    def draw(
        self,
        x: Any = None,
        *,
        data: Any = None,
        draws: int = 1000,
        derivative: int = 0,
        pred_noise: bool = False,
        given_neighbours: bool = False,
        scale: Literal["data", "link"] = "data",
        exposure: Any = None,
        trials: Any = None,
        random_seed: Any = None,
    ) -> np.ndarray:
        """Return joint draws of the curve, with one row a draw and one column an x.

        The options are those of `predict`.
        """
        asked = Asked(x, data, derivative, pred_noise, given_neighbours, scale, exposure, trials)
        return answers.draw(self._record, asked, draws, random_seed)

    def stiffness(self, x: Any = None, *, prob: float = 0.95) -> pd.DataFrame:
        """Return the band of log α(x), in the data's units."""
        return answers.local(self._record, "log_alpha", x, prob)

    def noise(self, x: Any = None, *, prob: float = 0.95) -> pd.DataFrame:
        """Return the band of the noise's total standard deviation σ(x)."""
        return answers.local(self._record, "sigma", x, prob)

    def plot(self, *, prob: float = 0.95, ax: Axes | None = None) -> Figure:
        """Plot the data, band, jumps and outliers; log α(x); any varying noise; basis; and terms.

        Given ``ax``, draw only the first of these, there.
        """
        from pm_multihyp.results.fit_plot import plot_fit  # Matplotlib takes a second to import.

        return plot_fit(self._record, prob, ax)

    @property
    def _view(self) -> View:
        return self._record.view

    @property
    def _surface(self) -> SplineSurface:
        return SplineSurface(self._record)

    def _describe(self) -> Summary:
        return describe(self._record)

    def _build_trace(self) -> xr.DataTree:
        return build_trace(self._record)

    def _build_model(self) -> pm.Model:
        """Label the nodes by their x, and the points, which are sorted by x, by their rows."""
        spec, typical = self._record.spec, self._record.posterior.typical
        spec = replace(spec, jumps=spec.jumps.probable, outliers=spec.outliers.probable)
        coords = {"node": self._record.observations.axis.from_numbers(spec.spline.nodes).array}
        model = spec.for_sampling(typical).model(
            coords | ({} if spec.readings.is_pooled else {"point": spec.readings.rows})
        )
        for name, hint in density_of(spec, typical).adapted_to_point(typical, 1.0).hints.items():
            set_hint(model, model[name], hint)
        if spec.readings.is_exact and not (
            spec.readings.is_pooled or spec.terms or spec.spline.closed
        ):
            # With this, fit_model can take the model too.
            x = self._record.observations.given_x.iloc[spec.readings.rows]
            sites = Sites(x.reset_index(drop=True), spec.spline.nodes - spec.spline.nodes[0])
            tagged(model["y"], sites if spec.spline.continuous else None, spec.spline.boundary)
        return model
