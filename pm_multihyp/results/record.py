"""The plain record of a fit, from which summaries, plots and files are made."""

from dataclasses import dataclass

import xarray as xr

from pm_multihyp.likelihoods.families import FAMILIES
from pm_multihyp.model.intake import Observations
from pm_multihyp.results.posterior import Posterior

METHOD_NAMES = {"evidence": "ML-II", "laplace": "Laplace", "nuts": "NUTS"}


@dataclass(frozen=True)
class Record:
    """What was fitted, and what came of it.

    Attributes
    ----------
    stats
        The method's statistics for each draw.
    checks
        Its diagnostics, by name.
    faults
        The reasons, if any, why it has not converged.
    seed
        Seeds the draws that are made on demand.
    """

    method: str
    observations: Observations
    posterior: Posterior
    stats: xr.Dataset
    log_evidence: float
    checks: dict[str, float]
    faults: list[str]
    seconds: float
    seed: int

    @property
    def curve_label(self) -> str:
        """What the curve is, on the data's scale."""
        per = {"exposure": " per unit exposure", "trials": " per trial"}
        size_name = FAMILIES[self.posterior.design.family].size_name
        return self.observations.y_label + (
            "" if self.observations.size is None else per[size_name]
        )

    @property
    def verdict(self) -> str:
        """Whether the fit has converged, in a sentence or two."""
        if not self.faults:
            return "The fit has converged."
        cure = "more draws or a higher target_accept" if self.method == "nuts" else "method='nuts'"
        return f"The fit has NOT converged: {'; '.join(self.faults)}. Try {cure}."
