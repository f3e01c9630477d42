"""An observed `MarginalSpline` as the curve of a user's model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from pm_multihyp.arrays import Floats, Integers, Point
from pm_multihyp.data.intake import Observations, read
from pm_multihyp.distributions.fractional import Dense
from pm_multihyp.distributions.marginal import level_in
from pm_multihyp.distributions.recover import mean_of, recover_curve
from pm_multihyp.distributions.variables import is_empty, whole_chain
from pm_multihyp.inference.estimate import Estimate, shape_of, thinned_points
from pm_multihyp.internals.graphs import UNCOMPILED
from pm_multihyp.kernel import Chain
from pm_multihyp.model.events import Events
from pm_multihyp.model.readings import NormalReadings
from pm_multihyp.model.spline import Ends, Spline
from pm_multihyp.own.graphs import OfDraws, at_draws, carried, inputs_of, with_data
from pm_multihyp.own.piece import Piece, with_curve
from pm_multihyp.own.record import ModelRecord
from pm_multihyp.own.spec import OwnCorrelation, OwnNoise, OwnSpec, no_basis, prefixed, with_gaps
from pm_multihyp.results.trace import build_trace


@dataclass(frozen=True)
class Marginal(Piece):
    """One ``row`` of its batches. ``x`` may label a grid."""

    row: tuple[int, ...]
    x: Any

    @property
    def size(self) -> tuple[int, float]:
        """The number of points, and their sd."""
        return len(self._rows), self._first_order.amplitude

    def record(self, estimate: Estimate, seed: int) -> ModelRecord:
        """Carry the estimate to the chain's arrays."""
        estimate = carried(estimate, lambda draws: self._arrays_at(draws) | prefixed(draws))
        return ModelRecord.of(self._data, self._spec(estimate.samples), estimate, seed, self.draws)

    def trace(self, record: ModelRecord, variables: xr.DataTree) -> xr.DataTree:
        """Return the groups that `fit` gives, with the model's variables in the posterior."""
        trace = build_trace(record, lambda _: xr.Dataset())
        curve = trace["posterior"].to_dataset()
        own = variables["posterior"].to_dataset().isel(draw=slice(curve.sizes["draw"]))
        trace["posterior"] = xr.merge([own, curve], compat="override", join="outer")
        return trace

    def simulate(self, count: int, seed: int) -> tuple[Floats, Floats, Point]:
        """Draw the variables, and then the chain with every value a gap."""
        free, rng = self.model.free_RVs, np.random.default_rng(seed)
        drawn = pm.draw(free, count, seed, mode=UNCOMPILED)
        variables = {rv.name: own for rv, own in zip(free, drawn, strict=True)}
        arrays = self._arrays_at({name: own[None] for name, own in variables.items()})
        spec, found = self._spec(arrays), []
        for point in thinned_points(arrays):
            chain, mean = spec.chain(point), spec.mean_of_readings(point)
            states, signal = chain._replace(value=chain.value * np.nan).sample(rng)
            y = rng.normal(signal, np.exp(chain.log_sigma))
            found.append([y + mean, states[chain.node, 0] + mean])
        y, curves = np.swapaxes(found, 0, 1)[..., np.argsort(self._rows)]
        return y, curves, variables

    @cached_property
    def _arrays_at(self) -> OfDraws:
        arrays = self._arrays()
        tensors = with_data(self.model, [*arrays.values()])
        evaluate = at_draws(dict(zip(arrays, tensors, strict=True)), self.model.free_RVs)
        return lambda draws: {name: _once_if_same(own) for name, own in evaluate(draws).items()}

    def _arrays(self) -> dict[str, Any]:
        """Return the graphs of a point's arrays."""
        chain, spline = self._chain, self._spline
        # The first entries of log α have no cell. Only pinned ends use them.
        count, cells = 1 if spline.continuous else spline.order, self._own(chain.log_alpha)
        first = pt.repeat(cells[:1], count)
        if spline.boundary == "pinned":
            first = (self._own(chain.end_log_weight) - spline.layout.end_offset)[:count]
        arrays = {"log_alpha": pt.concatenate([first, cells[: len(spline.nodes) - count]])}
        if spline.boundary == "wide":
            arrays["end_scale"] = pt.exp(-self._own(chain.end_log_weight)[:1] / 2)
        if not is_empty(chain.log_rate):
            arrays |= {"log_rate": chain.log_rate, "loading": chain.loading[:, 0]}
        return arrays | self._of_readings(chain.log_sigma)

    def _of_readings(self, log_sigma: Any) -> dict[str, Any]:
        mean, rows = mean_of(self.variable), with_gaps(self._rows, len(self._data.y))
        return {
            "mean": self._own(mean)[rows],
            "level": self._own(level_in(mean)),
            "log_sigma": self._own(log_sigma)[rows],
        }

    def _spec(self, arrays: Point) -> OwnSpec:
        chain, spline = self._chain, self._spline
        if "end_scale" in arrays:
            spline = replace(spline, ends=Ends(arrays["end_scale"].flat[0] / spline.amplitude))
        jump = chain.jump.eval(mode=UNCOMPILED)
        jumps = Events("jump", np.flatnonzero(jump), jump[jump > 0], stated=True)
        noise = self._noise(arrays, chain.log_sigma)
        if "loading" in arrays:
            noise = replace(noise, correlation=OwnCorrelation())
        return OwnSpec(spline, noise, self._readings(chain.node.eval(mode=UNCOMPILED)), jumps=jumps)

    def _noise(self, arrays: Point, log_sigma: Any) -> OwnNoise:
        kind = "varying" if arrays["log_sigma"].shape[-1] > 1 else "constant"
        return OwnNoise(
            np.zeros(0), kind if inputs_of([log_sigma], self.model.free_RVs) else "known"
        )

    def _readings(self, node: Integers) -> NormalReadings:
        rows = self._rows
        return NormalReadings(rows, node[rows], self._data.y[rows], np.zeros(len(rows)), "gaussian")

    @property
    def _chain(self) -> Any:
        """The variable's `Chain`, whose arrays are graphs."""
        return Chain.of(whole_chain(self.variable.owner.inputs[2:]), self._sites is not None)

    @property
    def _sites(self) -> Any:
        return self.variable.tag.sites

    @cached_property
    def _spline(self) -> Spline:
        return replace(self._first_order, order=self._chain.end_rows.type.shape[0])

    @cached_property
    def _first_order(self) -> Spline:
        data = self._data
        nodes = self._sites.nodes if self._sites else data.x
        if not self._sites and not np.allclose(
            np.diff(nodes), nodes[-1] / (len(nodes) - 1), 1e-3, 0
        ):
            raise ValueError("x labels a grid, so it must rise evenly. Or give MarginalSpline x=.")
        scales = 0.0, float(np.nanstd(data.y)) or 1.0
        boundary = self.variable.tag.boundary
        return Spline(no_basis(len(nodes)), 1, nodes, bool(self._sites), boundary, *scales)

    @cached_property
    def _data(self) -> Observations:
        y = self._own(self.model.rvs_to_values[self.variable]).eval(mode=UNCOMPILED)
        x = self._sites.given if self._sites else np.arange(len(y)) if self.x is None else self.x
        x = x.reset_index(drop=True) if isinstance(x, pd.Series) else x
        return read(x, pd.Series(y, name=self.variable.name), None, None)

    @property
    def _rows(self) -> Integers:
        rows = self._data.rows
        return rows[np.argsort(self._data.x[rows], kind="stable")]

    def _own(self, array: Any) -> Any:
        """Return this row's part of an array that may have batches."""
        batches = self.row[len(self.row) - (array.ndim - 1) :]
        return array[
            tuple(0 if one else i for i, one in zip(batches, array.broadcastable, strict=False))
        ]


