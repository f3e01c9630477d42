"""Values of a model's variables as a trace, labelled as ``pm.sample`` would label them."""

import pymc as pm
import xarray as xr
from arviz_base import from_dict
from pymc.backends.arviz import coords_and_dims_for_inferencedata, find_constants, find_observations

from pm_multihyp.arrays import Point


def as_trace(model: pm.Model, samples: Point, stats: xr.Dataset | None = None) -> xr.DataTree:
    """Return draws, which have chain and draw as their first axes, with the model's data."""
    coords, dims = coords_and_dims_for_inferencedata(model)
    groups = {
        "posterior": samples,
        "sample_stats": {str(name): own.to_numpy() for name, own in (stats or {}).items()},
        "observed_data": find_observations(model),
        "constant_data": find_constants(model),
    }
    trace: xr.DataTree = from_dict(
        {name: group for name, group in groups.items() if group}, dims=dims, coords=coords
    )
    return trace
