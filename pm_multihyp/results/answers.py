"""Predictions and draws at given x: arguments are checked, and answers are in the user's terms."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pm_multihyp.arrays import Floats, Point
from pm_multihyp.checks import check_between, check_count
from pm_multihyp.data.columns import look_up
from pm_multihyp.data.intake import beside_x, line_up, read_query
from pm_multihyp.data.support import named_size, read_new_size
from pm_multihyp.likelihoods.families import FAMILIES
from pm_multihyp.likelihoods.links import IDENTITY, Link
from pm_multihyp.model.terms import Design
from pm_multihyp.results import features, predictive
from pm_multihyp.results.grids import fine_grid
from pm_multihyp.results.mixture import band_of_draws
from pm_multihyp.results.predictive import Places
from pm_multihyp.results.record import Record
from pm_multihyp.seeds import generator_for

MAX_DRAWN = 200_000_000


class Asked(NamedTuple):
    """The arguments that `Fit.predict` and `Fit.draw` share."""

    x: Any
    data: Any = None
    derivative: int = 0
    pred_noise: bool = False
    given_neighbours: bool = False
    scale: str = "data"
    exposure: Any = None
    trials: Any = None
    # Fills in whatever else of the places only the caller knows.
    complete: Callable[[Places], Places] = lambda places: places


def predict(record: Record, asked: Asked, prob: float, simultaneous: bool) -> pd.DataFrame:
    """See `Fit.predict`."""
    check_between("prob", prob, 0, 1)
    link, curve, derivative = _check_quantity(record, asked), record.curve, asked.derivative
    given, places = _places(record, asked)
    if simultaneous and (
        asked.pred_noise or places.design or (derivative and link is not IDENTITY)
    ):
        raise ValueError(
            "simultaneous=True is for the curve, or a derivative with scale='link'. Drop it, or "
            "drop pred_noise=True and data=."
        )

    def summary(some: Places) -> Point:
        if asked.pred_noise:
            signal = predictive.of_signal(curve, some, asked.given_neighbours)
            return predictive.of_observation(curve, some, signal).band(prob)
        if derivative and link is not IDENTITY:
            return band_of_draws(_draw_curve(record, some, features.DRAWS, 1, link, 0), prob)
        return curve.mixture(some.x, derivative, design=some.design).through(link).band(prob)

    band = predictive.summarise(curve, places, summary)
    if simultaneous:
        grid = fine_grid(curve, *record.spec.spline.nodes[[0, -1]])
        along = predictive.mean_and_sd(curve, grid, derivative)
        mean, sd = predictive.mean_and_sd(curve, places.x, derivative)
        margin = features.simultaneous_factor(curve, grid, *along, derivative, prob) * sd
        band["lower"] = np.minimum(band["lower"], link.inverse(mean - margin))
        band["upper"] = np.maximum(band["upper"], link.inverse(mean + margin))
    table = pd.DataFrame({"x": given, **band})
    table.attrs["unit"] = record.view.unit(-derivative, asked.scale)
    return table


def draw(record: Record, asked: Asked, draws: int, random_seed: Any) -> Floats:
    """See `Fit.draw`."""
    link, places = _check_quantity(record, asked), _places(record, asked)[1]
    check_count("draws", draws, 1, MAX_DRAWN // max(len(places.x), 1))
    if asked.pred_noise:
        return _draw_data(record, places, draws, asked.given_neighbours, random_seed)
    return _draw_curve(record, places, draws, asked.derivative, link, random_seed)


def local(record: Record, name: str, x: Any, prob: float) -> pd.DataFrame:
    """See `Fit.stiffness` and `Fit.noise`."""
    check_between("prob", prob, 0, 1)
    posterior, (given, places) = record.posterior, _places(record, Asked(x))
    if name == "sigma" and posterior.spec.noise.name == "none":
        raise ValueError(
            f"family={posterior.spec.readings.family!r} has no σ. For the spread of new data, use "
            "predict(pred_noise=True)."
        )
    values = getattr(posterior, name)
    band = predictive.in_pieces(posterior, places, lambda some: band_of_draws(values(some.x), prob))
    return pd.DataFrame({"x": given, **band})


def _draw_curve(
    record: Record, places: Places, count: int, derivative: int, link: Link, seed: Any
) -> Floats:
    rng, result = generator_for(record.spec.readings.y, seed), np.empty((count, len(places.x)))
    drawn = record.curve.draws(places.x, count, rng, design=places.design)
    for row, (states, _) in zip(result, drawn, strict=True):
        row[:] = features.through(link, states)[:, derivative]
    return result


def _draw_data(
    record: Record, places: Places, count: int, given_neighbours: bool, seed: Any
) -> Floats:
    curve, rng = record.curve, generator_for(record.spec.readings.y, seed)
    result = np.empty((count, len(places.x)))
    drawn = curve.draws(places.x, count, rng, given_neighbours, places.design)
    for row, (states, point) in zip(result, drawn, strict=True):
        held = curve.held_at(point)
        f = states[:, 0] + predictive.fresh_noise(curve, places.x, held, rng, not given_neighbours)
        row[:] = predictive.family_at(curve, places, [held]).draw(f[None], rng)
    return result


def _places(record: Record, asked: Asked) -> tuple[pd.Series, Places]:
    """Return x as given and as places. At the data's own x, new data are like the old."""
    old, family = record.observations, record.spec.readings.family
    x = asked.x
    if x is None and asked.data is not None:
        x = look_up("x", old.axis.label, asked.data)
    given, numbers = (old.given_x, old.x) if x is None else read_query(x, old.axis)
    design, kind = _design(record, asked, x, numbers), FAMILIES[family]
    own = np.array_equal(numbers, old.x)
    size = named_size(family, {"exposure": asked.exposure, "trials": asked.trials})
    if not asked.pred_noise:
        if size is not None:
            raise ValueError(
                f"{kind.size_name} applies to new data. Drop it, or pass pred_noise=True."
            )
        return given, asked.complete(Places.at(numbers, design=design))
    size = look_up(kind.size_name, size, asked.data)
    if np.ndim(x) and np.ndim(size):
        line_up({"x": x, kind.size_name: size}, None)
    if size is None and old.size is not None:
        stated = old.size[~np.isnan(old.size)]
        if not (own and len(stated) == len(old.x)) and np.ptp(stated):
            raise ValueError(f"New data need their {kind.size_name}. Pass {kind.size_name}=.")
        size = old.size if np.ptp(stated) else stated[0]
    size = None if size is None else read_new_size(kind, size, len(numbers))
    return given, asked.complete(Places.at(numbers, old.sigma if own else None, size, design))


