"""Everything about a model that is fixed before fitting, as plain arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy import sparse

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.kernel import Boundary, Chain, Evidence, Layout, continuous_layout, grid_layout
from pm_multihyp.likelihoods.approximation import Observed
from pm_multihyp.likelihoods.families import FAMILIES, Family
from pm_multihyp.likelihoods.links import Link
from pm_multihyp.model.nodes import local_spacing, midpoints
from pm_multihyp.model.pooling import Scatter

Noise = Literal["known", "constant", "varying", "none"]
Values = Mapping[str, Any]

# How many amplitudes a modest curve may stray from its course from one point to the next.
_LEAP = 3.0


@dataclass(frozen=True)
class Design:
    """Nodes, bases and scales. Observations are sorted by x; all units are the user's.

    Attributes
    ----------
    hyperprior
        The prior on u: "wander" with learned scale and range, independent "normal", or "flat".
    rows
        The rows of the `Observations` that have a y, sorted by x.
    node, y, size
        Each observation's node, value, and exposure or trials. Pooling makes them fewer.
    psi, noise_psi
        The bases of log α and log σ, one row a node. See `Layout` for where a node's α acts.
    fixed_sigma
        The noise of each observation where it is not inferred, else NaN.
    centre, amplitude, pilot, floor
        The curve's mean and size, a guess at the noise, and a level that it cannot be under.
    end_scale, end_span
        Wide ends let each Taylor term reach this many amplitudes over this share of the range.
    spacing
        If given, the data's usual spacing at each site. It sets a least α; see `modest`.
    stand_in, log_inflation
        The normal data that the kernel sees: their values if not y, and their log noise less log σ.
    scatter
        What pooling left out of the data, if they are pooled.
    """

    order: int
    noise: Noise
    hyperprior: Literal["wander", "normal", "flat"]
    boundary: Boundary
    continuous: bool
    nodes: Floats
    rows: Integers
    node: Integers
    y: Floats
    psi: sparse.csr_array
    noise_psi: sparse.csr_array
    fixed_sigma: Floats
    centre: float
    amplitude: float
    pilot: float
    floor: float
    family: str = "gaussian"
    size: Floats | float = 1.0
    end_scale: float = 1e3
    end_span: float = 1.0
    spacing: Floats | None = None
    stand_in: Floats | None = None
    log_inflation: Floats | float = 0.0
    scatter: Scatter | None = None

    @property
    def is_gaussian(self) -> bool:
        """Whether the curve can be integrated out exactly."""
        return self.family == "gaussian"

    @property
    def infers_noise(self) -> bool:
        """Whether σ is a hyperparameter."""
        return self.noise in ("constant", "varying")

    @property
    def link(self) -> Link:
        """The family's link."""
        return FAMILIES[self.family].link

    @cached_property
    def layout(self) -> Layout:
        """The cells and boundary."""
        ends = self.order, self.boundary, self.end_scale * self.amplitude
        lay = continuous_layout if self.continuous else grid_layout
        layout = lay(self.nodes if self.continuous else len(self.nodes), *ends)  # type: ignore[arg-type]
        shorter = 2 * np.arange(self.order) * np.log(self.end_span) * (self.boundary == "wide")
        return layout._replace(end_offset=layout.end_offset + shorter)

    @cached_property
    def offset(self) -> float:
        """The log α at u = 0: a curve that changes by its amplitude over about a tenth of x."""
        span = np.ptp(self.nodes) if self.continuous else len(self.nodes) - 1
        units = (2 * self.order - 1) * np.log(span) - 2 * np.log(self.amplitude)
        return float(units - 4 * self.order)

    @property
    def level_sd(self) -> float:
        """The prior sd of u's level, which allows for any smoothing length."""
        return 5.0 * self.order

    @cached_property
    def least_log_alpha(self) -> Floats:
        """The log of what is added to α at each site."""
        if self.spacing is None:
            return np.full(len(self.nodes), -np.inf)
        return (2 * self.order - 1) * np.log(self.spacing) - 2 * np.log(_LEAP * self.amplitude)

    @property
    def sites(self) -> Floats:
        """The x at which each row of ``psi`` is taken."""
        return midpoints(self.nodes) if self.continuous else self.nodes

    @cached_property
    def value(self) -> Floats:
        """The values that the kernel sees."""
        return (self.y if self.stand_in is None else self.stand_in) - self.centre

    def log_alpha(self, point: Values) -> Floats:
        """Return log α at the sites."""
        log_alpha = np.asarray(self.offset + self.psi @ point["u"])
        return log_alpha if self.spacing is None else np.logaddexp(log_alpha, self.least_log_alpha)

    def log_sigma(self, point: Values) -> Floats:
        """Return log σ at the nodes. Known noise is interpolated between the data."""
        if not self.infers_noise:
            return self._interpolated_log_sigma
        field = (
            self.noise_psi @ point["noise_u"] if self.noise == "varying" else point["noise_level"]
        )
        log_sigma = above_floor(field + np.log(self.pilot), np.log(self.floor), np)
        return np.full(self.nodes.shape, log_sigma)

    def observed_log_sigma(self, point: Values) -> Floats:
        """Return log σ of each observation."""
        if not self.infers_noise:
            return self.fixed_log_sigma
        inferred = self.log_sigma(point)[self.node]
        return np.where(np.isnan(self.fixed_sigma), inferred, self.fixed_log_sigma)

    def noise_slope(self, point: Values) -> Floats:
        """Return the derivative of each observation's log σ with respect to the noise's field."""
        above = 1 - self.floor**2 * np.exp(-2 * self.observed_log_sigma(point))
        return np.asarray(np.isnan(self.fixed_sigma) * above)

    def family_at(self, point: Values, size: Any, sigma: Any) -> Family:
        """Return the family with this size and noise, and the point's tail."""
        kind = FAMILIES[self.family]
        return kind(size, sigma, kind.least_tail + np.exp(point.get(f"log_{kind.tail_name}", 0.0)))

    def chain(self, point: Values) -> Chain:
        """Return the kernel's problem for these hyperparameters."""
        log_sigma = self.observed_log_sigma(point) + self.log_inflation
        return self.layout.chain(self.log_alpha(point), self.node, self.value, log_sigma)

    def observed(self, point: Values) -> Observed:
        """Return that problem with the real data and their family."""
        family = self.family_at(point, self.size, np.exp(self.observed_log_sigma(point)))
        return Observed(self.chain(point), family, self.y, self.centre)

    def evidence(self, point: Values) -> Evidence:
        """Return the evidence and its gradient: exact for Gaussian data, else Laplace's."""
        if not self.is_gaussian:
            return self.observed(point).laplace()[0]
        evidence = self.chain(point).evidence()
        if self.scatter is None:
            return evidence
        log_sigma = self.observed_log_sigma(point)
        return evidence._replace(
            log_evidence=evidence.log_evidence + self.scatter.log_density(log_sigma, np),
            log_sigma=evidence.log_sigma + self.scatter.slope(log_sigma),
        )

    def held_out(self, point: Values) -> tuple[Floats, Floats | float]:
        """Return values of log p(yᵢ | other data, point), and how many observations have each."""
        if self.scatter is not None:
            return self.scatter.held_out(self.chain(point), self.observed_log_sigma(point))
        problem = self.chain(point) if self.is_gaussian else self.observed(point)
        return problem.held_out_log_density(), 1.0

    def modest(self) -> "Design":
        """Return the design with narrower ends, and a limit on how loose the curve can be.

        Counts often bound the curve on one side only. It could then run off to thousands, where
        its value means nothing and a sampler is lost.
        """
        x = np.unique(self.nodes[self.node])
        usual = np.minimum(local_spacing(self.nodes, x), np.diff(x).mean())
        spacing = usual if self.continuous else 1.0
        return replace(self, end_scale=5.0, end_span=0.1, spacing=np.full(len(self.nodes), spacing))

    def standing_in(self, chain: Chain, point: Values) -> "Design":
        """Return the design whose chain at this point has the given chain's data."""
        log_inflation = chain.log_sigma - self.observed_log_sigma(point)
        return replace(self, stand_in=chain.value + self.centre, log_inflation=log_inflation)

    def matched(self, points: Sequence[Values], typical: Values) -> "Design":
        """Return the design whose stand-ins suit the ``latent`` curves of these points."""
        curves = np.array([point["latent"] for point in points])
        return self.standing_in(self.observed(typical).matched(curves), typical)

    @cached_property
    def fixed_log_sigma(self) -> Floats:
        """The log of ``fixed_sigma``."""
        return np.log(self.fixed_sigma)

    @cached_property
    def _interpolated_log_sigma(self) -> Floats:
        count, total = np.bincount(self.node), np.bincount(self.node, self.fixed_log_sigma)
        held = np.flatnonzero(count)
        return np.interp(self.nodes, self.nodes[held], total[held] / count[held])


def above_floor(log_sigma: Any, log_floor: Any, library: Any) -> Any:
    """Add the floor's variance to the noise, in NumPy or PyTensor."""
    return log_floor + library.log1p(library.exp(2 * (log_sigma - log_floor))) / 2
