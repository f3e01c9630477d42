"""Whether data sets show one shape or several: the paper's section 3.3."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from pm_multihyp.basis import Basis, Constant, Humps
from pm_multihyp.checks import check_choice
from pm_multihyp.data.intake import Observations, read
from pm_multihyp.fitting.fit import fit_observations
from pm_multihyp.inference.importance import Integral, integrate
from pm_multihyp.inference.search import Guide, find_modes
from pm_multihyp.kernel import ORDERS
from pm_multihyp.model.options import Options
from pm_multihyp.model.prior import SplinePrior
from pm_multihyp.model.wanted import Noise
from pm_multihyp.studies.shapes_model import Shapes
from pm_multihyp.threads import one_thread

MAX_POINTS, MAX_CORRELATED = 100_000, 4
_LEVELS = np.linspace(-40, 20, 20)


def compare_shapes(
    datasets: Sequence[tuple[Any, ...]] | Mapping[Any, tuple[Any, ...]],
    *,
    sigma: float | Sequence[float] | None = None,
    correlated: bool | Literal["auto"] = "auto",
    order: int = 2,
    basis: Basis = Humps(9),
    random_seed: Any = 0,
) -> pd.DataFrame:
    """Ask whether data sets share one curve, or each has its own.

    Under either hypothesis all curves have the same stiffness, and each data set its own noise.
    Those hyperparameters are integrated out by importance sampling, and the curves exactly. The
    prior is proper: a curve starts within about one sd of y from the mean of y. Align the data sets
    in x beforehand.

    Parameters
    ----------
    datasets
        Two or more (x, y) pairs. Their x may differ. Or (x, y, subject) triples, for repeated
        measurements: each subject then has its own level and slope. Different data sets are taken
        to have different subjects.
    sigma
        The noise's sd, if known: one number, or one for each data set.
    correlated
        Whether each data set's noise is correlated along x, for up to four sets. "auto" says so if
        `fit` finds it, or is in doubt of it, in any of them; but not given sigma or subjects.
    order
        Which derivative is penalised.
    basis
        The adaptive model's. The traditional model has one α.
    random_seed
        Seeds the importance sampling.

    Returns
    -------
    pandas.DataFrame
        For the traditional and the adaptive model: the ``log_bayes_factor``, which is positive if
        the shapes differ; its Monte Carlo ``standard_error``; the ``probability_different`` at
        even prior odds; and each hypothesis's log evidence.

    Examples
    --------
    >>> a, b = (mh.datasets.load("spike", random_seed=seed) for seed in (1, 2))
    >>> same = mh.compare_shapes([(a.x, a.y), (b.x, b.y)])
    >>> flipped = mh.compare_shapes([(a.x, a.y), (b.x, -b.y)])
    >>> bool(same.log_bayes_factor["adaptive"] < 0 < flipped.log_bayes_factor["adaptive"])
    True
    """
    check_choice("order", order, ORDERS)
    if not isinstance(basis, Basis) or basis.size > 32:
        raise ValueError("basis must come from mh.basis, and have at most 32 functions.")
    parts = _read(datasets, sigma)
    observations = _join(parts)
    if not isinstance(correlated, bool):
        check_choice("correlated", correlated, ["auto", True, False])
        correlated = sigma is None and not observations.covariates and any(map(_drifts, parts))
    if correlated and len(parts) > MAX_CORRELATED:
        raise ValueError(
            f"With correlated noise, datasets may hold {MAX_CORRELATED} sets, not {len(parts)}. "
            "Compare fewer at a time, or pass correlated=False."
        )
    rng, rows = np.random.default_rng(random_seed), {}
    for name, own in {"traditional": Constant(), "adaptive": basis}.items():
        together = Shapes.of(parts, observations, own, order, correlated)
        with one_thread():
            one, many = _log_evidence(together, rng), _log_evidence(together.apart(), rng)
        factor = many.log_value - one.log_value
        rows[name] = {
            "log_bayes_factor": factor,
            "standard_error": np.hypot(one.error, many.error),
            "probability_different": (1 + np.tanh(factor / 2)) / 2,
            "log_evidence_same": one.log_value,
            "log_evidence_different": many.log_value,
        }
    return pd.DataFrame(rows).T.rename_axis("model")


def _read(datasets: Any, sigma: Any) -> list[Observations]:
    pairs = list(datasets.values() if isinstance(datasets, Mapping) else datasets)
    lengths = {len(pair) if hasattr(pair, "__len__") else 0 for pair in pairs}
    if len(pairs) < 2 or lengths not in ({2}, {3}):
        raise ValueError("datasets must hold two or more (x, y) pairs, or (x, y, subject) triples.")
    if np.shape(sigma) not in ((), (len(pairs),)):
        raise ValueError(
            f"sigma must be one number, or one for each of the {len(pairs)} data sets."
        )
    sigmas = sigma if np.ndim(sigma) else [sigma] * len(pairs)
    parts = []
    for (x, y, *subject), own in zip(pairs, sigmas, strict=True):
        covariates = dict(zip(["subject"], subject, strict=False))
        parts.append(read(x, y, own, covariates or None, covariates=covariates))
    if (count := sum(len(part.y) for part in parts)) > MAX_POINTS:
        raise ValueError(f"datasets has {count:,} points, over {MAX_POINTS:,}. Average repeats.")
    return parts


def _join(parts: list[Observations]) -> Observations:
    x = pd.concat([part.given_x for part in parts], ignore_index=True)
    sigma = None if parts[0].sigma is None else np.concatenate([part.sigma for part in parts])
    joined = read(x, np.concatenate([part.y for part in parts]), sigma, None)
    if not parts[0].covariates:
        return joined
    labels = pd.concat([part.covariates["subject"] for part in parts], keys=range(len(parts)))
    subjects = labels.groupby([labels.index.get_level_values(0), labels], sort=False).ngroup()
    return replace(joined, covariates={"subject": subjects.droplevel(0).rename("subject")})


def _drifts(part: Observations) -> bool:
    """Whether the data set's own fit has correlated noise, or might have."""
    options = Options(
        "evidence", noise=Noise(varying=False, outliers=False), prior=SplinePrior(jumps=False)
    )
    record = fit_observations(part, options, 0, progressbar=False)._record
    return bool(record.spec.noise.correlation or record.doubt)


def _log_evidence(shapes: Shapes, rng: np.random.Generator) -> Integral:
    """Integrate over the hyperparameters, by draws about their mode."""
    density = shapes.density()
    is_level = density.entries_of(["level"])
    best = max(
        (density.start + level * is_level for level in _LEVELS), key=lambda at: density(at)[0]
    )
    mode = find_modes(density, [best, best + 5 * is_level], Guide())[0]
    root = mode.normal.root
    return integrate(lambda flat: density(flat)[0], mode.normal.mean, root @ root.T, rng)
