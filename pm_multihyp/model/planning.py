"""From observations and a prior to a `Spec`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.basis import MAX_SIZE, Basis, BSplines
from pm_multihyp.data.intake import Abscissae, Observations, read_query
from pm_multihyp.distributions.marginal import JUMP_SD
from pm_multihyp.kernel.chain import NO_RATES
from pm_multihyp.likelihoods.families import FAMILIES
from pm_multihyp.likelihoods.links import IDENTITY
from pm_multihyp.model import nodes as placing
from pm_multihyp.model.correlation import Correlation
from pm_multihyp.model.cutoff import Cutoff
from pm_multihyp.model.events import Events
from pm_multihyp.model.field import Field, Hyperprior
from pm_multihyp.model.noise import (
    ConstantNoise,
    CountNoise,
    KnownNoise,
    NoiseModel,
    UnevenNoise,
    VaryingNoise,
)
from pm_multihyp.model.pilot import RESOLUTION, Pilot, guess_noise, less_columns, without_outliers
from pm_multihyp.model.pooling import MOST_UNPOOLED, Pooled, Sorted
from pm_multihyp.model.prior import SplinePrior
from pm_multihyp.model.readings import FamilyReadings, NormalReadings, Readings
from pm_multihyp.model.seam import closed_basis, find_seam, folded
from pm_multihyp.model.spec import Spec
from pm_multihyp.model.spline import Spline
from pm_multihyp.model.terms import Terms
from pm_multihyp.terms import Term

# A lone value that is so many times the data's spread from the rest would swamp their resolution.
_ABSURD = 1e4
# The share of its height that a cycle of the shortest period may keep.
_KEPT_AT_SHORTEST = 0.2


@dataclass(frozen=True)
class Plan:
    """The data in order, with the scales that they and the prior imply."""

    observations: Observations
    prior: SplinePrior
    family: str = "gaussian"
    terms: tuple[Term, ...] = ()

    def first_spec(self) -> Spec:
        """Return `spec`, pooled if there are many Gaussian data under the plain model."""
        plain = self.family == "gaussian" and not (self.prior.grid or self.terms)
        if not (plain and len(self.rows) > MOST_UNPOOLED) or self.pilot.shared.sd:
            return self.spec()
        edges = self.sorted.first_edges(self.pilot.floor)
        return self.spec(np.union1d(edges, np.searchsorted(self._xy[0], self._breaks)))

    def spec(self, edges: Integers | None = None) -> Spec:
        """Return the model of order 2 with constant noise, unless it is known or there is none.

        ``edges`` bounds the bins to pool. They are not used unless they halve the data.
        """
        x, y = self._xy
        if edges is None or 4 * len(edges) > len(x):
            data = Pooled(x, y, self.sorted.fixed_sigma, np.zeros(len(x)), None)
        else:
            data = self.sorted.pool(edges)
        spline = self._spline(data.x)
        readings = self._readings(data, placing.nearest(spline.nodes, data.x))
        cells = np.searchsorted(spline.nodes, self._breaks) - 1
        variances = np.full(len(cells), (JUMP_SD * spline.amplitude) ** 2)
        if self._counts:
            spline = spline.restrained(x)
        elif not (self.prior.basis or self.prior.grid):
            spline = spline.steadied(x)
        return Spec(
            spline,
            self._noise(np.log(data.fixed_sigma)),
            readings,
            self._terms,
            Events("jump", cells, variances, stated=bool(len(cells))),
            loosest=self._loosest(spline.nodes, readings),
        )

    def with_varying_noise(self, spec: Spec, curve: Floats | None = None) -> Spec:
        """Return one of this plan's specs with its inferred noise free to vary along x.

        Given a fitted ``curve`` at the nodes, it may also vary abruptly, and with the height.
        """
        x, old = self._xy[0], spec.noise
        size = np.clip(len(x) // 10, 4, 24) if curve is None else np.clip(len(x) // 14, 4, 48)
        psi = BSplines(int(size), degree=1).at(placing.position(spec.spline.nodes, x))
        parts = old.log_fixed, self.pilot.sigma, self.pilot.floor, Field("noise_", psi)
        if curve is None:
            return replace(spec, noise=VaryingNoise(*parts, correlation=old.correlation))
        height = (curve - curve.min()) / self.pilot.sigma
        return replace(spec, noise=UnevenNoise(*parts, height, correlation=old.correlation))

    def with_constant_noise(self, spec: Spec) -> Spec:
        """Undo `with_varying_noise`."""
        noise = replace(self._noise(spec.noise.log_fixed), correlation=spec.noise.correlation)
        return replace(spec, noise=noise)

    def with_correlation(self, spec: Spec, correlated: bool = True) -> Spec:
        """Return one of this plan's specs with or without a correlated part in its noise."""
        correlation = (
            Correlation.along(self._xy[0], self.pilot.shared, self._shortest)
            if correlated
            else None
        )
        return replace(spec, noise=replace(spec.noise, correlation=correlation))

    def with_richer_terms(self, spec: Spec, richer: bool = True) -> Spec:
        """Return one of this plan's specs with its `richer_terms`, or with those asked for."""
        return replace(spec, terms=self.richer_terms if richer else self._terms)

    def _spline(self, pooled: Floats) -> Spline:
        x = self._xy[0]
        if self.prior.period:
            x = np.concatenate([[self._seam], x, [self._seam + self._period]])
        return lay_spline(self.prior, self.observations, x, pooled, *self.scales, self._breaks)

    def _loosest(self, nodes: Floats, readings: Readings) -> Cutoff | None:
        if self.prior.shortest is None:
            return None
        return Cutoff.of(self._shortest, _KEPT_AT_SHORTEST, nodes, readings)

    @property
    def _shortest(self) -> float:
        given = self.prior.shortest
        return np.inf if given is None else self.observations.axis.to_length("shortest", given)

    @property
    def _period(self) -> float:
        return self.observations.axis.to_length("period", self.prior.period)

    @cached_property
    def _seam(self) -> float:
        data = self.observations
        return find_seam(data.x[data.rows], self._on_link(data.rows), self._period)

    def _folded(self, x: Floats) -> Floats:
        return folded(x, self._seam, self._period) if self.prior.period else x

    def _on_link(self, rows: Integers) -> Floats:
        """Return these rows' y, or a guess at them on the link scale."""
        data = self.observations
        size = 1.0 if data.size is None else data.size[rows]
        return np.asarray(FAMILIES[self.family](size).guess(data.y[rows]))

    @cached_property
    def _breaks(self) -> Floats:
        if not (given := self.prior.breaks):
            return np.zeros(0)
        places, x = read_query(list(given), self.observations.axis, "jumps")[1], self._xy[0]
        for at, place in zip(given, places, strict=True):
            if not (x[0] < place <= x[-1] or self.prior.period):
                raise ValueError(f"jumps holds {at}, which has no data on one side. Drop it.")
        return np.unique(self._folded(places))

    def _noise(self, log_fixed: Floats) -> NoiseModel:
        if self._known is None:
            return ConstantNoise(log_fixed, self.pilot.sigma, self.pilot.floor)
        return CountNoise(log_fixed) if self._counts else KnownNoise(log_fixed)

    def _readings(self, data: Pooled, node: Integers) -> Readings:
        if self.family == "gaussian":
            return NormalReadings(
                self.rows, node, data.y, data.log_inflation, self.family, data.scatter
            )
        if self._counts:
            kind = FAMILIES[self.family]
            family = kind(self._size, tail=np.exp(kind.tail_prior[0]) if kind.tail_name else 1.0)
            guess = family.guess(data.y)
            log_inflation = -np.log(family.weight(data.y, guess)) / 2
        else:
            guess, log_inflation = self._trusted, data.log_inflation
        return FamilyReadings(
            self.rows, node, data.y, log_inflation, self.family, self._size, guess
        )

    @cached_property
    def rows(self) -> Integers:
        """The rows that have a y, sorted by x.

        Ties are shuffled, so that neighbours' noise is independent. The shuffle starts from the
        order of their y, so that the order in which they were given does not matter.
        """
        rows, x = self._by_x, self._x
        tied = np.flatnonzero(placing.is_tied(x[rows]))
        some, rows = rows[tied], rows.copy()
        some = some[np.lexsort((some, self.observations.y[some], x[some]))]
        rows[tied] = some[np.lexsort((np.random.default_rng(0).random(len(some)), x[some]))]
        return rows

    @cached_property
    def _by_x(self) -> Integers:
        rows = self.observations.rows
        return rows[np.argsort(self._folded(self.observations.x[rows]))]

    @cached_property
    def _x(self) -> Floats:
        """Each row's x, with those that differ only by rounding made equal."""
        x, start = self._folded(self.observations.x).copy(), self._seam if self.prior.period else 0
        x[self._by_x] = start + placing.with_ties_joined(x[self._by_x] - start)
        return x

    @cached_property
    def _xy(self) -> tuple[Floats, Floats]:
        return self._x[self.rows], self.observations.y[self.rows]

    @property
    def _counts(self) -> bool:
        return FAMILIES[self.family].link is not IDENTITY

    @cached_property
    def _size(self) -> Floats:
        size = self.observations.size
        return np.ones(len(self.rows)) if size is None else size[self.rows]

    @cached_property
    def _known(self) -> Floats | None:
        if self._counts:
            return np.ones(len(self.rows))
        return None if self.observations.sigma is None else self.observations.sigma[self.rows]

    @cached_property
    def _trusted(self) -> Floats:
        """The y that set the scales: without outliers, or for normal data without absurd ones."""
        x, y = self._xy
        if self.family != "gaussian":
            return without_outliers(x, y)
        low, high = np.quantile(y[:: 1 + len(y) // 1000], [0.1, 0.9])
        is_absurd = np.abs(y - low) > _ABSURD * (high - low)
        return (
            np.where(is_absurd, without_outliers(x, y), y) if high > low and is_absurd.any() else y
        )

    @cached_property
    def scales(self) -> tuple[float, float]:
        """The curve's centre and amplitude."""
        prior, x = self.prior, self._xy[0]
        about_zero = prior.amplitude or prior.boundary == "pinned"
        if self._counts:
            overall = FAMILIES[self.family](self._size.sum()).guess(self._xy[1].sum())
            return 0.0 if about_zero else float(overall), prior.amplitude or 1.0
        y, span = self._trusted, x[-1] - x[0]
        centre = 0.0 if about_zero else float(y.mean())
        spread = float(np.sqrt(np.mean((y - centre) ** 2))) if np.ptp(y) else 0.0
        least = 0.0 if self._known is None else float(self._known.min())
        amplitude = prior.amplitude or max(spread, least) or abs(float(y[0])) or 1.0
        if not abs(np.log10(amplitude)) + 3 * abs(np.log10(span)) < 70:
            raise ValueError(
                f"y of size {amplitude:.1g} over an x range of {span:.1g} is too extreme for "
                "double precision. Change the units of x or y."
            )
        if 0 < least < RESOLUTION / 100 * amplitude:
            raise ValueError(
                f"sigma={least:.1g} is under {RESOLUTION / 100:.0e} of y's spread, which double "
                "precision cannot resolve. Use a larger sigma, or subtract a trend from y."
            )
        return centre, amplitude

    @cached_property
    def _terms(self) -> Terms | None:
        return self._prepared(self.terms) if self.terms else None

    @cached_property
    def richer_terms(self) -> Terms | None:
        """The terms, each as rich as it may be; unless none may be richer within the limits."""
        if any(term.richer for term in self.terms):
            with suppress(ValueError):
                terms = self._prepared([term.richer or term for term in self.terms])
                return replace(terms, are_richer=True)
        return None

    def _prepared(self, terms: Sequence[Term]) -> Terms:
        y = self._on_link(self.rows)
        return Terms.of(terms, self.observations, self.rows, y, self.scales[1])

    @cached_property
    def pilot(self) -> Pilot:
        """The first guess at the noise."""
        amplitude = self.scales[1]
        stated = self.prior.noise_scale or (self._known is not None and self._known.min())
        if not stated:
            (x, y), terms = self._xy, self._terms
            return guess_noise(x, less_columns(y, terms.columns) if terms else y, amplitude)
        return Pilot(float(stated), RESOLUTION * amplitude)

    @cached_property
    def sorted(self) -> Sorted:
        """The data in order, for pooling."""
        (x, y), pilot = self._xy, self.pilot
        padded = np.full(len(x), np.nan)
        padded[pilot.padding] = pilot.sigma
        return Sorted(x, y, padded if self._known is None else self._known)


def lay_spline(
    prior: SplinePrior,
    along: Abscissae,
    x: Floats,
    pooled: Floats,
    centre: float,
    amplitude: float,
    breaks: Floats = NO_RATES,
) -> Spline:
    """Return the spline of order 2 for data at the sorted x, which ``pooled`` stands for."""
    basis = prior.basis or BSplines(int(np.clip(len(x) - 1, 16, 1024)), degree=1)
    size = basis.size if isinstance(basis, Basis) else 64
    if prior.grid:
        nodes = sites = placing.grid_nodes(along.x)
    else:
        nodes = placing.continuous_nodes(x, pooled, size)
        # A known jump gets a cell of its own, too narrow to hold any x.
        nodes = np.union1d(nodes, np.append(breaks, breaks - 1e-12 * (x[-1] + breaks)))
        sites = placing.midpoints(nodes)
    hyperprior: Hyperprior = "normal"
    if isinstance(basis, Basis):
        position = placing.position if prior.grid or prior.period else placing.cell_position
        psi = (
            closed_basis(basis, position(sites, x))
            if prior.period
            else basis.at(position(sites, x))
        )
        hyperprior = "wander" if size > 1 else "normal"
    else:
        origin = 0 if along.axis.unit else along.axis.origin
        psi = _own_basis(basis(sites + origin), len(sites), prior.hyperprior)
    stiffness = Field("", psi, hyperprior if prior.hyperprior else "flat")
    parts = stiffness, 2, nodes, not prior.grid, prior.boundary, centre, amplitude
    return Spline(*parts, closed=bool(prior.period), within=prior.within)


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
