"""Bring a file of format 1 or 2 to the present schema. Nothing else knows of those formats.

Both named the classes and attributes of their day. Format 1 lacks what other families and pooling
need, for which the defaults here stand in.
"""

from typing import Any

import numpy as np
import xarray as xr

_BASES = {"Constant": "constant", "Humps": "humps", "BSplines": "bsplines", "own basis": "own"}
_NOT_IN_FORMAT_1 = {
    "family": "gaussian",
    "size": 1.0,
    "end_scale": 1e3,
    "end_span": 1.0,
    "spacing": None,
    "stand_in": None,
    "log_inflation": 0.0,
    "scatter": None,
}


def migrate(contents: Any, arrays: Any, trace: xr.DataTree) -> tuple[Any, xr.DataTree]:
    """Return the document of a fitted curve and its trace, given an old file's JSON and groups."""
    old = _untagged(contents, arrays)
    record, options = old["record"], old["options"]
    posterior = record["posterior"]
    design = _NOT_IN_FORMAT_1 | posterior["design"]
    estimate = {
        key: record[key] for key in ("method", "log_evidence", "checks", "faults", "seconds")
    }
    # Some versions of nutpie added empty statistics with one entry a coordinate.
    stats = {name: own for name, own in record["stats"].items() if own.ndim == 2}
    document = {
        "observations": {"size": None, "covariates": []} | record["observations"],
        "options": {"family": "gaussian", **options, "terms": [], "sampling": options}
        | {
            "prior": options["prior"]
            | {"jumps": False, "shortest": None, "period": None, "monotone": None}
        },
        "model": {
            "spline": _spline(design),
            "noise": _noise(design),
            "readings": _readings(design),
            "terms": None,
            "jumps": _no_events("jump"),
            "outliers": _no_events("outlier"),
            "loosest": None,
            "stiffest": None,
        },
        "estimate": estimate
        | {
            "samples": posterior["samples"],
            "mode": posterior["mode"],
            "stats": stats,
            "rival_mode": None,
            "inflation": 1.0,
        },
        "doubt": None,
        "outlier_labels": [{"name": None, "labels": {"list": []}}],
        "seed": record["seed"],
    }
    # The old replicates were all from the drawn curve, and still serve a plain predictive check.
    trace["predictions"] = trace["posterior_predictive"].to_dataset()
    return document, trace


def _untagged(value: Any, arrays: Any) -> Any:
    """Strip the class's name from round each record, and fetch each array."""
    if not isinstance(value, dict):
        return value
    [(tag, inside)] = value.items()
    if tag == "array":
        return arrays[inside].to_numpy()
    parts = {key: _untagged(part, arrays) for key, part in inside.items()}
    return parts | {"kind": _BASES[tag]} if tag in _BASES else parts


def _no_events(name: str) -> dict[str, Any]:
    return {"name": name, "place": np.zeros(0, np.int64), "variance": np.zeros(0), "stated": False}


def _spline(design: dict[str, Any]) -> dict[str, Any]:
    same = "order", "nodes", "continuous", "boundary", "centre", "amplitude", "spacing"
    return {key: design[key] for key in same} | {
        "stiffness": {"prefix": "", "psi": design["psi"], "hyperprior": design["hyperprior"]},
        "leap": 3.0,
        "closed": False,
        "ends": {"scale": design["end_scale"], "span": design["end_span"]},
    }


def _noise(design: dict[str, Any]) -> dict[str, Any]:
    return {
        "kind": design["noise"],
        "log_fixed": np.log(design["fixed_sigma"]),
        "correlation": None,
        "overdispersed": False,
        "pilot": design["pilot"],
        "floor": design["floor"],
        "variation": {"prefix": "noise_", "psi": design["noise_psi"], "hyperprior": "wander"},
    }


def _readings(design: dict[str, Any]) -> dict[str, Any]:
    same, count = ("rows", "node", "y", "family", "stand_in", "scatter"), len(design["y"])
    each = {key: np.full(count, design[key], dtype=float) for key in ("log_inflation", "size")}
    kind = "normal" if design["family"] == "gaussian" else "other"
    return {key: design[key] for key in same} | each | {"kind": kind}
