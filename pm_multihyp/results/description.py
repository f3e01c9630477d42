"""The part of a summary that describes a fitted curve."""

import pandas as pd

from pm_multihyp.model.noise import CountNoise, InferredNoise
from pm_multihyp.results.effects import FittedTerms
from pm_multihyp.results.findings import findings, scalars
from pm_multihyp.results.record import Record
from pm_multihyp.results.residuals import check_residuals
from pm_multihyp.results.summary import Summary, table_of_scalars


def describe(record: Record) -> Summary:
    """Return the data's size, the model chosen, its scalars, and notes on what was found."""
    observations, options, spec = record.observations, record.options, record.spec
    posterior, inferred = record.posterior, isinstance(spec.noise, InferredNoise)
    was_chosen = inferred and options.noise_wanted(False).varying == "auto"
    facts = {
        "points": count_points(record),
        "family": spec.readings.family,
        "order": f"{spec.spline.order}" + " (chosen)" * (options.order == "auto"),
        "noise": spec.noise.name + " (chosen)" * was_chosen,
        "basis size": f"{spec.spline.stiffness.psi.shape[1]:,}",
        "effective parameters γ": f"{posterior.effective_parameters:.1f}",
    }
    if isinstance(spec.noise, CountNoise):
        del facts["noise"]
    if options.prior.period or options.prior.monotone:
        facts["curve"] = options.prior.monotone or f"closed, with the period {options.prior.period}"
    if observations.axis.unit:
        facts["unit of time"] = observations.axis.unit
    title = f"{observations.y_label} against {observations.axis.label}"
    table = table_of_scalars(scalars(posterior), options.method)
    if effects := {name: term.summary().table for name, term in FittedTerms.of(record).items()}:
        listed = pd.concat(effects)
        listed.index = pd.Index([f"{term}: {effect}" for term, effect in listed.index])
        table = pd.concat(
            [listed.rename(columns={"mean": "value"} if "value" in table else {}), table]
        )
    return Summary(title, facts, table, findings(record) + check_residuals(posterior))


def count_points(record: Record) -> str:
    """Say how many there are, and how many were missing or pooled."""
    observations, readings = record.observations, record.spec.readings
    gaps = len(observations.y) - len(observations.rows)
    text = f"{len(observations.rows):,}" + f", and {gaps:,} gaps" * (gaps > 0)
    text += f"; {observations.left_out:,} rows with no x left out" * (observations.left_out > 0)
    return text + f"; pooled into {len(readings.y):,}" * readings.is_pooled
