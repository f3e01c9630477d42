"""Bring back the curve that `MarginalSpline` integrated out."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import xarray as xr
from pytensor.graph import ancestors

from pm_multihyp.arrays import Floats
from pm_multihyp.distributions.variables import MarginalSplineRV
from pm_multihyp.kernel import Chain
from pm_multihyp.stacks import UNCOMPILED, as_datatree


class Recovered(NamedTuple):
    """What one draw of the hyperparameters implies at each observation."""

    curve: Floats
    replicate: Floats
    log_likelihood: Floats


def recover(chain: Chain, rng: np.random.Generator) -> Recovered:
    """Draw the chain's curve and new data, and find each log p(tᵢ | t₋ᵢ)."""
    states = chain.draw(rng.standard_normal((len(chain.width) + 1, len(chain.end_rows))))
    curve = states[chain.node, 0]
    noise = np.exp(chain.log_sigma) * rng.standard_normal(len(curve))
    return Recovered(curve, curve + noise, chain.held_out_log_density())


def recover_curve(
    trace: Any, name: str, *, model: pm.Model | None = None, random_seed: Any = None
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
    xarray.DataTree
        A copy of the trace with three additions. ``posterior[name + "_curve"]`` is the curve,
        without the variable's ``mean``. ``posterior_predictive[name]`` is new data at the same x,
        from that curve. ``log_likelihood[name]`` is log p(tᵢ | other data, hyperparameters),
        which is what ``loo`` needs; it is zero at a gap.

    Examples
    --------
    >>> data = mh.datasets.load("spike")
    >>> with pm.Model():
    ...     t = mh.MarginalSpline("t", pm.Flat("u"), data.sigma, observed=data.y)
    ...     best = mh.maximize_evidence(starts=1, progressbar=False)
    ...     mh.recover_curve(best.to_trace(50), "t")["posterior"]["t_curve"].shape
    (1, 50, 100)
    """
    model, tree = pm.modelcontext(model), as_datatree(trace).copy()
    splines = [rv.name for rv in model.observed_RVs if isinstance(rv.owner.op, MarginalSplineRV)]
    if name not in splines:
        raise ValueError(f"name={name!r} is not an observed MarginalSpline. Use one of {splines}.")
    variable, posterior = model[name], tree["posterior"].to_dataset()
    rng, continuous = np.random.default_rng(random_seed), variable.owner.op.continuous
    drawn = [
        _recover_batch(parameters, continuous, rng)
        for parameters in _evaluate_parameters(model, variable, posterior)
    ]
    curve, replicate, log_likelihood = np.stack(drawn, axis=1)

    named = model.named_vars_to_dims.get(name, [None] * variable.ndim)
    dims = ["chain", "draw", *(dim or f"{name}_dim_{i}" for i, dim in enumerate(named))]
    coords: dict[str, Any] = {
        dim: list(model.coords[dim]) for dim in dims if model.coords.get(dim) is not None
    }
    coords |= {"chain": posterior["chain"], "draw": posterior["draw"]}
    for group, label, draws in (
        ("posterior", f"{name}_curve", curve),
        ("posterior_predictive", name, replicate),
        ("log_likelihood", name, log_likelihood),
    ):
        draws = draws.reshape(posterior.sizes["chain"], posterior.sizes["draw"], *draws.shape[1:])
        existing = tree[group].to_dataset() if group in tree.children else xr.Dataset()
        tree[group] = existing.assign({label: xr.DataArray(draws, coords, dims)})
    return tree


def _recover_batch(parameters: list[Any], continuous: bool, rng: np.random.Generator) -> Any:
    """Apply `recover` to each member of a batch, and add the mean to its replicate."""
    cells, width, end_rows, ends, node, mean, log_sigma, observed = parameters

    def one(cells: Floats, ends: Floats, value: Floats, log_sigma: Floats) -> Recovered:
        cells, ends, value, log_sigma = map(np.array, (cells, ends, value, log_sigma))
        return recover(Chain(cells, width, end_rows, ends, node, value, log_sigma, continuous), rng)

    each = np.vectorize(one, signature="(c),(p),(m),(m)->(m),(m),(m)")
    curve, replicate, log_likelihood = each(cells, ends, observed - mean, log_sigma)
    return curve, replicate + mean, log_likelihood


def _evaluate_parameters(model: pm.Model, variable: Any, posterior: xr.Dataset) -> list[Any]:
    """Return the variable's parameters and observed value at each draw."""
    parameters = variable.owner.op.dist_params(variable.owner)
    outputs = [*parameters, model.rvs_to_values[variable].astype("float64")]
    inputs = [rv for rv in ancestors(outputs, blockers=model.free_RVs) if rv in model.free_RVs]
    # A parameter may be another observed variable, which then stands for its data.
    givens = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
    function = pytensor.function(inputs, outputs, givens=givens, mode=UNCOMPILED)
    draws = [posterior[rv.name].transpose("chain", "draw", ...).to_numpy() for rv in inputs]
    every_draw = np.ndindex(posterior.sizes["chain"], posterior.sizes["draw"])
    return [function(*(values[index] for values in draws)) for index in every_draw]
