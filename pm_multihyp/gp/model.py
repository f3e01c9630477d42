"""The Gaussian process as a PyMC model, with the priors that every method shares.

With y and the numeric inputs standardised, two points have the covariance

    1 + amplitude² exp(-½ Σ relevance² distance²),

summed over the inputs. The 1 is the prior variance of a constant mean, which is so integrated out.
"""

from typing import Any

import numpy as np
import pymc as pm
from scipy.stats import zscore

from pm_multihyp.arrays import Floats, Integers
from pm_multihyp.precision import double_precision
from pm_multihyp.results.space import Space

HYPERPARAMETERS = "log_relevance", "log_amplitude", "log_sigma"
# Added to the noise's variance, in units of y's, so that noise-free data can be fitted.
JITTER = 1e-8


@double_precision()
def build_model(space: Space, inputs: Floats, y: Floats) -> pm.Model:
    """Return the model of the standardised y. Its free variables are the `HYPERPARAMETERS`."""
    columns, owner = embed(space, inputs)
    columns = (columns - columns.mean(axis=0)) / input_scales(space, inputs)[owner]
    with pm.Model(coords={"input": space.names}, model=None) as model:
        # Among many inputs, a few can thread any noise. So the total relevance that is expected
        # does not grow with their number, and each input has to earn its own.
        typical = -2.5 - np.log(len(space.names))
        relevance = pm.math.exp(pm.Normal("log_relevance", typical, 1.75, dims="input"))
        amplitude = pm.math.exp(pm.Normal("log_amplitude", 0, 1))
        # This costs two nats for each factor of e by which the noise falls. Exact data repay that
        # many times over, but a chance interpolation does not.
        sigma = pm.math.exp(pm.CustomDist("log_sigma", dist=_log_of_gamma))
        shape = pm.gp.cov.ExpQuad(len(owner), ls_inv=relevance[owner])
        process = pm.gp.Marginal(cov_func=amplitude**2 * shape + pm.gp.cov.Constant(1.0))
        process.marginal_likelihood("y", columns, zscore(y), sigma, jitter=JITTER)
    return model


def embed(space: Space, points: Floats) -> tuple[Floats, Integers]:
    """Return columns in which distance has meaning, and the input that each belongs to.

    A category gets one indicator a level. Any two levels are then √2 apart, as two typical values
    of a standardised number are.
    """
    levels = space.levels
    parts = [
        own[:, None] == levels[j] if j in levels else own[:, None] for j, own in enumerate(points.T)
    ]
    owner = np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])
    return np.hstack(parts, dtype=float), owner


def input_scales(space: Space, inputs: Floats) -> Floats:
    """Return what standardises each input: a number's sd, or 1 for a category."""
    scales = inputs.std(axis=0)
    scales[list(space.levels)] = 1.0
    return np.asarray(scales)


def _log_of_gamma(size: Any) -> Any:
    return pm.math.log(pm.Gamma.dist(2.0, 2.0, size=size))
