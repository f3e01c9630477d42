from . import basis, covariance, datasets, paper, plots, terms, utility
from .checks import ConvergenceWarning
from .decisions.best import best_input
from .decisions.experiment import next_inputs
from .distributions.marginal import MarginalSpline
from .distributions.recover import recover_curve
from .distributions.splines import ExpSumSpline
from .distributions.sums import CovarianceSumNormal, ExpSumNormal, SumNormal
from .distributions.wander import Wander
from .fitting.block import AdaptiveCurve
from .fitting.curve import Fit
from .fitting.fit import fit
from .gp.fit import fit_gp
from .inference.concavity import check_concavity
from .inference.evidence import maximize_evidence
from .loading import load
from .model.prior import SplinePrior
from .model.wanted import Noise
from .own.defaults import Defaults
from .own.fit import fit_model
from .own.result import ModelFit
from .studies.calibrate import calibrate
from .studies.compare import compare
from .studies.difference import difference
from .studies.many import fit_many
from .studies.shapes import compare_shapes

__version__: str

__all__ = [
    "AdaptiveCurve",
    "ConvergenceWarning",
    "CovarianceSumNormal",
    "Defaults",
    "ExpSumNormal",
    "ExpSumSpline",
    "Fit",
    "MarginalSpline",
    "ModelFit",
    "Noise",
    "SplinePrior",
    "SumNormal",
    "Wander",
    "basis",
    "best_input",
    "calibrate",
    "check_concavity",
    "compare",
    "compare_shapes",
    "covariance",
    "datasets",
    "difference",
    "fit",
    "fit_gp",
    "fit_many",
    "fit_model",
    "load",
    "maximize_evidence",
    "next_inputs",
    "paper",
    "plots",
    "recover_curve",
    "terms",
    "utility",
]
