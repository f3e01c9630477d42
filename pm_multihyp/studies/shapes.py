"""Whether data sets show one shape or several: the paper's section 3.3."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, optimize

from pm_multihyp.arrays import Floats
from pm_multihyp.basis import Basis, Constant, Humps
from pm_multihyp.checks import check_choice
from pm_multihyp.inference.climb import climb, curvature
from pm_multihyp.inference.importance import Integral, integrate
from pm_multihyp.kernel import ORDERS
from pm_multihyp.model.design import Design
from pm_multihyp.model.intake import Observations, read
from pm_multihyp.model.planning import Plan
from pm_multihyp.model.prior import SplinePrior

MAX_POINTS = 100_000
# The prior sd of each coefficient about their common level, for each order of the derivative.
_STRAY = 2.5


def compare_shapes(
    datasets: Sequence[tuple[Any, Any]] | Mapping[Any, tuple[Any, Any]],
    *,
    sigma: float | None = None,
    order: int = 2,
    basis: Basis = Humps(9),
    random_seed: Any = 0,
) -> pd.DataFrame:
    """Ask whether data sets share one curve, or each has its own.

    Under either hypothesis all curves have the same stiffness and noise. Those hyperparameters are
    integrated out by importance sampling, and the curves exactly. The prior is proper: a curve
    starts within about one sd of y from the mean of y. Align the data sets in x beforehand.

    Parameters
    ----------
    datasets
        Two or more (x, y) pairs. Their x may differ.
    sigma
        The noise's sd, if known.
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
    observations, group = _join(datasets, sigma)
    rng, rows = np.random.default_rng(random_seed), {}
    for name, own in {"traditional": Constant(), "adaptive": basis}.items():
        design = Plan(observations, SplinePrior(basis=own)).design()
        design = replace(design, order=order, end_scale=1.0, end_span=0.1)
        one, many = (
            _log_evidence(design, labels[design.rows], rng) for labels in (0 * group, group)
        )
        factor = many.log_value - one.log_value
        rows[name] = {
            "log_bayes_factor": factor,
            "standard_error": np.hypot(one.error, many.error),
            "probability_different": (1 + np.tanh(factor / 2)) / 2,
            "log_evidence_same": one.log_value,
            "log_evidence_different": many.log_value,
        }
    return pd.DataFrame(rows).T.rename_axis("model")


def _join(datasets: Any, sigma: Any) -> tuple[Observations, np.ndarray]:
    """Return all the data as one set, and which set each row came from."""
    pairs = list(datasets.values() if isinstance(datasets, Mapping) else datasets)
    if len(pairs) < 2 or any(not hasattr(pair, "__len__") or len(pair) != 2 for pair in pairs):
        raise ValueError("datasets must hold two or more (x, y) pairs.")
    if np.ndim(sigma):
        raise ValueError("sigma must be one number, which all the data sets share.")
    parts = [read(x, y, sigma, None) for x, y in pairs]
    if (count := sum(len(part.y) for part in parts)) > MAX_POINTS:
        raise ValueError(f"datasets has {count:,} points, over {MAX_POINTS:,}. Average repeats.")
    x = pd.concat([part.given_x for part in parts], ignore_index=True)
    joined = read(x, np.concatenate([part.y for part in parts]), sigma, None)
    return joined, np.repeat(np.arange(len(parts)), [len(part.y) for part in parts])


def _log_evidence(design: Design, group: np.ndarray, rng: np.random.Generator) -> Integral:
    """Integrate over u and the noise level, with one curve for each group of observations."""
    size, psi = design.psi.shape[1], design.psi.toarray()[1:]
    covariance = design.level_sd**2 + (size > 1) * (_STRAY * design.order) ** 2 * np.eye(size)
    covariance = linalg.block_diag(covariance, *[1.0] * design.infers_noise)
    precision, constant = np.linalg.inv(covariance), np.linalg.slogdet(2 * np.pi * covariance)[1]
    values = [np.where(group == label, design.value, np.nan) for label in np.unique(group)]

    def log_joint(theta: Floats) -> tuple[float, Floats]:
        point = {"u": theta[:size], "noise_level": theta[-1]}
        chain, gradient = design.chain(point), -precision @ theta
        height = (gradient @ theta - constant) / 2
        for value in values:
            by = chain._replace(value=value).evidence()
            height += by.log_evidence
            gradient[:size] += by.log_alpha @ psi
            gradient[size:] += by.log_sigma @ design.noise_slope(point)
        return height, gradient

    def level(u: float) -> Floats:
        return np.append(np.full(size, u), np.zeros(len(covariance) - size))

    best = optimize.brute(lambda u: -log_joint(level(u[0]))[0], [(-40, 20)], finish=None)
    mode = max((climb(log_joint, level(best + up)) for up in (0, 5)), key=lambda top: top.value)
    bend, axes = np.linalg.eigh(curvature(log_joint, mode.position))
    spread = axes / np.maximum(bend, 1 / np.linalg.eigvalsh(covariance)[-1]) @ axes.T
    return integrate(lambda theta: log_joint(theta)[0], mode.position, spread, rng)
