"""ML-II for one `Spec`: where its search starts, and what guides it."""

from dataclasses import replace
from itertools import compress

import numpy as np

from pm_multihyp.arrays import Floats, Point
from pm_multihyp.fitting.densities import SpecDensity, density_of
from pm_multihyp.inference.search import Guide, Mode, find_modes
from pm_multihyp.likelihoods.links import IDENTITY
from pm_multihyp.model.nodes import local_spacing
from pm_multihyp.model.readings import FamilyReadings, NormalReadings
from pm_multihyp.model.spec import Spec

SpecMode = Mode[SpecDensity]

# Per variable: a typical uncertainty, and how far one climb may go before the hints are stale.
_UNIT = {
    "log_scale": 0.3,
    "log_range": 0.5,
    "noise_log_scale": 0.3,
    "noise_log_range": 0.5,
    "correlation_log_ratio": 0.3,
    "correlation_reach": 0.2,
    "log_overdispersion": 0.1,
}
_TERM_UNIT = 0.2
_REACH = {"log_scale": 0.7, "noise_log_scale": 0.7, "level": np.inf, "noise_level": np.inf}
# Without a hyperprior the evidence can rise for ever as α grows; past this, nothing changes.
_FLAT_REACH = 40.0
_SCATTERED_STARTS = 6
# Two climbs that end within so many nats have found the same mode.
_SAME_HEIGHT = 0.05


def climbed(spec: Spec, near: Point | None = None, noise: Point | None = None) -> list[SpecMode]:
    """Climb from one α, and from the mode of a similar model if given. The highest comes first.

    ``noise`` holds any better guesses at the noise's hyperparameters for the first of these.
    """
    plain, stiffness = first_point(spec) | (noise or {}), spec.spline.stiffness
    if spec.terms and spec.readings.is_exact:
        return _climbed_with_terms(
            spec, near, noise, plain if near is None else _carried_over(spec, near)
        )
    density = density_of(spec, plain)
    first = _scan_level(density, plain)
    if spec.link is IDENTITY and isinstance(own := spec.readings, FamilyReadings):
        # From one α, a narrow peak would be taken for outliers and never found.
        cleaned = NormalReadings(own.rows, own.node, own.stand_in, own.log_inflation, "gaussian")
        first |= climbed(replace(spec, readings=cleaned), noise=noise)[0].point
    starts = [first]
    if stiffness.hyperprior == "wander" and (tilt := _spacing_tilt(spec)).any():
        widely = {"log_scale": np.log(2 + tilt.std()), "log_range": np.zeros(())}
        starts.append(_scan_level(density, plain | widely, tilt))
    if near is not None:
        starts.append(_carried_over(spec, near))
    if stiffness.hyperprior != "wander" and len(first["u"]) > 1:
        scatter = np.random.default_rng(0).standard_normal((_SCATTERED_STARTS, len(first["u"])))
        starts += [first | {"u": first["u"] + 3 * (1 + offsets)} for offsets in scatter]
    return find_modes(density, map(density.flatten, starts), _guide(spec))


def _climbed_with_terms(
    spec: Spec, near: Point | None, noise: Point | None, known: Point
) -> list[SpecMode]:
    """Climb most of the way with the terms held at their mean, at a fraction of the cost."""
    rough = climbed(spec.with_terms_held(known), near, noise)
    is_new = np.diff([mode.height for mode in rough], prepend=np.inf) < -_SAME_HEIGHT
    modes = [mode_from(spec, known | mode.point) for mode in compress(rough, is_new)]
    return sorted(modes or [mode_from(spec, known)], key=lambda mode: -mode.height)


def mode_from(spec: Spec, point: Point) -> SpecMode:
    """Climb from this point alone."""
    density = density_of(spec, _carried_over(spec, point))
    return find_modes(density, [density.start], _guide(spec))[0]


def _carried_over(spec: Spec, point: Point) -> Point:
    """Return another model's point with whatever this one has besides."""
    first = first_point(spec)
    if "noise_u" in first:
        first["noise_u"] = first["noise_u"] + point["noise_level"]
    return first | point


def _guide(spec: Spec) -> Guide:
    # Of the hyperparameters, only those that set the noise's size are measured by every point.
    error = (2 * len(spec.readings.rows)) ** -0.5
    level = min(0.3, 20 * error) if spec.noise.fields else error
    unit = _UNIT | {"noise_level": level, "noise_power": min(0.1, 6 * error)}
    unit |= dict.fromkeys(spec.terms.priors if spec.terms else (), _TERM_UNIT)
    reach = _REACH | dict.fromkeys(spec.readings.start(), np.inf)
    if (hyperprior := spec.spline.stiffness.hyperprior) != "wander":
        reach["u"] = _FLAT_REACH if hyperprior == "flat" else np.inf
    return Guide(unit, reach, tolerance=1e-4)


def first_point(spec: Spec) -> Point:
    """Return a value for every hyperparameter, with a constant α and σ at its pilot value."""
    zeros = np.zeros(spec.spline.stiffness.psi.shape[1])
    scalars = {"level": 0.0, "log_scale": np.log(2.0), "log_range": -3.0}
    point = {name: np.array(value) for name, value in scalars.items()} | {
        "local": zeros,
        "u": zeros,
    }
    if spec.terms:
        point |= spec.terms.start()
    return point | spec.noise.start() | spec.readings.start()


def _scan_level(density: SpecDensity, point: Point, tilt: Floats | float = 0.0) -> Point:
    """Return the point with the best level of α. σ is held, since it could collapse to zero."""
    spline = density.spec.spline
    psi, constant = spline.stiffness.psi, np.ones(len(point["u"]))
    if not np.allclose(psi @ constant, 1):
        constant = np.linalg.lstsq(psi.toarray(), np.ones(psi.shape[0]))[0]

    def at(level: float) -> Point:
        return point | {"level": np.array(level + np.mean(tilt)), "u": level * constant + tilt}

    # The density has no hints yet, so its coordinates are linear in the level.
    origin = density.flatten(at(0.0))
    direction = density.flatten(at(1.0)) - origin

    def height(level: float) -> float:
        log_evidence = density.log_likelihood(origin + level * direction)
        return float(log_evidence - (level / spline.level_sd) ** 2 / 2)

    # The loosest curve must be free to turn at every node.
    loosest = 2 * max(9, np.ceil(np.log(len(spline.nodes))))
    level = max(spline.order * np.arange(-loosest, 13.0, 2.0), key=height)
    return at(max(level + spline.order * np.array([-1.0, 0.0, 1.0]), key=height))


def _spacing_tilt(spec: Spec) -> Floats:
    """Return the u that makes the curve equally stiff from each x to the next.

    Over many decades of x it is too far from one α to climb to. Otherwise return zeros.
    """
    nodes, node, psi = spec.spline.nodes, spec.readings.node, spec.spline.stiffness.psi
    log_spacing = np.log(local_spacing(nodes, nodes[node]))
    if np.ptp(np.quantile(log_spacing[node], [0.1, 0.9])) < np.log(100):
        return np.zeros(psi.shape[1])
    mass = psi.sum(axis=0)
    held = np.flatnonzero(mass)
    tilt = np.interp(np.arange(len(mass)), held, (log_spacing @ psi)[held] / mass[held])
    return np.asarray((2 * spec.spline.order - 1) * (tilt - tilt.max()))
