"""`covariance.fit`: from x and vectors y to a covariance that varies along x."""

import warnings
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import xarray as xr
from scipy import stats

from pm_multihyp.arrays import Floats, Point
from pm_multihyp.checks import check_choice, check_count
from pm_multihyp.covariance.model import COEFFICIENTS, LOG_SCALE_PRIOR, PRIOR_SDS
from pm_multihyp.covariance.record import CovarianceRecord, Vectors
from pm_multihyp.covariance.representation import MAX_SIZE
from pm_multihyp.covariance.result import DRAWS, CovarianceFit
from pm_multihyp.covariance.trend import find_trend
from pm_multihyp.data.columns import as_floats
from pm_multihyp.data.intake import Observations, line_up, read
from pm_multihyp.data.tables import read_columns
from pm_multihyp.fitting.running import Clock
from pm_multihyp.inference.chains import sample_until_converged
from pm_multihyp.inference.density import Density
from pm_multihyp.inference.estimate import plug_in
from pm_multihyp.inference.laplace import Normal
from pm_multihyp.inference.sampling import DENSE, Sampling
from pm_multihyp.inference.search import Guide, Mode, find_modes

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
    sampling, clock = Sampling(draws=draws, chains=chains), Clock()
    observations, names, values = _read(x, y, data)
    heavy_tails = not _is_lumpy(values)
    trend = find_trend(observations, values, heavy_tails, progressbar)
    if trend.absorbed > _MOST_ABSORBED:
        warnings.warn(_WANDERING, stacklevel=2)
    vectors = Vectors(observations, names, trend, heavy_tails, basis_size)
    with clock.running(progressbar) as report:
        density, rng = (
            Density.of(vectors.model(), {"log_scale": -0.5}),
            np.random.default_rng(random_seed),
        )
        [mode] = find_modes(density, [density.start], Guide(integrated=COEFFICIENTS))
        if method == "nuts":
            estimate = sample_until_converged(mode, sampling, DENSE, rng, report).estimate
        else:
            samples = _draw_coefficients(mode, draws or DRAWS, rng)
            estimate = replace(plug_in(mode), samples=samples, stats=xr.Dataset())
    log_evidence = mode.height - stats.norm.logpdf(mode.point["log_scale"], *LOG_SCALE_PRIOR).sum()
    log_evidence -= len(values) * np.log(vectors.sds).sum()
    estimate = replace(clock.stamp(estimate), log_evidence=float(log_evidence))
    result = CovarianceFit(CovarianceRecord(vectors, estimate))
    result._warn_unless_converged()
    return result


def _draw_coefficients(mode: Mode[Density], draws: int, rng: np.random.Generator) -> Point:
    """Hold the scales at their mode, and draw the rest from Laplace's approximation."""
    normal = _at_mean(_within_prior(mode.normal, mode.density), mode.density)
    whites = rng.standard_normal((draws, len(mode.coupled))) * mode.coupled
    return mode.density.point_at(np.array([[normal.colour(white) for white in whites]]))


def _is_lumpy(y: Floats) -> bool:
    """Whether one value fills much of a column, as zero does in small counts.

    A heavy-tailed density would close in on that value, and take all the others for its tail.
    """
    return any(np.unique_counts(column).counts.max() > _MOST_TIED * len(y) for column in y.T)


def _within_prior(normal: Normal, density: Density) -> Normal:
    """Shorten any axis of Laplace's approximation that is longer than the prior's sd along it.

    Where a point could as well be an outlier as in the tail, the curvature at the mode all but
    vanishes, though the mass stays near. Such an axis would reach absurd variances.
    """
    prior_sds = density.per_entry(PRIOR_SDS, 1.0)[normal.coupled]
    lengths = np.linalg.norm(normal.root / prior_sds[:, None], axis=0)
    return normal._replace(root=normal.root / np.maximum(lengths, 1))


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
