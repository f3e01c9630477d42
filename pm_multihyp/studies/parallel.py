"""Run fits side by side under one progress bar."""

from collections.abc import Callable, Sequence
from typing import Any

import joblib

from pm_multihyp.progress import progress
from pm_multihyp.threads import one_thread


def run_all(
    work: Callable[..., Any], tasks: Sequence[tuple[Any, ...]], n_jobs: int, progressbar: bool
) -> list[Any]:
    """Return ``work(*task)`` for each task, in order, on joblib's current backend."""
    results = []
    # The multiprocessing backend hands over its results only at the end.
    streams = joblib.parallel.get_active_backend()[0].supports_return_generator
    parallel = joblib.Parallel(n_jobs, return_as="generator" if streams else "list")
    # Threads that each limited BLAS could restore one another's limit, and leave it in place.
    with one_thread(), progress(f"Running {len(tasks):,} fits", len(tasks), progressbar) as report:
        for result in parallel(joblib.delayed(work)(*task) for task in tasks):
            results.append(result)
            report(advance=1)
    return results
