"""What a fit found besides the curve, in figures and in plain words."""

import numpy as np
import pandas as pd

from pm_multihyp.arrays import Floats
from pm_multihyp.inference.estimate import shape_of
from pm_multihyp.model.cycles import cycle_left
from pm_multihyp.model.noise import InferredNoise, VaryingNoise
from pm_multihyp.results.events import list_jumps, outlier_rows
from pm_multihyp.results.posterior import Posterior
from pm_multihyp.results.record import Record

_MOST_NAMED = 5
_READINGS = {
    "correlated": "a smoother curve in correlated noise, or a rougher one in independent noise",
    "jumps": "a curve that jumps, or one that only changes quickly",
}


def derived(posterior: Posterior) -> dict[str, Floats]:
    """Return the noise's sd, correlated sd and correlation length, if it has them, by draw.

    Where an sd varies along x, this is its geometric mean over the data.
    """
    spec, points, found = posterior.spec, posterior.some(), {}
    if isinstance(spec.noise, InferredNoise):
        found["sigma"] = [posterior.mean_sigma(point) for point in points]
    if correlation := spec.noise.correlation:
        sds = (np.broadcast_to(spec.noise.correlated_sd(p), len(spec.spline.nodes)) for p in points)
        found["correlated_sigma"] = [np.exp(np.log(own[spec.readings.node]).mean()) for own in sds]
        found["correlation_length"] = [np.exp(correlation.log_length(point)) for point in points]
    return {name: np.reshape(own, shape_of(posterior.samples)) for name, own in found.items()}


def scalars(posterior: Posterior) -> dict[str, Floats]:
    """Return those, and then each scalar hyperparameter."""
    samples = posterior.samples.items()
    return derived(posterior) | {
        name: own for name, own in samples if own.ndim == 2 and name != "rival"
    }


def findings(record: Record) -> list[str]:
    """Return a sentence or two for each part that the fit has, and for any that is in doubt."""
    notes = [
        _size(record),
        _correlation(record),
        _cycle(record),
        _overdispersion(record),
        _outliers(record),
        _jumps(record),
    ]
    if doubt := record.doubt:
        cover = "The band covers both."
        if record.estimate.method == "evidence":
            cover = "The band is for the likelier alone; those of the other methods cover both."
        how = "about equally well by" if doubt.chance > 0.2 else "by either"
        notes.append(
            f"The data are explained {how} {_READINGS[doubt.part]} "
            f"({doubt.chance:.0%} against {1 - doubt.chance:.0%}). {cover}"
        )
    return [note for note in notes if note]


def _size(record: Record) -> str:
    posterior, spec = record.posterior, record.spec
    if not isinstance(spec.noise, VaryingNoise):
        return ""
    [sigma] = posterior.sigma(spec.spline.nodes[spec.readings.node], [posterior.typical])
    follows = posterior.typical.get("noise_power", 0) > 0.25
    why = ", and grows with the curve's height" * bool(follows)
    return f"The noise's sd varies from {sigma.min():.2g} to {sigma.max():.2g}{why}."


def _correlation(record: Record) -> str:
    spec, doubt, point = record.spec, record.doubt, record.posterior.typical
    if not spec.noise.correlation or (doubt and doubt.part == "correlated" and doubt.chance < 0.5):
        return ""
    length = np.exp(spec.noise.correlation.log_length(point))
    x = spec.spline.nodes[spec.readings.node]
    if length < np.median(np.diff(np.unique(x))) / 2 and not np.diff(x).all():
        return "The noise is correlated: points at the same x share part of it, as batches do."
    over = _distance(record, length)
    because = " Many values repeat or interpolate their neighbours." * bool(
        spec.noise.correlation.floor
    )
    return f"The noise is correlated over about {over}, and the band allows for that.{because}"


def _cycle(record: Record) -> str:
    """Name a cycle that was taken for noise, unless the user asked for that."""
    spec = record.spec
    if spec.loosest or not (cycle := cycle_left(spec, spec.chain(record.posterior.typical))):
        return ""
    return (
        f"The noise has a regular cycle, with a period of about {_distance(record, cycle.period)}, "
        "which the curve leaves out. If it is signal, give it a term: mh.terms.Season."
    )


def _distance(record: Record, length: float) -> str:
    axis, figure = record.observations.axis, f"{float(f'{length:.2g}'):g}"
    return f"{figure} {axis.unit}s" if axis.unit else f"{figure} in {axis.label}"


def _overdispersion(record: Record) -> str:
    if not (variance := record.spec.noise.overdispersion(record.posterior.typical)):
        return ""
    return (
        f"The counts are overdispersed, by an sd of {np.sqrt(variance):.2g} on the "
        f"{record.spec.link.name} scale. Answers on the data's scale are means over that."
    )


def _outliers(record: Record) -> str:
    x = record.observations.given_x.iloc[outlier_rows(record).index]
    return _counted(x, "outlier was set aside", "outliers were set aside", "outliers")


def _jumps(record: Record) -> str:
    how = "stated" if record.spec.jumps.stated else "found"
    return _counted(list_jumps(record)["x"], f"jump was {how}", f"jumps were {how}", "jumps")


def _counted(x: pd.Series, one: str, many: str, table: str) -> str:
    if x.empty:
        return ""
    some = x.iloc[:_MOST_NAMED]
    named = list(some.map("{:.6g}".format) if x.dtype.kind == "f" else some.astype(str))
    places = ", ".join(named + ["…"] * (len(x) > _MOST_NAMED))
    return f"{len(x):,} {one if len(x) == 1 else many}, at {places}. See the fit's `{table}`."
