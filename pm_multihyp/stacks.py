"""What differs between PyMC 5 (Python 3.11) and PyMC 6."""

from collections.abc import Callable
from typing import Any

import arviz
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.compile import Mode
from pytensor.tensor import TensorVariable

PYMC_5 = pm.__version__.startswith("5.")
# For graphs that run once. The two stacks mean different things by "FAST_COMPILE".
UNCOMPILED = Mode("py", "fast_compile")


def as_datatree(trace: Any) -> xr.DataTree:
    """Return a sampler's result as a DataTree; PyMC 5 gives an InferenceData."""
    tree: xr.DataTree = trace if isinstance(trace, xr.DataTree) else trace.to_datatree()
    return tree


def as_native_trace(tree: xr.DataTree) -> Any:
    """Return the type that PyMC's samplers give, which is the one its predictive sampling takes."""
    return arviz.InferenceData.from_datatree(tree) if PYMC_5 else tree


def standard_normals(size: Any, rng: Any) -> tuple[Any, TensorVariable]:
    """Return the next random state and the draws, for use inside a symbolic random variable."""
    options = {} if PYMC_5 else {"return_next_rng": True}
    drawn = pm.Normal.dist(size=size, rng=rng, **options)
    next_rng, draws = drawn.owner.outputs if PYMC_5 else drawn
    return next_rng, draws


def cholesky(matrix: TensorVariable) -> TensorVariable:
    """Return the lower Cholesky factor, or NaN if there is none."""
    return pt.linalg.cholesky(matrix, **({"on_error": "nan"} if PYMC_5 else {}))


def watching_draws(on_progress: Callable[[int], Any]) -> dict[str, Any]:
    """Return nutpie's option to report how many draws are done. The one for PyMC 5 has none."""
    if PYMC_5:
        return {}
    return {"progress_callback": lambda chains: on_progress(sum(c.finished_draws for c in chains))}
