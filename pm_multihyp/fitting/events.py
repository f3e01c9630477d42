"""Decide which outliers and jumps a model has, at given hyperparameters.

A loose α can stand in for either, and either for a narrow feature of the curve. What tells them
apart is that a feature has *shoulders*: the readings beside it go part of the way too.
"""

from typing import Any

import numpy as np
from scipy import ndimage, special

from pm_multihyp.arrays import Floats, Integers, Point
from pm_multihyp.likelihoods.replicates import HeldOut
from pm_multihyp.model import odds
from pm_multihyp.model.events import Events
from pm_multihyp.model.odds import Estimates, log_prior_odds, with_events
from pm_multihyp.model.pilot import apart_from_neighbours, local_noise
from pm_multihyp.model.spec import Spec

_SUSPECT = 4.5
# How far up a feature its shoulders may reach, and its prior odds against an event of that size.
_SHOULDERS, _FEATURE_ODDS = np.array([[0.1], [0.2], [0.35], [0.5], [0.7]]), 0.3
# The factors by which α could yet loosen about one reading, and their log chances.
_LOOSENINGS = 3.0 ** np.arange(12)[:, None]
_LOG_CHANCES = special.log_softmax(-3 * np.log(_LOOSENINGS))
# Jumps are at least so many nodes apart.
_APART = 5
_MOST_ROUNDS = 25
# The log odds over which an event is worth a place in the draws.
_POSSIBLE = -3.5


def with_suspects(spec: Spec, point: Point) -> Spec:
    """Take for outliers the readings that are far from their neighbours, before α bends to them."""
    chain = spec.chain(point)
    apart, x = apart_from_neighbours(chain.value), spec.spline.nodes[chain.node]
    noise = np.maximum(local_noise(x, chain.value), np.sqrt(odds.noise_of(chain)))
    place = np.flatnonzero(np.abs(apart) > _SUSPECT * noise)
    return with_events(spec, spec.outliers, place, apart[place] ** 2)


def settle_outliers(spec: Spec, point: Point) -> Spec:
    """Add the outliers that are probable, and release those that are not."""
    released = np.zeros(len(spec.readings.y), bool)
    for _ in range(_MOST_ROUNDS):
        estimates, held = odds.of_outliers(spec, point), spec.outliers.place
        log_odds = outlier_log_odds(spec, point, estimates)
        others = np.where(released | np.isin(np.arange(len(log_odds)), held), -np.inf, log_odds)
        # An outlier makes its neighbours look wrong too, so only the worst of a stretch is added.
        surprise = np.where(others > 0, estimates.size**2 / estimates.variance, 0)
        new = _local_maxima(surprise, _APART)
        kept = held if len(new) else held[log_odds[held] > 0]
        released[np.setdiff1d(held, kept)] = True
        place = np.append(kept, new)
        spec = with_events(spec, spec.outliers, place, estimates.plugged_in[place])
        if np.array_equal(place, held):
            break
    return spec


def outlier_log_odds(spec: Spec, point: Point, estimates: Estimates) -> Floats:
    """Return the log odds of an outlier at each reading, against noise or a real feature."""
    at, held = _worth_weighing(estimates, spec.outliers), spec.outliers.place
    some, log_odds = estimates.take(at), np.full(len(estimates.size), -np.inf)
    plain = _against_looser(some, np.maximum(some.variance - some.noise, 0))
    plain += _prior(at, held, len(log_odds))
    node = spec.readings.node[at]
    sides = [(node - 1, some.size), (node + 1, some.size)]
    log_odds[at] = _against_feature(plain, np.isin(at, held), spec, point, sides)
    return log_odds


def settle_jumps(spec: Spec, point: Point, least: float) -> Spec:
    """Drop the jumps that are not probable or are under the ``least`` size, and add others."""
    dropped = np.zeros(len(spec.spline.nodes) - 1, bool)
    for turn in range(_MOST_ROUNDS):
        estimates, held = odds.of_jumps(spec, point), spec.jumps.place
        log_odds = jump_log_odds(spec, point, estimates)
        log_odds[np.abs(estimates.size) < least] = -np.inf
        free = ~dropped & _free_cells(len(dropped), held)
        # One jump makes others seem likely far around it, so only the likeliest are added at once.
        others = np.where(free, log_odds, 0).clip(0)
        new = _local_maxima(others * (others > others.max() / 2), 5 * _APART)
        # A jump cannot be judged while another nearby is still missing.
        kept = held if len(new) and turn < _MOST_ROUNDS / 3 else held[log_odds[held] > 0]
        dropped[np.setdiff1d(held, kept)] = True
        place = np.append(kept, new) if len(kept) == len(held) else kept
        spec = with_events(spec, spec.jumps, place, estimates.plugged_in[place])
        if np.array_equal(place, held):
            break
    return spec