def _design(record: Record, asked: Asked, x: Any, numbers: Floats) -> Design | None:
    """Return what the rows see of the terms, unless the curve alone is asked for."""
    terms, names = record.spec.terms, record.options.covariates
    if terms is None or (asked.data is None and not asked.pred_noise):
        return None
    if asked.derivative:
        raise ValueError("Derivatives are those of the curve alone. Drop data=, and pass x.")
    if x is None:
        return terms.design(numbers, record.observations.covariates)
    if asked.data is None and names:
        raise ValueError(f"New data depend on the columns {names}. Pass their rows as data=.")
    return terms.design(numbers, beside_x(x if np.ndim(x) else [x], names, asked.data))


def _check_quantity(record: Record, asked: Asked) -> Link:
    """Refuse what does not exist, and return the link to undo."""
    link = record.view.link_for(asked.derivative, asked.scale)
    if asked.given_neighbours and not asked.pred_noise:
        raise ValueError("given_neighbours applies to new data. Drop it, or pass pred_noise=True.")
    if asked.derivative and asked.pred_noise:
        raise ValueError("Noise has no derivative. Drop pred_noise=True, or use derivative=0.")
    if record.spec.link is not IDENTITY and asked.pred_noise and asked.scale == "link":
        raise ValueError("New data have no link scale. Drop pred_noise=True, or scale='link'.")
    return link
