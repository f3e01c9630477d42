"""The plain record of a fit of a user's model, and what a file holds of it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.data.intake import Observations
from pm_multihyp.files import schema
from pm_multihyp.files.codecs import record
from pm_multihyp.inference.estimate import Estimate
from pm_multihyp.inference.sampling import Sampling
from pm_multihyp.model.options import Options
from pm_multihyp.model.prior import SplinePrior
from pm_multihyp.own.spec import OwnCorrelation, OwnNoise, OwnSpec
from pm_multihyp.results.mixture import Mixture
from pm_multihyp.results.pointwise import places_in
from pm_multihyp.results.posterior import PluggedIn, Posterior, SampledCurves, posterior_of
from pm_multihyp.results.record import Record


@dataclass(frozen=True)
class ModelRecord(Record):
    """One whose spec is an `OwnSpec`.

    ``real_order`` and ``real_parameters`` hold the mean order and γ of a curve whose order is not
    whole. Its spec only carries the curve's draws.
    """

    real_order: float | None = None
    real_parameters: float | None = None

    @classmethod
    def of(
        cls, data: Observations, spec: OwnSpec, estimate: Estimate, seed: int, draws: int
    ) -> ModelRecord:
        """Gather the parts. Laplace's method allows for an unknown σ as it does in `fit`."""
        if estimate.mode is not None:
            inflation = PluggedIn.at(spec, estimate.mode).inflation_by_sigma
            estimate = replace(estimate, inflation=inflation)
        prior = SplinePrior(grid=not spec.spline.continuous)
        options = Options(estimate.method, prior=prior, sampling=Sampling(draws))
        return cls(data, options, spec, estimate, seed, None, pd.Index([], dtype=int))

    @cached_property
    def posterior(self) -> Posterior:
        """The curve's."""
        if "latent" in self.estimate.samples:
            return SampledCurves(self.spec, self.estimate.samples)
        return posterior_of(self.spec, self.estimate)

    @property
    def has_noise(self) -> bool:
        """Whether the data are the curve plus normal noise. Otherwise the likelihood is unknown."""
        return self.spec.noise.name != "none"

    def need_noise(self, what: str) -> None:
        """Refuse a question that only the user's own likelihood could answer."""
        if not self.has_noise:
            raise ValueError(
                f"An AdaptiveCurve's likelihood is your own, so the fit knows nothing of {what}. "
                "Use idata['predictions'] at the data, or put draws of the curve through it."
            )

    def at_data(self) -> Mixture:
        """Return the posterior of the curve and the whole mean, at data that have no gaps."""
        design = self.spec.design_of(np.argsort(self.spec.readings.rows))
        return self.posterior.mixture(self.observations.x, design=design)

    def varies(self, name: str) -> bool:
        """Whether the "mean" or the "log_sigma" has one entry a reading."""
        return self.estimate.samples.get(name, np.zeros(1)).shape[-1] > 1

    @property
    def data_label(self) -> str:
        """What `shown_y` is."""
        if not self.has_noise:
            return "data, as normal stand-ins"
        return "data" + ", less the mean's variation" * self.varies("mean")

    def shown_y(self, rows: Integers) -> Floats:
        """Return the readings, less what the mean adds to its average."""
        spec, point = self.spec, self.posterior.typical
        y = spec.readings.y - spec.mean_of_readings(point) + spec.centre_at(point)
        if not self.has_noise:
            # A stand-in that says next to nothing can lie anywhere.
            y = np.where(point["log_sigma"] < np.median(point["log_sigma"]) + 2.5, y, np.nan)
        return np.asarray(y[places_in(spec.readings.rows, rows)])


_NOISE = record(
    OwnNoise,
    name="kind",
    log_fixed="log_fixed",
    correlation=("correlation", record(OwnCorrelation)),
)
_SPEC = record(
    OwnSpec,
    spline=("spline", schema.SPLINE),
    noise=("noise", _NOISE),
    readings=("readings", schema.READINGS),
    jumps=("jumps", schema.EVENTS),
)
SCHEMA = record(
    ModelRecord,
    **schema.RECORD | {"model": ("spec", _SPEC)},
    real_order="real_order",
    real_parameters="real_parameters",
)
