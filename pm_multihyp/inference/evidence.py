"""ML-II for any PyMC model: maximise the evidence over its free variables."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from pytensor.compile import Mode
from scipy import optimize

from pm_multihyp.arrays import Floats, Point
from pm_multihyp.checks import ConvergenceWarning, check_choice, check_count
from pm_multihyp.inference.climb import Summit, climb, curvature
from pm_multihyp.inference.density import Density
from pm_multihyp.inference.traces import as_trace
from pm_multihyp.progress import progress
from pm_multihyp.stacks import as_native_trace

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
    others: tuple["Optimum", ...] = ()

    def __getitem__(self, name: str) -> Floats:
        return self.point[name]

    @property
    def optima(self) -> list["Optimum"]:
        """All the distinct optima, best first."""
        return [self, *self.others]

    def summary(self) -> pd.DataFrame:
        """Return a table with one row for each distinct optimum."""
        columns = ["objective", "log_evidence", "hits", "converged"]
        rows = [[getattr(optimum, column) for column in columns] for optimum in self.optima]
        return pd.DataFrame(rows, columns=columns).rename_axis("optimum")

    def to_trace(self, draws: int = 1000) -> Any:
        """Repeat the point as a posterior, for `recover_curve` or PyMC's predictive sampling.

        The trace has the type that ``pm.sample`` returns, and the model's dims, coords and data.
        """
        check_count("draws", draws, 1)
        trace = self._trace.copy()
        repeated = trace["posterior"].to_dataset().isel(draw=np.zeros(draws, int))
        trace["posterior"] = repeated.assign_coords(draw=np.arange(draws))
        return as_native_trace(trace)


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

    plain = Density.of(model, start or {})
    transformed = any(model.rvs_to_transforms[model[name]] for name in integrate)
    under_integral = Density.of(model, start or {}, integrate) if transformed else plain
    inner = plain.entries_of(integrate)

    # A scan of the other variables would seek the very joint mode that integrating avoids.
    scanned = _scan(plain, integrate or names)
    centres = (plain.start, scanned) if start else (scanned, plain.start)
    rng, summits = np.random.default_rng(random_seed), []
    with progress("Maximising the evidence", starts, progressbar) as report:
        for turn in range(starts):
            position = centres[turn % 4 == 1] + (turn > 1) * 3 * rng.standard_normal(len(inner))
            if integrate:
                summit = _climb_integrated(under_integral, position, inner)
                mode = climb(plain, summit.position, reach=np.where(inner, np.inf, 0))
                summits.append(summit._replace(position=mode.position))
            else:
                summits.append(climb(plain, position))
            report(advance=1)
    return _rank(summits, plain, model)


def _scan(density: Density, names: Sequence[str]) -> Floats:
    """Shift each variable as a whole to its best of many values.

    The evidence has plateaus, such as where α is huge, from which no gradient leads away.
    """
    position = density.start
    for name in [*names, *names]:
        trials = [position + shift * density.entries_of([name]) for shift in _SHIFTS]
        with np.errstate(all="ignore"):
            heights = np.nan_to_num([density(trial)[0] for trial in trials], nan=-np.inf)
        position = trials[np.argmax(heights)]
    return position


def _climb_integrated(density: Density, start: Floats, inner: Any) -> Summit:
    """Maximise over the outer coordinates Laplace's approximation to the inner ones' integral."""
    latest, root = start, np.eye(len(start))[:, inner]

    def integrate(outer: Floats) -> Summit:
        """Climb where the last curvature is the identity, which takes only a few steps."""
        nonlocal root
        base = latest.copy()
        base[~inner] = outer

        def whitened(white: Floats) -> tuple[float, Floats]:
            value, gradient = density(base + root @ white)
            return value, gradient @ root

        mode = climb(whitened, np.zeros(inner.sum()), tolerance=1e-6)
        if not np.isfinite(mode.value):
            return mode._replace(position=base)
        position = base + root @ mode.position
        eigenvalues, axes = np.linalg.eigh(curvature(density, position, inner))
        if not eigenvalues[0] > 0:
            return Summit(position, -np.inf, False)
        root[inner] = axes / np.sqrt(eigenvalues)
        occam = np.sum(np.log(2 * np.pi / eigenvalues)) / 2
        return Summit(position, mode.value + occam, mode.converged)

    if inner.all():
        return integrate(np.empty(0))
    best = integrate(start[~inner])
    latest = best.position

    def loss(outer: Floats) -> float:
        nonlocal best, latest
        summit = integrate(outer)
        if summit.value > best.value:
            best, latest = summit, summit.position
        return -summit.value

    result = optimize.minimize(
        loss, start[~inner], method="COBYQA", options={"final_tr_radius": 1e-3}
    )
    return best._replace(converged=best.converged and result.success)


def _rank(summits: list[Summit], density: Density, model: pm.Model) -> Optimum:
    """Group summits of the same height, and describe each group by its highest.

    A climb that stalled on a slope found no optimum, so it is listed only if none got higher.
    """
    groups: list[list[Summit]] = []
    for summit in sorted(summits, key=lambda summit: -summit.value):
        if groups and groups[-1][0].value - summit.value < _SAME_HEIGHT:
            groups[-1].append(summit)
        elif np.isfinite(summit.value) and (summit.converged or not groups):
            groups.append([summit])
    if not groups:
        raise ValueError("The log density is not finite at any start. Pass start= a valid point.")

    derive = pm.compile(
        model.free_RVs,
        model.deterministics,
        on_unused_input="ignore",
        mode=Mode("py", None),
        allow_input_downcast=True,
    )
    found = []
    for (summit, *_), hits in zip(groups, map(len, groups), strict=True):
        point, log_evidence = density.describe(summit.position)
        names = (variable.name for variable in model.deterministics)
        point |= dict(zip(names, derive(*point.values()), strict=True))
        trace = as_trace(model, {name: np.asarray(at)[None, None] for name, at in point.items()})
        found.append((point, float(log_evidence), summit.value, summit.converged, hits, trace))
    best = Optimum(*found[0], tuple(Optimum(*fields) for fields in found[1:]))
    if not best.converged:
        message = "The best climb stopped before its gradient vanished. Try other start= values."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return best
