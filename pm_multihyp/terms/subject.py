"""A level, and perhaps a slope, for each of many subjects."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pm_multihyp.arrays import Floats
from pm_multihyp.terms.term import Context, Named, Term


@dataclass(frozen=True)
class Subject(Term):
    """Each subject's own departure from the population's curve: a random effect.

    Parameters
    ----------
    column
        The name in ``data`` of the subjects' labels, of any type.
    slope
        Whether each has a slope in x too. Its correlation with the level is learned.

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

    is_sample = True

    @property
    def priors(self) -> dict[str, tuple[float, float]]:
        """With a slope, the correlation is the tanh of the ``lean``."""
        of_slope = {"log_slope_scale": (-1.0, 1.5), "lean": (0.0, 1.0)}
        return super().priors | (of_slope if self.slope else {})

    def is_grouped_by(self, column: pd.Series) -> bool:
        """Numbers are labels too."""
        return True

    def learn(self, context: Context) -> dict[str, Any]:
        """Standardise x, so that the level is that at its mean."""
        return {"centre": context.x.mean(), "sd": context.x.std()}

    def features(self, x: Floats, values: Any, learned: Named) -> Floats:
        """Return a constant, and perhaps x."""
        return np.vander((x - learned["centre"]) / learned["sd"], 1 + self.slope, increasing=True)

    def root(self, library: Any, point: Named, learned: Named) -> Any:
        """Return the level's sd, or the Cholesky factor for the level and the slope."""
        level = library.exp(point["log_scale"])
        if not self.slope:
            return level * np.ones(1)
        slope, lean = library.exp(point["log_slope_scale"]), point["lean"]
        entries = [level, 0 * level, slope * library.tanh(lean), slope / library.cosh(lean)]
        return library.stack(entries).reshape((2, 2))

    def effects(self, learned: Named, levels: pd.Index | None) -> dict[str, Floats]:
        """Return each subject's level and slope."""
        assert levels is not None
        parts = {"level": 1.0, "slope": 1 / learned["sd"]} if self.slope else {"level": 1.0}
        names = [f"{part} of {subject}" for subject in levels for part in parts]
        return dict(zip(names, np.diag(np.tile([*parts.values()], len(levels))), strict=True))

    def spreads(self, root: Floats, learned: Named) -> dict[str, float]:
        """Return the population's sds."""
        sds = np.linalg.norm(root, axis=1)
        of_slopes = {"sd of slopes": sds[1] / learned["sd"]} if self.slope else {}
        return {"sd of levels": sds[0]} | of_slopes
