"""Open a saved fit of any kind."""

from os import PathLike
from typing import Any

from pm_multihyp.covariance.result import CovarianceFit
from pm_multihyp.files import netcdf
from pm_multihyp.fitting.curve import Fit
from pm_multihyp.fitting.result import restore
from pm_multihyp.gp.result import GPFit
from pm_multihyp.own.result import ModelFit

_KINDS = {kind._kind: kind for kind in (Fit, ModelFit, GPFit, CovarianceFit)}


def load(path: str | PathLike[str]) -> Any:
    """Open a fit that ``save`` wrote, in this version or an earlier one. Nothing in it is executed.

    Returns
    -------
    Fit, ModelFit, GPFit or CovarianceFit
        Whichever was saved.

    Examples
    --------
    >>> import tempfile
    >>> spike = mh.datasets.load("spike")
    >>> fit = mh.fit(spike.x, spike.y, method="evidence", progressbar=False)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fit.save(f"{folder}/fit.nc")
    ...     mh.load(f"{folder}/fit.nc").predict().equals(fit.predict())
    True
    """
    kind, document, trace = netcdf.read(path)
    return restore(_KINDS[kind], document, trace)
