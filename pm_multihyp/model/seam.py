"""Where to cut the circle of a closed curve, and how other x are folded onto it."""

import numpy as np
from scipy import ndimage, sparse

from pm_multihyp.arrays import Floats
from pm_multihyp.basis import Basis
from pm_multihyp.data.intake import MIN_DISTINCT

# Phases that are closer than this share of the period differ only by rounding.
_SAME = 1e-7
# The share of the circle, about the seam, on which the basis's ends overlap.
_OVERLAP = 1 / 8


def find_seam(x: Floats, y: Floats, period: float) -> float:
    """Return a place between two phases, in the middle of the stretch where y varies least.

    No jump is sought at the seam, and α's hyperprior starts there. Here that matters least, and the
    fit does not depend on where x starts.
    """
    order = np.argsort(x % period)
    phase, y = x[order] % period, y[order] - y.mean()
    gaps = np.diff(phase, append=phase[0] + period)
    if np.count_nonzero(gaps > _SAME * period) < MIN_DISTINCT:
        raise ValueError(
            f"With this period, x has under {MIN_DISTINCT} distinct phases, too few for a curve. "
            "Check the period, and its unit."
        )
    size = 2 * max(int(len(y) * _OVERLAP / 2), 1)
    mean, square = (
        ndimage.uniform_filter1d(own, size, mode="wrap", origin=-1) for own in (y, y**2)
    )
    before = np.argmin(np.where(gaps > _SAME * period, square - mean**2, np.inf))
    return float(phase[before] + gaps[before] / 2)


def closed_basis(basis: Basis, position: Floats) -> sparse.csr_array:
    """Return ψ round the circle. The basis goes a little further, and its ends fade into one."""
    beyond = np.where(position < 0.5, position + 1, position - 1)
    share = np.minimum(0.5 + np.minimum(position, 1 - position) / _OVERLAP, 1)[:, None]
    own, other = (
        basis.at(((at + _OVERLAP / 2) / (1 + _OVERLAP)).clip(0, 1)) for at in (position, beyond)
    )
    psi = sparse.csr_array(own * share + other * (1 - share))
    psi.eliminate_zeros()
    return psi


def folded(x: Floats, start: float, period: float) -> Floats:
    """Move each x by whole periods, to lie in the one that begins at ``start``."""
    return np.where((start <= x) & (x - start <= period), x, start + (x - start) % period)
