"""Progress bars, in PyMC's style, that leave nothing behind."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from pymc.progress_bar import default_progress_theme
from rich.console import Console
from rich.progress import BarColumn, Progress, TimeElapsedColumn

from pm_multihyp.internals.jit import watching_compiles

Report = Callable[..., Any]


@contextmanager
def progress(description: str, total: float | None, shown: bool) -> Iterator[Report]:
    """Yield a function that takes ``advance=``, ``completed=``, ``total=`` and so on."""
    console = Console(theme=default_progress_theme, stderr=True)
    # A log file would get no bar, only a blank line.
    if not (shown and (console.is_interactive or console.is_jupyter)):
        yield lambda **_: None
        return
    columns = "{task.description}", BarColumn(), TimeElapsedColumn(), "{task.fields[note]}"
    with Progress(*columns, console=console, transient=True) as bar:
        yield partial(bar.update, bar.add_task(description, total=total, note=""))


def announce_compiling(report: Report) -> Any:
    """Return a context in which the bar says when Numba is compiling."""
    return watching_compiles(lambda busy: report(note="compiling, once: up to a minute" * busy))
