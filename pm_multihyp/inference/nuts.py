"""NUTS on a `Density`, by nutpie."""

from contextlib import suppress
from typing import Any

import numpy as np
import xarray as xr

from pm_multihyp.arrays import Floats
from pm_multihyp.inference.density import Density
from pm_multihyp.inference.laplace import Normal
from pm_multihyp.inference.sampling import Settings
from pm_multihyp.progress import Report

# In these coordinates a draw takes 15 or 31 steps. Longer ones are lost in a tail.
_MAX_DEPTH = 7


def sample(
    density: Density,
    normal: Normal,
    starts: Floats,
    settings: Settings,
    rng: np.random.Generator,
    report: Report,
) -> tuple[Floats, xr.Dataset]:
    """Run a chain from each flat start; return flat draws, (chain, draw, entry), and statistics.

    Chains run in the coordinates that make ``normal`` standard. That removes correlations which
    nutpie's diagonal metric cannot.
    """
    # nutpie takes a second to import, which the other methods need not wait for.
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    index, root, length = normal.coupled, normal.root, settings.tune + settings.draws
    done, errors = np.zeros(len(starts)), list[Exception]()

    def log_density(white: Floats) -> tuple[float, Floats]:
        try:
            value, gradient = density(normal.colour(white))
        except Exception as error:
            # nutpie would turn it into a panic that hides its message.
            errors.append(error)
            return np.nan, white
        gradient[index] = gradient[index].dot(root)
        return value, gradient

    def launch(chain: int) -> Any:
        def watch(progress: list[Any]) -> None:
            done[chain] = progress[0].finished_draws
            report(total=len(starts) * length, completed=done.sum())

        start = normal.whiten(starts[chain])
        target = from_pyfunc(
            len(start),
            make_logp_fn=lambda: log_density,
            make_expand_fn=lambda *_: lambda white: {"flat": normal.colour(white)},
            expanded_dtypes=[np.dtype(float)],
            expanded_shapes=[start.shape],
            expanded_names=["flat"],
            # nutpie asks again if the density is not finite there.
            make_initial_point_fn=lambda seed: np.random.default_rng(seed).normal(start, 0.05),
        )
        return nutpie.sample(
            target,
            **settings._replace(cores=1)._asdict(),
            chains=1,
            maxdepth=_MAX_DEPTH,
            seed=int(rng.integers(2**63)),
            save_warmup=False,
            progress_bar=False,
            blocking=False,
            progress_callback=watch,
        )

    traces, running = [], []
    try:
        for chain in range(len(starts) + settings.cores - 1):
            running += [launch(chain)] if chain < len(starts) else []
            if running and chain >= settings.cores - 1:
                traces.append(_wait_for(running[0], errors))
                running.pop(0)
    finally:
        # After an interrupt, nutpie would run on in the background.
        for sampler in running:
            sampler.cancel()
    flats = np.concatenate([trace["posterior"]["flat"].to_numpy() for trace in traces])
    return flats, xr.concat([_statistics(trace) for trace in traces], "chain")


def _wait_for(sampler: Any, errors: list[Exception]) -> xr.DataTree:
    """Return a chain's trace, or raise the first error that any chain's density met."""
    while True:
        try:
            with suppress(TimeoutError):
                return sampler.wait(timeout=0.2)
        finally:
            if errors:
                raise errors[0]


def _statistics(trace: xr.DataTree) -> xr.Dataset:
    """Return nutpie's statistics that have one number a draw, also under ArviZ's names for them."""
    stats = trace["sample_stats"].to_dataset()
    stats = stats[[name for name, own in stats.items() if own.ndim == 2 and own.dtype != object]]
    renamed = {"tree_depth": stats["depth"], "reached_max_treedepth": stats["maxdepth_reached"]}
    return stats.assign(renamed).drop_vars(["chain", "draw"])
