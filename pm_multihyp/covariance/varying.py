"""`covariance.fit`: from x and vectors y to a covariance that varies along x."""

import warnings
from typing import Any, Literal

import numpy as np
import xarray as xr

from pm_multihyp.arrays import Floats
from pm_multihyp.checks import check_choice, check_count
from pm_multihyp.covariance.model import COEFFICIENTS, build_model
from pm_multihyp.covariance.representation import MAX_SIZE
from pm_multihyp.covariance.result import DRAWS, CovarianceFit
from pm_multihyp.covariance.trend import find_trend, typical_size
from pm_multihyp.fitting import small
from pm_multihyp.inference.density import Density
from pm_multihyp.inference.evidence import maximize_evidence
from pm_multihyp.inference.laplace import Normal
from pm_multihyp.model.columns import as_floats
from pm_multihyp.model.intake import Observations, line_up, read
from pm_multihyp.model.tables import read_columns
from pm_multihyp.threads import one_thread

MAX_POINTS = 100_000
# How far from the mode, in sds, the skewness is measured.
_PROBE = 0.5
_MOST_ABSORBED, _MOST_TIED = 0.5, 0.2
_WANDERING = (
    "The trend follows y almost from point to point, so the data say little about the covariance "
    "about it, and the bands are too narrow. If y wanders, as prices do, fit its differences."
)


def fit(
    x: Any,
    y: Any,
    *,
    data: Any = None,
    method: Literal["nuts", "evidence"] = "nuts",
    basis_size: int = 10,
    draws: int | None = None,
    chains: int = 4,
    random_seed: Any = None,
    progressbar: bool = True,
) -> CovarianceFit:
    """Fit the covariance of vectors about their trend, as it varies smoothly along x.

    The covariance is V(U(x)), where U is made of straight lines plus cubic splines, whose size is
    learned. The trend is an adaptive spline, so may have steps and peaks. The tails are
    Student-t with learned degrees of freedom, and gross outliers are set aside.

    Parameters
    ----------
    x, data
        As for `pm_multihyp.fit`.
    y
        From 2 to 10 columns: a DataFrame, an array with one row a point, or names of columns of
        ``data``. A row with a missing value is left out.
    method
        "nuts" integrates the splines' size out; "evidence" plugs in its most probable value.
    basis_size
        The number of B-splines for each entry.
    draws, chains, random_seed, progressbar
        As for `pm_multihyp.fit`.

    Warns
    -----
    UserWarning
        If y wanders like a random walk, so that its trend leaves little scatter.

    Examples
    --------
    >>> x, z = np.linspace(-1, 1, 200), np.random.default_rng(0).normal(size=(2, 200))
    >>> y = {"a": z[0], "b": x * z[0] + 0.5 * z[1]}
    >>> fitted = mh.covariance.fit(x, y, method="evidence", progressbar=False)
    >>> np.sign(fitted.predict([-0.8, 0.8], correlation=True)["mean"]).tolist()
    [-1.0, 1.0]
    """
    check_choice("method", method, ("nuts", "evidence"))
    check_count("basis_size", basis_size, 4, 64)
    small.check_sampling(draws, chains)
    observations, names, values = _read(x, y, data)
    heavy_tails = not _is_lumpy(values)
    trend = find_trend(observations, values, heavy_tails, progressbar)
    if trend.absorbed > _MOST_ABSORBED:
        warnings.warn(_WANDERING, stacklevel=2)
    position = observations.x[observations.rows] / observations.x.max()
    sds = typical_size(trend.residuals) if heavy_tails else trend.residuals.std(axis=0)
    model = build_model(
        names, position, trend.residuals / sds, trend.shapes, basis_size, heavy_tails
    )
    search: dict[str, Any] = {"integrate": COEFFICIENTS, "starts": 1, "start": {"log_scale": -0.5}}
    with one_thread():
        best = maximize_evidence(model, progressbar=progressbar, **search)
        density, faults = Density.of(model, best.point), list[str]()
        normal = Normal.at_mode(density, free := density.entries_of(COEFFICIENTS))
        if method == "nuts":
            run = small.sample_about(density, normal, draws, chains, random_seed, progressbar)
            samples, stats, faults = run
        else:
            normal = _at_mean(normal, density)
            whites = np.random.default_rng(random_seed).standard_normal((draws or DRAWS, len(free)))
            flats = np.array([[normal.colour(white * free) for white in whites]])
            samples, stats = density.describe(flats)[0], xr.Dataset()
    small.warn_of(faults)
    trace, converged = small.as_trace(model, samples, stats), best.converged and not faults
    means = np.full((len(observations.x), len(names)), np.nan)
    means[observations.rows] = trend.mean
    return CovarianceFit(method, names, converged, trace, model, means, observations, sds)


def _is_lumpy(y: Floats) -> bool:
    """Whether one value fills much of a column, as zero does in small counts.

    A heavy-tailed density would close in on that value, and take all the others for its tail.
    """
    return any(np.unique_counts(column).counts.max() > _MOST_TIED * len(y) for column in y.T)


def _at_mean(normal: Normal, density: Density) -> Normal:
    """Move Laplace's approximation from the mode to the mean, to first order in the skewness.

    Variances are too small at the mode, as they are with a divisor of n. The true posterior's
    gradient averages zero, so this takes the Newton step that makes the normal's do so too.
    """
    axes = np.eye(len(normal.mean))[normal.coupled] * _PROBE
    gradients = [density(normal.colour(white))[1] for white in (*axes, *-axes)]
    average = np.sum(gradients, axis=0)[normal.coupled] / (2 * _PROBE**2)
    mean = normal.mean.copy()
    mean[normal.coupled] += normal.root @ (average @ normal.root)
    return normal._replace(mean=mean)


def _read(x: Any, y: Any, data: Any) -> tuple[Observations, list[str], Floats]:
    """Return x, with a gap wherever a vector is incomplete; y's names; and the whole vectors."""
    given = read_columns("y", y, data)
    if not 2 <= len(given) <= MAX_SIZE:
        raise ValueError(f"y has {len(given)} columns. Give 2 to {MAX_SIZE}, with one row a point.")
    labelled = {f"y[{name!r}]": column for name, column in given.items()}
    places, *columns = line_up({"x": x} | labelled, data).values()
    if len(places) > MAX_POINTS:
        raise ValueError(f"x has {len(places):,} points, over {MAX_POINTS:,}. Fit them in pieces.")
    values = np.array([as_floats(column) for column in columns]).T
    observations = read(places, 0 * values.sum(axis=1), None, None)
    values = values[places.notna().to_numpy()][observations.rows]
    if not np.ptp(values, axis=0).all() or np.linalg.eigvalsh(np.corrcoef(values.T))[0] < 1e-12:
        raise ValueError("y has a column that is constant or that the others determine. Drop it.")
    return observations, list(given), values
