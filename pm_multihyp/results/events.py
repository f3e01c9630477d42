"""Tables of the jumps and outliers that are more probable than not."""

import numpy as np
import pandas as pd
from scipy import special

from pm_multihyp.arrays import Floats
from pm_multihyp.model import odds
from pm_multihyp.results.record import Record

# The odds are averaged over at most so many draws.
_DRAWS = 24
_LEVELS = np.array([0.5, 0.025, 0.975])


def list_jumps(record: Record) -> pd.DataFrame:
    """See `Fit.jumps`."""
    rows = np.reshape(
        [_describe_jump(record, slot) for slot in range(len(record.spec.jumps.place))], (-1, 6)
    )
    *places, size, sd, chance = rows[rows[:, -1] > 0.5].T
    shift = record.view.fold(places[0]) - places[0]
    x, lower, upper = (record.observations.axis.from_numbers(own + shift) for own in places)
    return pd.DataFrame(
        {"x": x, "lower": lower, "upper": upper, "size": size, "size_sd": sd, "probability": chance}
    ).rename_axis("jump")


def list_outliers(record: Record) -> pd.DataFrame:
    """See `Fit.outliers`."""
    rows, data = outlier_rows(record), record.observations
    table = pd.DataFrame({"x": data.given_x.array[rows.index], "y": data.y[rows.index]})
    table = table.assign(
        **{name: rows[name].to_numpy() for name in ("size", "size_sd", "probability")}
    )
    return table.set_axis(record.outlier_labels[rows["slot"]])


def outlier_rows(record: Record) -> pd.DataFrame:
    """Return each outlier's slot, size, its sd and its probability, by its row among the data."""
    spec, found = record.spec, [np.zeros((3, 0))]
    if not spec.outliers.is_empty:
        found = []
        for point in record.posterior.components(_DRAWS):
            some, log_odds = odds.outlier_odds(spec, point)
            found.append(
                np.array([some.size, some.variance, special.expit(special.logsumexp(log_odds, 0))])
            )
    size, variance, chance = np.mean(found, axis=0)
    columns = {
        "slot": np.arange(len(size)),
        "size": size,
        "size_sd": np.sqrt(variance),
        "probability": chance,
    }
    return pd.DataFrame(columns, spec.readings.rows_of(spec.outliers.place))[
        chance > 0.5
    ].sort_index()


def _describe_jump(record: Record, slot: int) -> Floats:
    """Return the median, lower and upper x, the size and its sd, and the probability."""
    spec, nodes = record.spec, record.spec.spline.nodes
    chances, moments = np.zeros(len(nodes) - 1), np.zeros(2)
    for point in (points := record.posterior.components(_DRAWS)):
        cells, some, log_odds = odds.whereabouts(spec, point, slot)
        by_cell = special.logsumexp(log_odds, axis=0)
        own = np.ones(1) if spec.jumps.stated else special.softmax(np.append(by_cell, 0))[:-1]
        chances[cells] += own / len(points)
        moments += np.array([some.size, some.size**2 + some.variance]) @ own / len(points)
    chance = max(chances.sum(), 1e-300)
    (size, square), below = moments / chance, np.append(0, np.cumsum(chances)) / chance
    # Within a cell, the jump is as likely to be at one x as at another.
    places = np.interp(_LEVELS, below, nodes)
    if spec.jumps.stated:
        places[:] = nodes[spec.jumps.place[slot] + 1]
    elif record.doubt and record.doubt.part == "jumps":
        chance = min(chance, record.doubt.chance)
    return np.array([*places, size, np.sqrt(max(square - size**2, 0)), min(chance, 1)])
