"""`Spec`, the one description of a model. It gives both the `pm.Model` and the kernel's chains."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pymc as pm

from pm_multihyp.arrays import Floats, Integers, Point
from pm_multihyp.distributions.latent import Latent
from pm_multihyp.kernel import Chain
from pm_multihyp.likelihoods.approximation import Observed
from pm_multihyp.likelihoods.families import FAMILIES
from pm_multihyp.likelihoods.links import Link
from pm_multihyp.model.algebra import Label, Values, library_of, log_add, unlabelled
from pm_multihyp.model.cutoff import Cutoff
from pm_multihyp.model.events import Events
from pm_multihyp.model.field import Field
from pm_multihyp.model.lifting import lifted
from pm_multihyp.model.noise import NoiseModel
from pm_multihyp.model.readings import FamilyReadings, Readings, Signal
from pm_multihyp.model.spline import Spline
from pm_multihyp.model.terms import Design, Terms
from pm_multihyp.precision import double_precision

# The share of its height that a cycle keeps, if the curve is made to follow it.
_KEPT = 0.9


@dataclass(frozen=True)
class Spec:
    """Readings of a spline with its jumps, terms and noise: all but the hyperparameters.

    α is at least that of ``loosest``, and at most that of ``stiffest``.
    """

    spline: Spline
    noise: NoiseModel
    readings: Readings
    terms: Terms | None = None
    jumps: Events = field(default_factory=lambda: Events("jump"))
    outliers: Events = field(default_factory=lambda: Events("outlier"))
    loosest: Cutoff | None = None
    stiffest: Cutoff | None = None

    def signal(self, point: Values, label: Label = unlabelled) -> Signal:
        """Return what the hyperparameters imply for the readings.

        This is the model's one definition. It runs on numbers, and on a `pm.Model`'s variables.
        """
        spline, noise, readings = self.spline, self.noise, self.readings
        log_sigma = noise.log_sigma(point, readings.node, label)
        log_alpha = label("log_alpha", self.log_alpha(point), dims="node")
        chain = spline.layout.chain(log_alpha, readings.node, readings.y - spline.centre, log_sigma)
        if spline.layout.continuous and not self.jumps.is_empty:
            chain = chain._replace(jump=self.jumps.spread(point, chain.width.shape[0]))
        if noise.correlation:
            sd = label("correlated_sigma", noise.correlated_sd(point), dims=noise.dim)
            loading = sd * library_of(sd).ones(chain.width.shape[0] + 1)
            log_rate = -noise.correlation.log_length(point) * np.ones(1)
            chain = chain._replace(log_rate=log_rate, loading=loading[:, None])
        if self.terms:
            chain = self.terms.added_to(chain, point)
        return Signal(chain, spline.centre, self.outliers, noise.overdispersion(point), point)

    def log_alpha(self, point: Values) -> Any:
        """Return log α at the spline's sites."""
        log_alpha = self.spline.log_alpha(point)
        for cutoff, side in ((self.loosest, 1), (self.stiffest, -1)):
            if cutoff:
                log_sigma = self.noise.log_sigma(point, self.readings.node)
                bound = cutoff.log_alpha(self.spline.order, self.noise, point, log_sigma)
                log_alpha = side * log_add(side * log_alpha, side * bound)
        return log_alpha

    @double_precision()
    def model(
        self,
        coords: Mapping[str, Any] | None = None,
        approximate: bool = False,
        shared: bool = False,
    ) -> pm.Model:
        """Return the PyMC model. ``coords`` may label its dimensions.

        If ``approximate``, Laplace's method integrates out what must otherwise be sampled. If its
        arrays are ``shared``, one compiled program serves every spec like this one.
        """
        spec, counted = lifted(self, shared), {dim: range(n) for dim, n in self.lengths.items()}
        with pm.Model(coords=counted | dict(coords or {}), model=None) as model:
            spec.spline.declare()
            spec.noise.declare()
            spec.readings.declare()
            if spec.terms:
                spec.terms.declare()
            signal = spec.signal(model.named_vars, pm.Deterministic)
            latent = Latent(self.spline.order, spec.terms.hint if spec.terms else None)
            spec.readings.observe(signal, None if approximate else latent)
        return model

    @property
    def fields(self) -> tuple[Field, ...]:
        """The exponential sums: for the stiffness, and for the noise if it varies."""
        return self.spline.stiffness, *self.noise.fields

    @property
    def lengths(self) -> dict[str, int]:
        """The length of each of the model's dimensions."""
        bases = {own.dim: own.psi.shape[1] for own in self.fields}
        bases |= {"coefficient": len(self.terms.source)} if self.terms else {}
        return bases | {"node": len(self.spline.nodes), "point": len(self.readings.y)}

    @property
    def link(self) -> Link:
        """The family's link."""
        return FAMILIES[self.readings.family].link

    def of_order(self, order: int) -> Spec:
        """Return the same model with a spline of another order."""
        return replace(self, spline=replace(self.spline, order=order))

    def keeping(self, period: float) -> Spec:
        """Return the same model with a curve that is loose enough for a cycle of this period."""
        return replace(self, stiffest=Cutoff.of(period, _KEPT, self.spline.nodes, self.readings))

    def chain(self, point: Values) -> Chain:
        """Return the kernel's problem, in which any other family has its normal stand-ins."""
        return self.readings.for_kernel(self.signal(point))

    def held_out(self, point: Values) -> tuple[Floats, Any]:
        """Return values of log p(yᵢ | data at other x), and how many observations have each."""
        return self.readings.held_out(self.signal(point))

    def mean_of_readings(self, point: Values) -> Any:
        """Return what is added to the chain's signal: one number, or one a reading."""
        return self.spline.centre

    def centre_at(self, point: Values) -> float:
        """Return its average, about which the curve is reported."""
        return float(np.mean(self.mean_of_readings(point)))

    def design_of(self, readings: Integers) -> Design | None:
        """Return what these readings see beside the curve, if anything."""
        return Design.of(self.terms.columns[readings]) if self.terms else None

    def log_sigma_at_nodes(self, point: Values) -> Floats:
        """Return the independent noise's log σ for a new observation at each node."""
        return self.noise.log_sigma_at_nodes(point, self.spline.nodes, self.readings.node)

    def shared_sd_at_nodes(self, point: Values) -> Floats:
        """Return the sd of the rest of its noise: correlated, or on the link scale."""
        variance = self.noise.correlated_sd(point) ** 2 + self.noise.overdispersion(point)
        return np.full(len(self.spline.nodes), np.sqrt(variance))

    @property
    def has_shared_noise(self) -> bool:
        """Whether there is any such rest."""
        return bool(self.noise.correlation or self.noise.overdispersion(self.noise.start()))

    def with_terms_held(self, point: Point) -> Spec:
        """Return the cheaper model of normal data less their terms' mean."""
        if not (self.terms and self.readings.is_exact):
            return self
        y = self.spline.centre + self.chain(point).without_columns().value
        return replace(self, terms=None, readings=replace(self.readings, y=y))

    def for_sampling(self, point: Point) -> Spec:
        """Return the spec with the hint that any coefficients need, to be sampled near here."""
        if not self.terms:
            return self
        coefficients = (chain := self.chain(point)).coefficients()
        hint = coefficients.information, coefficients.pull(chain.value)
        return replace(self, terms=replace(self.terms, hint=hint))

    def with_stand_ins(self, point: Point, choose: Callable[[Observed], Chain]) -> Spec:
        """Return the spec with the stand-ins that ``choose`` finds. Normal data need none."""
        if not isinstance(readings := self.readings, FamilyReadings):
            return self
        signal = self.signal(point)
        return replace(
            self, readings=readings.standing_in(signal, choose(readings.observed(signal)))
        )
