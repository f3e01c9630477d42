from pm_multihyp import basis
from pm_multihyp.distributions.recover import recover_curve
from pm_multihyp.distributions.splines import ExpSumSpline, MarginalSpline
