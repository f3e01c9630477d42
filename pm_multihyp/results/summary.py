"""A result in words and figures, as text and as HTML."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from html import escape

import numpy as np
import pandas as pd

from pm_multihyp.arrays import Floats
from pm_multihyp.results.mixture import band_of_draws


@dataclass(frozen=True, repr=False)
class Summary:
    """A title, named facts, a table and notes."""

    title: str
    facts: dict[str, str]
    table: pd.DataFrame
    notes: list[str]

    def __repr__(self) -> str:
        width = max(map(len, self.facts), default=0)
        facts = "\n".join(f"{name:<{width}}  {fact}" for name, fact in self.facts.items())
        table = "" if self.table.empty else self._shown.to_string()
        notes = "\n".join(textwrap.fill(note, 100) for note in self.notes)
        return "\n\n".join(part for part in (self.title, facts, table, notes) if part)

    def _repr_html_(self) -> str:
        facts = (
            pd.Series(self.facts, dtype=str).to_frame().to_html(header=False) if self.facts else ""
        )
        table = "" if self.table.empty else self._shown.to_html()
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        # These classes keep Jupyter from reading a $ in a name as mathematics.
        body = f"<p><strong>{escape(self.title)}</strong></p>{facts}{table}{notes}"
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'

    @property
    def _shown(self) -> pd.DataFrame:
        return self.table.map(lambda cell: _figure(cell) if isinstance(cell, float) else str(cell))


def _figure(number: float) -> str:
    return (
        "" if np.isnan(number) else f"{number:.1f}" if 100 <= abs(number) < 1e9 else f"{number:.3g}"
    )


def table_of_scalars(draws: Mapping[str, Floats], method: str) -> pd.DataFrame:
    """Return the mean, sd and 95% interval of each scalar, or the value that ML-II plugs in."""
    table = pd.DataFrame({name: band_of_draws(own.ravel(), 0.95) for name, own in draws.items()}).T
    return (
        table.filter(["mean"]).rename(columns={"mean": "value"}) if method == "evidence" else table
    )
