"""The search of a box for a place where a log density bends upward."""

from collections.abc import Iterator

import numpy as np
from scipy import optimize, stats

from pm_multihyp.arrays import Floats
from pm_multihyp.inference.chords import Probe, Span, spans_about, spans_across
from pm_multihyp.inference.climb import Objective, curvature

# A coordinate that is held at one value gets the room in which the density bends by so many nats.
_HELD_BEND = 1e-6
# Lines through a place on the box's wall could have no length inside it.
_WALL = 1e-3


class Search:
    """Hessians suggest where to look, but only a chord decides: kinks and rounding fool Hessians.

    ``box`` holds the lowest and the highest place. All lengths are shares of its width.
    """

    def __init__(self, objective: Objective, box: Floats, points: int) -> None:
        self._objective, held = objective, box[0] == box[1]
        count = min(points, 8) if held.all() else points
        shares = stats.qmc.Halton(len(held), seed=0).random(count)
        places = self._into_support(box[0] + shares * (box[1] - box[0]), box)
        room = np.zeros(len(held))
        room[held] = [self._room(places[0], axis) for axis in np.eye(len(held))[held]]
        self._box, self._places = box + np.array([-room, room]), places
        self._width = self._box[1] - self._box[0]
        step = np.maximum(1e-6 * (box[1] - box[0]) + room / 16, 64 * np.spacing(np.abs(box).max(0)))
        # A power of two is added to a place without rounding.
        self._step = 2 ** np.ceil(np.log2(step))

    def run(self) -> tuple[Floats, Span | None]:
        """Return a span that refutes concavity, and its middle; else the least concave place."""
        bends = [self._bend(place)[0] for place in self._places]
        ranked = self._places[np.argsort(bends)[::-1]]
        suspects = [self._climb(ranked[0]), *ranked[: np.sum(np.greater(bends, 0))]]
        for span in self._spans(suspects):
            if span.refutes(self._objective, self._width):
                return span.middle.place, span
        return suspects[0], None

    def hessian(self, place: Floats) -> Floats:
        """Return it by central differences of the gradient. It is NaN outside the support."""

        def supported(at: Floats) -> tuple[float, Floats]:
            return Probe.at(self._objective, at)[1:]

        up, down = (curvature(supported, place, step=step) for step in (self._step, -self._step))
        return -(up + down) / 2

    def _spans(self, suspects: list[Floats]) -> Iterator[Span]:
        """Follow each suspect's worst direction, then cross the box along axes and at random."""
        for place in suspects:
            yield from spans_about(self._objective, self._box, place, self._bend(place)[1])
        rng, axes = np.random.default_rng(0), np.eye(len(self._width))
        for turn, place in enumerate(self._places):
            way = rng.standard_normal(len(axes)) if turn % 2 else axes[turn // 2 % len(axes)]
            yield from spans_across(self._objective, self._box, place, way * self._width)

    def _bend(self, place: Floats) -> tuple[float, Floats]:
        """Return the largest curvature and its direction, with no variable drowning out another."""
        hessian = self.hessian(place) * np.outer(self._width, self._width)
        if not np.isfinite(hessian).all():
            return -2.0, self._width
        scale = (1 + np.abs(np.diag(hessian))) ** -0.5
        eigenvalues, axes = np.linalg.eigh(hessian * np.outer(scale, scale))
        return eigenvalues[-1], axes[:, -1] * scale * self._width

    def _climb(self, place: Floats) -> Floats:
        """Move to where the curvature is larger."""
        found = optimize.minimize(
            lambda shares: -self._bend(self._box[0] + shares * self._width)[0],
            np.clip((place - self._box[0]) / self._width, _WALL, 1 - _WALL),
            method="Nelder-Mead",
            bounds=[(_WALL, 1 - _WALL)] * len(place),
            options={"maxfev": len(self._places)},
        )
        return np.asarray(self._box[0] + found.x * self._width)

    def _into_support(self, places: Floats, box: Floats) -> Floats:
        """Draw any places outside the support toward one inside: it may fill little of the box."""
        diagonal = np.linspace(box[0], box[1], 11)[1:-1]
        anchor = next((place for place in (*places, *diagonal) if self._supports(place)), None)
        if anchor is None:
            raise ValueError("The log density is not finite anywhere in between=. Move the box.")
        shares = [*0.5 ** np.arange(20), 0]
        paths = ((anchor + share * (place - anchor) for share in shares) for place in places)
        return np.array([next(filter(self._supports, path)) for path in paths])

    def _supports(self, place: Floats) -> bool:
        return bool(np.isfinite(self._objective(place)[0]))

    def _room(self, place: Floats, axis: Floats) -> float:
        """Return a small distance along an axis, in the density's own units."""
        room = max(1e3 * float(np.spacing(abs(place @ axis))), 1e-30)
        while room < 1e30:
            start, end = (Probe.at(self._objective, place + side * room * axis) for side in (-4, 4))
            if not abs((end.gradient - start.gradient) @ axis) * room < _HELD_BEND:
                break
            room *= 4
        return room
