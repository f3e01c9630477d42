"""Notes on what the fitted model fails to explain.

Smoothing correlates residuals even when the model is right, so textbook limits do not apply. Each
statistic is compared with those of data simulated from the fit.
"""

from dataclasses import replace

import numpy as np
from scipy import stats

from pm_multihyp.arrays import Floats
from pm_multihyp.inference.climb import climb
from pm_multihyp.kernel import Chain
from pm_multihyp.likelihoods.links import IDENTITY
from pm_multihyp.likelihoods.replicates import HeldOut
from pm_multihyp.model.readings import FamilyReadings
from pm_multihyp.results.posterior import Posterior

_WINDOW = 3000
_REPLICATES = 100
_MIN_POINTS = 30
_ALARM = 4.0
_ROUGH = 0.15
# A stated sigma is questioned if another, by at least this factor, gains so many nats.
_FACTOR, _GAIN = 1.25, 7.0

# What is wrong, and any options of `fit` to try.
type Note = tuple[str, str]


def check_residuals(posterior: Posterior, cures: bool = True) -> list[str]:
    """Return a note for each way in which the data do not look as the model says.

    Each may end with the options of `fit` to try, as its cure.
    """
    return [f"{fault} {cure}" if cures and cure else fault for fault, cure in _check(posterior)]


def _check(posterior: Posterior) -> list[Note]:
    spec = posterior.spec
    chain = _window(spec.chain(posterior.typical).without_columns())
    notes = _check_sigma(chain) if spec.noise.name == "known" and spec.readings.is_exact else []
    if notes or len(chain.value) < _MIN_POINTS:
        return notes
    if isinstance(spec.readings, FamilyReadings):
        return _check_family(posterior, spec.readings)
    return _check_normal(chain, spec.noise.correlation is not None)


def _check_sigma(chain: Chain) -> list[Note]:
    """Free the size of the noise, and see how far it moves.

    Too small a sigma has loosened α wherever the noise was, so one α is tried as well.
    """

    def best(log_alpha: Floats, reach: float) -> tuple[float, float]:
        def objective(shifts: Floats) -> tuple[float, Floats]:
            by = chain._replace(
                log_alpha=log_alpha + shifts[0], log_sigma=chain.log_sigma + shifts[1]
            ).evidence()
            return by.log_evidence, np.array([by.log_alpha.sum(), by.log_sigma.sum()])

        summit = climb(objective, np.zeros(2), reach=np.array([40, reach]), tolerance=1e-2)
        return summit.value, float(np.exp(summit.position[1]))

    shapes = chain.log_alpha, np.full(len(chain.width), np.median(chain.log_alpha))
    height, factor = max(best(log_alpha, 10) for log_alpha in shapes)
    if height - best(chain.log_alpha, 0)[0] < _GAIN or 1 / _FACTOR < factor < _FACTOR:
        return []
    effect = "follows the noise" if factor > 1 else "is too smooth, and its band too wide"
    fault = (
        f"The scatter is about {factor:.2g} times the sigma that was given, so the curve {effect}. "
        "Check sigma, or leave it out."
    )
    return [(fault, "")]


def _check_normal(chain: Chain, is_correlated: bool) -> list[Note]:
    rng, shape = np.random.default_rng(0), chain.state_shape
    _, _, mean, variance, leverage = chain.moments()
    sigma, simulated = np.exp(chain.log_sigma), []
    for _ in range(_REPLICATES):
        # Data from a random curve leave the same residuals as pure noise does under a prior whose
        # mean is minus that curve. The curve itself could be so large as to round the noise away.
        noise = sigma * rng.standard_normal(len(sigma))
        fitted = chain.signal_of(chain._replace(value=noise).solve(rng.standard_normal(shape))[0])
        simulated.append(_statistics((noise - fitted) * np.sqrt(variance) / sigma**2))
    *lags, tails = _surprise(_statistics((chain.value - mean) / np.sqrt(variance)), simulated)
    notes, effect = [], "The curve may follow the noise, and its band be too narrow."
    cure = (
        "Try shortest= in the prior." if is_correlated else "Try noise=mh.Noise(correlated=True)."
    )
    if np.max(np.abs(lags)) > _ALARM * (1 + is_correlated):
        beyond = ", in a way that the model does not capture" * is_correlated
        notes.append((f"The residuals are autocorrelated{beyond}. {effect}", cure))
    elif len(chain.end_rows) == 1 and np.quantile(leverage, 0.4) > _ROUGH and not is_correlated:
        # Strongly correlated noise leaves no trace in the residuals, as the curve absorbs it.
        fault = (
            "The curve is a random walk nearly everywhere, so the residuals about any smooth "
            f"trend would be autocorrelated. {effect}"
        )
        notes.append((fault, cure))
    if tails > _ALARM:
        fault = (
            "The residuals are heavy-tailed or skewed, so new data will often fall outside their "
            "band."
        )
        notes.append((fault, "Try family='student_t', or a transform of y such as its log."))
    return notes


def _check_family(posterior: Posterior, readings: FamilyReadings) -> list[Note]:
    """Compare each y with simulations of it from the others."""
    spec, point, rng = posterior.spec, posterior.typical, np.random.default_rng(0)
    observed = readings.observed(spec.signal(point))
    kept = np.linspace(0, len(observed.y) - 1, min(len(observed.y), _WINDOW)).astype(int)
    _, _, mean, variance = (own[kept] for own in HeldOut.of(spec.chain(point), observed.centre))
    sd = np.sqrt(np.maximum(variance - np.exp(2 * observed.chain.log_sigma[kept]), 0))
    family = replace(observed.family, size=readings.size[kept], sigma=observed.family.sigma[kept])
    every = np.vstack(
        [observed.y[kept], family.draw(rng.normal(mean, sd, (_REPLICATES, len(kept))), rng)]
    )
    # Each value's rank among its simulations, with ties broken at random, as a normal score.
    ranks = stats.rankdata(
        every + 1e-9 * rng.random(every.shape) * (spec.link is not IDENTITY), axis=0
    )
    z = stats.norm.ppf((ranks - 0.5) / len(every))
    found = np.array([np.mean(z**2, 1), np.mean(z**3, 1), np.mean(every == 0, 1)]).T
    scatter, skew, zeros = _surprise(found[0], found[1:])
    faults = {
        "scatter more": scatter > _ALARM,
        "scatter less": scatter < -_ALARM,
        "are more skewed": abs(skew) > _ALARM,
        "have more zeros": zeros > _ALARM and spec.link is not IDENTITY,
    }
    if not (named := [fault for fault, is_found in faults.items() if is_found]):
        return []
    fault = (
        f"The data {' and '.join(named)} than family={readings.family!r} allows, so the bands "
        "may be off, above all for new data."
    )
    return [(fault, "Try another family or noise.")]


def _surprise(found: Floats, simulated: Floats | list[Floats]) -> Floats:
    """Return how many sds each statistic is from its simulations."""
    return np.asarray((found - np.mean(simulated, 0)) / np.maximum(np.std(simulated, 0), 1e-9))


def _window(chain: Chain) -> Chain:
    """Keep the middle of a long chain."""
    first = max(len(chain.node) - _WINDOW, 0) // 2
    kept = slice(first, first + _WINDOW)
    node = chain.node[kept]
    cells = slice(node[0], node[-1])
    return chain._replace(
        closed=False,
        log_alpha=chain.log_alpha[cells],
        width=chain.width[cells],
        jump=chain.jump[cells],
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
