"""The model behind `compare_shapes`: curves share a stiffness, and data sets keep their noise."""

from dataclasses import dataclass, replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.basis import Basis
from pm_multihyp.data.intake import Observations
from pm_multihyp.distributions.splines import LaidOutContinuousSpline
from pm_multihyp.fitting.programs import shared_program
from pm_multihyp.inference.density import Density
from pm_multihyp.inference.program import Program
from pm_multihyp.model.lifting import lifted, taken_apart
from pm_multihyp.model.noise import InferredNoise, above_floor
from pm_multihyp.model.planning import Plan
from pm_multihyp.model.prior import SplinePrior
from pm_multihyp.model.spline import Ends, Spline
from pm_multihyp.precision import double_precision

# The prior sd of each coefficient about their common level, for each order of the derivative.
_STRAY = 2.5


@dataclass(frozen=True)
class Shapes:
    """All the data, sorted by x.

    Attributes
    ----------
    stray
        The prior sd of each coefficient about the level.
    values
        y less the centre, with one row a curve, and NaN where the observation is of another.
    node, part
        Each observation's node and data set.
    log_fixed, pilot, floor
        Its log σ if that is not inferred, else NaN; and its data set's guess and least σ.
    """

    spline: Spline
    stray: float
    values: Floats
    node: Integers
    part: Integers
    log_fixed: Floats
    pilot: Floats
    floor: Floats

    @classmethod
    def of(
        cls, parts: list[Observations], joined: Observations, basis: Basis, order: int
    ) -> Shapes:
        """Return the model in which all the parts are of one curve."""
        spec = Plan(joined, SplinePrior(basis=basis)).spec()
        spline = replace(spec.spline, order=order, ends=Ends(1.0, 0.1))
        noises = [_noise_of(number, part) for number, part in enumerate(parts)]
        noise = (np.concatenate(own)[spec.readings.rows] for own in zip(*noises, strict=True))
        values = spec.readings.y[None] - spline.centre
        return cls(spline, _STRAY * order * (basis.size > 1), values, spec.readings.node, *noise)

    def apart(self) -> Shapes:
        """Return the model in which each part has a curve of its own."""
        is_own = self.part == np.unique(self.part)[:, None]
        return replace(self, values=np.where(is_own, self.values, np.nan))

    def density(self) -> Density:
        """Return the density of the hyperparameters, with the curves integrated out."""
        lengths = {"basis": self.spline.stiffness.psi.shape[1], "data_set": self.part.max() + 1}
        point = {"level": np.zeros(()), "z": np.zeros(lengths["basis"])}
        point["noise_level"] = np.zeros(lengths["data_set"])
        structure, leaves = taken_apart(self)

        def build() -> Program:
            return Program(lifted(self, shared=True)._model(lengths), native=True)

        data = leaves | lengths
        return Density(shared_program(structure, build, data, point), data, point)

    @double_precision()
    def _model(self, lengths: dict[str, int]) -> pm.Model:
        with pm.Model(coords={dim: range(n) for dim, n in lengths.items()}, model=None) as model:
            level = pm.Normal("level", 0, self.spline.level_sd)
            log_alpha = self.spline.log_alpha(
                {"u": level + self.stray * pm.Normal("z", dims="basis")}
            )
            noise_level = pm.Normal("noise_level", dims="data_set")[self.part]
            inferred = pm.math.log(above_floor(self.pilot, noise_level, self.floor))
            log_sigma = pt.where(pt.isnan(self.log_fixed), inferred, self.log_fixed)
            chain = self.spline.layout.chain(log_alpha, self.node, 0 * self.pilot, log_sigma)
            LaidOutContinuousSpline("y", list(chain[:7]), observed=self.values)
        return model


def _noise_of(number: int, part: Observations) -> tuple[np.ndarray, ...]:
    """Return the last four fields of `Shapes` for one data set, from it alone, in its own order."""
    spec, log_fixed = Plan(part, SplinePrior()).spec(), np.zeros(len(part.y))
    log_fixed[spec.readings.rows] = spec.noise.log_fixed
    noise = spec.noise
    guesses = (noise.pilot, noise.floor) if isinstance(noise, InferredNoise) else (1.0, 0.0)
    return tuple(np.broadcast_arrays(number, log_fixed, *guesses))
