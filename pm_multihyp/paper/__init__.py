"""The experiments of MacKay and Takeuchi's paper, on an imitation of their spike."""

from pm_multihyp.paper.criticism import chi_square
from pm_multihyp.paper.experiments import data_saving, fit_models, optima, table_1
from pm_multihyp.paper.figures import plot_fits
from pm_multihyp.paper.toy import plot_toy, toy_model

__all__ = [
    "chi_square",
    "data_saving",
    "fit_models",
    "optima",
    "plot_fits",
    "plot_toy",
    "table_1",
    "toy_model",
]
