"""What the result of every model has: diagnostics, a summary, and a file."""

import math
import warnings
from abc import ABC, abstractmethod
from functools import cached_property
from os import PathLike
from typing import Any, ClassVar, Protocol

import pymc as pm
import xarray as xr

from pm_multihyp.checks import ConvergenceWarning
from pm_multihyp.files import netcdf
from pm_multihyp.files.codecs import Codec
from pm_multihyp.inference.estimate import METHOD_NAMES, Estimate
from pm_multihyp.results.summary import Summary


class HasEstimate(Protocol):
    """The plain record of any fit."""

    @property
    def estimate(self) -> Estimate:
        """What its method found."""


class Result[Contents: HasEstimate](ABC):
    """A fitted model of any kind. It prints as its summary, and pickles."""

    # The name of this kind of fit in a file, and how its record is written there.
    _kind: ClassVar[str]
    _schema: ClassVar[Codec]

    def __init__(self, record: Contents, trace: xr.DataTree | None = None) -> None:
        self._record, self._trace = record, trace

    @property
    def method(self) -> str:
        """How the hyperparameters were treated: "nuts", "laplace" or "evidence"."""
        return self._record.estimate.method

    @property
    def converged(self) -> bool:
        """Whether the optimiser or sampler passed its checks. `summary` says why not."""
        return not self._record.estimate.faults

    @property
    def diagnostics(self) -> dict[str, float]:
        """``rhat``, ``ess`` and ``diverging`` for NUTS; ``pareto_k`` for Laplace."""
        return dict(self._record.estimate.checks)

    @property
    def log_evidence(self) -> float:
        """The log density of the data, in their own units.

        For ML-II it is taken at the plugged-in hyperparameters, as in the paper. For the other
        methods they are integrated out by Laplace's approximation, which adds their Occam factors.
        It is NaN if `fit_model` was given a trace, or sampled a model without finding its mode.
        """
        return self._record.estimate.log_evidence

    @property
    def idata(self) -> xr.DataTree:
        """The draws, for ArviZ. R-hat and ESS have a meaning only for NUTS."""
        if self._trace is None:
            self._trace = self._build_trace()
        return self._trace

    @cached_property
    def model(self) -> pm.Model:
        """The PyMC model that was fitted."""
        return self._build_model()

    def summary(self) -> Summary:
        """Return what was chosen and found, with notes on anything that needs attention."""
        own, estimate = self._describe(), self._record.estimate
        facts, notes, checks = dict(own.facts), [estimate.verdict], estimate.checks
        how = "at the optimum" if self.method == "evidence" else "Laplace's approximation"
        if not math.isnan(self.log_evidence):
            facts["log evidence"] = f"{self.log_evidence:.1f} ({how})"
        if self.method == "nuts":
            facts["sampling"] = (
                f"R-hat {checks['rhat']:.3f}, smallest ESS {checks['ess']:.0f}, "
                f"{checks['diverging']:.1%} divergences"
            )
        elif self.method == "laplace":
            facts["Pareto k"] = f"{checks['pareto_k']:.2f}"
        else:
            notes.append("These bands leave out the uncertainty of the hyperparameters.")
        title = f"{own.title}, by {METHOD_NAMES[self.method]}"
        return Summary(title, facts, own.table, notes + own.notes)

    def save(self, path: str | PathLike[str]) -> None:
        """Write one netCDF file, which `load` and ArviZ both open."""
        netcdf.write(path, self._kind, self._schema.write(self._record), self.idata)

    @abstractmethod
    def _describe(self) -> Summary:
        """Return the part of the summary that is this model's own."""

    @abstractmethod
    def _build_model(self) -> pm.Model:
        """Write the model again from the record."""

    @abstractmethod
    def _build_trace(self) -> xr.DataTree:
        """Label the draws, and add whatever is derived from them."""

    def _warn_unless_converged(self) -> None:
        """Warn on behalf of the function that is about to return this."""
        if not self.converged:
            warnings.warn(self._record.estimate.verdict, ConvergenceWarning, stacklevel=3)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle what a file would hold, which leaves out models and code."""
        return restore, (type(self), self._schema.write(self._record), self._trace)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def restore(kind: type[Result[Any]], document: Any, trace: xr.DataTree | None) -> Result[Any]:
    """Return the result whose record was written as this document."""
    return kind(kind._schema.read(document), trace)
