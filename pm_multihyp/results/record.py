"""The plain record of a fitted curve, from which answers, summaries, plots and files are made."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from pm_multihyp.data.intake import Observations
from pm_multihyp.inference.estimate import Estimate
from pm_multihyp.likelihoods.families import FAMILIES
from pm_multihyp.model.options import Options
from pm_multihyp.model.spec import Spec
from pm_multihyp.results.posterior import Posterior, posterior_of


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

    @property
    def curve_label(self) -> str:
        """What the curve is, on the data's scale."""
        per = {"exposure": " per unit exposure", "trials": " per trial"}
        size_name = FAMILIES[self.spec.readings.family].size_name
        return self.observations.y_label + (
            "" if self.observations.size is None else per[size_name]
        )
