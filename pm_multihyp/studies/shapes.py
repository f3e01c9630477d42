"""Whether data sets show one shape or several: the paper's section 3.3."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pm_multihyp.basis import Basis, Constant, Humps
from pm_multihyp.checks import check_choice
from pm_multihyp.data.intake import Observations, read
from pm_multihyp.inference.importance import Integral, integrate
from pm_multihyp.inference.search import Guide, find_modes
from pm_multihyp.kernel import ORDERS
from pm_multihyp.studies.shapes_model import Shapes
from pm_multihyp.threads import one_thread

MAX_POINTS = 100_000
_LEVELS = np.linspace(-40, 20, 20)


def compare_shapes(
    datasets: Sequence[tuple[Any, Any]] | Mapping[Any, tuple[Any, Any]],
    *,
    sigma: float | Sequence[float] | None = None,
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
        Two or more (x, y) pairs. Their x may differ.
    sigma
        The noise's sd, if known: one number, or one for each data set.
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
    rng, rows = np.random.default_rng(random_seed), {}
    for name, own in {"traditional": Constant(), "adaptive": basis}.items():
        together = Shapes.of(parts, observations, own, order)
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
    if len(pairs) < 2 or any(not hasattr(pair, "__len__") or len(pair) != 2 for pair in pairs):
        raise ValueError("datasets must hold two or more (x, y) pairs.")
    if np.shape(sigma) not in ((), (len(pairs),)):
        raise ValueError(
            f"sigma must be one number, or one for each of the {len(pairs)} data sets."
        )
    sigmas = sigma if np.ndim(sigma) else [sigma] * len(pairs)
    parts = [read(x, y, own, None) for (x, y), own in zip(pairs, sigmas, strict=True)]
    if (count := sum(len(part.y) for part in parts)) > MAX_POINTS:
        raise ValueError(f"datasets has {count:,} points, over {MAX_POINTS:,}. Average repeats.")
    return parts


def _join(parts: list[Observations]) -> Observations:
    x = pd.concat([part.given_x for part in parts], ignore_index=True)
    sigma = None if parts[0].sigma is None else np.concatenate([part.sigma for part in parts])
    return read(x, np.concatenate([part.y for part in parts]), sigma, None)


def _log_evidence(shapes: Shapes, rng: np.random.Generator) -> Integral:
    """Integrate over the hyperparameters, by draws about their mode."""
    density = shapes.density()
    is_level = density.entries_of(["level"])
    best = max(_LEVELS, key=lambda level: density(level * is_level)[0])
    mode = find_modes(density, [best * is_level, (best + 5) * is_level], Guide())[0]
    root = mode.normal.root
    return integrate(lambda flat: density(flat)[0], mode.normal.mean, root @ root.T, rng)
