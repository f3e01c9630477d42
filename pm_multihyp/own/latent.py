"""An `AdaptiveCurve` as the curve of a user's model."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from pm_multihyp.arrays import SMALL_STEP, Floats, Point
from pm_multihyp.data.intake import Observations, read
from pm_multihyp.distributions.latent import ShiftsRV
from pm_multihyp.fitting.block import Declared
from pm_multihyp.inference.estimate import Estimate, shape_of, thinned_points
from pm_multihyp.inference.traces import as_trace
from pm_multihyp.internals.graphs import UNCOMPILED
from pm_multihyp.kernel import Chain
from pm_multihyp.likelihoods.approximation import LEAST_WEIGHT
from pm_multihyp.model.readings import NormalReadings
from pm_multihyp.own.graphs import OfDraws, at_draws, carried, inputs_of
from pm_multihyp.own.likelihood import (
    CannotIntegrateError,
    Likelihood,
    LikelihoodEvidence,
    log_density_of,
    observed_through,
)
from pm_multihyp.own.piece import Piece, with_curve
from pm_multihyp.own.record import ModelRecord
from pm_multihyp.own.spec import OwnNoise, OwnSpec, no_basis, prefixed
from pm_multihyp.results.query import Query

_MATCHED_DRAWS = 100


def curves_in(model: pm.Model) -> list[Any]:
    """Return the values of each of a model's `AdaptiveCurve`s."""
    return [own for own in model.deterministics if hasattr(own.tag, "declared")]


