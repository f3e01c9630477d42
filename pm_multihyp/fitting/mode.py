"""ML-II for one design: climb, refresh the stand-in likelihoods, and climb again."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pm_multihyp.arrays import SMALL_STEP, Floats, Point
from pm_multihyp.fitting.programs import bind
from pm_multihyp.inference.climb import climb
from pm_multihyp.inference.density import Density
from pm_multihyp.inference.laplace import Normal
from pm_multihyp.likelihoods.families import FAMILIES
from pm_multihyp.likelihoods.links import IDENTITY
from pm_multihyp.model.design import Design
from pm_multihyp.model.graph import Structure, model_data, stand_in_data
from pm_multihyp.model.nodes import local_spacing
from pm_multihyp.model.stand_in import stand_ins

_MAX_ROUNDS = 40
_SETTLED = 0.01
_UNDAMPED_ROUNDS = 6
_PROBES = 48
# Per variable: a typical uncertainty, and how far one climb may go before the stand-ins are stale.
_UNIT = {"log_scale": 0.3, "log_range": 0.5, "noise_log_scale": 0.3, "noise_log_range": 0.5}
_REACH = {
    "local": 1.5,
    "log_scale": 0.7,
    "log_range": 1.5,
    "noise_log_scale": 0.7,
    "noise_log_range": 1.5,
}
# Without a hyperprior the evidence can rise for ever as α grows; past this, nothing changes.
_FLAT_REACH = 40.0


@dataclass(frozen=True)
class Mode:
    """The hyperparameters that ML-II plugs in, and the density whose mode they are."""

    design: Design
    data: dict[str, Any]
    point: Point
    height: float
    converged: bool

    @cached_property
    def density(self) -> Density:
        """The density, starting at the mode."""
        return bind(self.design, self.data, self.point)

    @cached_property
    def normal(self) -> Normal:
        """Laplace's approximation, in which preconditioned coefficients are standard."""
        wandering = [f"{prefix}u" for prefix in Structure.of(self.design).fields]
        return Normal.at_mode(self.density, ~self.density.entries_of([*wandering, "local"]))

    def linearised(self, whites: Floats) -> Point:
        """Carry standard normals through `normal` to first order, so that the draws are normal."""
        flats = np.array([self.normal.colour(SMALL_STEP * white) for white in whites])
        nearby = self.density.describe(flats)[0]
        return {name: at + (nearby[name] - at) / SMALL_STEP for name, at in self.point.items()}

    @cached_property
    def held_out(self) -> float:
        """The sum of log p(yᵢ | other data).

        The hyperparameters have seen each yᵢ, which flatters it. To first order the excess is the
        variance of that term over their posterior, and it is subtracted.
        """
        plugged_in, count = self.design.held_out(self.point)
        whites = np.random.default_rng(0).standard_normal((_PROBES, len(self.normal.mean)))
        excess = 0.0
        for white in whites:
            nearby = self.density.describe(self.normal.colour(SMALL_STEP * white))[0]
            change = self.design.held_out(nearby)[0] - plugged_in
            excess += float(np.sum(count * change**2)) / SMALL_STEP**2 / _PROBES
        return float(np.sum(count * plugged_in) - excess)

    def refined(self) -> "Mode":
        """Replace the stand-ins at the curve's mode by those that suit its whole posterior."""
        if self.design.is_gaussian:
            return self
        design = self.design.standing_in(self.design.observed(self.point).variational(), self.point)
        return replace(self, design=design, data=self.data | stand_in_data(design))


def find_mode(design: Design, near: Point | None = None) -> Mode:
    """Climb from one α, and from ``near`` if given, and return the highest mode."""
    first = _one_alpha(design)
    if design.link is IDENTITY and not design.is_gaussian:
        # From one α, a narrow peak would be taken for outliers and never found.
        first |= find_mode(replace(design, family="gaussian", y=design.value + design.centre)).point
    starts = [first]
    if design.hyperprior == "wander" and np.ptp(tilt := _spacing_tilt(design)) > 0:
        starts.append(first | _one_alpha(design, tilt))
    if near is not None:
        starts.append({name: near.get(name, value) for name, value in first.items()})
        starts[-1]["noise_u"] = np.full(design.noise_psi.shape[1], near["noise_level"])
    if design.hyperprior != "wander" and len(first["u"]) > 1:
        scatter = np.random.default_rng(0).standard_normal((6, len(first["u"])))
        starts += [first | {"u": first["u"] + 3 * (1 + offsets)} for offsets in scatter]
    return max((settle(design, start) for start in starts), key=lambda mode: mode.height)


