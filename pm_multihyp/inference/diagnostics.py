"""Whether chains can be trusted."""

from typing import NamedTuple

import numpy as np

from pm_multihyp.arrays import Floats, Point

MAX_RHAT, MIN_ESS, MAX_DIVERGING = 1.01, 400, 0.005
_MOST_WATCHED = 128


class Diagnostics(NamedTuple):
    """The worst R-hat and bulk ESS over the curve and the scalars, and the share of divergences."""

    rhat: float
    ess: float
    diverging: float

    @classmethod
    def of(cls, watched: Floats, diverging: float) -> Diagnostics:
        """Check draws that are shaped (variable, chain, draw)."""
        from arviz_stats.base import array_stats  # ML-II needs this module but not ArviZ.

        rhat = np.max(array_stats.rhat(watched)) if watched.shape[1] > 1 else np.nan
        return cls(float(rhat), float(np.min(array_stats.ess(watched))), diverging)

    @property
    def faults(self) -> list[str]:
        """What is wrong, in words."""
        checks = {
            f"R-hat is {self.rhat:.3f}, over {MAX_RHAT}": self.rhat > MAX_RHAT,
            f"the smallest ESS is {self.ess:.0f}, under {MIN_ESS}": not self.ess >= MIN_ESS,
            f"{self.diverging:.1%} of draws diverged": self.diverging >= MAX_DIVERGING,
        }
        return [fault for fault, found in checks.items() if found]


def diagnose(samples: Point, curves: Floats | None, diverging: float) -> Diagnostics:
    """Check the variables, and the entries of ``curves`` that mix worst by a quick measure.

    Of a variable with very many entries, an even selection is checked.
    """
    watched = []
    for values in samples.values():
        entries = np.moveaxis(values.reshape(*values.shape[:2], -1), -1, 0)
        watched += list(entries[:: -(-len(entries) // _MOST_WATCHED)])
    if curves is not None:
        standard, worst = (curves - curves.mean(axis=(0, 1))) / curves.std(axis=(0, 1)), set()
        for values in (standard, np.abs(standard)):
            batches = np.array([part.mean(axis=1) for part in np.array_split(values, 4, axis=1)])
            worst |= set(np.argsort(batches.var(axis=(0, 1)))[-12:])
        watched += [curves[..., point] for point in worst]
    return Diagnostics.of(np.array(watched), diverging)