class RealOrder(Marginal):
    """One whose order is not whole. The kernel cannot solve it, so the curve is drawn at once."""

    is_linearised = False

    def record(self, estimate: Estimate, seed: int) -> ModelRecord:
        """Draw the curve at each draw of the variables."""
        estimate, rng = self.repeated(estimate), np.random.default_rng(seed)
        arrays, curves, counts = self._arrays_at(estimate.samples), [], []
        for point in thinned_points(arrays):
            log_alpha, value, log_sigma = np.broadcast_arrays(
                point["log_alpha"], self._data.y - point["mean"], point["log_sigma"]
            )
            dense = Dense(
                log_alpha, point["order"].item(), point["level_sd"].item(), value, log_sigma
            )
            curves.append(dense.draw(rng) + point["mean"].mean())
            counts.append(dense.leverage.sum())
        arrays["latent"] = np.reshape(curves, (*shape_of(arrays), -1))
        estimate = replace(estimate, samples=arrays | prefixed(estimate.samples), mode=None)
        noise = self._noise(arrays, self.variable.owner.inputs[-1])
        spec = OwnSpec(self._first_order, noise, self._readings(self._rows))
        record = ModelRecord.of(self._data, spec, estimate, seed, self.draws)
        return replace(record, real_order=arrays["order"].mean(), real_parameters=np.mean(counts))

    def trace(self, record: ModelRecord, variables: xr.DataTree) -> xr.DataTree:
        """Return what `recover_curve` does."""
        name = self.variable.name
        trace = recover_curve(variables, name, model=self.model, random_seed=record.seed)
        return with_curve(trace, record.estimate.samples["latent"])

    def simulate(self, count: int, seed: int) -> tuple[Floats, Floats, Point]:
        """Refuse."""
        raise ValueError("truth=None cannot simulate a real order. Give a truth.")

    def _arrays(self) -> dict[str, Any]:
        log_alpha, order, level_sd, _, log_sigma = self.variable.owner.inputs[2:]
        own = {"log_alpha": log_alpha, "order": order[None], "level_sd": level_sd[None]}
        return own | self._of_readings(log_sigma)

    @property
    def _rows(self) -> Integers:
        return np.arange(len(self._data.y))


def _once_if_same(draws: Floats) -> Floats:
    """Keep one entry of each draw, if all of its entries are the same."""
    return draws if np.any(draws != draws[..., :1]) else draws[..., :1].copy()
