"""Chords that show a log density not to be concave.

Along any line, a concave function's slope never rises and its value never sags below a chord.
Both are measured in nats, so neither depends on a variable's units or origin. Slopes see faint
bends and ignore an added constant; values see jumps, and holes in the support.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pm_multihyp.arrays import Floats
from pm_multihyp.inference.climb import Objective

# What rounding may explain: so many nats, plus a share of the numbers compared. A value gets more
# room than a slope because it is often a small difference of huge terms.
_RISE_ROUNDING, _SAG_ROUNDING, _SHARE_ROUNDING = 1e-11, 1e-3, 1e-13
_HALVINGS, _NUDGES = 20, 8
# No whole number, so that lines through evenly spread places do not repeat each other's probes.
_CELLS = 3 * np.e


class Probe(NamedTuple):
    """The log density and its gradient at a place. Outside the support they are -inf and NaN."""

    place: Floats
    value: float
    gradient: Floats

    @classmethod
    def at(cls, objective: Objective, place: Floats) -> Probe:
        """Evaluate the objective."""
        value, gradient = objective(place)
        if np.isfinite(value):
            return cls(place, value, gradient)
        return cls(place, -np.inf, np.full_like(place, np.nan))


class Span(NamedTuple):
    """Three probes in order on a line, the middle one ``share`` of the way along."""

    start: Probe
    middle: Probe
    end: Probe
    share: float = 0.5

    @classmethod
    def between(cls, objective: Objective, start: Probe, end: Probe) -> Span:
        """Probe halfway."""
        return cls(start, Probe.at(objective, (start.place + end.place) / 2), end)

    @property
    def sag(self) -> float:
        """How far the middle lies below the chord."""
        return (1 - self.share) * self.start.value + self.share * self.end.value - self.middle.value

    @property
    def rise(self) -> float:
        """How much the slope grows from start to end, in nats for each length of the chord."""
        return _rise(self.start, self.end)

    @property
    def excess(self) -> Floats:
        """The sag and the rise, less what rounding may explain. Neither is positive if concave."""
        slopes = np.abs(self.start.gradient) + np.abs(self.end.gradient)
        size = slopes @ np.abs(self.end.place - self.start.place)
        rise_rounding = _RISE_ROUNDING + _SHARE_ROUNDING * size
        return np.array([self.sag - _sag_rounding(self.start, self.end), self.rise - rise_rounding])

    def refutes(self, objective: Objective, width: Floats) -> bool:
        """Whether an excess is positive, and stays the same when the last digits are nudged.

        That exposes rounding inside the model, which the size of its results does not reveal.
        """
        if not np.any(self.excess > 0):
            return False
        places, copies = np.array([probe.place for probe in self[:3]]), [self.excess]
        nudge = 16 * np.spacing(np.maximum(np.abs(places), width))
        for shares in np.random.default_rng(0).uniform(-1, 1, (_NUDGES, *places.shape)):
            start, middle, end = (Probe.at(objective, place) for place in places + nudge * shares)
            copies.append(Span(start, middle, end, self.share).excess)
        least, most = np.min(copies, axis=0), np.max(copies, axis=0)
        return bool(np.any(least > 0.8 * np.abs(most)) or least[0] == np.inf)


def spans_about(objective: Objective, box: Floats, place: Floats, way: Floats) -> Iterator[Span]:
    """Yield ever shorter spans about a place in a direction, to confirm an upward curvature."""
    back, forth = _extent(box, place, way)
    middle = Probe.at(objective, place)
    for length in (forth - back) * 0.5 ** np.arange(0, _HALVINGS + 1, 2):
        before, after = max(back, -length), min(forth, length)
        start, end = (Probe.at(objective, place + step * way) for step in (before, after))
        yield Span(start, middle, end, -before / (after - before))


def spans_across(objective: Objective, box: Floats, place: Floats, way: Floats) -> Iterator[Span]:
    """Yield spans along the whole line through a place, then close in on its least concave part.

    A kink, jump or bump can hide in a long span, under the downward curvature about it. But that
    curvature fades fastest as the span is halved.
    """
    back, forth = _extent(box, place, way)
    cell = (forth - back) / _CELLS
    steps = np.array([back, *np.arange(back + -back % cell, forth, cell), forth])
    probes = [Probe.at(objective, place + step * way) for step in steps]
    inside = np.flatnonzero(np.isfinite([probe.value for probe in probes]))
    for middle in range(1, len(probes) - 1):
        if inside.size and inside[0] < middle < inside[-1]:
            # Its nearest neighbours in the support may lie on the far sides of a hole.
            before, after = inside[inside < middle][-1], inside[inside > middle][0]
            share = (steps[middle] - steps[before]) / (steps[after] - steps[before])
            yield Span(probes[before], probes[middle], probes[after], share)
    parts = list(pairwise(probes))
    for _ in range(_HALVINGS):
        yield (span := Span.between(objective, *max(parts, key=lambda ends: _upturn(*ends))))
        parts = [(span.start, span.middle), (span.middle, span.end)]


def _extent(box: Floats, place: Floats, way: Floats) -> tuple[float, float]:
    """Return the multiples of a direction, back and forth, at which a line leaves the box."""
    moving = way != 0
    walls = (box - place)[:, moving] / way[moving]
    return walls.min(axis=0).max(), walls.max(axis=0).min()


def _rise(start: Probe, end: Probe) -> float:
    return float((end.gradient - start.gradient) @ (end.place - start.place))


def _sag_rounding(start: Probe, end: Probe) -> float:
    return _SAG_ROUNDING + _SHARE_ROUNDING * (abs(start.value) + abs(end.value))


def _upturn(start: Probe, end: Probe) -> float:
    """Return how far either probe lies above the other's tangent, for each squared length."""
    step = end.place - start.place
    unexplained = abs(end.value - start.value - float((start.gradient + end.gradient) @ step) / 2)
    above = _rise(start, end) / 2 + max(unexplained - _sag_rounding(start, end), 0)
    # The cells lie on one line, so any measure of length ranks them alike.
    return float(np.nan_to_num(above / (step @ step), nan=-np.inf))
