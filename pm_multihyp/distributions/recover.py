"""Bring back the curve that `MarginalSpline` integrated out."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor
import xarray as xr
from pytensor.graph import ancestors

from pm_multihyp.arrays import Floats
from pm_multihyp.distributions.fractional import Dense, MarginalFractionalRV
from pm_multihyp.distributions.marginal import level_in
from pm_multihyp.distributions.signals import MarginalSignalRV, chain_of, is_one_sweep
from pm_multihyp.distributions.variables import MarginalSplineRV
from pm_multihyp.internals.graphs import UNCOMPILED
from pm_multihyp.kernel import Chain
from pm_multihyp.likelihoods.families import Gaussian
from pm_multihyp.likelihoods.replicates import HeldOut, replicate


def recover(chain: Chain, mean: Floats, rng: np.random.Generator) -> tuple[Floats, ...]:
    """Draw the chain's curve, and then `Replicates` of its values plus the ``mean``."""
    (states, signal), family = chain.sample(rng), Gaussian(sigma=np.exp(chain.log_sigma))
    found = replicate(family, chain.value + mean, signal + mean, HeldOut.of(chain, mean), rng)
    curve = states[chain.node, 0]
    if chain.log_rate.size:
        # New data have fresh drifts, which are those of a draw with nothing observed.
        fresh = chain._replace(value=chain.value * np.nan).sample(rng)[0]
        fresh[:, 0] = states[:, 0]
        found = found._replace(from_curve=family.draw(chain.signal_of(fresh) + mean, rng))
    return curve, *found


def recover_curve(
    trace: xr.DataTree, name: str, *, model: pm.Model | None = None, random_seed: Any = None
) -> xr.DataTree:
    """Draw the curve of an observed `MarginalSpline`, given the data and each posterior draw.

    Parameters
    ----------
    trace
        The result of ``pm.sample``, or of `Optimum.to_trace`.
    name
        The variable's name.
    model
        Defaults to the model in context.
    random_seed
        Anything that ``numpy.random.default_rng`` takes.

    Returns
    -------
    trace
        A copy of the trace. ``posterior[name + "_curve"]`` is the curve, without the variable's
        ``mean``, and ``predictions[name]`` is new data from that curve. ``log_likelihood[name]``
        and ``posterior_predictive[name]`` are what ArviZ's leave-one-out functions need. If there
        are gaps, these two and ``observed_data[name]`` leave them out, and lie along
        ``name + "_point"``, the flat index of each observation.

    Examples
    --------
    >>> data = mh.datasets.load("spike")
    >>> with pm.Model():
    ...     t = mh.MarginalSpline("t", pm.Flat("u"), data.sigma, observed=data.y)
    ...     best = mh.maximize_evidence(starts=1, progressbar=False)
    ...     mh.recover_curve(best.to_trace(50), "t")["posterior"]["t_curve"].shape
    (1, 50, 100)
    """
    model, tree = pm.modelcontext(model), trace.copy()
    splines = [rv.name for rv in model.observed_RVs if _is_marginal(rv)]
    if name not in splines:
        raise ValueError(f"name={name!r} is not an observed MarginalSpline. Use one of {splines}.")
    variable, posterior = model[name], tree["posterior"].to_dataset()
    rng = np.random.default_rng(random_seed)
    every_draw = _evaluate_parameters(model, variable, posterior)
    drawn = np.stack([_recover_draw(variable.owner.op, own, rng) for own in every_draw], axis=1)

    named = model.named_vars_to_dims.get(name, [None] * variable.ndim)
    dims = ["chain", "draw", *(dim or f"{name}_dim_{i}" for i, dim in enumerate(named))]
    coords: dict[str, Any] = {
        dim: list(model.coords[dim]) for dim in dims if model.coords.get(dim) is not None
    }
    coords |= {"chain": posterior["chain"], "draw": posterior["draw"]}
    shape = posterior.sizes["chain"], posterior.sizes["draw"], *drawn.shape[2:]
    curve, from_curve, *for_loo = (xr.DataArray(own.reshape(shape), coords, dims) for own in drawn)
    observed = curve[0, 0].drop_vars(["chain", "draw"]).copy(data=every_draw[0][-1])
    for_loo.append(observed)
    if observed.isnull().any():
        for_loo = [_without_gaps(own, observed, f"{name}_point") for own in for_loo]
    groups = "posterior", "predictions", "posterior_predictive", "log_likelihood", "observed_data"
    for group, values in zip(groups, [curve, from_curve, *for_loo], strict=True):
        existing = tree[group].to_dataset() if group in tree.children else xr.Dataset()
        tree[group] = existing.assign({f"{name}_curve" if group == "posterior" else name: values})
    return tree


