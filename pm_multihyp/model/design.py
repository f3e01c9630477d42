"""Everything about a model that is fixed before fitting, as plain arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy import sparse

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.basis import MAX_SIZE, Basis, BSplines
from pm_multihyp.kernel import Boundary, Chain, Layout, continuous_layout, grid_layout
from pm_multihyp.model import nodes as placing
from pm_multihyp.model.intake import Observations
from pm_multihyp.model.pilot import RESOLUTION, Pilot, guess_noise
from pm_multihyp.model.prior import SplinePrior

Noise = Literal["known", "constant", "varying"]

# Wide ends let each Taylor term reach this many amplitudes over the range of x.
END_SCALE = 1e3


@dataclass(frozen=True)
class Design:
    """Nodes, bases and scales. Observations are sorted by x; all units are the user's.

    Attributes
    ----------
    hyperprior
        The prior on u: "wander" with learned scale and range, independent "normal", or "flat".
    rows, node, y
        Each observation's row in the `Observations`, its node, and its value.
    psi, noise_psi
        The bases of log α and log σ, one row a node. See `Layout` for where a node's α acts.
    fixed_sigma
        The noise of each observation where it is not inferred, else NaN.
    centre, amplitude, pilot, floor
        The curve's mean and size, a guess at the noise, and a level that it cannot be under.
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

    @cached_property
    def layout(self) -> Layout:
        """The cells and boundary."""
        ends = self.order, self.boundary, END_SCALE * self.amplitude
        if self.continuous:
            return continuous_layout(self.nodes, *ends)
        return grid_layout(len(self.nodes), *ends)

    @cached_property
    def offset(self) -> float:
        """The log α at u = 0: a curve that changes by its amplitude over about a tenth of x."""
        span = np.ptp(self.nodes) if self.continuous else len(self.nodes) - 1
        units = (2 * self.order - 1) * np.log(span) - 2 * np.log(self.amplitude)
        return float(units - 4 * self.order)

    @property
    def sites(self) -> Floats:
        """The x at which each row of ``psi`` is taken."""
        return _midpoints(self.nodes) if self.continuous else self.nodes

    def log_alpha(self, point: Mapping[str, Any]) -> Floats:
        """Return log α at the sites."""
        return np.asarray(self.offset + self.psi @ point["u"])

    def log_sigma(self, point: Mapping[str, Any]) -> Floats:
        """Return log σ at the nodes. Known noise is interpolated between the data."""
        if self.noise == "known":
            count, total = np.bincount(self.node), np.bincount(self.node, np.log(self.fixed_sigma))
            return np.interp(self.nodes, self.nodes[count > 0], total[count > 0] / count[count > 0])
        field = (
            self.noise_psi @ point["noise_u"] if self.noise == "varying" else point["noise_level"]
        )
        log_sigma = above_floor(field + np.log(self.pilot), np.log(self.floor), np)
        return np.broadcast_to(log_sigma, self.nodes.shape)

    def chain(self, point: Mapping[str, Any]) -> Chain:
        """Return the kernel's problem for these hyperparameters. Its values are y - centre."""
        log_sigma = self.fixed_log_sigma
        if self.noise != "known":
            log_sigma = np.where(np.isnan(log_sigma), self.log_sigma(point)[self.node], log_sigma)
        return self.layout.chain(self.log_alpha(point), self.node, self.y - self.centre, log_sigma)

    @cached_property
    def fixed_log_sigma(self) -> Floats:
        """The log of ``fixed_sigma``."""
        return np.log(self.fixed_sigma)


def above_floor(log_sigma: Any, log_floor: Any, library: Any) -> Any:
    """Add the floor's variance to the noise, in NumPy or PyTensor."""
    return log_floor + library.log1p(library.exp(2 * (log_sigma - log_floor))) / 2


def lay_out(observations: Observations, prior: SplinePrior) -> Design:
    """Return the design of order 2, with constant noise unless it is known."""
    rows = observations.rows
    rows = rows[np.lexsort((observations.y[rows], observations.x[rows]))]
    x, y = observations.x[rows], observations.y[rows]
    centre = 0.0 if prior.amplitude or prior.boundary == "pinned" else float(y.mean())
    spread = float(np.sqrt(np.mean((y - centre) ** 2))) if np.ptp(y) else 0.0
    known = None if observations.sigma is None else observations.sigma[rows]
    least = 0.0 if known is None else float(known.min())
    amplitude = prior.amplitude or max(spread, least) or abs(float(y[0])) or 1.0
    if not abs(np.log10(amplitude)) + 3 * abs(np.log10(np.ptp(x))) < 70:
        raise ValueError(
            f"y of size {amplitude:.1g} over an x range of {np.ptp(x):.1g} is too extreme for "
            "double precision. Change the units of x or y."
        )
    if known is not None and least < RESOLUTION / 100 * amplitude:
        raise ValueError(
            f"sigma={least:.1g} is under {RESOLUTION / 100:.0e} of y's spread, which double "
            "precision cannot resolve. Use a larger sigma, or subtract a trend from y."
        )
    if prior.noise_scale or known is not None:
        pilot = Pilot(prior.noise_scale or least, RESOLUTION * amplitude, False)
    else:
        pilot = guess_noise(x, y, amplitude)

    basis = prior.basis or BSplines(int(np.clip(len(x) - 1, 16, 1024)), degree=1)
    size = basis.size if isinstance(basis, Basis) else 64
    nodes = placing.grid_nodes(observations.x) if prior.grid else placing.continuous_nodes(x, size)
    sites = nodes if prior.grid else _midpoints(nodes)
    if isinstance(basis, Basis):
        psi = basis.at((placing.position if prior.grid else placing.cell_position)(sites, x))
    else:
        origin = 0.0 if observations.axis.unit else observations.axis.origin
        psi = _own_basis(basis(sites + origin), len(sites), prior.hyperprior)
    wanders = isinstance(basis, Basis) and size > 1
    noise_basis = BSplines(int(np.clip(len(x) // 10, 4, 24)), degree=1)
    return Design(
        order=2,
        noise="constant" if known is None else "known",
        hyperprior="flat" if not prior.hyperprior else "wander" if wanders else "normal",
        boundary=prior.boundary,
        continuous=not prior.grid,
        nodes=nodes,
        rows=rows,
        node=placing.nearest(nodes, x),
        y=y,
        psi=psi,
        noise_psi=noise_basis.at(placing.position(nodes, x)),
        fixed_sigma=np.where(pilot.padding, pilot.sigma, y * np.nan) if known is None else known,
        centre=centre,
        amplitude=amplitude,
        pilot=pilot.sigma,
        floor=pilot.floor,
    )


def _midpoints(nodes: Floats) -> Floats:
    """Return the first node, then the middle of each cell."""
    return np.concatenate([nodes[:1], (nodes[1:] + nodes[:-1]) / 2])


def _own_basis(matrix: Any, n_sites: int, with_level: bool) -> sparse.csr_array:
    """Check a user's ψ. Under a hyperprior it gains a constant, so that the level is free."""
    psi = sparse.csr_array(matrix, dtype=float)
    if psi.ndim != 2 or psi.shape[0] != n_sites or not np.isfinite(psi.data).all():
        raise ValueError(
            f"basis returned shape {psi.shape} for {n_sites} x. It must return finite numbers, "
            "with one row for each x it is given and one column a function."
        )
    if psi.shape[1] > MAX_SIZE:
        raise ValueError(f"basis has {psi.shape[1]:,} functions. Use at most {MAX_SIZE:,}.")
    return sparse.csr_array(sparse.hstack([psi, np.ones((n_sites, 1))])) if with_level else psi
