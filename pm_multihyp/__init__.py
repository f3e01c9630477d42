from pm_multihyp import basis, datasets
from pm_multihyp.checks import ConvergenceWarning
from pm_multihyp.distributions.recover import recover_curve
from pm_multihyp.distributions.splines import ExpSumSpline, MarginalSpline
from pm_multihyp.fitting.fit import fit
from pm_multihyp.fitting.result import Fit, load
from pm_multihyp.inference.evidence import maximize_evidence
from pm_multihyp.model.prior import SplinePrior
