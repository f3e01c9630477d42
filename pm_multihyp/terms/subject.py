"""A level, and perhaps a slope and a bend, for each of many subjects."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from pm_multihyp.arrays import Floats
from pm_multihyp.checks import check_choice
from pm_multihyp.terms.term import Context, Named, Term

# The hyperparameters of the slope and of the bend: a scale, and a lean towards each earlier part.
_ROWS = ("log_slope_scale", "lean"), ("log_bend_scale", "bend_lean", "bend_slope_lean")


@dataclass(frozen=True)
class Subject(Term):
    """Each subject's own departure from the population's curve: a random effect.

    Parameters
    ----------
    column
        The name in ``data`` of the subjects' labels, of any type.
    slope
        Whether each has a slope in x too. Its correlation with the level is learned.
    bend
        Whether each has a curvature as well as its slope. "auto" adds it where the data show it,
        unless the noise is stated to be independent, or the order to be under 3.

    Examples
    --------
    >>> rng, x, who = np.random.default_rng(0), np.tile(range(20), 8), np.repeat(range(8), 20)
    >>> frame = {"x": x, "who": who, "y": rng.normal(x / 5 + rng.normal(size=8)[who], 0.1)}
    >>> terms = [mh.terms.Subject("who")]
    >>> fit = mh.fit("x", "y", data=frame, terms=terms, method="evidence", order=2, sigma=0.1)
    >>> known, new = fit.predict(data={"x": [5, 5], "who": [0, "another"]})["sd"]
    >>> known < 0.1 < new
    True
    """

    column: str
    slope: bool = False
    bend: bool | Literal["auto"] = "auto"

    is_sample = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.bend, bool):
            check_choice("bend", self.bend, ["auto", True, False])
        if self.bend is True and not self.slope:
            raise ValueError("A subject's bend needs its slope. Pass slope=True as well.")

    @property
    def richer(self) -> Subject | None:
        """Departures from a line would otherwise count as independent noise, though they last."""
        return replace(self, bend=True) if self.slope and self.bend == "auto" else None

    @property
    def least_order(self) -> int:
        """The population's bend must be free, or a stiff curve would claim to know it."""
        return self._size

    @property
    def priors(self) -> dict[str, tuple[float, float]]:
        """The tanh of each ``lean`` is a correlation, or for the last a partial one."""
        rows = _ROWS[: self._size - 1]
        scales = {row[0]: (-float(power), 1.5) for power, row in enumerate(rows, 1)}
        return super().priors | scales | {lean: (0.0, 1.0) for row in rows for lean in row[1:]}

    def is_grouped_by(self, column: pd.Series) -> bool:
        """Numbers are labels too."""
        return True

    def learn(self, context: Context) -> dict[str, Any]:
        """Standardise x, so that the level is that at its mean."""
        x = context.x
        return {"centre": x.mean(), "sd": x.std(), "low": x.min(), "high": x.max()}

    def features(self, x: Floats, values: Any, learned: Named) -> Floats:
        """Return a constant, perhaps x, and perhaps a parabola that goes on along its tangents."""
        place = (x - learned["centre"]) / learned["sd"]
        features = np.vander(place, self._size, increasing=True)
        if self.bend is True:
            beyond = (x - x.clip(learned["low"], learned["high"])) / learned["sd"]
            features[:, 2] -= 1 + beyond**2
        return features

    def root(self, library: Any, point: Named, learned: Named) -> Any:
        """Return the level's sd, or the Cholesky factor for the level, the slope and any bend."""
        level = library.exp(point["log_scale"])
        if not self.slope:
            return level * np.ones(1)
        entries = [level] + [0 * level] * (self._size - 1)
        for row, (log_scale, *leans) in enumerate(_ROWS[: self._size - 1], 2):
            # Each lean takes its share of the variance that is left.
            rest = library.exp(point[log_scale])
            for lean in leans:
                entries.append(rest * library.tanh(point[lean]))
                rest = rest / library.cosh(point[lean])
            entries += [rest] + [0 * rest] * (self._size - row)
        return library.stack(entries).reshape((self._size, self._size))

    def effects(self, learned: Named, levels: pd.Index | None) -> dict[str, Floats]:
        """Return each subject's level, slope and bend."""
        assert levels is not None
        parts = self._parts(learned).items()
        return {
            f"{part} of {subject}": np.outer(is_own, weights).ravel()
            for subject, is_own in zip(levels, np.eye(len(levels)), strict=True)
            for part, weights in parts
        }

    def spreads(self, root: Floats, learned: Named) -> dict[str, float]:
        """Return the population's sds."""
        parts = self._parts(learned).items()
        return {f"sd of {part}s": float(np.linalg.norm(weights @ root)) for part, weights in parts}

    @property
    def _size(self) -> int:
        return 1 + self.slope + (self.bend is True)

    def _parts(self, learned: Named) -> dict[str, Floats]:
        """Return the weights that give the value and its derivatives, at the mean x."""
        sd = learned["sd"]
        weights = np.array([[1, 0, -1], [0, 1 / sd, 0], [0, 0, 2 / sd**2]])
        return dict(
            zip(["level", "slope", "bend"], weights[: self._size, : self._size], strict=False)
        )
