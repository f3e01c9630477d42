"""`Fit`, the one kind of result that every method returns."""

from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pm_multihyp.fitting.options import DEFAULT_DRAWS, Options
from pm_multihyp.model.graph import Structure, build_model, model_data
from pm_multihyp.model.stand_in import stand_ins
from pm_multihyp.results import answers, storage
from pm_multihyp.results.record import Record
from pm_multihyp.results.summary import Summary, summarise
from pm_multihyp.results.surface import SplineSurface
from pm_multihyp.results.trace import build_trace

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Fit:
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

    def __init__(self, record: Record, options: Options, trace: xr.DataTree | None = None) -> None:
        self.record, self.options, self._trace = record, options, trace

    @property
    def method(self) -> str:
        """How the hyperparameters were treated: "nuts", "laplace" or "evidence"."""
        return self.record.method

    @property
    def family(self) -> str:
        """The distribution of y given the curve."""
        return self.record.posterior.design.family

    @property
    def order(self) -> int:
        """The order of the penalised derivative."""
        return self.record.posterior.design.order

    @property
    def noise_model(self) -> str:
        """Whether the noise is "known", "constant" or "varying"; for counts, "none"."""
        return self.record.posterior.design.noise

    @property
    def converged(self) -> bool:
        """Whether the optimiser or sampler passed its checks. `summary` says why not."""
        return not self.record.faults

    @property
    def diagnostics(self) -> dict[str, float]:
        """``rhat``, ``ess`` and ``diverging`` for NUTS; ``pareto_k`` for Laplace."""
        return dict(self.record.checks)

    @property
    def log_evidence(self) -> float:
        """The log density of the data, in their own units.

        For ML-II it is taken at the plugged-in hyperparameters, as in the paper. For the other
        methods they are integrated out by Laplace's approximation, which adds their Occam factors.
        """
        return self.record.log_evidence

    @property
    def effective_parameters(self) -> float:
        """γ, the number of well-determined parameters of the curve: the hat matrix's trace."""
        return self.record.posterior.effective_parameters

    @property
    def idata(self) -> xr.DataTree:
        """The draws, for ArviZ. R-hat, ESS and LOO have a meaning only for NUTS."""
        if self._trace is None:
            record, draws = self.record, self.options.draws or DEFAULT_DRAWS
            self._trace = build_trace(
                record.observations, record.posterior, record.stats, draws, record.seed
            )
        return self._trace

    @cached_property
    def model(self) -> pm.Model:
        """The PyMC model behind the fit, with the observations sorted by x."""
        posterior = self.record.posterior
        data = model_data(posterior.design) | stand_ins(posterior.design, [posterior.typical])
        return build_model(Structure.of(posterior.design), data)

    @property
    def y_label(self) -> str:
        """The name of the curve in tables and plots."""
        return self.record.curve_label

    @property
    def surface(self) -> SplineSurface:
        """The posterior in the form that decisions use."""
        return SplineSurface(self.record)

    def predict(
        self,
        x: Any = None,
        *,
        derivative: int = 0,
        prob: float = 0.95,
        pred_noise: bool = False,
        simultaneous: bool = False,
        scale: Literal["data", "link"] = "data",
        exposure: Any = None,
        trials: Any = None,
    ) -> pd.DataFrame:
        """Return x, mean, sd, lower and upper for the curve, between or beyond the data.

        Parameters
        ----------
        derivative
            Which derivative, below the fit's order. For times, ``attrs["unit"]`` of the table
            says whether it is per day or per second.
        prob
            The probability between lower and upper, which are quantiles of the posterior.
        pred_noise
            Predict a new observation, noise included.
        simultaneous
            Widen the band to hold the whole curve, over the data's range, with that probability.
        scale
            For counts, "data" gives the rate per unit of exposure or the probability of success,
            and "link" its log or logit.
        exposure, trials
            Those of the new observations, with ``pred_noise``. They default to the data's.
        """
        sizes = {"exposure": exposure, "trials": trials}
        return answers.predict(
            self.record, x, derivative, prob, pred_noise, simultaneous, scale, sizes
        )

    def draw(
        self,
        x: Any = None,
        *,
        draws: int = 1000,
        derivative: int = 0,
        pred_noise: bool = False,
        scale: Literal["data", "link"] = "data",
        exposure: Any = None,
        trials: Any = None,
        random_seed: Any = None,
    ) -> np.ndarray:
        """Return joint draws of the curve, with one row a draw and one column an x.

        The options are those of `predict`.
        """
        sizes = {"exposure": exposure, "trials": trials}
        return answers.draw(
            self.record, x, draws, derivative, pred_noise, random_seed, scale, sizes
        )

    def stiffness(self, x: Any = None, *, prob: float = 0.95) -> pd.DataFrame:
        """Return the band of log α(x), in the data's units."""
        return answers.local(self.record, "log_alpha", x, prob)

    def noise(self, x: Any = None, *, prob: float = 0.95) -> pd.DataFrame:
        """Return the band of the noise's standard deviation σ(x)."""
        return answers.local(self.record, "sigma", x, prob)

    def integral(self, between: Any = None, *, prob: float = 0.95) -> pd.Series:
        """Return mean, sd, lower and upper of the area ``between`` two x, or under all."""
        return answers.integral(self.record, between, prob)

    def peak(
        self, between: Any = None, *, prob: float = 0.95, lowest: bool = False
    ) -> pd.DataFrame:
        """Return median, lower and upper of the x and height of the highest (or lowest) point."""
        return answers.peak(self.record, between, prob, lowest)

    def crossing(
        self,
        level: float,
        between: Any = None,
        *,
        direction: Literal["either", "up", "down"] = "either",
        prob: float = 0.95,
    ) -> pd.DataFrame:
        """Return median, lower and upper of the first x at which the curve passes a level.

        They are conditional on its doing so, the chance of which is in the probability column.
        """
        return answers.crossing(self.record, level, between, direction, prob)

    def summary(self) -> Summary:
        """Return what was chosen and found, with notes on anything that needs attention."""
        return summarise(self.record, self.options.order == "auto", self.options.noise == "auto")

    def plot(self, *, prob: float = 0.95, ax: "Axes | None" = None) -> "Figure":
        """Plot the data and band, log α(x), any varying noise, and the basis.

        Given ``ax``, draw only the data and band, there.
        """
        from pm_multihyp.results.fit_plot import plot_fit  # Matplotlib takes a second to import.

        return plot_fit(self.record, prob, ax)

    def save(self, path: str | PathLike[str]) -> None:
        """Write one netCDF file, which `load` and ArviZ both open."""
        storage.save(path, self.record, self.idata, vars(self.options))

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the model, which is rebuilt on demand, and code, which may not pickle."""
        options = replace(self.options, prior=storage.without_code(self.options.prior))
        return {"record": self.record, "options": options, "_trace": self._trace}

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def load(path: str | PathLike[str]) -> Fit:
    """Open a fit that `Fit.save` wrote. Nothing in the file is executed.

    Examples
    --------
    >>> import tempfile
    >>> spike = mh.datasets.load("spike")
    >>> fit = mh.fit(spike.x, spike.y, method="evidence", progressbar=False)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fit.save(f"{folder}/fit.nc")
    ...     mh.load(f"{folder}/fit.nc").predict().equals(fit.predict())
    True
    """
    record, trace, options = storage.load(path)
    return Fit(record, Options(**options), trace)
