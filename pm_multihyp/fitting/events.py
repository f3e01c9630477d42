"""Decide which outliers and jumps a model has, at given hyperparameters.

A loose α can stand in for either, and either for a narrow feature of the curve. What tells them
apart is that a feature has *shoulders*: the readings beside it go part of the way too.
"""

from typing import Any

import numpy as np
from scipy import ndimage, special

from pm_multihyp.arrays import Floats, Integers, Point
from pm_multihyp.model import odds
from pm_multihyp.model.events import Events
from pm_multihyp.model.odds import Estimates, log_prior_odds, with_events
from pm_multihyp.model.pilot import apart_from_neighbours, suspects
from pm_multihyp.model.spec import Spec

# How far up a feature its shoulders may reach, each give or take this share of itself.
_SHOULDERS, _SPREAD = np.array([[0.1], [0.2], [0.35], [0.6], [1.0]]), 0.25
# The prior odds of a feature against a first event of its size.
_FEATURE_ODDS = 0.3
# Outliers that are added together lie so many readings apart, and jumps so many nodes from an end.
_NEAR = 5
# Two jumps that were closer than so many nodes would only be boxing in a peak.
_APART = 10
_MOST_ROUNDS = 25
# The log odds over which an event is worth a place in the draws.
_POSSIBLE = -3.5


def with_suspects(spec: Spec, point: Point) -> Spec:
    """Take for outliers the readings that are far from their neighbours, before α bends to them."""
    chain = spec.chain(point).without_columns()
    place = suspects(spec.spline.nodes[chain.node], chain.value, np.sqrt(odds.noise_of(chain)))
    place = place[spec.readings.rows_of(place) >= 0]
    return with_events(spec, spec.outliers, place, apart_from_neighbours(chain.value)[place] ** 2)


def settle_outliers(spec: Spec, point: Point) -> Spec:
    """Add the outliers that are probable, and release those that are not."""
    released = np.zeros(len(spec.readings.y), bool)
    for _ in range(_MOST_ROUNDS):
        (estimates, log_odds), held = _weighed(spec.outliers, spec, point), spec.outliers.place
        new = _new_outliers(spec, estimates, np.where(released, 0, log_odds))
        kept = held if len(new) else held[log_odds[held] > 0]
        released[np.setdiff1d(held, kept)] = True
        place = np.append(kept, new)
        spec = with_events(spec, spec.outliers, place, estimates.plugged_in[place])
        if np.array_equal(place, held):
            break
    return spec


def with_lone_outliers(spec: Spec, point: Point) -> Spec:
    """Add the outliers that have no shoulders, under an α that is too stiff for real peaks too."""
    (estimates, log_odds), held = _weighed(spec.outliers, spec, point), spec.outliers.place
    new = _new_outliers(spec, estimates, log_odds)

    def adding(some: Integers) -> Spec:
        variance = np.append(spec.outliers.variance, estimates.plugged_in[some])
        return with_events(spec, spec.outliers, np.append(held, some), variance)

    if not len(new):
        return spec
    trial = adding(new)
    return adding(new[_weighed(trial.outliers, trial, point)[1][new] > 0])


def _new_outliers(spec: Spec, estimates: Estimates, log_odds: Floats) -> Integers:
    """Return the worst of each stretch, since an outlier makes its neighbours look wrong too."""
    is_probable = (log_odds > 0) & _free_places(spec.outliers, len(log_odds))
    new = _local_maxima(is_probable * estimates.size**2 / estimates.variance, _NEAR)
    return new[spec.readings.rows_of(new) >= 0]


def settle_jumps(spec: Spec, point: Point, least: float) -> Spec:
    """Drop the jumps that are not probable or are under the ``least`` size, and add others."""
    dropped = np.zeros(len(spec.spline.nodes) - 1, bool)
    for turn in range(_MOST_ROUNDS):
        (estimates, log_odds), held = _weighed(spec.jumps, spec, point), spec.jumps.place
        log_odds[np.abs(estimates.size) < least] = -np.inf
        others = np.where(~dropped & _free_places(spec.jumps, len(dropped)), log_odds, 0).clip(0)
        # One jump makes others seem likely far around it, so only the likeliest are added at once.
        new = _local_maxima(others * (others > others.max() / 2), 5 * _NEAR)
        # A jump cannot be judged while another nearby is still missing.
        kept = held if len(new) and turn < _MOST_ROUNDS / 3 else held[log_odds[held] > 0]
        dropped[np.setdiff1d(held, kept)] = True
        place = np.append(kept, new) if len(kept) == len(held) else kept
        spec = with_events(spec, spec.jumps, place, estimates.plugged_in[place])
        if np.array_equal(place, held):
            break
    return spec


