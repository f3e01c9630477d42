"""Curves whose smoothness varies along x: MacKay and Takeuchi's spline prior for PyMC."""

from importlib.metadata import version

from pm_multihyp import basis, datasets, plots
from pm_multihyp.checks import ConvergenceWarning
from pm_multihyp.distributions.recover import recover_curve
from pm_multihyp.distributions.splines import ExpSumSpline, MarginalSpline
from pm_multihyp.fitting.fit import fit
from pm_multihyp.fitting.result import Fit, load
from pm_multihyp.inference.evidence import maximize_evidence
from pm_multihyp.model.prior import SplinePrior
from pm_multihyp.studies.calibrate import calibrate
from pm_multihyp.studies.compare import compare
from pm_multihyp.studies.many import fit_many

__version__ = version("pm_multihyp")

__all__ = [
    "ConvergenceWarning",
    "ExpSumSpline",
    "Fit",
    "MarginalSpline",
    "SplinePrior",
    "basis",
    "calibrate",
    "compare",
    "datasets",
    "fit",
    "fit_many",
    "load",
    "maximize_evidence",
    "plots",
    "recover_curve",
]
