"""Run fits side by side under one progress bar."""

from collections.abc import Callable, Sequence
from typing import Any

import joblib

from pm_multihyp.progress import progress


def run_all(
    work: Callable[..., Any], tasks: Sequence[tuple[Any, ...]], n_jobs: int, progressbar: bool
) -> list[Any]:
    """Return ``work(*task)`` for each task, in order, on joblib's current backend."""
    results = []
    with progress(f"Running {len(tasks):,} fits", len(tasks), progressbar) as report:
        parallel = joblib.Parallel(n_jobs, return_as="generator")
        for result in parallel(joblib.delayed(work)(*task) for task in tasks):
            results.append(result)
            report(advance=1)
    return results
