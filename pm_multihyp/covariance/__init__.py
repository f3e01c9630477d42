"""The paper's section 4.4: a covariance matrix V as a function of any symmetric matrix U."""

from pm_multihyp.covariance.representation import directions, from_symmetric, to_symmetric
from pm_multihyp.covariance.result import CovarianceFit
from pm_multihyp.covariance.varying import fit

__all__ = ["CovarianceFit", "directions", "fit", "from_symmetric", "to_symmetric"]
