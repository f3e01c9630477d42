"""What a file holds of a fitted curve, and the parts that other fits share. See docs/files.md.

The keywords here are the file's keys, and never change within a format. The strings are attributes.
"""

from dataclasses import asdict
from typing import Any, NoReturn

from pm_multihyp.basis import BSplines, Constant, Humps
from pm_multihyp.data.axis import Axis
from pm_multihyp.data.intake import Observations
from pm_multihyp.files.codecs import (
    BY_CHAIN_AND_DRAW,
    COLUMNS,
    LABELS,
    ROW_LABELS,
    SERIES,
    SPARSE,
    Codec,
    one_of,
    record,
    several,
)
from pm_multihyp.inference.estimate import Estimate
from pm_multihyp.inference.sampling import Sampling
from pm_multihyp.model.correlation import Correlation
from pm_multihyp.model.cutoff import Cutoff
from pm_multihyp.model.events import Events
from pm_multihyp.model.field import Field
from pm_multihyp.model.noise import ConstantNoise, CountNoise, KnownNoise, UnevenNoise, VaryingNoise
from pm_multihyp.model.options import Options
from pm_multihyp.model.pooling import Scatter
from pm_multihyp.model.prior import SplinePrior
from pm_multihyp.model.readings import FamilyReadings, NormalReadings
from pm_multihyp.model.spec import Spec
from pm_multihyp.model.spline import Ends, Spline
from pm_multihyp.model.terms import PreparedTerm, Terms
from pm_multihyp.model.wanted import Noise
from pm_multihyp.results.record import Doubt, Record
from pm_multihyp.terms import Term

AXIS = record(
    Axis, label="label", dtype="dtype", origin="origin", resolution="resolution", unit="unit"
)

OBSERVATIONS = record(
    Observations,
    given_x=("given_x", SERIES),
    axis=("axis", AXIS),
    x="x",
    y="y",
    y_label="y_label",
    sigma="sigma",
    size="size",
    left_out="left_out",
    covariates=("covariates", COLUMNS),
)

ESTIMATE = record(
    Estimate,
    method="method",
    samples="samples",
    mode="mode",
    stats=("stats", BY_CHAIN_AND_DRAW),
    log_evidence="log_evidence",
    checks="checks",
    faults="faults",
    seconds="seconds",
    rival_mode="rival_mode",
    inflation="inflation",
)

_FIELD = record(Field, prefix="prefix", psi=("psi", SPARSE), hyperprior="hyperprior")

SPLINE = record(
    Spline,
    stiffness=("stiffness", _FIELD),
    order="order",
    nodes="nodes",
    continuous="continuous",
    boundary="boundary",
    centre="centre",
    amplitude="amplitude",
    ends=("ends", record(Ends, scale="scale", span="span")),
    spacing="spacing",
    leap="leap",
    closed="closed",
    within="within",
)

_CORRELATION = record(Correlation, least="least", most="most", floor="floor")
_ANY_NOISE: dict[str, Any] = {
    "log_fixed": "log_fixed",
    "correlation": ("correlation", _CORRELATION),
}
_INFERRED = _ANY_NOISE | {"pilot": "pilot", "floor": "floor"}
_VARYING = _INFERRED | {"variation": ("variation", _FIELD)}
_NOISE = one_of(
    {
        "known": (KnownNoise, record(KnownNoise, **_ANY_NOISE)),
        "none": (CountNoise, record(CountNoise, **_ANY_NOISE, overdispersed="overdispersed")),
        "constant": (ConstantNoise, record(ConstantNoise, **_INFERRED)),
        "varying": (VaryingNoise, record(VaryingNoise, **_VARYING)),
        "uneven": (UnevenNoise, record(UnevenNoise, **_VARYING, height="height")),
    }
)
EVENTS = record(Events, name="name", place="place", variance="variance", stated="stated")
_CUTOFF = record(
    Cutoff, frequency="frequency", kept="kept", spacing="spacing", per_weight="per_weight"
)
_SCATTER = record(Scatter, freedom="freedom", squares="squares", constant="constant", edges="edges")
_READ = {
    "rows": "rows",
    "node": "node",
    "y": "y",
    "log_inflation": "log_inflation",
    "family": "family",
}
READINGS = one_of(
    {
        "normal": (NormalReadings, record(NormalReadings, **_READ, scatter=("scatter", _SCATTER))),
        "other": (
            FamilyReadings,
            record(FamilyReadings, **_READ, size="size", stand_in="stand_in"),
        ),
    }
)


