"""The finer choices of the model, gathered in one object."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from pm_multihyp.arrays import Floats
from pm_multihyp.basis import Basis, Humps
from pm_multihyp.checks import check_between, check_choice
from pm_multihyp.data.axis import read_length, tidy
from pm_multihyp.data.columns import as_series, refuse_first
from pm_multihyp.kernel import Boundary


@dataclass(frozen=True, kw_only=True)
class SplinePrior:
    """The prior that `fit` puts on the curve.

    Parameters
    ----------
    basis
        The functions ψ in log α(x) = Σ uₕ ψₕ(x): one from `pm_multihyp.basis`, or your own as a
        function from x to a matrix with one column a function, each of size about one. (Times
        reach it as days or seconds from the first.) The default has one linear B-spline a point,
        up to 1,024.
    hyperprior
        Whether u has a prior. Without one, only ``method="evidence"`` is defined.
    boundary
        "wide" is a proper prior that leaves the start of the curve to the data. "pinned" is the
        paper's: the curve is zero just before the first x. "flat" is improper.
    grid
        Whether to use the paper's differences on a regular grid, not the continuous prior.
    amplitude, noise_scale
        The size of the curve about zero, and a guess at the noise, in the units of y. They set
        the units of the priors, and by default come from the data. Give both for a prior that is
        fixed in advance, as `calibrate` needs to simulate from it.
    within
        A tighter prior: over nine in ten of its curves stay within so many amplitudes of the data's
        centre. It also favours smooth curves, so raise it if there are sharp features.
    jumps
        Whether to look for rare jumps in the curve, or the x at which it is known to break; a point
        at such an x comes after the break. "auto" looks unless the order, the basis, the grid or
        ``shortest`` is stated.
    shortest
        The period of the quickest cycle that counts as curve: a distance in x, or a duration such
        as "10D". Anything quicker is noise.
    period
        Close the curve, so that it and its derivatives and α repeat after this distance in x, or
        this duration. The data may cover part of a period or many.
    monotone
        Replace each draw of the curve by the nearest one that never falls, or never rises.

    Examples
    --------
    >>> traditional = mh.SplinePrior(basis=mh.basis.Constant())
    >>> mh.SplinePrior.paper().basis
    Humps(size=9, width=0.5)
    """

    basis: Basis | Callable[[Floats], Any] | None = None
    hyperprior: bool = True
    boundary: Boundary = "wide"
    grid: bool = False
    amplitude: float | None = None
    noise_scale: float | None = None
    within: float | None = None
    jumps: Any = "auto"
    shortest: Any = None
    period: Any = None
    monotone: Literal["increasing", "decreasing"] | None = None

    def __post_init__(self) -> None:
        if not (self.basis is None or callable(self.basis)) or isinstance(self.basis, type):
            raise ValueError(
                f"basis is a {type(self.basis).__name__}. Use one such as mh.basis.Humps(9), or a "
                "function from x to a matrix."
            )
        check_choice("boundary", self.boundary, get_args(Boundary))
        for name in ("amplitude", "noise_scale", "within"):
            if getattr(self, name) is not None:
                check_between(name, getattr(self, name), 0)
        vars(self)["jumps"] = _read_jumps(self.jumps)
        for name in ("shortest", "period"):
            if getattr(self, name) is not None:
                vars(self)[name] = read_length(name, getattr(self, name))
        if self.monotone is not None:
            check_choice("monotone", self.monotone, ("increasing", "decreasing"))
        stated = self.jumps not in ("auto", False), self.shortest, self.period, self.monotone
        if self.grid and any(stated):
            raise ValueError(
                "jumps, shortest, period and monotone need the continuous prior. Use grid=False."
            )
        if self.period and (self.monotone or self.boundary != "wide"):
            raise ValueError(
                "A closed curve has no ends and cannot be monotone. Drop period, or else monotone "
                "and boundary."
            )
        if self.within and (self.boundary == "flat" or not self.hyperprior):
            raise ValueError("within needs a proper prior. Keep the hyperprior, and ends not flat.")
        if self.basis is None and not self.hyperprior:
            raise ValueError(
                "hyperprior=False needs a small basis, such as basis=mh.basis.Humps(9): the "
                "default has a coefficient for every point."
            )

    @property
    def breaks(self) -> tuple[Any, ...]:
        """The x of the jumps that are known."""
        return self.jumps if isinstance(self.jumps, tuple) else ()

    @classmethod
    def paper(cls, basis: Basis | None = None, *, hyperprior: bool = False) -> SplinePrior:
        """Return MacKay and Takeuchi's model: a grid, pinned ends, nine humps, no hyperprior."""
        return cls(basis=basis or Humps(9), hyperprior=hyperprior, boundary="pinned", grid=True)


def _read_jumps(jumps: Any) -> Any:
    """Return "auto", a boolean, or a tuple of numbers or of times as text."""
    if isinstance(jumps, bool | np.bool_):
        return bool(jumps)
    if isinstance(jumps, str) and jumps == "auto":
        return jumps
    places = tidy(as_series("jumps", jumps if np.ndim(jumps) else [jumps])[0])
    refuse_first(places, places.isna(), "which is no place for a jump. Use 'auto', False or an x")
    if isinstance(places.dtype, pd.PeriodDtype):
        places = places.dt.to_timestamp()
    return tuple(at if isinstance(at, Real) else str(at) for at in places.tolist()) or False
