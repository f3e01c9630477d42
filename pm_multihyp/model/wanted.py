"""`Noise`: which kinds of noise a fit has, lacks, or is to look for."""

from dataclasses import dataclass, fields
from typing import Literal

import numpy as np

Switch = bool | Literal["auto"]


@dataclass(frozen=True, kw_only=True)
class Noise:
    """The structure of the noise, for `fit`. Each part is True, False or "auto".

    Parameters
    ----------
    varying
        Its size changes along x, or with the curve's height. Not for counts, or a given ``sigma``.
    correlated
        Part of it is shared by nearby x, and wholly by tied x, as in drifts and batches.
    outliers
        A few points have far larger errors. True keeps any that are found, without weighing them
        against a curve that bends to them. Student-t and Bernoulli data have none.
    overdispersed
        Poisson or binomial counts have independent noise on the link scale.

    Examples
    --------
    >>> data = mh.datasets.load("sine")
    >>> noise = mh.Noise(correlated=True, outliers=False)
    >>> fit = mh.fit(data.x, data.y, noise=noise, method="evidence", progressbar=False)
    >>> "correlation_length" in fit.summary().table.index
    True
    """

    varying: Switch = "auto"
    correlated: Switch = "auto"
    outliers: Switch = "auto"
    overdispersed: Switch = "auto"

    def __post_init__(self) -> None:
        for own in fields(self):
            value = getattr(self, own.name)
            if isinstance(value, bool | np.bool_):
                vars(self)[own.name] = bool(value)
            elif not (isinstance(value, str) and value == "auto"):
                raise ValueError(
                    f"{own.name}={value!r} is not an option. Use 'auto', True or False."
                )

    @classmethod
    def independent(cls, varying: Switch = False) -> Noise:
        """Return noise that is independent and has no outliers or overdispersion."""
        return cls(varying=varying, correlated=False, outliers=False, overdispersed=False)
