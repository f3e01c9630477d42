"""Whether a model's density is log-concave in some of its variables, given the others."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pymc as pm
from pymc.model.transform.conditioning import remove_value_transforms

from pm_multihyp.arrays import Floats, Point
from pm_multihyp.checks import check_choice, check_count
from pm_multihyp.inference.bends import Search
from pm_multihyp.inference.density import Density


@dataclass(frozen=True)
class Chord:
    """A straight line, in the stated coordinates, along which the log density is not concave.

    Attributes
    ----------
    start, end
        The variables' values at its ends. The result's ``point`` lies between them.
    sag
        How far the log density at that point lies below the chord; infinite in a hole of the
        support. For a concave density, neither this nor ``rise`` is ever positive.
    rise
        How much the log density's slope grows from start to end, times the chord's length.
    """

    start: Point
    end: Point
    sag: float
    rise: float


@dataclass(frozen=True, repr=False)
class Concavity:
    """The result of `check_concavity`.

    Attributes
    ----------
    concave
        False if a chord was found under which the log density bends upward, by more than rounding
        explains. That is a proof; True only says that the search found none.
    chord
        That chord, or None.
    point, hessian
        A point on the chord, or else the least concave point found; and the log density's Hessian
        there, in the stated coordinates. A Hessian misses kinks, and is NaN outside the support.
    """

    concave: bool
    coordinates: str
    point: Point
    hessian: Floats
    chord: Chord | None = None

    @property
    def eigenvalues(self) -> Floats:
        """Those of the Hessian, in increasing order."""
        if not np.isfinite(self.hessian).all():
            return np.full(len(self.hessian), np.nan)
        return np.linalg.eigvalsh(self.hessian)

    def __repr__(self) -> str:
        verdict = "Log-concave wherever tested" if self.concave else "NOT log-concave"
        least, most = self.eigenvalues[[0, -1]]
        there = f"the Hessian's eigenvalues run from {least:.4g} to {most:.4g}"
        lines = [
            f"{verdict} in {self.coordinates}.",
            f"At {_show(self.point)}, {'there is no Hessian' if np.isnan(most) else there}.",
        ]
        if chord := self.chord:
            lines.append(
                f"From {_show(chord.start)} to {_show(chord.end)}, the log density sags "
                f"{chord.sag:.4g} below its chord, and its slope rises by {chord.rise:.4g}."
            )
        return "\n".join(lines)


def _show(point: Point) -> str:
    return ", ".join(f"{name} = {np.array2string(at, precision=4)}" for name, at in point.items())


def check_concavity(
    between: Mapping[str, tuple[Any, Any]],
    *,
    coordinates: Literal["declared", "log"] = "declared",
    given: Mapping[str, Any] | None = None,
    model: pm.Model | None = None,
    points: int = 128,
) -> Concavity:
    """Search a box for evidence that a conditional density is not log-concave.

    This is the paper's equation 3, whose "log convex" means log-concave. The answer depends on the
    coordinates, but not on any variable's units or origin. The density includes the variables'
    priors; declare them flat to test a likelihood.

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
        How many points to scatter. Each tests the curvature there, and chords along a line through
        it. More find narrower faults.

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

    def flat(place: Floats) -> Floats:
        whole = low.start.copy()
        whole[tested] = np.exp(place) if in_logs else place
        return whole

    def objective(place: Floats) -> tuple[float, Floats]:
        value, gradient = low(flat(place))
        return value, gradient[tested] * (np.exp(place) if in_logs else 1)

    def named(place: Floats) -> Point:
        point = low.point_at(flat(place))
        return {name: point[name] for name in between}

    with np.errstate(all="ignore"):
        search = Search(objective, box, points)
        place, span = search.run()
        # The search gives a little room to any variable that is held at one value.
        place, chord = np.clip(place, box[0], box[1]), None
        if span is not None:
            chord = Chord(named(span.start.place), named(span.end.place), span.sag, span.rise)
        label = ", ".join("log " * in_logs + name for name in between)
        return Concavity(span is None, label, named(place), search.hessian(place), chord)
