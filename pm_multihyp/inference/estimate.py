"""What a method found out about a model's variables, and the two quick methods."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from pm_multihyp.arrays import Point
from pm_multihyp.inference.search import Mode

METHOD_NAMES = {"evidence": "ML-II", "laplace": "Laplace", "nuts": "NUTS"}

_LAPLACE_DRAWS, _PARETO_DRAWS = 250, 1000
_MEDIAN_DRAWS = 1000


@dataclass(frozen=True)
class Estimate:
    """Values of the variables to average over, and whether to trust them.

    Attributes
    ----------
    samples, stats
        The variables and the method's statistics, with chain and draw as their first axes.
    checks, faults
        The method's diagnostics by name; and the reasons, if any, why it has not converged.
    mode
        For Laplace's approximation, the point that the draws are normal about.
    rival_mode
        The same for the draws whose ``rival`` is one, if a second reading is mixed in.
    inflation
        For Laplace's approximation, a factor on the sds of whatever was integrated out.
    seconds
        How long the fit took, without compiling.
    """

    method: str
    samples: Point
    stats: xr.Dataset
    log_evidence: float
    checks: dict[str, float] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    mode: Point | None = None
    seconds: float = 0.0
    rival_mode: Point | None = None
    inflation: float = 1.0

    @property
    def verdict(self) -> str:
        """Whether the fit has converged, in a sentence or two."""
        if not self.faults:
            return "The fit has converged."
        cure = "more draws or a higher target_accept" if self.method == "nuts" else "method='nuts'"
        return f"The fit has NOT converged: {'; '.join(self.faults)}. Try {cure}."


def plug_in(mode: Mode[Any]) -> Estimate:
    """ML-II: take the mode as the only draw."""
    samples = {name: value[None, None] for name, value in mode.point.items()}
    stats = xr.Dataset({"log_evidence": (("chain", "draw"), [[mode.log_likelihood]])})
    return Estimate("evidence", samples, stats, mode.log_likelihood, {}, _faults(mode))


def approximate(
    mode: Mode[Any], draws: int | None, rng: np.random.Generator, shuffler: np.random.Generator
) -> Estimate:
    """Laplace's approximation, carried to the variables to first order so that they are normal.

    ``rng`` chooses the draws, and ``shuffler`` only their order.
    """
    whites = rng.standard_normal((max(draws or 0, _PARETO_DRAWS), len(mode.normal.mean)))
    kept = shuffler.permutation(whites[: draws or _LAPLACE_DRAWS])
    samples = {name: values[None] for name, values in mode.linearised(kept).items()}
    stats = xr.Dataset({"lp": (("chain", "draw"), -np.sum(kept**2, axis=1)[None] / 2)})
    checks, log_evidence = (
        {"pareto_k": mode.normal.pareto_k(mode.density, whites)},
        mode.normal.log_integral,
    )
    return Estimate("laplace", samples, stats, log_evidence, checks, _faults(mode), mode.point)


def shape_of(samples: Point) -> tuple[int, int]:
    """Return the numbers of chains and of draws."""
    chains, draws = next(iter(samples.values())).shape[:2]
    return chains, draws


def thinned_points(samples: Point, most: int | None = None) -> list[Point]:
    """Return each draw, chain by chain, or at most so many of them, evenly thinned."""
    every = list(np.ndindex(shape_of(samples)))
    kept = every[:: -(-len(every) // (most or len(every)))]
    return [{name: values[index] for name, values in samples.items()} for index in kept]


def median_of(samples: Point) -> Point:
    """Return the median of each variable's entries."""
    points = thinned_points(samples, _MEDIAN_DRAWS)
    return {name: np.asarray(np.median([p[name] for p in points], axis=0)) for name in samples}


def _faults(mode: Mode[Any]) -> list[str]:
    return [] if mode.converged else ["the search for the evidence's maximum did not settle"]
