"""The `pm.Model` of a design. All its numbers are ``pm.Data``, so compiled graphs can be reused."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy import sparse

from pm_multihyp.distributions.latent import GridShifts, LaplaceEvidence, Shifts, shifted_curve
from pm_multihyp.distributions.loops import expand
from pm_multihyp.distributions.splines import LaidOutContinuousSpline, LaidOutSpline
from pm_multihyp.distributions.wander import Wander
from pm_multihyp.likelihoods.families import FAMILIES
from pm_multihyp.model.design import Design, above_floor
from pm_multihyp.model.pooling import Scatter
from pm_multihyp.precision import double_precision

Given = Mapping[str, Any]

# Mean and sd of the normal priors on (log scale, log range), by the prefix of a field's names.
_WANDER_PRIORS = {"": ((1.2, 1.0), (-1.5, 2.0)), "noise_": ((-0.5, 0.8), (-0.5, 1.0))}


class Structure(NamedTuple):
    """What the graph depends on. The order and all sizes are data."""

    continuous: bool
    hyperprior: str
    noise: str
    family: str
    modest: bool

    @classmethod
    def of(cls, design: Design) -> "Structure":
        """Return a design's structure."""
        modest = design.spacing is not None
        return cls(design.continuous, design.hyperprior, design.noise, design.family, modest)

    @property
    def fields(self) -> list[str]:
        """The name prefixes of the fields whose coefficients wander."""
        return [""] * (self.hyperprior == "wander") + ["noise_"] * (self.noise == "varying")


def model_data(design: Design) -> dict[str, Any]:
    """Return the model's data, with stand-in likelihoods of zero for the coefficients."""
    layout, n = design.layout, len(design.y)
    # One product gives the log weights of the boundary and then of the cells.
    ends = design.psi[layout.end_source] * layout.end_tie[:, None]
    data: dict[str, Any] = {
        **_field_data("", sparse.vstack([ends, design.psi[layout.cell_source]])),
        "offset": np.concatenate(layout.split(np.full(len(design.nodes), design.offset))[::-1]),
        "width": layout.width,
        "end_rows": layout.end_rows,
        "level_sd": design.level_sd,
        "node": design.node,
        "y_data": design.y,
        "centre": design.centre,
        "fixed_log_sigma": np.nan_to_num(design.fixed_log_sigma),
        **stand_in_data(design),
    }
    if design.spacing is not None:
        cells, ends = layout.split(design.least_log_alpha)
        data["least"] = np.concatenate([ends - 100 * (1 - layout.end_tie), cells])
    if design.infers_noise:
        data["is_fixed"] = ~np.isnan(design.fixed_sigma)
        data["log_pilot"], data["log_floor"] = np.log([design.pilot, design.floor])
    if design.noise == "varying":
        data |= _field_data("noise_", design.noise_psi[design.node])
    if design.is_gaussian:
        scatter = design.scatter or Scatter(np.zeros(0), np.zeros(0), 0.0)
        return data | {name: getattr(scatter, name) for name in ("freedom", "squares", "constant")}
    return data | {"size": np.full(n, design.size)}


def stand_in_data(design: Design) -> dict[str, Any]:
    """Return the part of the data that says what the kernel sees."""
    inflation = {"log_inflation": np.full(len(design.y), design.log_inflation)}
    return inflation if design.is_gaussian else inflation | {"stand_in": design.value}


