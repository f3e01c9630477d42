"""The surroundings in which any fit runs: one BLAS thread, a progress bar, and a clock."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from pm_multihyp.inference.estimate import Estimate
from pm_multihyp.internals.jit import timing_compiles
from pm_multihyp.progress import Report, announce_compiling, progress
from pm_multihyp.threads import one_thread


@dataclass
class Clock:
    """Counts the seconds since it was made, less those spent compiling in `running`."""

    started: float = field(default_factory=time.perf_counter)
    compiling: list[float] = field(default_factory=list)

    def stamp(self, estimate: Estimate) -> Estimate:
        """Return the estimate with its time. Call this after leaving `running`."""
        return replace(estimate, seconds=time.perf_counter() - self.started - sum(self.compiling))

    @contextmanager
    def running(self, progressbar: bool) -> Iterator[Report]:
        """Yield the function that reports progress."""
        with (
            one_thread(),
            progress("Fitting", None, progressbar) as report,
            timing_compiles(self.compiling.append),
            announce_compiling(report),
        ):
            yield report
