"""The model behind `compare_shapes`: curves share a stiffness, and data sets keep their noise."""

from dataclasses import dataclass, replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.basis import Basis
from pm_multihyp.data.intake import Observations
from pm_multihyp.distributions.signals import log_evidence
from pm_multihyp.distributions.splines import LaidOutContinuousSpline
from pm_multihyp.fitting.programs import shared_program
from pm_multihyp.inference.density import Density
from pm_multihyp.inference.program import Program
from pm_multihyp.kernel import Chain
from pm_multihyp.model.algebra import Values
from pm_multihyp.model.correlation import Correlation
from pm_multihyp.model.lifting import lifted, taken_apart
from pm_multihyp.model.noise import InferredNoise, above_floor
from pm_multihyp.model.planning import Plan
from pm_multihyp.model.prior import SplinePrior
from pm_multihyp.model.spline import Ends, Spline
from pm_multihyp.model.terms import Terms
from pm_multihyp.precision import double_precision
from pm_multihyp.terms import Subject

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
    terms, correlation
        Any subjects' levels and slopes; and the bounds on any drift, of which each set has its own.
    """

    spline: Spline
    stray: float
    values: Floats
    node: Integers
    part: Integers
    log_fixed: Floats
    pilot: Floats
    floor: Floats
    terms: Terms | None
    correlation: Correlation | None

    @classmethod
    def of(
        cls,
        parts: list[Observations],
        joined: Observations,
        basis: Basis,
        order: int,
        correlated: bool,
    ) -> Shapes:
        """Return the model in which all the parts are of one curve."""
        subjects = tuple(Subject(name, slope=True) for name in joined.covariates)
        plan = Plan(joined, SplinePrior(basis=basis), terms=subjects)
        spec = plan.with_correlation(plan.spec(), correlated)
        spline = replace(spec.spline, order=order, ends=Ends(1.0, 0.1))
        noises = [_noise_of(number, part) for number, part in enumerate(parts)]
        noise = (np.concatenate(own)[spec.readings.rows] for own in zip(*noises, strict=True))
        values = spec.readings.y[None] - spline.centre
        stray, (part, log_fixed, pilot, floor) = _STRAY * order * (basis.size > 1), noise
        shared = spec.terms, spec.noise.correlation
        return cls(
            spline, stray, values, spec.readings.node, part, log_fixed, pilot, floor, *shared
        )

    def apart(self) -> Shapes:
        """Return the model in which each part has a curve of its own."""
        is_own = self.part == np.unique(self.part)[:, None]
        return replace(self, values=np.where(is_own, self.values, np.nan))

    def density(self) -> Density:
        """Return the density of the hyperparameters, with the curves integrated out."""
        lengths = {"basis": self.spline.stiffness.psi.shape[1], "data_set": self.part.max() + 1}
        point = {"level": np.zeros(()), "z": np.zeros(lengths["basis"])}
        point["noise_level"] = np.zeros(lengths["data_set"])
        for own in (self.terms, self.correlation):
            point |= own.start() if own else {}
        structure, leaves = taken_apart(self)
        # Only the plain model's graph serves any number of data sets.
        counts = (
            (len(self.values), int(lengths["data_set"])) if self.terms or self.correlation else None
        )

        def build() -> Program:
            return Program(lifted(self, shared=True)._model(lengths, counts), native=not self.terms)

        data = leaves | lengths
        return Density(shared_program((structure, counts), build, data, point), data, point)

    @double_precision()
    def _model(self, lengths: dict[str, int], counts: tuple[int, int] | None) -> pm.Model:
        with pm.Model(coords={dim: range(n) for dim, n in lengths.items()}, model=None) as model:
            level = pm.Normal("level", 0, self.spline.level_sd)
            log_alpha = self.spline.log_alpha(
                {"u": level + self.stray * pm.Normal("z", dims="basis")}
            )
            noise_level = pm.Normal("noise_level", dims="data_set")[self.part]
            inferred = pm.math.log(above_floor(self.pilot, noise_level, self.floor))
            log_sigma = pt.where(pt.isnan(self.log_fixed), inferred, self.log_fixed)
            chain = self.spline.layout.chain(log_alpha, self.node, 0 * self.pilot, log_sigma)
            if counts is None:
                LaidOutContinuousSpline("y", list(chain[:7]), observed=self.values)
            else:
                self._observe_with_shared_noise(chain, *counts)
        return model

    def _observe_with_shared_noise(self, chain: Chain, curves: int, sets: int) -> None:
        point = pm.modelcontext(None).named_vars
        if self.terms:
            self.terms.declare()
            chain = self.terms.added_to(chain, point)
        if self.correlation:
            self.correlation.declare()
        for curve, members in enumerate(np.arange(sets).reshape(curves, -1)):
            own = chain._replace(value=self.values[curve])
            if self.correlation:
                own = self._with_drifts(own, members, self.correlation, point)
            pm.Potential(f"y_{curve}", log_evidence(own))

    def _with_drifts(
        self, chain: Chain, members: Integers, correlation: Correlation, point: Values
    ) -> Chain:
        """Give each of these data sets a drift, and a copy of every node that sees only that."""
        count, nodes = len(members), chain.width.shape[0] + 1
        is_own = pt.eq(self.part, members[:, None])
        log_sd = (is_own * chain.log_sigma).sum(1) / is_own.sum(1) + correlation.log_ratio(point)
        cell = pt.minimum((copy := pt.arange(count * nodes - 1)) // count, nodes - 2)
        is_real = pt.eq(copy % count, count - 1)
        return chain._replace(
            log_alpha=chain.log_alpha[cell],
            width=chain.width[cell] * pt.where(is_real, 1.0, 1e-12),
            node=count * chain.node + self.part % count,
            log_rate=-correlation.log_length(point) * np.ones(count),
            loading=pt.diag(pt.exp(log_sd))[pt.arange(count * nodes) % count],
        )


def _noise_of(number: int, part: Observations) -> tuple[np.ndarray, ...]:
    """Return `Shapes.part` and the three fields after it for one data set, in its own order."""
    spec, log_fixed = Plan(part, SplinePrior()).spec(), np.zeros(len(part.y))
    log_fixed[spec.readings.rows] = spec.noise.log_fixed
    noise = spec.noise
    guesses = (noise.pilot, noise.floor) if isinstance(noise, InferredNoise) else (1.0, 0.0)
    return tuple(np.broadcast_arrays(number, log_fixed, *guesses))
