"""A smooth function of another column."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pm_multihyp.arrays import Floats
from pm_multihyp.checks import check_count
from pm_multihyp.terms.term import Context, Named, Term, refuse_if_curve_spans

# The share of the sines' half period that lies beyond each end of the data, where they must vanish.
_MARGIN = 0.1


@dataclass(frozen=True)
class Smooth(Term):
    """A line plus sines in a column of numbers. The k-th sine's prior sd is scale × k^(−decay).

    A decay of 2 is the cubic spline's prior, and the fit learns it. Far beyond the data, the
    function goes on as a line.

    Parameters
    ----------
    column
        Its name in ``data``.
    size
        The number of functions. The finest detail is about the column's range over this.

    Examples
    --------
    >>> rng, x = np.random.default_rng(0), np.arange(200)
    >>> frame = {"x": x, "t": (t := rng.uniform(-1, 1, 200)), "y": rng.normal(x / 50 + t**2, 0.1)}
    >>> terms = [mh.terms.Smooth("t")]
    >>> fit = mh.fit("x", "y", data=frame, terms=terms, method="evidence", order=2, sigma=0.1)
    >>> print(fit.terms["t"].predict([0, 1])["mean"].diff()[1].round())
    1.0
    """

    column: str
    size: int = 16

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("size", self.size, 3)

    @property
    def priors(self) -> dict[str, tuple[float, float]]:
        """The decay is that of the sines' sds."""
        return {"log_scale": (-0.5, 1.5), "decay": (2.0, 0.7)}

    def learn(self, context: Context) -> dict[str, Any]:
        """Find the range."""
        refuse_if_curve_spans(self.name, context.values[:, None], context.x)
        return {"low": context.values.min(), "range": np.ptp(context.values)}

    def features(self, x: Floats, values: Any, learned: Named) -> Floats:
        """Return the line and the sines, which go on along their tangents."""
        place = _MARGIN + (1 - 2 * _MARGIN) * (values[:, None] - learned["low"]) / learned["range"]
        inside, frequency = place.clip(0, 1), np.pi * np.arange(1, self.size)
        tangents = (place - inside) * frequency * np.cos(frequency * inside)
        return np.hstack([4 * place, np.sin(frequency * inside) + tangents])

    def root(self, library: Any, point: Named, learned: Named) -> Any:
        """Leave the line free, however small the bends are."""
        log_sds = point["log_scale"] - point["decay"] * np.log(np.arange(1, self.size))
        return library.concatenate([np.ones(1), library.exp(log_sds)])
