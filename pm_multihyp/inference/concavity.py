"""Whether a model's density is log-concave in some of its variables, given the others."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pymc as pm
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import optimize, stats

from pm_multihyp.arrays import Floats, Point
from pm_multihyp.checks import check_choice, check_count
from pm_multihyp.inference.climb import curvature
from pm_multihyp.inference.density import Density

# Differences of the gradient resolve an eigenvalue to about this share of the largest.
_RESOLUTION = 1e-6


@dataclass(frozen=True, repr=False)
class Concavity:
    """The result of `check_concavity`.

    Attributes
    ----------
    concave
        False if a point was found at which the log density curves upward. That is a proof; True
        only says that the search found none.
    point, hessian
        The least concave point, and the log density's Hessian there in the stated coordinates.
    """

    concave: bool
    coordinates: str
    point: Point
    hessian: Floats

    @property
    def eigenvalues(self) -> Floats:
        """Those of the Hessian, in increasing order."""
        return np.linalg.eigvalsh(self.hessian)

    def __repr__(self) -> str:
        verdict = "Log-concave wherever tested" if self.concave else "NOT log-concave"
        where = ", ".join(
            f"{name} = {np.array2string(at, precision=4)}" for name, at in self.point.items()
        )
        return (
            f"{verdict} in {self.coordinates}.\nAt {where}, the Hessian's eigenvalues "
            f"run from {self.eigenvalues[0]:.4g} to {self.eigenvalues[-1]:.4g}."
        )


def check_concavity(
    between: Mapping[str, tuple[Any, Any]],
    *,
    coordinates: Literal["declared", "log"] = "declared",
    given: Mapping[str, Any] | None = None,
    model: pm.Model | None = None,
    points: int = 128,
) -> Concavity:
    """Search a box for a point at which a conditional density is not log-concave.

    This is the paper's equation 3, whose "log convex" means log-concave. The answer depends on the
    coordinates. The density includes the variables' priors; declare them flat to test a likelihood.

    Parameters
    ----------
    between
        The lowest and highest value of each variable to test. Equal values test one point.
    coordinates
        Whether to differentiate with respect to the variables as declared, or to their logs.
    given
        The values of all the other free variables.
    model
        Defaults to the model in context.
    points
        How many points to scatter, before climbing from the worst.

    Examples
    --------
    >>> matrices = [np.diag([1, 1, 0]), np.diag([0, 1, 1])]
    >>> with pm.Model():
    ...     alpha = pm.HalfFlat("alpha", shape=2)
    ...     w = mh.SumNormal("w", alpha, matrices, observed=[0.01, 2.0, 0.1])
    ...     box = {"alpha": (0.01, 10)}
    ...     mh.check_concavity(box).concave, mh.check_concavity(box, coordinates="log").concave
    (True, False)
    """
    model, given = remove_value_transforms(pm.modelcontext(model)), given or {}
    names = [rv.name for rv in model.free_RVs]
    check_choice("coordinates", coordinates, ("declared", "log"))
    check_count("points", points, 1, 100_000)
    if not between or sorted([*between, *given]) != sorted(names):
        raise ValueError(f"Name each of {names} once: in between= to test it, or else in given=.")
    low, high = (
        Density.of(model, {**given, **{name: ends[side] for name, ends in between.items()}})
        for side in (0, 1)
    )
    tested, in_logs = low.entries_of(between), coordinates == "log"
    box = np.array([low.start[tested], high.start[tested]])
    if not np.all((box[0] <= box[1]) & np.isfinite(box) & (box > (0 if in_logs else -np.inf))):
        raise ValueError("between needs finite (lowest, highest) pairs, positive for logs.")
    box = np.log(box) if in_logs else box
    least = 1.0 if in_logs or not box.any() else 1e-3 * np.abs(box).max()

    def flat(place: Floats) -> Floats:
        whole = low.start.copy()
        whole[tested] = np.exp(place) if in_logs else place
        return whole

    def objective(place: Floats) -> tuple[float, Floats]:
        value, gradient = low(flat(place))
        return value, gradient[tested] * (np.exp(place) if in_logs else 1)

    def hessian(place: Floats) -> Floats:
        step = 1e-5 * np.maximum(np.abs(place), least)
        return (
            -(curvature(objective, place, step=step) + curvature(objective, place, step=-step)) / 2
        )

    def margin(place: Floats) -> float:
        """Return minus the largest eigenvalue, as a share of the largest in size."""
        if not np.isfinite(objective(place)[0]) or not np.isfinite(matrix := hessian(place)).all():
            return 2.0
        eigenvalues = np.linalg.eigvalsh(matrix)
        return float(-eigenvalues[-1] / max(np.abs(eigenvalues).max(), 1e-300))

    shares = stats.qmc.Halton(box.shape[1], seed=0).random(
        points if np.ptp(box, axis=0).any() else 1
    )
    with np.errstate(all="ignore"):
        worst = min(box[0] + shares * (box[1] - box[0]), key=margin)
        found = optimize.minimize(
            margin, worst, method="Nelder-Mead", bounds=box.T, options={"maxfev": len(shares)}
        )
    if found.fun > 1:
        raise ValueError("The log density is not finite anywhere in between=. Move the box.")
    point = low.describe(flat(found.x))[0]
    label = ", ".join("log " * in_logs + name for name in between)
    return Concavity(
        bool(found.fun > -_RESOLUTION),
        label,
        {name: point[name] for name in between},
        hessian(found.x),
    )
