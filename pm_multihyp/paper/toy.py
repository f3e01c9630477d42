"""Section 4.3: three priors with two hyperparameters each, for three observed numbers."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from matplotlib.figure import Figure
from pytensor.graph import vectorize_graph

from pm_multihyp.checks import check_choice
from pm_multihyp.distributions.sums import CovarianceSumNormal, ExpSumNormal, SumNormal
from pm_multihyp.internals.graphs import UNCOMPILED
from pm_multihyp.precision import double_precision

W = (0.01, 2.0, 0.1)
_PSI = np.array([[1.0, 0], [1, 1], [0, 1]])
# Each model's variable, and the range of it (or of its log) that Figure 5 shows.
_MODELS = {
    "sum": ("alpha", -9, 3),
    "covariance sum": ("theta", -13, 9),
    "exponential sum": ("u", -13, 11),
}


@double_precision()
def toy_model(kind: str, w: Sequence[float] = W) -> pm.Model:
    """Return the "sum", "covariance sum" or "exponential sum" model of equations 17 to 19.

    Its variable is ``alpha``, ``theta`` or ``u``, with a flat prior.

    Examples
    --------
    >>> best = mh.maximize_evidence(mh.paper.toy_model("covariance sum"), progressbar=False)
    >>> [round(optimum.log_evidence, 3) for optimum in best.optima]
    [-0.347, -2.645]
    """
    check_choice("kind", kind, _MODELS)
    name, overlapping = _MODELS[kind][0], [np.diag(column) for column in _PSI.T]
    with pm.Model(model=None) as model:
        if kind == "exponential sum":
            separate = [np.diag(row) for row in np.eye(3)]
            ExpSumNormal("w", _PSI @ pm.Flat(name, shape=2), separate, observed=w)
        else:
            family = SumNormal if kind == "sum" else CovarianceSumNormal
            family("w", pm.HalfFlat(name, shape=2), overlapping, observed=w)
    return model


def plot_toy(w: Sequence[float] = W) -> Figure:
    """Draw Figure 5: the top e⁸ of each model's likelihood, with contours one nat apart.

    Examples
    --------
    >>> figure = mh.paper.plot_toy()
    """
    figure, axes = plt.subplots(1, 3, figsize=(11, 3.6), layout="constrained")
    for ax, (kind, (name, low, high)) in zip(axes, _MODELS.items(), strict=True):
        model, side = toy_model(kind, w), np.linspace(low, high, 81)
        grid = pt.as_tensor(np.stack(np.meshgrid(side, side), axis=-1))
        heights = vectorize_graph(model.datalogp, {model.value_vars[0]: grid}).eval(mode=UNCOMPILED)
        filled = ax.contourf(
            side, side, heights - heights.max(), np.arange(-8.0, 1), cmap="cividis"
        )
        symbol = {"alpha": "log α", "theta": "log θ"}.get(name, name)
        ax.set(title=kind, xlabel=f"{symbol}₁", ylabel=f"{symbol}₂", aspect="equal")
    figure.colorbar(filled, ax=axes, label="log likelihood, less its maximum")
    return figure
