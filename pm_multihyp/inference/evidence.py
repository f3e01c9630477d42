"""ML-II for any PyMC model: maximise the evidence over its free variables."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import xarray as xr

from pm_multihyp.arrays import Floats, Point
from pm_multihyp.checks import ConvergenceWarning, check_choice, check_count
from pm_multihyp.inference.density import Density
from pm_multihyp.inference.search import Guide, Mode, find_modes
from pm_multihyp.inference.traces import as_trace
from pm_multihyp.progress import Report, progress

_SAME_HEIGHT = 1e-2
_SHIFTS = sorted(range(-60, 61, 3), key=abs)


@dataclass(frozen=True)
class Optimum:
    """A local maximum of the evidence, times the hyperprior if there is one.

    Attributes
    ----------
    point
        The value of each free variable and deterministic. ``optimum["u"]`` reads it too.
    log_evidence
        The log density of the observed variables, with any potentials, at that point.
    objective
        What was maximised, by which optima are ranked.
    converged
        Whether the gradient had vanished.
    hits
        How many starts led here.
    others
        The other distinct optima, best first.
    """

    point: Point
    log_evidence: float
    objective: float
    converged: bool
    hits: int
    _trace: xr.DataTree = field(repr=False)
    others: tuple[Optimum, ...] = ()

    def __getitem__(self, name: str) -> Floats:
        return self.point[name]

    @property
    def optima(self) -> list[Optimum]:
        """All the distinct optima, best first."""
        return [self, *self.others]

    def summary(self) -> pd.DataFrame:
        """Return a table with one row for each distinct optimum."""
        columns = ["objective", "log_evidence", "hits", "converged"]
        rows = [[getattr(optimum, column) for column in columns] for optimum in self.optima]
        return pd.DataFrame(rows, columns=columns).rename_axis("optimum")

    def to_trace(self, draws: int = 1000) -> xr.DataTree:
        """Repeat the point as a posterior, for `recover_curve` or PyMC's predictive sampling.

        The trace has the model's dims, coords and data.
        """
        check_count("draws", draws, 1)
        trace = self._trace.copy()
        repeated = trace["posterior"].to_dataset().isel(draw=np.zeros(draws, int))
        trace["posterior"] = repeated.assign_coords(draw=np.arange(draws))
        return trace


def maximize_evidence(
    model: pm.Model | None = None,
    *,
    integrate: Sequence[str] = (),
    starts: int = 8,
    start: Mapping[str, Any] | None = None,
    random_seed: Any = 0,
    progressbar: bool = True,
) -> Optimum:
    """Find the most probable hyperparameters (ML-II), from several starts.

    The evidence is the model's likelihood, so integrate the curve out with `MarginalSpline`. The
    mode is taken in the variables as declared, with no Jacobians. For the paper's prior-free
    ML-II, declare them ``pm.Flat``.

    Parameters
    ----------
    model
        Defaults to the model in context.
    integrate
        Variables whose prior has learned parameters, such as coefficients with a learned scale.
        A joint mode would collapse or inflate that scale. Instead the other variables are chosen
        with these integrated out by Laplace's method, and these are then set to their mode.
        A `Wander` is always integrated out, and need not be named.
    starts
        How many starts to climb from. Two are the first start and a coarse scan from it; the rest
        are scattered about those.
    start
        Values for the first start. Defaults to the model's initial point.
    random_seed
        Seeds the scatter.
    progressbar
        Whether to show progress.

    Returns
    -------
    Optimum
        The best optimum, which lists the others.

    Examples
    --------
    >>> data = mh.datasets.load("spike")
    >>> with pm.Model():
    ...     log_alpha = pm.Flat("log_alpha")
    ...     t = mh.MarginalSpline("t", log_alpha, sigma=data.sigma, order=1, observed=data.y)
    ...     best = mh.maximize_evidence(progressbar=False)
    >>> len(best.optima)
    1
    """
    model = pm.modelcontext(model)
    names = [rv.name for rv in model.free_RVs]
    integrate = [integrate] if isinstance(integrate, str) else integrate
    check_count("starts", starts, 1)
    for argument, given in (("integrate", integrate), ("start", start or ())):
        for name in given:
            check_choice(argument, name, names)
    if not names or model.discrete_value_vars:
        raise ValueError("model needs free variables, all continuous. Sum out any discrete ones.")

    density, rng = Density.of(model, start or {}), np.random.default_rng(random_seed)
    with progress("Maximising the evidence", starts, progressbar) as report:
        modes = climb_from_many(
            density, Guide(integrated=integrate), starts, bool(start), rng, report
        )
        return _rank(modes, model)


def climb_from_many[Kind: Density](
    density: Kind,
    guide: Guide,
    starts: int,
    is_start_given: bool,
    rng: np.random.Generator,
    report: Report,
) -> list[Mode[Kind]]:
    """Climb from the density's start, from a scan, and from starts scattered about those.

    Most are about the scan, unless the user chose the start.
    """
    # A scan of the other variables would seek the very joint mode that integrating avoids.
    scanned = cache(partial(_scan, density, guide.integrated or density.program.names))
    scatter = 3 * ~density.entries_of(density.program.standard)

    def scattered() -> Iterator[Floats]:
        for turn in range(starts):
            centre = density.start if (turn % 4 == 1) != is_start_given else scanned()
            yield centre + (turn > 1) * scatter * rng.standard_normal(len(centre))
            report(advance=1)

    return find_modes(density, scattered(), guide)


def _scan(density: Density, names: Sequence[str]) -> Floats:
    """Shift each variable as a whole to its best of many values.

    The evidence has plateaus, such as where α is huge, from which no gradient leads away.
    """
    position, names = density.start, [own for own in names if own not in density.program.standard]
    for name in [*names, *names]:
        trials = [position + shift * density.entries_of([name]) for shift in _SHIFTS]
        with np.errstate(all="ignore"):
            heights = np.nan_to_num([density(trial)[0] for trial in trials], nan=-np.inf)
        position = trials[np.argmax(heights)]
    return position


def _rank(modes: list[Mode[Density]], model: pm.Model) -> Optimum:
    """Group modes of the same height, and describe each group by its highest.

    A climb that stalled on a slope found no optimum, so it is listed only if none got higher.
    """
    groups: list[list[Mode[Density]]] = []
    for mode in modes:
        if groups and groups[-1][0].height - mode.height < _SAME_HEIGHT:
            groups[-1].append(mode)
        elif np.isfinite(mode.height) and (mode.converged or not groups):
            groups.append([mode])
    if not groups:
        raise ValueError("The log density is not finite at any start. Pass start= a valid point.")

    derive = pm.compile(
        model.free_RVs,
        model.deterministics,
        on_unused_input="ignore",
        mode=pytensor.compile.Mode("py", None),
        allow_input_downcast=True,
    )
    found, names = [], [variable.name for variable in model.deterministics]
    for (mode, *_), hits in zip(groups, map(len, groups), strict=True):
        point = mode.point | dict(zip(names, derive(*mode.point.values()), strict=True))
        trace = as_trace(model, {name: np.asarray(at)[None, None] for name, at in point.items()})
        found.append((point, mode.log_likelihood, mode.height, mode.converged, hits, trace))
    best = Optimum(*found[0], tuple(Optimum(*fields) for fields in found[1:]))
    if not best.converged:
        message = "The best climb stopped before its gradient vanished. Try other start= values."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return best