def jump_log_odds(spec: Spec, point: Point, estimates: Estimates) -> Floats:
    """Return the log odds of a jump in each cell, against none or a steep but smooth rise."""
    at, held = _worth_weighing(estimates, spec.jumps), spec.jumps.place
    some, log_odds = estimates.take(at), np.full(len(estimates.size), -np.inf)
    plain = _against_looser(some, some.variance**2 / (some.variance + some.noise))
    plain += _prior(at, held, len(log_odds))
    sides = [(at, some.size / 2), (at + 1, -some.size / 2)]
    log_odds[at] = _against_feature(plain, np.isin(at, held), spec, point, sides)
    return log_odds


def with_possible(spec: Spec, point: Point, events: Events) -> Spec:
    """Add, with no variance, the events of this kind that are possible though not probable."""
    estimates = odds.estimates_of(events, spec, point)
    is_jump, count = events.name == "jump", len(estimates.size)
    log_odds = (jump_log_odds if is_jump else outlier_log_odds)(spec, point, estimates)
    free = _free_cells(count, events.place) if is_jump else ~np.isin(np.arange(count), events.place)
    near = _local_maxima(np.where(free, log_odds - _POSSIBLE, 0), 5 * _APART * is_jump)
    # Where the data alone would have an event, only a feature of the curve can have ruled it out.
    near = near[estimates.take(near).log_total() + _prior(near, events.place, count) < 0]
    variance = np.append(events.variance, np.zeros(len(near)))
    return with_events(spec, events, np.append(events.place, near), variance)


def log_weight(events: Events, spec: Spec, point: Point) -> float:
    """Return what turns the evidence given these events into their posterior odds against none."""
    if events.is_empty or events.stated:
        return 0.0
    estimates = odds.estimates_of(events, spec, point)
    some, places = estimates.take(events.place), len(estimates.size)
    prior = sum(log_prior_odds(others, places) for others in range(len(events.place)))
    return prior + float(np.sum(some.log_total() - some.log_factor(events.variance)))


def _free_cells(count: int, jumps: Integers) -> Any:
    """Mark the cells that are far enough from these jumps, and from the ends, to hold another."""
    taken = np.isin(np.arange(count), jumps)
    return ~ndimage.maximum_filter1d(taken, 2 * _APART - 1, mode="constant", cval=True)


def _worth_weighing(estimates: Estimates, events: Events) -> Integers:
    return np.union1d(np.flatnonzero(estimates.size**2 > 6 * estimates.variance), events.place)


def _prior(at: Integers, held: Integers, places: int) -> Floats:
    with_all, without_own = (log_prior_odds(max(len(held) - k, 0), places) for k in (0, 1))
    return np.where(np.isin(at, held), without_own, with_all)


def _against_looser(some: Estimates, of_curve: Floats) -> Floats:
    """Return the log Bayes factor against no event, under an α that could yet loosen there.

    ``of_curve`` is the part of each estimate's variance that would then grow.
    """
    looser = _LOG_CHANCES + some.log_factor((_LOOSENINGS - 1) * of_curve)
    return np.asarray(some.log_total() - special.logsumexp(looser, axis=0))


def _against_feature(
    log_odds: Floats,
    is_held: Any,
    spec: Spec,
    point: Point,
    sides: list[tuple[Integers, Floats]],
) -> Floats:
    """Lower the odds of events that the model has, by those of a feature in their place.

    ``sides`` holds the node on each side of each event, and the height of a full shoulder there.
    """
    if not is_held.any():
        return log_odds
    chain = spec.chain(point).gathered()
    held_out, count = HeldOut.of(chain), len(spec.spline.nodes)
    # The last entry stands for the nodes beyond the ends, which say nothing.
    pull, information = np.zeros((2, count + 1))
    information[chain.node] = 1 / held_out.variance
    pull[chain.node] = (held_out.value - held_out.mean) / held_out.variance
    left, right = (
        special.logsumexp(
            _SHOULDERS * height * (pull[node] - _SHOULDERS * height * information[node] / 2),
            axis=0,
            b=1 / len(_SHOULDERS),
        )
        for node, height in sides
    )
    feature = special.logsumexp([left, right, left + right], axis=0, b=_FEATURE_ODDS / 3)
    return np.where(is_held, -np.logaddexp(-log_odds, feature), log_odds)


def _local_maxima(values: Floats, reach: int) -> Integers:
    """Return where the values are positive, and the greatest within so many places."""
    return np.flatnonzero(
        (values > 0) & (values == ndimage.maximum_filter1d(values, 2 * reach + 1))
    )
