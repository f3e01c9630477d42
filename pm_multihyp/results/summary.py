"""A fit in words and figures, as text and as HTML."""

import textwrap
from dataclasses import dataclass
from html import escape

import numpy as np
import pandas as pd

from pm_multihyp.results.mixture import band_of_draws
from pm_multihyp.results.record import METHOD_NAMES, Record
from pm_multihyp.results.residuals import check_residuals

MAX_PARETO_K = 0.7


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


def summarise(record: Record, order_chosen: bool, noise_chosen: bool) -> Summary:
    """Describe a fit."""
    observations, posterior = record.observations, record.posterior
    design, gaps = posterior.design, len(observations.y) - len(observations.rows)
    points = f"{len(design.rows):,}" + f", and {gaps:,} gaps" * (gaps > 0)
    points += f"; {observations.left_out:,} rows with no x left out" * (observations.left_out > 0)
    evidence = "at the optimum" if record.method == "evidence" else "Laplace's approximation"
    facts = {
        "points": points,
        "family": design.family,
        "order": f"{design.order}" + " (chosen)" * order_chosen,
        "noise": design.noise + " (chosen)" * (noise_chosen and design.infers_noise),
        "basis size": f"{design.psi.shape[1]:,}",
        "effective parameters γ": f"{posterior.effective_parameters:.1f}",
        "log evidence": f"{record.log_evidence:.1f} ({evidence})",
    }
    if design.noise == "none":
        del facts["noise"]
    if design.scatter is not None:
        facts["points"] += f"; pooled into {len(design.y):,}"
    if observations.axis.unit:
        facts["unit of time"] = observations.axis.unit
    notes, checks = [record.verdict], record.checks
    if record.method == "nuts":
        facts["sampling"] = (
            f"R-hat {checks['rhat']:.3f}, smallest ESS {checks['ess']:.0f}, "
            f"{checks['diverging']:.1%} divergences"
        )
    elif record.method == "laplace":
        facts["Pareto k"] = f"{checks['pareto_k']:.2f}"
        if not checks["pareto_k"] <= MAX_PARETO_K:
            notes.append(
                f"Pareto k is over {MAX_PARETO_K}: the hyperparameters' posterior is far from "
                "normal, so take the evidence and the widening as rough. method='nuts' is exact."
            )
    else:
        notes.append("These bands leave out the uncertainty of the hyperparameters.")

    scalars = {name: draws.ravel() for name, draws in posterior.samples.items() if draws.ndim == 2}
    if design.infers_noise:
        scalars = {"sigma": np.array([posterior.mean_sigma(p) for p in posterior.points])} | scalars
    table = pd.DataFrame({name: band_of_draws(draws, 0.95) for name, draws in scalars.items()}).T
    if record.method == "evidence":
        table = table.filter(["mean"]).rename(columns={"mean": "value"})
    method = METHOD_NAMES[record.method]
    title = f"{observations.y_label} against {observations.axis.label}, by {method}"
    return Summary(title, facts, table, notes + check_residuals(posterior))
