"""The `pm.Model` of a design. All its numbers are ``pm.Data``, so compiled graphs can be reused."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import sparse

from pm_multihyp.distributions.splines import (
    LaidOutContinuousSpline,
    LaidOutSpline,
    spline_parameters,
)
from pm_multihyp.distributions.vector_ops import add_product
from pm_multihyp.distributions.wander import Wander
from pm_multihyp.kernel import Layout
from pm_multihyp.model.design import Design, above_floor

# Mean and sd of the normal priors on (log scale, log range), by the prefix of a field's names.
_WANDER_PRIORS = {"": ((1.2, 1.0), (-1.5, 2.0)), "noise_": ((-0.5, 0.8), (-0.5, 1.0))}
# The sd of the log of each step's own scale. More is barely more accurate, and mixes worse.
_LOCAL_SD = 0.7


class Structure(NamedTuple):
    """What the graph depends on. The order and all sizes are data."""

    continuous: bool
    hyperprior: str
    noise: str

    @classmethod
    def of(cls, design: Design) -> "Structure":
        """Return a design's structure."""
        return cls(design.continuous, design.hyperprior, design.noise)

    @property
    def fields(self) -> list[str]:
        """The name prefixes of the fields whose coefficients wander."""
        return [""] * (self.hyperprior == "wander") + ["noise_"] * (self.noise == "varying")


def model_data(design: Design) -> dict[str, Any]:
    """Return the model's data, with stand-in likelihoods of zero."""
    data: dict[str, Any] = {
        **{name: getattr(design.layout, name) for name in Layout._fields[:-1]},
        **_field_data("", design.psi),
        "offset": np.full(len(design.nodes), design.offset),
        "level_sd": 5.0 * design.order,
        "node": design.node,
        "y_data": design.y,
        "centre": design.centre,
        "fixed_log_sigma": np.nan_to_num(design.fixed_log_sigma),
    }
    if design.noise != "known":
        data["is_fixed"] = ~np.isnan(design.fixed_sigma)
        data["log_pilot"], data["log_floor"] = np.log([design.pilot, design.floor])
    if design.noise == "varying":
        data |= _field_data("noise_", design.noise_psi[design.node])
    return data


def build_model(structure: Structure, data: dict[str, Any]) -> pm.Model:
    """Write the model."""
    with pm.Model(model=None) as model:
        given = {name: pm.Data(name, np.array(value)) for name, value in data.items()}
        size = given["precision"].shape[0]
        if structure.hyperprior == "wander":
            u = _wander("", pm.Normal("level", 0, given["level_sd"]), given)
        elif structure.hyperprior == "normal":
            u = pm.Normal("u", 0, given["level_sd"], shape=(size,))
        else:
            u = pm.Flat("u", shape=(size,))
        log_alpha = _expand("", u, given["offset"], given)

        log_sigma = given["fixed_log_sigma"]
        if structure.noise != "known":
            # The density r e⁻ʳ, r = (pilot / σ)², keeps σ from collapsing but lets it grow.
            field = pm.Gumbel("noise_level", 0, 0.5)
            if structure.noise == "varying":
                field = _expand("noise_", _wander("noise_", field, given), 0 * log_sigma, given)
            inferred = above_floor(given["log_pilot"] + field, given["log_floor"], pt)
            log_sigma = pt.where(given["is_fixed"], log_sigma, inferred)

        layout = Layout._make(
            [*(given[name] for name in Layout._fields[:-1]), structure.continuous]
        )
        mean = pt.full_like(log_sigma, given["centre"])
        parameters = [*spline_parameters(layout, log_alpha), given["node"], mean, log_sigma]
        family = LaidOutContinuousSpline if structure.continuous else LaidOutSpline
        family("y", parameters, observed=given["y_data"])
    return model


def _field_data(prefix: str, psi: sparse.csr_array) -> dict[str, Any]:
    entries, zeros = psi.tocoo(), np.zeros(psi.shape[1])
    data = {"psi": entries.data, "psi_row": entries.row, "psi_column": entries.col}
    return {
        prefix + name: value for name, value in (data | {"precision": zeros, "pull": zeros}).items()
    }


def _wander(prefix: str, level: TensorVariable, given: dict[str, Any]) -> TensorVariable:
    scale_prior, range_prior = _WANDER_PRIORS[prefix]
    log_scale = pm.Normal(f"{prefix}log_scale", *scale_prior)
    log_range = pm.Normal(f"{prefix}log_range", *range_prior)
    precision, pull = given[f"{prefix}precision"], given[f"{prefix}pull"]
    # Giving each step its own scale makes log α heavy-tailed. The noise is kept light-tailed, so
    # that it cannot rise to explain a narrow peak.
    local = pt.zeros_like(pull) if prefix else pm.Normal("local", shape=pull.shape)
    return Wander(f"{prefix}u", level, log_scale + local * _LOCAL_SD, log_range, precision, pull)


def _expand(prefix: str, u: TensorVariable, base: Any, given: dict[str, Any]) -> TensorVariable:
    """Return base + ψ u."""
    psi = (given[prefix + name] for name in ("psi", "psi_row", "psi_column"))
    return add_product(*psi, u, base)
