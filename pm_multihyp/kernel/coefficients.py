"""Linear-time loops over the basis coefficients, each followed by its adjoint.

The coefficients stray from ``level`` by aₕ = c aₕ₋₁ + √qₕ εₕ. The *carry* c comes from the range,
and the step's variance qₕ from ``scale[h]``. An adjoint takes its loop's inputs, outputs and the
outputs' cotangents, and returns the cotangents of the first inputs. Scalars are 0-d arrays.
"""

from typing import Any

import numpy as np

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.internals.jit import compiled, step

_GATHERED, _PULL, _SHRINK, _VARIANCE, _SD = range(5)


@step
def _rate(scale: Floats, log_range: Floats) -> float:
    """Return -log c, for coefficients evenly spaced from 0 to 1."""
    return np.exp(-log_range.item()) / max(len(scale) - 1, 1)


@step
def _steps(scale: Floats, log_range: Floats) -> tuple[float, Floats]:
    """Return c and q. With equal scales the autoregression is stationary."""
    rate = _rate(scale, log_range)
    variance, share = np.empty(len(scale)), -np.expm1(-2 * rate)
    for h in range(len(scale)):
        variance[h] = scale[h] * scale[h] * (share if h else 1.0)
    return np.exp(-rate), variance


@step
def _steps_adjoint(
    scale: Floats, log_range: Floats, by_level: float, by_carry: float, by_log_variance: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the cotangents of the level, scale and log range."""
    rate, by_share = _rate(scale, log_range), by_log_variance[1:].sum()
    by_range = rate * (by_carry * np.exp(-rate) - 2 * by_share / np.expm1(2 * rate))
    for h in range(len(scale)):
        by_log_variance[h] *= 2 / scale[h]
    return np.array(by_level), by_log_variance, np.array(by_range)


@step
def _sum_of_logs(values: Floats) -> float:
    total, product = 0.0, 1.0
    for value in values:
        product *= value
        if not 1e-100 < product < 1e100:
            total, product = total + np.log(product), 1.0
    return total + np.log(product)


@compiled
def wander_logp(value: Floats, level: Floats, scale: Floats, log_range: Floats) -> tuple[Floats]:
    """Return the log density of the coefficients."""
    (carry, variance), mean, squares, before = _steps(scale, log_range), level.item(), 0.0, 0.0
    for h in range(len(value)):
        offset = value[h] - mean
        squares += (offset - carry * before) ** 2 / variance[h]
        before = offset
    return (np.array(-(squares + _sum_of_logs(variance) + len(value) * np.log(2 * np.pi)) / 2),)


@compiled
def wander_logp_adjoint(
    value: Floats, level: Floats, scale: Floats, log_range: Floats, _: Floats, by_logp: Floats
) -> Any:
    """Differentiate with respect to all four."""
    (carry, variance), by_value = _steps(scale, log_range), np.zeros(len(value))
    mean, by_total, before, by_carry = level.item(), by_logp.item(), 0.0, 0.0
    for h in range(len(value)):
        offset = value[h] - mean
        change = offset - carry * before
        force = by_total * change / variance[h]
        by_value[h] = -force
        by_value[max(h - 1, 0)] += carry * force * (h > 0)
        by_carry += force * before
        variance[h], before = (force * change - by_total) / 2, offset
    return (by_value, *_steps_adjoint(scale, log_range, -by_value.sum(), by_carry, variance))


@compiled
def _condition(
    level: Floats, scale: Floats, log_range: Floats, precision: Floats, pull: Floats
) -> tuple[float, Floats]:
    """Gather the likelihood exp Σ (pull u - ½ precision u²) from the last coefficient back.

    Given aₕ₋₁, aₕ then has mean shrink (c aₕ₋₁ + q pull) and variance q shrink. Empty arrays
    stand for zeros.
    """
    if len(precision) not in (0, len(scale)) or len(pull) != len(precision):
        raise ValueError("The hint must have one entry a coefficient.")
    (carry, variance), work = _steps(scale, log_range), np.empty((5, len(scale)))
    mean, gathered, pulled = level.item(), 0.0, 0.0
    for h in range(len(scale) - 1, -1, -1):
        if len(precision):
            gathered += precision[h]
            pulled += pull[h] - precision[h] * mean
        growth = 1 + variance[h] * gathered
        shrink = 1 / growth
        work[_GATHERED, h], work[_PULL, h], work[_SHRINK, h] = gathered, pulled, shrink
        work[_VARIANCE, h], work[_SD, h] = variance[h], np.sqrt(variance[h] * shrink)
        gathered, pulled = carry * carry * gathered / growth, pulled * (carry * shrink)
    return carry, work


@step
def _regression(work: Floats, h: int, carry: float) -> tuple[float, float]:
    """Return the slope and intercept of aₕ on aₕ₋₁."""
    return carry * work[_SHRINK, h], work[_SHRINK, h] * work[_VARIANCE, h] * work[_PULL, h]


@compiled
def whiten(
    value: Floats, level: Floats, scale: Floats, log_range: Floats, precision: Floats, pull: Floats
) -> tuple[Floats]:
    """Invert `colour`."""
    carry, work = _condition(level, scale, log_range, precision, pull)
    mean, white, before = level.item(), np.empty(len(value)), 0.0
    for h in range(len(value)):
        offset, (slope, intercept) = value[h] - mean, _regression(work, h, carry)
        white[h], before = (offset - slope * before - intercept) / work[_SD, h], offset
    return (white,)


@compiled
def colour(
    white: Floats, level: Floats, scale: Floats, log_range: Floats, precision: Floats, pull: Floats
) -> tuple[Floats, Floats, Floats]:
    """Turn standard normals into a draw of the coefficients given a normal likelihood.

    Also returns the map's log determinant, and what the adjoint needs.
    """
    carry, work = _condition(level, scale, log_range, precision, pull)
    mean, value, offset = level.item(), np.empty(len(white)), 0.0
    for h in range(len(white)):
        slope, intercept = _regression(work, h, carry)
        offset = slope * offset + (intercept + work[_SD, h] * white[h])
        value[h] = mean + offset
    return value, np.array(_sum_of_logs(work[_SD])), work


@compiled
def colour_adjoint(
    white: Floats,
    level: Floats,
    scale: Floats,
    log_range: Floats,
    precision: Floats,
    pull: Floats,
    value: Floats,
    log_determinant: Floats,
    work: Floats,
    by_value: Floats,
    by_log_determinant: Floats,
) -> Any:
    """Differentiate with respect to all but the likelihood."""
    count, carry = len(white), np.exp(-_rate(scale, log_range))
    by_white, by_log_variance = np.empty(count), np.empty(count)
    by_pull, by_log_shrink = np.empty(count), np.empty(count)
    mean, by_log_sd = level.item(), by_log_determinant.item()
    by_level, by_carry, by_offset = by_value.sum(), 0.0, 0.0
    for h in range(count - 1, -1, -1):
        by_offset += by_value[h]
        before, kept = value[h - 1] - mean if h else 0.0, by_offset * work[_SHRINK, h]
        by_white[h], by_pull[h] = by_offset * work[_SD, h], kept * work[_VARIANCE, h]
        through_sd = (by_white[h] * white[h] + by_log_sd) / 2
        by_log_variance[h] = by_pull[h] * work[_PULL, h] + through_sd
        by_log_shrink[h] = by_log_variance[h] + kept * carry * before
        by_carry += kept * before
        by_offset *= carry * work[_SHRINK, h]
    by_gathered, by_pulled = 0.0, 0.0
    for h in range(count):
        shrink, gathered, variance = work[_SHRINK, h], work[_GATHERED, h], work[_VARIANCE, h]
        slope, via_pull = carry * shrink, by_pulled * work[_PULL, h] * shrink
        by_carry += 2 * by_gathered * gathered * slope + via_pull
        loss = (by_log_shrink[h] + via_pull * carry) * variance * shrink
        by_log_variance[h] -= (loss + by_gathered * slope**2 * variance * gathered) * gathered
        by_gathered = by_gathered * slope**2 - loss
        by_pulled = by_pulled * slope + by_pull[h]
        by_level -= by_pulled * precision[h] if len(precision) else 0.0
    return (by_white, *_steps_adjoint(scale, log_range, by_level, by_carry, by_log_variance))


@compiled
def expand(
    vector: Floats, base: Floats, entries: Floats, rows: Integers, columns: Integers
) -> tuple[Floats]:
    """Return base + A vector, for a sparse A in coordinate form."""
    result = base.copy()
    for k in range(len(entries)):
        result[np.uint64(rows[k])] += entries[k] * vector[np.uint64(columns[k])]
    return (result,)


@compiled
def expand_adjoint(
    vector: Floats,
    base: Floats,
    entries: Floats,
    rows: Integers,
    columns: Integers,
    _: Floats,
    by_result: Floats,
) -> tuple[Floats]:
    """Differentiate with respect to the vector."""
    return expand(by_result, np.zeros(len(vector)), entries, columns, rows)