@double_precision()
def build_model(structure: Structure, data: Given, *, latent: bool = True) -> pm.Model:
    """Write the model. Unless it is ``latent``, a curve is integrated out by Laplace's method."""
    kind = FAMILIES[structure.family]
    with pm.Model(model=None) as model:
        given = {name: pm.Data(name, np.array(value)) for name, value in data.items()}
        spline = [*add_spline(structure.hyperprior, given), given["node"]]
        log_sigma = _add_noise(structure.noise, given)
        inflated, y, centre = log_sigma + given["log_inflation"], given["y_data"], given["centre"]
        if structure.family == "gaussian":
            marginal = LaidOutContinuousSpline if structure.continuous else LaidOutSpline
            marginal("y", [*spline, pt.full_like(log_sigma, centre), inflated], observed=y)
            scatter = Scatter(given["freedom"], given["squares"], given["constant"])
            pm.Potential("scatter", scatter.log_density(log_sigma[: scatter.freedom.shape[0]], pt))
            return model
        excess = pm.Normal(f"log_{kind.tail_name}", *kind.tail_prior) if kind.tail_name else 0.0
        tail = kind.least_tail + pt.exp(excess)
        chain = [*spline, given["stand_in"], inflated]
        if latent:
            curve = pm.Deterministic("latent", centre + add_curve(chain, structure.continuous))
            kind(given["size"], pt.exp(log_sigma), tail).observe("y", curve, y)
        else:
            evidence = LaplaceEvidence(structure.family, structure.continuous)
            pm.Potential(
                "y", evidence(*chain, y, centre, given["size"], log_sigma, pt.log(tail))[0]
            )
    return model


def add_spline(hyperprior: str, given: Given, prefix: str = "") -> list[Any]:
    """Add the stiffness and its hyperprior to the model; return a `Chain`'s first four arrays."""
    shape = (given["precision"].shape[0],)
    if hyperprior == "wander":
        u = _add_wander(prefix, "", pm.Normal(f"{prefix}level", 0, given["level_sd"]), given)
    elif hyperprior == "normal":
        u = pm.Normal(f"{prefix}u", 0, given["level_sd"], shape=shape)
    else:
        u = pm.Flat(f"{prefix}u", shape=shape)
    log_weight, order = _expand("", u, given["offset"], given), given["end_rows"].shape[0]
    if "least" in given:
        log_weight += pt.softplus(given["least"] - log_weight)
    return [log_weight[order:], given["width"], given["end_rows"], log_weight[:order]]


def add_curve(chain: list[Any], continuous: bool, prefix: str = "") -> TensorVariable:
    """Add the shifts to the model, and return the curve that they make at the chain's data."""
    shifts = (Shifts if continuous else GridShifts)(f"{prefix}shifts", chain)
    return shifted_curve(shifts, chain, continuous)[0]


def _add_noise(noise: str, given: Given) -> TensorVariable:
    """Return log σ of each observation."""
    fixed = given["fixed_log_sigma"]
    if noise in ("known", "none"):
        return fixed
    # The density r e⁻ʳ, r = (pilot / σ)², keeps σ from collapsing but lets it grow.
    field = pm.Gumbel("noise_level", 0, 0.5)
    if noise == "varying":
        field = _expand(
            "noise_", _add_wander("", "noise_", field, given), pt.zeros_like(fixed), given
        )
    inferred = above_floor(given["log_pilot"] + field, given["log_floor"], pt)
    return pt.where(given["is_fixed"], fixed, inferred)


def _field_data(field: str, psi: sparse.csr_array) -> dict[str, Any]:
    entries, zeros = psi.tocoo(), np.zeros(psi.shape[1])
    places = {"psi_row": entries.row, "psi_column": entries.col}
    data = {"psi": entries.data, **places, "precision": zeros, "pull": zeros}
    return {field + name: value for name, value in data.items()}


def _add_wander(prefix: str, field: str, level: TensorVariable, given: Given) -> TensorVariable:
    name, (scale_prior, range_prior) = prefix + field, _WANDER_PRIORS[field]
    scale = pt.exp(pm.Normal(f"{name}log_scale", *scale_prior))
    log_range = pm.Normal(f"{name}log_range", *range_prior)
    precision, pull = given[f"{field}precision"], given[f"{field}pull"]
    if field:
        # The noise is kept light-tailed, so that it cannot rise to explain a narrow peak.
        scale = pt.full_like(pull, scale)
    else:
        # exp(asinh(local)) gives the steps exponential tails. Heavier ones make separate modes.
        local = pm.Normal(f"{name}local", shape=(pull.shape[0],))
        scale *= local + pt.sqrt(1 + local**2)
    return Wander(f"{name}u", level, scale, log_range, precision, pull)


def _expand(field: str, u: TensorVariable, base: Any, given: Given) -> TensorVariable:
    """Return base + ψ u."""
    return expand(u, base, *(given[field + name] for name in ("psi", "psi_row", "psi_column")))
