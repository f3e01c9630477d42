"""Users' questions of a fit: arguments are checked, and answers come back in their terms."""

from typing import Any

import numpy as np
import pandas as pd

from pm_multihyp.arrays import Floats, Point
from pm_multihyp.checks import check_between, check_choice, check_count
from pm_multihyp.data.intake import line_up, read_query
from pm_multihyp.data.support import named_size, read_new_size
from pm_multihyp.kernel import ORDERS
from pm_multihyp.likelihoods.families import FAMILIES
from pm_multihyp.likelihoods.links import IDENTITY, Link
from pm_multihyp.results import features, predictive
from pm_multihyp.results.mixture import band_of_draws
from pm_multihyp.results.predictive import Places
from pm_multihyp.results.record import Record
from pm_multihyp.seeds import generator_for

MAX_DRAWN = 200_000_000


def predict(
    record: Record,
    x: Any,
    derivative: int,
    prob: float,
    pred_noise: bool,
    given_neighbours: bool,
    simultaneous: bool,
    scale: str,
    sizes: dict[str, Any],
) -> pd.DataFrame:
    """See `Fit.predict`."""
    check_between("prob", prob, 0, 1)
    link, posterior = (
        _check_quantity(record, derivative, pred_noise, given_neighbours, scale),
        record.posterior,
    )
    if simultaneous and (pred_noise or (derivative and link is not IDENTITY)):
        raise ValueError(
            "simultaneous=True is for the curve, or a derivative with scale='link'. Drop it, or "
            "drop pred_noise=True."
        )
    given, places = _places(record, x, sizes, pred_noise)

    def summary(some: Places) -> Point:
        if pred_noise:
            signal = predictive.of_signal(posterior, some.x, given_neighbours)
            return predictive.of_observation(posterior, some, signal).band(prob)
        if link is IDENTITY:
            return posterior.mixture(some.x, derivative).band(prob)
        if derivative:
            return band_of_draws(_draw_curve(record, some.x, features.DRAWS, 1, link, 0), prob)
        return predictive.of_curve(posterior, some.x).band(prob)

    band = predictive.summarise(posterior, places, summary)
    if simultaneous:
        mean, sd = features.mean_and_sd(posterior, places.x, derivative)
        margin = features.simultaneous_factor(posterior, derivative, prob) * sd
        band["lower"] = np.minimum(band["lower"], link.inverse(mean - margin))
        band["upper"] = np.maximum(band["upper"], link.inverse(mean + margin))
    table = pd.DataFrame({"x": given, **band})
    table.attrs["unit"] = _unit(record, -derivative, scale)
    return table


