"""Links between the data's scale and the curve's."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from pm_multihyp.arrays import Floats


class Link(NamedTuple):
    """``apply`` takes a mean within ``limits`` to the curve. ``slope`` is that of ``inverse``."""

    name: str
    limits: tuple[float, float]
    apply: Callable[[Any], Any]
    inverse: Callable[[Any], Any]
    slope: Callable[[Any], Any]


def _exp(curve: Floats) -> Floats:
    """Stay finite, even when squared, far beyond the data."""
    return np.exp(np.minimum(curve, 300.0))


IDENTITY = Link("identity", (-np.inf, np.inf), np.asarray, np.asarray, np.ones_like)
LOG = Link("log", (0, np.inf), partial(special.xlogy, 1), _exp, _exp)
LOGIT = Link(
    "logit", (0, 1), special.logit, special.expit, lambda f: special.expit(f) * special.expit(-f)
)
