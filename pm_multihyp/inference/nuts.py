"""NUTS on a `Density`, by nutpie."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from pm_multihyp.arrays import Floats
from pm_multihyp.inference.density import Density
from pm_multihyp.inference.laplace import Normal
from pm_multihyp.inference.sampling import Settings
from pm_multihyp.internals.callback import nutpie_model
from pm_multihyp.progress import Report


class _Target(NamedTuple):
    """The density as nutpie sees it.

    nutpie would turn an exception into a panic that hides its message. So Python's are kept in
    ``errors``. Compiled code leaves the flat vector that caused one in ``failed_at``, else NaN.
    """

    density: Density
    normal: Normal
    failed_at: Floats
    errors: list[Exception]

    def model(self, flat: Floats) -> Any:
        """Return the model for one chain, which starts near this flat vector."""
        from nutpie.compiled_pyfunc import from_pyfunc

        density, normal, failed_at, _ = self
        start = normal.whiten(flat)

        def initial_point(seed: int) -> Floats:
            """Nutpie asks again if the density is not finite there."""
            return np.random.default_rng(seed).normal(start, 0.05)

        if native := density.program.evaluate.native:
            density(flat)  # Numba compiles at the first call.
            return nutpie_model(native, density.arguments, normal[:3], initial_point, failed_at)
        return from_pyfunc(
            len(start),
            make_logp_fn=lambda: self._log_density,
            make_expand_fn=lambda *_: lambda white: {"flat": normal.colour(white)},
            expanded_dtypes=[np.dtype(float)],
            expanded_shapes=[start.shape],
            expanded_names=["flat"],
            make_initial_point_fn=initial_point,
        )

    def raise_any_error(self) -> None:
        """Raise it in the caller's thread."""
        if self.errors:
            raise self.errors[0]
        if not np.isnan(self.failed_at).all():
            self.density(self.failed_at)

    def _log_density(self, white: Floats) -> tuple[float, Floats]:
        try:
            value, gradient = self.density(self.normal.colour(white))
        except Exception as error:
            self.errors.append(error)
            return np.nan, white
        coupled = self.normal.coupled
        gradient[coupled] = gradient[coupled].dot(self.normal.root)
        return value, gradient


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

    length, done = settings.tune + settings.draws, np.zeros(len(starts))
    target = _Target(density, normal, np.full(starts.shape[1], np.nan), [])

    def launch(chain: int) -> Any:
        def watch(progress: list[Any]) -> None:
            done[chain] = progress[0].finished_draws
            report(total=len(starts) * length, completed=done.sum())

        return nutpie.sample(
            target.model(starts[chain]),
            **settings._replace(cores=1)._asdict(),
            chains=1,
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
                traces.append(_wait_for(running[0], target))
                running.pop(0)
    finally:
        # After an interrupt, nutpie would run on in the background.
        for sampler in running:
            sampler.cancel()
    flats = np.concatenate([trace["posterior"]["flat"].to_numpy() for trace in traces])
    return flats, xr.concat([_statistics(trace) for trace in traces], "chain")


def _wait_for(sampler: Any, target: _Target) -> xr.DataTree:
    """Return a chain's trace, or raise the first error that any chain's density met."""
    while True:
        try:
            with suppress(TimeoutError):
                return sampler.wait(timeout=0.2)
        finally:
            target.raise_any_error()


def _statistics(trace: xr.DataTree) -> xr.Dataset:
    """Return nutpie's statistics that have one number a draw, also under ArviZ's names for them."""
    stats = trace["sample_stats"].to_dataset()
    stats = stats[[name for name, own in stats.items() if own.ndim == 2 and own.dtype != object]]
    renamed = {"tree_depth": stats["depth"], "reached_max_treedepth": stats["maxdepth_reached"]}
    return stats.assign(renamed).drop_vars(["chain", "draw"])