def draw(
    record: Record,
    x: Any,
    draws: int,
    derivative: int,
    pred_noise: bool,
    given_neighbours: bool,
    random_seed: Any,
    scale: str,
    sizes: dict[str, Any],
) -> Floats:
    """See `Fit.draw`."""
    link = _check_quantity(record, derivative, pred_noise, given_neighbours, scale)
    places = _places(record, x, sizes, pred_noise)[1]
    check_count("draws", draws, 1, MAX_DRAWN // max(len(places.x), 1))
    if pred_noise:
        return _draw_data(record, places, draws, given_neighbours, random_seed)
    return _draw_curve(record, places.x, draws, derivative, link, random_seed)


def local(record: Record, name: str, x: Any, prob: float) -> pd.DataFrame:
    """See `Fit.stiffness` and `Fit.noise`."""
    check_between("prob", prob, 0, 1)
    posterior, (given, places) = record.posterior, _places(record, x, {}, False)
    if name == "sigma" and posterior.spec.noise.name == "none":
        raise ValueError(
            f"family={posterior.spec.readings.family!r} has no σ. For the spread of new data, use "
            "predict(pred_noise=True)."
        )
    values = getattr(posterior, name)
    band = predictive.in_pieces(posterior, places, lambda some: band_of_draws(values(some.x), prob))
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
    height = record.posterior.link.inverse(_quantiles(draws[:, 1], prob))
    return _position_table(record, draws[:, 0], prob).assign(height=height)


def crossing(
    record: Record, level: float, between: Any, direction: str, prob: float
) -> pd.DataFrame:
    """See `Fit.crossing`."""
    link = record.posterior.link
    check_between("prob", prob, 0, 1)
    check_between("level", level, *link.limits)
    check_choice("direction", direction, ("either", "up", "down"))
    ends = _interval(record, between)
    draws = features.crossing_draws(record.posterior, *ends, link.apply(level), direction)
    crossed = ~np.isnan(draws)
    table = _position_table(record, draws[crossed] if crossed.any() else draws, prob)
    return table.assign(probability=crossed.mean())


def _interval(record: Record, between: Any) -> tuple[float, float]:
    """Return the ends of a range of x, by default the data's, as numbers."""
    ends = record.spec.spline.nodes[[0, -1]]
    if between is not None:
        ends = read_query(between, record.observations.axis, "between")[1]
    if len(ends) != 2 or not ends[0] < ends[1]:
        raise ValueError(f"between={between!r} is not a range. Give two x, the smaller first.")
    return ends[0], ends[1]


def _draw_curve(
    record: Record, x: Floats, count: int, derivative: int, link: Link, seed: Any
) -> Floats:
    rng, result = generator_for(record.spec.readings.y, seed), np.empty((count, len(x)))
    for row, (states, _) in zip(result, record.posterior.draws(x, count, rng), strict=True):
        f = states[:, 0]
        row[:] = link.slope(f) * states[:, derivative] if derivative else link.inverse(f)
    return result


def _draw_data(
    record: Record, places: Places, count: int, given_neighbours: bool, seed: Any
) -> Floats:
    posterior, rng = record.posterior, generator_for(record.spec.readings.y, seed)
    result, drawn = (
        np.empty((count, len(places.x))),
        posterior.draws(places.x, count, rng, given_neighbours),
    )
    for row, (states, point) in zip(result, drawn, strict=True):
        held = posterior.held_at(point)
        f = states[:, 0] + predictive.fresh_noise(
            posterior, places.x, held, rng, not given_neighbours
        )
        row[:] = predictive.family_at(posterior, places, [held]).draw(f[None], rng)
    return result


def _places(record: Record, x: Any, sizes: dict[str, Any], noisy: bool) -> tuple[pd.Series, Places]:
    """Return x as given and as places. At the data's own x, new data are like the old."""
    data, kind = record.observations, FAMILIES[record.spec.readings.family]
    given, numbers = (data.given_x, data.x) if x is None else read_query(x, data.axis)
    own, size = np.array_equal(numbers, data.x), named_size(record.spec.readings.family, sizes)
    if not noisy:
        if size is not None:
            raise ValueError(
                f"{kind.size_name} applies to new data. Drop it, or pass pred_noise=True."
            )
        return given, Places.at(numbers)
    if np.ndim(x) and np.ndim(size):
        line_up({"x": x, kind.size_name: size}, None)
    if size is None and data.size is not None:
        stated = data.size[~np.isnan(data.size)]
        if not (own and len(stated) == len(data.x)) and np.ptp(stated):
            raise ValueError(f"New data need their {kind.size_name}. Pass {kind.size_name}=.")
        size = data.size if np.ptp(stated) else stated[0]
    size = None if size is None else read_new_size(kind, size, len(numbers))
    return given, Places.at(numbers, data.sigma if own else None, size)


def _quantiles(draws: Floats, prob: float) -> Floats:
    return np.quantile(draws, [0.5, (1 - prob) / 2, (1 + prob) / 2])


def _position_table(record: Record, draws: Floats, prob: float) -> pd.DataFrame:
    x = record.observations.axis.from_numbers(_quantiles(draws, prob))
    return x.to_frame("x").set_axis(["median", "lower", "upper"])


def _unit(record: Record, power: int, scale: str = "data") -> str:
    """Name the unit of y times x to a power."""
    axis, y, link = record.observations.axis, record.curve_label, record.posterior.link
    y = f"{link.name}({y})" if scale == "link" and link is not IDENTITY else y
    x = (axis.unit or f"unit of {axis.label}") + (f"^{-power}" if power < -1 else "")
    return y if power == 0 else f"{y} × {x}" if power > 0 else f"{y} per {x}"


def _need_continuous(record: Record, what: str) -> None:
    if not record.spec.spline.continuous:
        raise ValueError(f"The grid prior has no {what}. Refit with grid=False.")


def _check_quantity(
    record: Record, derivative: int, pred_noise: bool, given_neighbours: bool, scale: str
) -> Link:
    """Refuse what does not exist, and return the link to undo."""
    check_count("derivative", derivative, 0, ORDERS[-1] - 1)
    check_choice("scale", scale, ("data", "link"))
    order, link = record.spec.spline.order, record.posterior.link
    if derivative:
        _need_continuous(record, "derivatives")
    if derivative >= order:
        raise ValueError(
            f"derivative={derivative} does not exist for a fit of order {order}. "
            f"Refit with order={derivative + 1} or more."
        )
    if given_neighbours and not pred_noise:
        raise ValueError("given_neighbours applies to new data. Drop it, or pass pred_noise=True.")
    if derivative and pred_noise:
        raise ValueError("Noise has no derivative. Drop pred_noise=True, or use derivative=0.")
    if link is not IDENTITY and pred_noise and scale == "link":
        raise ValueError("New data have no link scale. Drop pred_noise=True, or scale='link'.")
    if link is not IDENTITY and derivative > 1 and scale == "data":
        raise ValueError(f"derivative={derivative} is given on the link scale. Pass scale='link'.")
    return link if scale == "data" else IDENTITY
