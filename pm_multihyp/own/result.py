"""`ModelFit`: the fitted curve of a user's model."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pm_multihyp.arrays import Floats, Point
from pm_multihyp.checks import check_choice
from pm_multihyp.data.intake import read_query
from pm_multihyp.fitting.curve import Fit
from pm_multihyp.model.terms import Design
from pm_multihyp.own.record import SCHEMA, ModelRecord
from pm_multihyp.own.spec import adding, variables_in, with_gaps
from pm_multihyp.results import answers
from pm_multihyp.results.answers import Asked
from pm_multihyp.results.description import count_points
from pm_multihyp.results.mixture import Mixture
from pm_multihyp.results.predictive import Places
from pm_multihyp.results.residuals import check_residuals
from pm_multihyp.results.summary import Summary, table_of_scalars
from pm_multihyp.results.surface import Belief, Outcome, SplineSurface

Mean = Floats | float | Callable[[Point], Any] | Literal["average"] | None
# A variable with more entries than this is left out of the summary.
_MOST_LISTED = 12


class _Surface(SplineSurface):
    """A surface that has no measurements if its likelihood is unknown."""

    record: ModelRecord

    def belief(self, curve: Mixture, points: Floats, outcome: Outcome) -> Belief:
        if outcome is not Outcome.CURVE:
            self.record.need_noise("new data")
        return super().belief(curve, points, outcome)


class ModelFit(Fit):
    """The `Fit` that `fit_model` returns. Its summary and ``idata`` have the model's variables.

    Its curve is a `MarginalSpline`'s plus that variable's ``mean``, or an `AdaptiveCurve`'s values.
    If the mean has one value a point, then slopes, peaks, crossings, integrals, plots and decisions
    are for the curve plus the mean's average over the data.

    Examples
    --------
    >>> spike, z = mh.datasets.load("spike"), np.arange(100) % 2
    >>> with pm.Model():
    ...     mean, log_alpha = pm.Normal("beta", 0, 5000) * z, pm.Normal("u", -10, 5)
    ...     y = mh.MarginalSpline("y", log_alpha, spike.sigma, mean=mean, observed=spike.y)
    ...     fit = mh.fit_model(method="evidence", progressbar=False)
    >>> len(fit.predict([30, 31], mean=lambda draw: draw["beta"] * np.array([0, 1])))
    2
    """

    _kind, _schema = "model", SCHEMA
    _record: ModelRecord

    def __init__(
        self, record: ModelRecord, trace: xr.DataTree, model: pm.Model | None = None
    ) -> None:
        super().__init__(record, trace)
        self._model = model

    @property
    def family(self) -> str:
        """It is "gaussian" for a `MarginalSpline`, and "own" for an `AdaptiveCurve`."""
        return "gaussian" if self._record.has_noise else "own"

    @property
    def order(self) -> Any:
        """The order of the penalised derivative; or the mean of one that is not whole."""
        return self._record.real_order or super().order

    @property
    def effective_parameters(self) -> float:
        """γ, as for any fit."""
        return self._record.real_parameters or super().effective_parameters

    def predict(
        self,
        x: Any = None,
        *,
        mean: Mean = None,
        sigma: Any = None,
        prob: float = 0.95,
        simultaneous: bool = False,
        **options: Any,
    ) -> pd.DataFrame:
        """Return x, mean, sd, lower and upper, with the options of `Fit.predict`.

        Parameters
        ----------
        mean
            Needed at new x if the model's has one value a point. Give numbers, or a function from a
            dict of one draw's free variables to numbers, or "average" for that over the data.
        sigma
            Needed for ``pred_noise`` at new x, if the model's has one value a point.
        """
        asked = self._asked(x, mean, sigma, options)
        has_mean = self._record.varies("mean") and not asked.derivative
        if simultaneous and not isinstance(mean, str) and (has_mean or mean is not None):
            raise ValueError("simultaneous=True is for the curve alone. Pass mean='average'.")
        return answers.predict(self._record, asked, prob, simultaneous)

    def draw(
        self,
        x: Any = None,
        *,
        mean: Mean = None,
        sigma: Any = None,
        draws: int = 1000,
        random_seed: Any = None,
        **options: Any,
    ) -> np.ndarray:
        """Return joint draws, with one row a draw. The options are those of `predict`."""
        return answers.draw(self._record, self._asked(x, mean, sigma, options), draws, random_seed)

    def noise(self, x: Any = None, *, prob: float = 0.95) -> pd.DataFrame:
        """Return the band of the noise's total sd. If that varies, it is known only at the data."""
        self._record.need_noise("σ")
        data = self._record.observations
        is_new = x is not None and not np.isin(read_query(x, data.axis)[1], data.x).all()
        if is_new and self._record.varies("log_sigma"):
            raise ValueError("The model's sigma has one value a point. Ask at the data's x.")
        return super().noise(x, prob=prob)

    @property
    def _surface(self) -> SplineSurface:
        return _Surface(self._record)

    def _asked(self, x: Any, mean: Mean, sigma: Any, options: dict[str, Any]) -> Asked:
        asked = Asked(x, **options)
        if asked.data is not None:
            raise ValueError("data= is for terms. Pass x, and the model's mean there as mean=.")
        if asked.pred_noise:
            self._record.need_noise("new data")
        elif sigma is not None:
            raise ValueError("sigma applies to new data. Drop it, or pass pred_noise=True.")
        if mean is not None and (asked.derivative or not self._record.has_noise):
            raise ValueError("mean applies only to a MarginalSpline's values. Drop it.")
        return asked._replace(complete=partial(self._completed, asked, mean, sigma))

    def _completed(self, asked: Asked, mean: Mean, sigma: Any, places: Places) -> Places:
        """Give the places the mean and σ that were supplied, or at the data's x, the model's."""
        record, count = self._record, len(places.x)
        if not asked.derivative:
            places = places._replace(design=self._design(places.x, mean))
        if sigma is not None:
            if not np.all((given := _one_each("sigma", sigma, count)) > 0):
                raise ValueError("sigma must be positive: it is the noise's sd.")
            return places._replace(sigma=given)
        if asked.pred_noise and record.varies("log_sigma"):
            readings, node = self._readings_at(places.x, "sigma"), record.spec.readings.node
            # A reading that has its node to itself gets each draw's own σ from there.
            is_alone = np.isin(readings, np.flatnonzero(np.bincount(node)[node] == 1))
            typical = np.exp(record.posterior.typical["log_sigma"][readings])
            places = places._replace(sigma=np.where(is_alone, np.nan, typical))
        return places

    def _design(self, x: Floats, mean: Mean = None) -> Design | None:
        """Return what these x see of the mean, beyond its average."""
        record, spec = self._record, self._record.spec
        if isinstance(mean, str):
            check_choice("mean", mean, ["average"])
            return None
        if mean is None:
            return spec.design_of(self._readings_at(x, "mean")) if record.varies("mean") else None

        def beside(point: Point) -> Floats:
            given = mean(variables_in(point)) if callable(mean) else mean
            return _one_each("mean", given, len(x)) + point["level"] - spec.centre_at(point)

        return adding(len(x), beside)

    def _readings_at(self, x: Floats, needed: str) -> Any:
        """Return the reading or gap that each x is, which must be the data's."""
        data, rows = self._record.observations, self._record.spec.readings.rows
        if not np.array_equal(x, data.x):
            raise ValueError(
                f"The model's {needed} has one value a point, so it is needed at new x. Pass "
                f"{needed}=" + (", or mean='average'." if needed == "mean" else ".")
            )
        return np.argsort(with_gaps(rows, len(x)))

    def _describe(self) -> Summary:
        record, data = self._record, self._record.observations
        facts = {"points": count_points(record), "order": f"{self.order:.3g}"}
        facts |= {"noise": self.noise_model} if record.has_noise else {}
        facts["effective parameters γ"] = f"{self.effective_parameters:.1f}"
        listed = {
            name + f"{list(index)}" * bool(index): own[:, :, *index]
            for name, own in variables_in(record.estimate.samples).items()
            if own[0, 0].size <= _MOST_LISTED
            for index in np.ndindex(own.shape[2:])
        }
        is_chain = record.has_noise and not record.real_order
        notes = check_residuals(record.posterior, cures=False) if is_chain else []
        title = f"{data.y_label} against {data.axis.label}"
        return Summary(title, facts, table_of_scalars(listed, self.method), notes)

    def _build_model(self) -> pm.Model:
        if self._model is None:
            raise ValueError(
                "A saved fit keeps the arrays of your model, not the model. Build it again."
            )
        return self._model


def _one_each(name: str, values: Any, count: int) -> Floats:
    numbers = np.asarray(values, dtype=float)
    if numbers.shape not in ((), (count,)) or not np.isfinite(numbers).all():
        raise ValueError(f"{name} must be one finite number, or one for each of the {count} x.")
    return np.full(count, numbers)
