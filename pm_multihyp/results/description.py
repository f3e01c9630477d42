"""The part of a summary that describes a fitted curve."""

import numpy as np

from pm_multihyp.model.noise import InferredNoise, CountNoise
from pm_multihyp.results.record import Record
from pm_multihyp.results.residuals import check_residuals
from pm_multihyp.results.summary import Summary, table_of_scalars


def describe(record: Record) -> Summary:
    """Return the data's size, the model chosen, its scalars, and any notes on the residuals."""
    observations, options, spec = record.observations, record.options, record.spec
    posterior, inferred = record.posterior, isinstance(spec.noise, InferredNoise)
    facts = {
        "points": _count(record),
        "family": spec.readings.family,
        "order": f"{spec.spline.order}" + " (chosen)" * (options.order == "auto"),
        "noise": spec.noise.name + " (chosen)" * (options.noise == "auto" and inferred),
        "basis size": f"{spec.spline.stiffness.psi.shape[1]:,}",
        "effective parameters γ": f"{posterior.effective_parameters:.1f}",
    }
    if isinstance(spec.noise, CountNoise):
        del facts["noise"]
    if spec.terms:
        facts["terms, left out of the curve"] = ", ".join(own.name for own in options.terms)
    if observations.axis.unit:
        facts["unit of time"] = observations.axis.unit
    scalars = {name: draws for name, draws in posterior.samples.items() if draws.ndim == 2}
    if inferred:
        scalars = {"sigma": np.array([posterior.mean_sigma(p) for p in posterior.points])} | scalars
    title = f"{observations.y_label} against {observations.axis.label}"
    table = table_of_scalars(scalars, options.method)
    return Summary(title, facts, table, check_residuals(posterior))


def _count(record: Record) -> str:
    observations, readings = record.observations, record.spec.readings
    gaps = len(observations.y) - len(observations.rows)
    text = f"{len(readings.rows):,}" + f", and {gaps:,} gaps" * (gaps > 0)
    text += f"; {observations.left_out:,} rows with no x left out" * (observations.left_out > 0)
    return text + f"; pooled into {len(readings.y):,}" * readings.is_pooled
