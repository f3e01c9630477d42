"""Whether data sets show one shape or several: the paper's section 3.3."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, optimize

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.basis import Basis, Constant, Humps
from pm_multihyp.checks import check_choice
from pm_multihyp.inference.climb import climb, curvature
from pm_multihyp.inference.importance import Integral, integrate
from pm_multihyp.kernel import ORDERS
from pm_multihyp.model.design import Design, above_floor
from pm_multihyp.model.intake import Observations, read
from pm_multihyp.model.planning import Plan
from pm_multihyp.model.prior import SplinePrior

MAX_POINTS = 100_000
# The prior sd of each coefficient about their common level, for each order of the derivative.
_STRAY = 2.5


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
        design = Plan(observations, SplinePrior(basis=own)).design()
        design = replace(design, order=order, end_scale=1.0, end_span=0.1)
        noise = Noises.of(parts, design.rows)
        one, many = (
            _log_evidence(design, noise, curve, rng) for curve in (0 * noise.part, noise.part)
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


class Noises(NamedTuple):
    """For each observation, its data set, a guess at log σ, and whether σ is inferred.

    Where it is, log σ is the guess plus the data set's level, above a floor.
    """

    part: Integers
    log_guess: Floats
    log_floor: Floats
    inferred: Any

    @classmethod
    def of(cls, parts: list[Observations], rows: Integers) -> "Noises":
        """Guess from each data set alone, for these rows of them all."""
        columns = []
        for number, part in enumerate(parts):
            design = Plan(part, SplinePrior()).design()
            guess = np.full(len(part.y), np.nan)
            guess[design.rows] = design.fixed_log_sigma
            inferred = np.isnan(guess)
            guess[inferred] = np.log(design.pilot)
            columns.append(np.broadcast_arrays(number, guess, np.log(design.floor), inferred))
        return cls._make(np.concatenate(column)[rows] for column in zip(*columns, strict=True))

    def log_sigma(self, levels: Floats) -> tuple[Floats, Floats]:
        """Return log σ and its derivative with respect to the level. Known noise has no levels."""
        if not len(levels):
            return self.log_guess, np.zeros(len(self.part))
        raised = above_floor(self.log_guess + levels[self.part], self.log_floor, np)
        slope = -np.expm1(2 * (self.log_floor - raised))
        return np.where(self.inferred, raised, self.log_guess), self.inferred * slope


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


def _log_evidence(
    design: Design, noise: Noises, curve: Integers, rng: np.random.Generator
) -> Integral:
    """Integrate over u and the noise levels, given which curve each observation is of."""
    size, psi = design.psi.shape[1], design.psi.toarray()[1:]
    levels = (noise.part.max() + 1) * design.infers_noise
    covariance = design.level_sd**2 + (size > 1) * (_STRAY * design.order) ** 2 * np.eye(size)
    covariance = linalg.block_diag(covariance, np.eye(levels))
    precision, constant = np.linalg.inv(covariance), np.linalg.slogdet(2 * np.pi * covariance)[1]
    values = [np.where(curve == label, design.value, np.nan) for label in np.unique(curve)]

    def log_joint(theta: Floats) -> tuple[float, Floats]:
        (log_sigma, slope), gradient = noise.log_sigma(theta[size:]), -precision @ theta
        height, log_alpha = (gradient @ theta - constant) / 2, design.log_alpha({"u": theta[:size]})
        for value in values:
            by = design.layout.chain(log_alpha, design.node, value, log_sigma).evidence()
            height += by.log_evidence
            gradient[:size] += by.log_alpha @ psi
            gradient[size:] += np.bincount(noise.part, by.log_sigma * slope)[:levels]
        return height, gradient

    def level(u: float) -> Floats:
        return np.append(np.full(size, u), np.zeros(len(covariance) - size))

    best = optimize.brute(lambda u: -log_joint(level(u[0]))[0], [(-40, 20)], finish=None)
    mode = max((climb(log_joint, level(best + up)) for up in (0, 5)), key=lambda top: top.value)
    bend, axes = np.linalg.eigh(curvature(log_joint, mode.position))
    spread = axes / np.maximum(bend, 1 / np.linalg.eigvalsh(covariance)[-1]) @ axes.T
    return integrate(lambda theta: log_joint(theta)[0], mode.position, spread, rng)