def with_possible(spec: Spec, point: Point, events: Events) -> Spec:
    """Add, with no variance, the events of this kind that are possible though not probable."""
    estimates, log_odds = _weighed(events, spec, point)
    free = _free_places(events, len(log_odds))
    near = _local_maxima(np.where(free, log_odds - _POSSIBLE, 0), 5 * _NEAR * events.are_jumps)
    # Where the data alone would have an event, only a feature of the curve can have ruled it out.
    near = near[estimates.take(near).log_total() + odds.log_prior_at(near, events, spec) < 0]
    variance = np.append(events.variance, np.zeros(len(near)))
    return with_events(spec, events, np.append(events.place, near), variance)


def log_weight(events: Events, spec: Spec, point: Point) -> float:
    """Return what turns the evidence given these events into their posterior odds against none."""
    if events.is_empty or events.stated:
        return 0.0
    some = odds.estimates_of(events, spec, point).take(events.place)
    prior = log_prior_odds(np.arange(len(events.place)), spec).sum()
    return float(prior + np.sum(some.log_total() - some.log_factor(events.variance)))


def _weighed(events: Events, spec: Spec, point: Point) -> tuple[Estimates, Floats]:
    """Return each place's estimate, and its log odds for such an event.

    They are against there being nothing, or, where the model has an event, a feature of the curve.
    """
    estimates, held = odds.estimates_of(events, spec, point), events.place
    at = np.union1d(np.flatnonzero(estimates.size**2 > 6 * estimates.variance), held)
    log_odds = np.full(len(estimates.size), -np.inf)
    log_odds[at] = estimates.take(at).log_total() + odds.log_prior_at(at, events, spec)
    if len(held):
        feature = _feature_log_odds(events, estimates.size[held], spec, point)
        log_odds[held] = -np.logaddexp(-log_odds[held], feature)
    return estimates, log_odds


def _feature_log_odds(events: Events, size: Floats, spec: Spec, point: Point) -> Floats:
    """Return the log odds that each event is a feature, which has a shoulder on one side or both.

    Events grow cheaper as they grow common, but features do not.
    """
    errors, count = odds.of_outliers(spec, point), len(spec.readings.y)
    if events.are_jumps:
        after = np.searchsorted(spec.readings.node, events.place, "right")
        sides = (after - 1, size / 2), (after, -size / 2)
    else:
        sides = (events.place - 1, size), (events.place + 1, size)

    def log_factor(beside: Integers, height: Floats) -> Floats:
        """Weigh a shoulder against an ordinary reading or an outlier. There is none past an end."""
        some, shift = errors.take(inside := beside.clip(0, count - 1)), _SHOULDERS * height
        either = np.logaddexp(0, some.log_total() + odds.log_prior_at(inside, spec.outliers, spec))
        shoulder = some.log_factor((_SPREAD * shift) ** 2, shift)
        return np.where(
            beside == inside, special.logsumexp(shoulder, 0, 1 / len(shift)) - either, 0
        )

    left, right = (log_factor(*side) for side in sides)
    cheaper = log_prior_odds(len(size) - 1, spec) - log_prior_odds(0, spec)
    return np.asarray(
        special.logsumexp([left, right, left + right], 0, _FEATURE_ODDS / 3) - cheaper
    )


def _free_places(events: Events, count: int) -> Any:
    """Mark the places that could hold another event. Jumps keep clear of the ends and others."""
    taken = np.isin(np.arange(count), events.place)
    if events.are_jumps:
        taken = ndimage.maximum_filter1d(taken, 2 * _APART - 1)
        taken[: _NEAR - 1] = taken[1 - _NEAR :] = True
    return ~taken


def _local_maxima(values: Floats, reach: int) -> Integers:
    """Return where the values are positive, and the first to be greatest within so many places."""
    tops = np.flatnonzero(
        (values > 0) & (values == ndimage.maximum_filter1d(values, 2 * reach + 1))
    )
    return tops[np.diff(tops, prepend=-np.inf) > reach]