def _read_term(document: dict[str, Any]) -> Term:
    if document["kind"] not in Term.kinds:
        raise ValueError(
            f"The fit has a term of class {document['kind']}. Import that class first."
        )
    return Term.kinds[document["kind"]](
        **{k: _hashable(v) for k, v in document["settings"].items()}
    )


def _hashable(setting: Any) -> Any:
    """Give back the tuples that JSON has made into lists."""
    return tuple(map(_hashable, setting)) if isinstance(setting, list) else setting


_TERM = Codec(lambda term: {"kind": term.kind(), "settings": asdict(term)}, _read_term)

_PREPARED = record(
    PreparedTerm,
    term=("term", _TERM),
    learned="learned",
    levels=("levels", LABELS),
    average="average",
)
_TERMS = record(
    Terms,
    parts=("parts", several(_PREPARED, tuple)),
    columns="columns",
    source="source",
    amplitude="amplitude",
)

_SPEC = record(
    Spec,
    spline=("spline", SPLINE),
    noise=("noise", _NOISE),
    readings=("readings", READINGS),
    terms=("terms", _TERMS),
    jumps=("jumps", EVENTS),
    outliers=("outliers", EVENTS),
    loosest=("loosest", _CUTOFF),
    stiffest=("stiffest", _CUTOFF),
)


def _lost_basis(x: Any) -> NoReturn:
    raise ValueError("A saved fit keeps your own basis's values, not its code. Fit again to refit.")


_NAMED_BASIS = one_of(
    {
        "constant": (Constant, record(Constant)),
        "humps": (Humps, record(Humps, size="size", width="width")),
        "bsplines": (BSplines, record(BSplines, size="size", degree="degree")),
    }
)
_BASIS = Codec(
    lambda own: (
        _NAMED_BASIS.write(own) if type(own) in (Constant, Humps, BSplines) else {"kind": "own"}
    ),
    lambda document: _lost_basis if document["kind"] == "own" else _NAMED_BASIS.read(document),
)

_PRIOR = record(
    SplinePrior,
    basis=("basis", _BASIS),
    hyperprior="hyperprior",
    boundary="boundary",
    grid="grid",
    amplitude="amplitude",
    noise_scale="noise_scale",
    jumps="jumps",
    shortest="shortest",
    period="period",
    monotone="monotone",
    within="within",
)
_PARTS = record(
    Noise,
    varying="varying",
    correlated="correlated",
    outliers="outliers",
    overdispersed="overdispersed",
)
_NAME_OR_PARTS = Codec(
    lambda own: own if isinstance(own, str) else _PARTS.write(own),
    lambda document: document if isinstance(document, str) else _PARTS.read(document),
)

_SAMPLING = record(
    Sampling, draws="draws", tune="tune", chains="chains", target_accept="target_accept"
)

_OPTIONS = record(
    Options,
    method="method",
    family="family",
    order="order",
    noise=("noise", _NAME_OR_PARTS),
    prior=("prior", _PRIOR),
    terms=("terms", several(_TERM, tuple)),
    sampling=("sampling", _SAMPLING),
)

RECORD: dict[str, Any] = {
    "observations": ("observations", OBSERVATIONS),
    "options": ("options", _OPTIONS),
    "model": ("spec", _SPEC),
    "estimate": ("estimate", ESTIMATE),
    "seed": "seed",
    "doubt": ("doubt", record(Doubt, part="part", chance="chance")),
    "outlier_labels": ("outlier_labels", ROW_LABELS),
}
CURVE = record(Record, **RECORD)
