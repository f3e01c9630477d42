"""The plain record of a fitted Gaussian process, and what a file holds of it."""

from dataclasses import dataclass

import numpy as np

from pm_multihyp.arrays import Floats
from pm_multihyp.data.axis import Axis
from pm_multihyp.data.levels import Levels
from pm_multihyp.files.codecs import LABELS, one_of, record, several
from pm_multihyp.files.schema import AXIS, ESTIMATE
from pm_multihyp.gp.model import HYPERPARAMETERS, JITTER, input_scales
from pm_multihyp.gp.surface import GaussianSurface
from pm_multihyp.inference.estimate import Estimate
from pm_multihyp.results.space import Space

_MOST_COMPONENTS, _MOST_STORED = 200, 50_000_000


@dataclass(frozen=True)
class GPRecord:
    """The complete rows, with categories as codes, and what the method found."""

    space: Space
    inputs: Floats
    y: Floats
    y_label: str
    estimate: Estimate

    def surface(self) -> GaussianSurface:
        """Return the posterior in the data's units, over as many draws as there is room for."""
        count, sd = (
            int(np.clip(_MOST_STORED // len(self.y) ** 2, 5, _MOST_COMPONENTS)),
            self.y.std(),
        )
        flat = (np.exp(np.concatenate(self.estimate.samples[name])) for name in HYPERPARAMETERS)
        relevance, amplitude, sigma = (each[:: -(-len(each) // count)] for each in flat)
        rates = relevance / input_scales(self.space, self.inputs)
        sigmas = sd * np.sqrt(sigma**2 + JITTER)
        return GaussianSurface(self.space, self.inputs, self.y, rates, sd * amplitude, sigmas)


_LEVELS = record(Levels, label="label", values=("values", LABELS))
_INPUTS = several(one_of({"number": (Axis, AXIS), "category": (Levels, _LEVELS)}))

SCHEMA = record(
    GPRecord,
    space=("space", record(Space, axes=("axes", _INPUTS), extent="extent", named="named")),
    inputs="inputs",
    y="y",
    y_label="y_label",
    estimate=("estimate", ESTIMATE),
)