def _is_marginal(variable: Any) -> bool:
    """Whether it is an open spline's, perhaps with drifts and jumps but with no terms."""
    op, arrays = variable.owner.op, variable.owner.inputs[2:]
    return isinstance(op, MarginalSplineRV | MarginalFractionalRV) or (
        isinstance(op, MarginalSignalRV) and is_one_sweep(chain_of(arrays))
    )


def _without_gaps(values: xr.DataArray, observed: xr.DataArray, along: str) -> xr.DataArray:
    """Return the values at the observed entries, along one dimension."""
    index = np.flatnonzero(observed.notnull())
    places = (xr.Variable(along, own) for own in np.unravel_index(index, observed.shape))
    return (
        values.isel(dict(zip(observed.dims, places, strict=True)))
        .drop_vars(observed.dims, errors="ignore")
        .assign_coords({along: index})
    )


def mean_of(variable: Any) -> Any:
    """Return such a variable's mean."""
    parameters = variable.owner.inputs[2:]
    return parameters[3 if isinstance(variable.owner.op, MarginalFractionalRV) else 5]


def _recover_draw(op: Any, parameters: list[Any], rng: np.random.Generator) -> Any:
    """Return what `recover` does, with the curve about the level that its ends were given."""
    level, *parameters = parameters
    if isinstance(op, MarginalFractionalRV):
        *prior, mean, log_sigma, observed = parameters
        dense = Dense(*prior, observed - mean, log_sigma)  # type: ignore[call-arg]
        curve, family = dense.draw(rng), Gaussian(sigma=np.exp(log_sigma))
        return curve + level, *replicate(family, observed, curve + mean, dense.held_out(mean), rng)
    curve, *replicates = _recover_batch(parameters, op.continuous, rng)
    return curve + level, *replicates


def _recover_batch(parameters: list[Any], continuous: bool, rng: np.random.Generator) -> Any:
    """Apply `recover` to each member of a batch."""
    cells, width, end_rows, ends, node, mean, log_sigma, *further, observed = parameters

    def one(*arrays: Floats) -> tuple[Floats, ...]:
        cells, ends, value, mean, log_sigma = map(np.array, arrays)
        chain = Chain.of(
            [cells, width, end_rows, ends, node, value - mean, log_sigma, *further], continuous
        )
        return recover(chain, mean, rng)

    each = np.vectorize(one, signature="(c),(p),(m),(m),(m)->(m),(m),(m),(m)")
    return each(cells, ends, observed, mean, log_sigma)


def _evaluate_parameters(model: pm.Model, variable: Any, posterior: xr.Dataset) -> list[Any]:
    """Return the variable's level, parameters and observed value at each draw."""
    _rng, _size, *parameters = variable.owner.inputs
    outputs = [
        level_in(mean_of(variable)),
        *parameters,
        model.rvs_to_values[variable].astype("float64"),
    ]
    inputs = [rv for rv in ancestors(outputs, blockers=model.free_RVs) if rv in model.free_RVs]
    # A parameter may be another observed variable, which then stands for its data.
    givens = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
    function = pytensor.function(
        inputs, outputs, givens=givens, mode=UNCOMPILED, allow_input_downcast=True
    )
    draws = [posterior[rv.name].transpose("chain", "draw", ...).to_numpy() for rv in inputs]
    every_draw = np.ndindex(posterior.sizes["chain"], posterior.sizes["draw"])
    return [function(*(values[index] for values in draws)) for index in every_draw]
