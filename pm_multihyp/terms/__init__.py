"""Addends beside the curve, for `fit`'s ``terms``: covariates, seasons, smooths and subjects."""

from pm_multihyp.terms.linear import Linear
from pm_multihyp.terms.season import Season
from pm_multihyp.terms.smooth import Smooth
from pm_multihyp.terms.subject import Subject
from pm_multihyp.terms.term import Term

__all__ = ["Linear", "Season", "Smooth", "Subject", "Term"]
