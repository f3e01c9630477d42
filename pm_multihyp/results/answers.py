"""Users' questions of a fit: arguments are checked, and answers come back in their terms."""

from typing import Any

import numpy as np
import pandas as pd

from pm_multihyp.arrays import Floats
from pm_multihyp.checks import check_between, check_choice, check_count
from pm_multihyp.kernel import ORDERS
from pm_multihyp.model.intake import read_query
from pm_multihyp.results import features
from pm_multihyp.results.mixture import band_of_draws
from pm_multihyp.results.record import Record

MAX_DRAWN = 200_000_000


def predict(
    record: Record, x: Any, derivative: int, prob: float, pred_noise: bool, simultaneous: bool
) -> pd.DataFrame:
    """See `Fit.predict`."""
    check_between("prob", prob, 0, 1)
    _check_derivative(record, derivative, pred_noise)
    if simultaneous and pred_noise:
        raise ValueError("simultaneous=True is for the curve itself. Drop pred_noise=True.")
    posterior, (given, places, known) = record.posterior, _places(record, x)

    def summarise(piece: slice) -> dict[str, Floats]:
        noise = known[piece] if pred_noise else None
        return posterior.mixture(places[piece], derivative, noise).band(prob)

    band = posterior.in_pieces(summarise, len(places))
    if simultaneous:
        margin = features.simultaneous_factor(posterior, derivative, prob) * band["sd"]
        band["lower"] = np.minimum(band["lower"], band["mean"] - margin)
        band["upper"] = np.maximum(band["upper"], band["mean"] + margin)
    table = pd.DataFrame({"x": given, **band})
    table.attrs["unit"] = _unit(record, -derivative)
    return table


def draw(
    record: Record, x: Any, draws: int, derivative: int, pred_noise: bool, random_seed: Any
) -> Floats:
    """See `Fit.draw`."""
    _check_derivative(record, derivative, pred_noise)
    posterior, (_, places, known) = record.posterior, _places(record, x)
    check_count("draws", draws, 1, MAX_DRAWN // max(len(places), 1))
    rng, result = np.random.default_rng(random_seed), np.empty((draws, len(places)))
    for row, (states, point) in zip(result, posterior.draws(places, draws, rng), strict=True):
        row[:] = states[:, derivative]
        if pred_noise:
            sigma = np.where(np.isnan(known), posterior.sigma(places, [point])[0], known)
            row += sigma * rng.standard_normal(len(places))
    return result


def local(record: Record, name: str, x: Any, prob: float) -> pd.DataFrame:
    """See `Fit.stiffness` and `Fit.noise`."""
    check_between("prob", prob, 0, 1)
    posterior, (given, places, _) = record.posterior, _places(record, x)
    values = getattr(posterior, name)
    band = posterior.in_pieces(
        lambda piece: band_of_draws(values(places[piece]), prob), len(places), len(posterior.points)
    )
    return pd.DataFrame({"x": given, **band})


def integral(record: Record, between: Any, prob: float) -> pd.Series:
    """See `Fit.integral`."""
    check_between("prob", prob, 0, 1)
    _need_continuous(record, "integrals")
    draws = features.integral_draws(record.posterior, *_interval(record, between))
    area = pd.Series(band_of_draws(draws, prob), name="integral")
    area.attrs["unit"] = _unit(record, 1)
    return area


def peak(record: Record, between: Any, prob: float, lowest: bool) -> pd.DataFrame:
    """See `Fit.peak`."""
    check_between("prob", prob, 0, 1)
    draws = features.peak_draws(record.posterior, *_interval(record, between), -1 if lowest else 1)
    return _position_table(record, draws[:, 0], prob).assign(height=_quantiles(draws[:, 1], prob))


def crossing(
    record: Record, level: float, between: Any, direction: str, prob: float
) -> pd.DataFrame:
    """See `Fit.crossing`."""
    check_between("prob", prob, 0, 1)
    check_between("level", level, -np.inf)
    check_choice("direction", direction, ("either", "up", "down"))
    draws = features.crossing_draws(record.posterior, *_interval(record, between), level, direction)
    crossed = ~np.isnan(draws)
    table = _position_table(record, draws[crossed] if crossed.any() else draws, prob)
    return table.assign(probability=crossed.mean())


def _places(record: Record, x: Any) -> tuple[pd.Series, Floats, Floats]:
    """Return x as given and as numbers, and the noise at each where the user stated it."""
    observations = record.observations
    if x is None:
        given, places = observations.given_x, observations.x
    else:
        given, places = read_query(x, observations.axis)
    if observations.sigma is not None and np.array_equal(places, observations.x):
        return given, places, observations.sigma
    return given, places, np.full(len(places), np.nan)


def _interval(record: Record, between: Any) -> tuple[float, float]:
    ends = record.posterior.design.nodes[[0, -1]]
    if between is not None:
        ends = read_query(between, record.observations.axis, "between")[1]
    if len(ends) != 2 or not ends[0] < ends[1]:
        raise ValueError(f"between={between!r} is not a range. Give two x, the smaller first.")
    return ends[0], ends[1]


def _quantiles(draws: Floats, prob: float) -> Floats:
    return np.quantile(draws, [0.5, (1 - prob) / 2, (1 + prob) / 2])


def _position_table(record: Record, draws: Floats, prob: float) -> pd.DataFrame:
    x = record.observations.axis.from_numbers(_quantiles(draws, prob))
    return x.to_frame("x").set_axis(["median", "lower", "upper"])


def _unit(record: Record, power: int) -> str:
    """Name the unit of y times x to a power."""
    axis, y = record.observations.axis, record.observations.y_label
    x = (axis.unit or f"unit of {axis.label}") + (f"^{-power}" if power < -1 else "")
    return y if power == 0 else f"{y} × {x}" if power > 0 else f"{y} per {x}"


def _need_continuous(record: Record, what: str) -> None:
    if not record.posterior.design.continuous:
        raise ValueError(f"The grid prior has no {what}. Refit with grid=False.")


def _check_derivative(record: Record, derivative: int, pred_noise: bool) -> None:
    check_count("derivative", derivative, 0, ORDERS[-1] - 1)
    order = record.posterior.design.order
    if derivative:
        _need_continuous(record, "derivatives")
    if derivative >= order:
        raise ValueError(
            f"derivative={derivative} does not exist for a fit of order {order}. "
            f"Refit with order={derivative + 1} or more."
        )
    if derivative and pred_noise:
        raise ValueError("Noise has no derivative. Drop pred_noise=True, or use derivative=0.")
