"""The spline as a dense Gaussian process in 300-digit arithmetic. Shares nothing with the kernel.

The curve's covariance is a sum of one term for each entry of log α and one for the boundary, so
the evidence, its gradient and the posterior all follow from the textbook formulas.
"""

from dataclasses import dataclass
from math import comb, factorial

import mpmath
import numpy as np

mpmath.mp.dps = 300
FLAT_VARIANCE = mpmath.mpf(10) ** 80


def exact(values):
    return np.vectorize(mpmath.mpf, otypes=[object])(np.asarray(values, dtype=float))


def grid_terms(n, order, boundary):
    """One covariance a node, at α = 1, and the polynomials of the free ends."""
    terms = []
    for c in range(n):
        response = exact([comb(i - c + order - 1, order - 1) if i >= c else 0 for i in range(n)])
        terms.append(np.outer(response, response) * int(boundary == "pinned" or c >= order))
    return terms, [exact([comb(i, k) for i in range(n)]) for k in range(order)]


def continuous_terms(x, order, boundary):
    """The same for white noise integrated ``order`` times, between each node and the one before."""
    x, n = exact(x), len(x)
    edges = [x[0] - (x[-1] - x[0]) / (n - 1) * int(boundary == "pinned"), *x]
    terms = []
    for c in range(n):
        h, reach = edges[c + 1] - edges[c], np.array([edge - x[c] for edge in x])
        taylor = [[r**k / factorial(k) * int(i >= c) for k in range(order)]
                  for i, r in enumerate(reach)]  # fmt: skip
        left = [order - 1 - k for k in range(order)]
        state = [[h ** (a + b + 1) / ((a + b + 1) * factorial(a) * factorial(b)) for a in left]
                 for b in left]  # fmt: skip
        terms.append(np.array(taylor) @ np.array(state) @ np.array(taylor).T)
    return terms, [(x - x[0]) ** k / factorial(k) for k in range(order)]


@dataclass
class Reference:
    log_evidence: float
    by_log_alpha: np.ndarray
    by_log_sigma: np.ndarray
    by_value: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray
    held_out_mean: np.ndarray
    held_out_variance: np.ndarray
    by_log_rate: np.ndarray
    by_loading: np.ndarray
    by_columns: np.ndarray


def solve(x, order, boundary, end_scale, log_alpha, node, value, log_sigma, *further):
    """Condition on the values. ``x`` is None for the grid prior.

    ``further`` may hold the log rates and loadings of drifts, columns, and jumps' variances.
    """
    n = len(log_alpha)
    terms, polynomials = (
        grid_terms(n, order, boundary) if x is None else continuous_terms(x, order, boundary)
    )
    terms = [term * mpmath.exp(-a) for term, a in zip(terms, exact(log_alpha), strict=True)]
    prior, span = sum(terms), mpmath.mpf(n - 1 if x is None else x[-1] - x[0])
    for k, polynomial in enumerate(polynomials):
        wide = (end_scale * factorial(k) / span**k) ** 2
        variance = {"pinned": 0, "wide": wide, "flat": FLAT_VARIANCE}[boundary]
        prior = prior + np.outer(polynomial, polynomial) * variance

    for cell, variance in enumerate(exact(further[3]) if further[3:] else ()):
        after = exact(np.arange(n) > cell)
        prior = prior + np.outer(after, after) * variance

    seen, t = np.ix_(node, node), exact(value)
    noise = np.array([mpmath.exp(2 * s) for s in exact(log_sigma)])
    log_rate, loading, columns = further[:3] or ([], np.zeros((n, 0)), np.zeros((len(t), 0)))
    places, exp = exact(np.arange(n) if x is None else x)[node], np.vectorize(mpmath.exp)
    decays = [np.abs(places - places[:, None]) * mpmath.exp(rate) for rate in log_rate]
    loads = [exact(own) for own in loading[node].T]
    drifts = [np.outer(load, load) * exp(-decay) for load, decay in zip(loads, decays, strict=True)]
    others = sum(drifts) + sum(np.outer(exact(own), exact(own)) for own in columns.T)
    marginal = mpmath.matrix((prior[seen] + others + np.diag(noise)).tolist())
    precision = np.array(mpmath.inverse(marginal).tolist())
    pull = precision @ t
    log_det = 2 * sum(mpmath.log(d) for d in np.diag(np.array(mpmath.cholesky(marginal).tolist())))
    log_evidence = -(t @ pull + log_det + len(t) * mpmath.log(2 * mpmath.pi)) / 2
    if boundary == "flat":
        log_evidence += order * mpmath.log(2 * mpmath.pi * FLAT_VARIANCE) / 2
    surprise = np.outer(pull, pull) - precision
    results = (
        log_evidence,
        [-(surprise * term[seen]).sum() / 2 for term in terms],
        np.diag(surprise) * noise,
        -pull,
        prior[:, node] @ pull,
        prior - prior[:, node] @ precision @ prior[node],
        t - pull / np.diag(precision),
        1 / np.diag(precision),
        [
            -(surprise * drift * decay).sum() / 2
            for drift, decay in zip(drifts, decays, strict=True)
        ],
        np.transpose(
            [
                np.eye(n)[node].T @ ((surprise * drift).sum(1) / load)
                for drift, load in zip(drifts, loads, strict=True)
            ]
        ),
        surprise @ columns.astype(object),
    )
    return Reference(*(np.array(result, dtype=float) for result in results))
