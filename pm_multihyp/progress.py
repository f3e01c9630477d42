"""Progress bars, in PyMC's style, that leave nothing behind."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from pymc.progress_bar import default_progress_theme
from rich.console import Console
from rich.progress import BarColumn, Progress, TimeElapsedColumn

Report = Callable[..., Any]


@contextmanager
def progress(description: str, total: float | None, shown: bool) -> Iterator[Report]:
    """Yield a function that takes ``advance=``, ``completed=``, ``total=`` or ``description=``."""
    if not shown:
        yield lambda **_: None
        return
    console = Console(theme=default_progress_theme, stderr=True)
    columns = "{task.description}", BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True) as bar:
        yield partial(bar.update, bar.add_task(description, total=total))
