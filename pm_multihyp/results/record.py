"""The plain record of a fitted curve, from which answers, summaries, plots and files are made."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.data.intake import Observations
from pm_multihyp.inference.estimate import Estimate
from pm_multihyp.likelihoods.families import FAMILIES
from pm_multihyp.model.options import Options
from pm_multihyp.model.spec import Spec
from pm_multihyp.results.monotone import Monotone
from pm_multihyp.results.pointwise import places_in
from pm_multihyp.results.posterior import Posterior, posterior_of
from pm_multihyp.results.questions import View


class Doubt(NamedTuple):
    """A part of the model, "correlated" or "jumps", that the data leave open; and its chance."""

    part: str
    chance: float


@dataclass(frozen=True)
class Record:
    """What was asked, the model that was chosen, and what came of it.

    ``seed`` seeds the draws that are made on demand. ``outlier_labels`` holds the user's label for
    the row of each possible outlier.
    """

    observations: Observations
    options: Options
    spec: Spec
    estimate: Estimate
    seed: int
    doubt: Doubt | None
    outlier_labels: pd.Index

    @cached_property
    def posterior(self) -> Posterior:
        """The curve's."""
        return posterior_of(self.spec, self.estimate)

    @cached_property
    def curve(self) -> Posterior:
        """The same, or its projection if the curve is to be monotone. Answers come from this."""
        free, direction = self.posterior, self.options.prior.monotone
        if direction is None:
            return free
        return Monotone(free.spec, free.samples, free, direction == "increasing")

    @cached_property
    def view(self) -> View:
        """That curve in the user's terms."""
        data, spline = self.observations, self.spec.spline
        low, high = spline.nodes[[0, -1]]
        if spline.closed:
            # Angles from 3° to 358° are shown from 0°, but those from -177° to 178° from -177°.
            period, past = high - low, data.axis.origin % (high - low)
            straddles = period - past < data.x.max() <= period
            low = 0.0 if data.axis.unit or straddles else -past
            high = low + period
        return View(self.curve, data.axis, self.curve_label, (low, high), spline.closed)

    def shown_y(self, rows: Integers) -> Floats:
        """Return these rows' y on the curve's scale, less any terms."""
        data, spec = self.observations, self.spec
        y = data.y[rows] / (1 if data.size is None else data.size[rows])
        if not spec.terms:
            return y
        chain = spec.chain(self.posterior.typical)
        beside = (chain.value - chain.without_columns().value)[places_in(spec.readings.rows, rows)]
        return np.asarray(spec.link.inverse(spec.link.apply(y) - beside))

    @property
    def data_label(self) -> str:
        """What that is."""
        return "data" + ", less the terms" * bool(self.spec.terms)

    @property
    def curve_label(self) -> str:
        """What the curve is, on the data's scale."""
        per = {"exposure": " per unit exposure", "trials": " per trial"}
        size_name = FAMILIES[self.spec.readings.family].size_name
        return self.observations.y_label + (
            "" if self.observations.size is None else per[size_name]
        )
