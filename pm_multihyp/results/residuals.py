"""Check the residuals against those of data simulated from the fitted model.

Smoothing correlates residuals even when the model is right, so textbook limits do not apply.
"""

import numpy as np

from pm_multihyp.arrays import Floats
from pm_multihyp.kernel import Chain
from pm_multihyp.results.posterior import Posterior

_WINDOW = 3000
_REPLICATES = 100
_MIN_POINTS = 30
_ALARM = 3.5
_ROUGH = 0.15


def check_residuals(posterior: Posterior) -> list[str]:
    """Return a note for each way in which the noise does not look independent and normal."""
    chain = posterior.spec.chain(posterior.typical)
    chain = _window(chain.given(chain.coefficients().mean) if chain.columns.size else chain)
    if len(chain.value) < _MIN_POINTS or not posterior.spec.readings.is_exact:
        return []
    rng, shape = np.random.default_rng(0), chain.state_shape
    _, _, mean, variance, leverage = chain.moments()
    sigma, simulated = np.exp(chain.log_sigma), []
    for _ in range(_REPLICATES):
        # Data from a random curve leave the same residuals as pure noise does under a prior whose
        # mean is minus that curve. The curve itself could be so large as to round the noise away.
        noise = sigma * rng.standard_normal(len(sigma))
        fitted = chain.signal_of(chain._replace(value=noise).solve(rng.standard_normal(shape))[0])
        simulated.append(_statistics((noise - fitted) * np.sqrt(variance) / sigma**2))
    found = _statistics((chain.value - mean) / np.sqrt(variance))
    *lags, tails = (found - np.mean(simulated, 0)) / np.std(simulated, 0)

    notes = []
    cure = (
        " If the noise is correlated, the curve follows it and the bands are too narrow. Averaging "
        "neighbouring points before fitting helps."
    )
    if np.max(np.abs(lags)) > _ALARM:
        notes.append("The residuals are autocorrelated." + cure)
    elif len(chain.end_rows) == 1 and np.quantile(leverage, 0.4) > _ROUGH:
        # Strongly correlated noise leaves no trace in the residuals, as the curve absorbs it.
        notes.append(
            "The curve is a random walk nearly everywhere, so the residuals about any smooth "
            "trend would be autocorrelated." + cure
        )
    if tails > _ALARM or _count_lone_excursions(chain) >= 2:
        notes.append(
            "The residuals are heavy-tailed. The model assumes normal noise, so it may follow an "
            "outlier as if it were a narrow peak. Try family='student_t'."
        )
    return notes


def _window(chain: Chain) -> Chain:
    """Keep the middle of a long chain."""
    first = max(len(chain.node) - _WINDOW, 0) // 2
    kept = slice(first, first + _WINDOW)
    node = chain.node[kept]
    cells = slice(node[0], node[-1])
    return chain._replace(
        log_alpha=chain.log_alpha[cells],
        width=chain.width[cells],
        node=node - node[0],
        value=chain.value[kept],
        log_sigma=chain.log_sigma[kept],
        loading=chain.loading[node[0] : node[-1] + 1],
    )


def _statistics(z: Floats) -> Floats:
    """Return leave-one-out residuals' autocorrelation over three spans, and tail weight."""
    z = z / (np.sqrt(np.mean(z**2)) or 1.0)
    lags = [np.mean(z[lag:] * z[:-lag]) for lag in range(1, 13)]
    return np.array([lags[0], sum(lags[1:4]), sum(lags[4:]), -np.mean(np.abs(z))])


def _count_lone_excursions(chain: Chain) -> int:
    """Count single points far from both neighbours. A loose α hides them from the residuals."""
    y, sigma = chain.value, np.exp(chain.log_sigma)
    excursion = np.abs(y[1:-1] - np.median([y[:-2], y[1:-1], y[2:]], axis=0))
    around = np.lib.stride_tricks.sliding_window_view(np.pad(y, 1, mode="edge"), 5)
    others = np.ptp(around[:, [0, 1, 3, 4]], axis=1)
    return int(np.sum((excursion > 5 * sigma[1:-1]) & (excursion > 1.5 * others)))
