"""Progress bars, in PyMC's style, that leave nothing behind."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from numba.core import event
from pymc.progress_bar import default_progress_theme
from rich.console import Console
from rich.progress import BarColumn, Progress, TimeElapsedColumn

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


class _CompileListener(event.Listener):
    def __init__(self, report: Report) -> None:
        self._report, self._depth = report, 0

    def on_start(self, _: Any) -> None:
        self._depth += 1
        self._report(note="compiling, once: up to a minute")

    def on_end(self, _: Any) -> None:
        self._depth -= 1
        if self._depth <= 0:
            self._report(note="")


def announce_compiling(report: Report) -> Any:
    """Return a context in which the bar says when Numba is compiling."""
    return event.install_listener("numba:compile", _CompileListener(report))