class Latent(Piece):
    """Its readings are normal stand-ins for what the user's likelihood says of each value."""

    @property
    def size(self) -> tuple[int, float]:
        """The number of values, and their amplitude."""
        return len(self._declared.rows), self._declared.spline.amplitude

    @cached_property
    def shifts(self) -> Any:
        """The free variable that makes the curve."""
        found = inputs_of([self.variable], self.model.free_RVs)
        return next(rv for rv in found if isinstance(rv.owner.op, ShiftsRV))

    @cached_property
    def likelihood(self) -> Likelihood:
        """All that observes the curve."""
        return Likelihood(self.model, self.variable, self._declared.rows, self._given)

    def integrated(self, start: Point) -> Any:
        """Return the log of the likelihood's integral over the curve, by Laplace's method."""
        likelihood, spline, name = self.likelihood, self._declared.spline, self.variable.name
        readers = [rv.name for rv in self.model.free_RVs if self._is_read_by(rv)]
        others = [own.name for own in likelihood.parameters if own not in self.model.free_RVs]
        if tangled := readers + others:
            raise CannotIntegrateError(
                f"The curve {name!r} cannot be integrated apart from {tangled}."
            )
        arrays = self.shifts.owner.inputs[2:]
        f = np.full(len(self._declared.rows), spline.centre)
        likelihood.check_pointwise(f, SMALL_STEP * spline.amplitude, start)
        return LikelihoodEvidence(likelihood, spline)(*arrays, *likelihood.parameters)[0]

    def record(self, estimate: Estimate, seed: int) -> ModelRecord:
        """Keep the sampled curves, or else find the stand-ins that give the curve's posterior."""
        if estimate.method == "nuts":
            arrays = self._sampled_at(draws := estimate.samples)
            value, log_sigma = self._matched(draws | arrays)
            arrays = {
                "log_alpha": arrays["log_alpha"],
                "latent": arrays[self.variable.name][..., self._declared.rows],
                "log_sigma": np.broadcast_to(log_sigma, (*shape_of(draws), len(log_sigma))),
            }
            estimate = replace(estimate, samples=arrays | prefixed(draws))
        else:
            value, arrays_at = self._about(estimate.mode or thinned_points(estimate.samples)[0])
            estimate = carried(estimate, lambda draws: arrays_at(draws) | prefixed(draws))
        return ModelRecord.of(self._data(value), self._spec(value), estimate, seed, self.draws)

    def trace(self, record: ModelRecord, variables: xr.DataTree) -> xr.DataTree:
        """Add replicates and log likelihoods given the drawn curve, as PyMC would."""
        model, posterior = self.model, variables["posterior"].to_dataset()
        draws = {str(name): own.to_numpy() for name, own in posterior.items()}
        observed = [rv for rv in self.likelihood.terms if rv in model.observed_RVs]
        groups = {
            "posterior_predictive": {rv.name: rv for rv in observed},
            "log_likelihood": {rv.name: log_density_of(model, rv, self._given) for rv in observed},
        }
        trace = variables.copy()
        for group, outputs in groups.items() if observed else ():
            found = at_draws(outputs, self._given, record.seed)(draws)
            trace[group] = as_trace(model, found)["posterior"].to_dataset()
        if observed:
            trace["predictions"] = trace["posterior_predictive"].to_dataset()
        return with_curve(trace, draws[self.variable.name])

    def draw_values(self, record: ModelRecord, seed: int) -> Floats:
        """Draw the values given each draw of a method that integrated them out."""
        rng = np.random.default_rng(seed)
        posterior, query = record.posterior, Query(record.spec, record.observations.x)
        points = thinned_points(self.repeated(record.estimate).samples)
        return np.array([[posterior.draw(point, query, rng)[0][:, 0] for point in points]])

    def simulate(self, count: int, seed: int) -> tuple[Floats, Floats, Point]:
        """Draw them as PyMC does."""
        if (observed := self._observed) is None:
            raise ValueError("truth=None needs one observed variable, with one value an x.")
        free = self.model.free_RVs
        y, curves, *drawn = pm.draw([observed, self.variable, *free], count, seed, mode=UNCOMPILED)
        return y, curves, {rv.name: own for rv, own in zip(free, drawn, strict=True)}

    def _about(self, mode: Point) -> tuple[Floats, OfDraws]:
        """Return the stand-ins that best match the curve's posterior at the mode.

        With them comes the function from draws near the mode to their points' arrays. There a
        stand-in keeps its weight, and its value follows the likelihood's slope.
        """
        likelihood, spline = self.likelihood, self._declared.spline
        at_mode = self._log_alpha_at({name: at[None, None] for name, at in mode.items()})
        hinted = (own.eval(mode=UNCOMPILED) for own in self.shifts.owner.inputs[6:])
        chain = spline.layout.chain(at_mode["log_alpha"][0, 0], *hinted)
        observed = observed_through(likelihood, likelihood.values_in(mode), chain, spline)
        chain = observed.variational()
        f, noise = observed._replace(chain=chain).marginals()[0], np.exp(2 * chain.log_sigma)
        value, score = chain.value + spline.centre, likelihood.score(f, *likelihood.values_in(mode))

        def arrays_at(draws: Point) -> Point:
            scores = [likelihood.score(f, *likelihood.values_in(p)) for p in thinned_points(draws)]
            moved = np.reshape(value + noise * (scores - score), (*shape_of(draws), -1))
            own = {"stand_in": moved, "log_sigma": np.broadcast_to(chain.log_sigma, moved.shape)}
            return self._log_alpha_at(draws) | own

        return value, arrays_at

    def _matched(self, draws: Point) -> tuple[Floats, Floats]:
        """Return the value and log σ of the stand-ins that match the likelihood over the draws."""
        likelihood, amplitude = self.likelihood, self._declared.spline.amplitude
        step, found = SMALL_STEP * amplitude, []
        for point in thinned_points(draws, _MATCHED_DRAWS):
            f, values = point[self.variable.name][self._declared.rows], likelihood.values_in(point)
            score = likelihood.score(f, *values)
            found.append([f, score, (score - likelihood.score(f + step, *values)) / step])
        f, score, weight = np.mean(found, axis=0)
        weight = weight.clip(LEAST_WEIGHT / amplitude**2)
        return f + score / weight, -np.log(weight) / 2

    def _spec(self, value: Floats) -> OwnSpec:
        spline, rows = self._declared.spline, self._declared.rows
        node = self.shifts.owner.inputs[6].eval(mode=UNCOMPILED)
        readings = NormalReadings(rows, node, value, np.zeros(len(rows)), "gaussian")
        spline = replace(spline, stiffness=no_basis(len(spline.nodes)))
        return OwnSpec(spline, OwnNoise(np.zeros(0), "none"), readings)

    def _data(self, value: Floats) -> Observations:
        """Return the observed values, or if they are not one an x, the stand-ins."""
        y = value[np.argsort(self._declared.rows)]
        if self._observed is not None:
            y = self.model.rvs_to_values[self._observed].eval(mode=UNCOMPILED)
        return read(self._declared.x, pd.Series(y, name=self.variable.name), None, None)

    @cached_property
    def _observed(self) -> Any:
        observed = [rv for rv in self.likelihood.terms if rv in self.model.observed_RVs]
        shapes = [self.model.rvs_to_values[rv].eval(mode=UNCOMPILED).shape for rv in observed]
        return observed[0] if shapes == [self._declared.rows.shape] else None

    @cached_property
    def _log_alpha_at(self) -> OfDraws:
        return at_draws({"log_alpha": self._log_alpha}, self.model.free_RVs)

    @cached_property
    def _sampled_at(self) -> OfDraws:
        curves = {own.name: own for own in curves_in(self.model)}
        return at_draws(curves | {"log_alpha": self._log_alpha}, self.model.free_RVs)

    @property
    def _log_alpha(self) -> Any:
        cells = Chain.of(self.shifts.owner.inputs[2:], True).log_alpha
        return pt.concatenate([cells[:1], cells])

    @property
    def _declared(self) -> Declared:
        declared: Declared = self.variable.tag.declared
        return declared

    @property
    def _given(self) -> list[Any]:
        return [*self.model.free_RVs, *curves_in(self.model)]

    def _is_read_by(self, variable: Any) -> bool:
        """Whether a free variable's prior reads the curve. Those of `conditional` do not."""
        return self.variable in inputs_of(variable.owner.inputs, self._given)