def _spacing_tilt(design: Design) -> Floats:
    """Return the u that makes the curve equally stiff from each x to the next.

    Over many decades of x it is too far from one α to climb to. Otherwise return zeros.
    """
    log_spacing = np.log(local_spacing(design.nodes, design.nodes[design.node]))
    mass = design.psi.sum(axis=0)
    held = np.flatnonzero(mass)
    tilt = np.interp(np.arange(len(mass)), held, (log_spacing @ design.psi)[held] / mass[held])
    is_wide = np.ptp(np.quantile(log_spacing[design.node], [0.1, 0.9])) > np.log(100)
    return np.asarray(is_wide * (2 * design.order - 1) * (tilt - tilt.max()))


def _one_alpha(design: Design, tilt: Floats | float = 0.0) -> Point:
    """Scan the level of α with σ held at its pilot value; a free σ could collapse to zero."""
    constant = np.ones(design.psi.shape[1])
    if not np.allclose(design.psi @ constant, 1):
        constant = np.linalg.lstsq(design.psi.toarray(), np.ones(len(design.nodes)))[0]
    point: dict[str, Any] = {
        "log_scale": np.log(2.0 + np.std(tilt)),
        "log_range": 0.0 if np.any(tilt) else -3.0,
        "local": np.zeros_like(constant),
        "noise_level": 0.0,
        "noise_log_scale": np.log(0.5),
        "noise_log_range": -1.0,
        "noise_u": np.zeros(design.noise_psi.shape[1]),
    }
    if (kind := FAMILIES[design.family]).tail_name:
        point[f"log_{kind.tail_name}"] = kind.tail_prior[0]

    def height(level: float) -> float:
        log_evidence = design.evidence(point | {"u": level * constant + tilt}).log_evidence
        return log_evidence - (level / design.level_sd) ** 2 / 2

    # The loosest curve must be free to turn at every node.
    loosest = 2 * max(9, np.ceil(np.log(len(design.nodes))))
    level = max(design.order * np.arange(-loosest, 13.0, 2.0), key=height)
    level = max(level + design.order * np.array([-1.0, 0.0, 1.0]), key=height)
    return point | {"level": level + np.mean(tilt), "u": level * constant + tilt}


def settle(design: Design, point: Point) -> Mode:
    """Alternate from a point until the scalars stop moving."""
    data, fields = model_data(design), Structure.of(design).fields
    units = _UNIT | {"noise_level": 0.3 if "noise_" in fields else (2 * len(design.rows)) ** -0.5}
    reaches = _REACH | ({"u": _FLAT_REACH} if design.hyperprior == "flat" else {})
    for turn in range(_MAX_ROUNDS):
        if not design.is_gaussian:
            design = design.standing_in(design.observed(point).at_mode(), point)
            data = data | stand_in_data(design)
        # The alternation can cycle, so late rounds average the stand-ins.
        share, fresh = 1 / max(1, turn - _UNDAMPED_ROUNDS), stand_ins(design, [point])
        data = data | {name: data[name] + share * (new - data[name]) for name, new in fresh.items()}
        density = bind(design, data, point)
        summit = climb(
            density,
            density.start,
            unit=density.spread(units, default=1.0),
            reach=density.spread(reaches, default=np.inf),
            tolerance=3e-3 if fields else 1e-4,
            steps=60 if fields else 2000,
        )
        point = density.describe(summit.position)[0]
        moved = (summit.position - density.start)[~density.entries_of(["u", "noise_u", "local"])]
        settled = not fields or np.abs(moved).max() < _SETTLED
        if settled and (summit.converged or not fields):
            break
    return Mode(design, data, point, summit.value, bool(settled and summit.converged))
