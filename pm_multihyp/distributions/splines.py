"""The exponential-sum spline as a PyMC distribution, and the checks of its parameters."""

from numbers import Real
from typing import Any, get_args

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.distributions.shape_utils import convert_shape
from pytensor.graph import Variable
from pytensor.tensor import TensorVariable
from scipy import sparse

from pm_multihyp.checks import check_between, check_choice
from pm_multihyp.distributions.fractional import MAX_NODES, Fractional, differences
from pm_multihyp.distributions.variables import (
    ContinuousMarginalSplineRV,
    ExpSumSplineRV,
    MarginalSplineRV,
    check_length,
    first_differences,
)
from pm_multihyp.internals.graphs import UNCOMPILED
from pm_multihyp.kernel import ORDERS, Boundary, Layout, continuous_layout, grid_layout


class ExpSumSpline(pm.Continuous):
    """A curve on a unit grid whose smoothness varies: normal with precision Dᵀ diag(α) D.

    D takes differences of the given order. With ``log_alpha = psi @ u`` this is the prior of
    MacKay and Takeuchi's equations 4 and 5. If the noise is Gaussian, prefer `MarginalSpline`,
    which samples far better.

    Parameters
    ----------
    log_alpha : tensor_like, shape (..., nodes)
        Log stiffness at each node. A scalar needs ``shape`` or ``dims``.
    order : float or tensor_like
        Which difference is penalised, up to 4. Order 2 gives cubic splines. Any but a whole number,
        such as 1.5 or a random variable, takes dense algebra, pinned ends and at most 1,000 nodes.
    boundary : {"pinned", "wide", "flat"}
        "pinned" is the paper's: the curve is zero just before the first node. "wide" lets the
        curve start with a value, slope and so on that each reach about ``end_scale`` over the
        grid. "flat" leaves them free, which is improper: it has a density but no draws. Wide and
        flat ends ignore the first ``order`` entries of ``log_alpha``.
    end_scale : float, optional
        In the curve's units; needed for wide ends.

    Examples
    --------
    >>> psi = mh.basis.Humps(9)(np.linspace(0, 1, 100))
    >>> with pm.Model():
    ...     u = pm.Normal("u", 0, 3, shape=9)
    ...     f = mh.ExpSumSpline("f", log_alpha=psi @ u, order=2)
    >>> pm.draw(f).shape
    (100,)
    """

    rv_type = ExpSumSplineRV
    rv_op = ExpSumSplineRV.rv_op

    @classmethod
    def dist(
        cls,
        log_alpha: Any,
        *,
        order: Any = 2,
        boundary: Boundary = "pinned",
        end_scale: float | None = None,
        **kwargs: Any,
    ) -> TensorVariable:
        """Create the variable outside a model."""
        n = count_values(log_alpha, kwargs.get("shape"))
        log_alpha, noiseless = one_a_value("log_alpha", log_alpha, n), np.full(n, -np.inf)
        if (real := real_order(order, n)) is not None:
            check_ends(boundary, end_scale)
            if boundary != "pinned" or log_alpha.ndim > 1:
                raise ValueError("A real order has pinned ends, and no batches. Use a whole order.")
            return Fractional.dist(
                [log_alpha, real, np.zeros(()), np.zeros(n), noiseless], **kwargs
            )
        layout = lay_out(n, None, order, boundary, end_scale)
        return super().dist(
            layout.chain(log_alpha, np.arange(n), np.zeros(n), noiseless)[:7], **kwargs
        )

    @staticmethod
    def precision(
        log_alpha: ArrayLike,
        *,
        order: Any = 2,
        boundary: Boundary = "pinned",
        end_scale: float | None = None,
    ) -> sparse.csr_array:
        """Return the banded precision matrix for a numerical ``log_alpha``.

        Examples
        --------
        >>> mh.ExpSumSpline.precision(np.zeros(3), order=1).toarray()
        array([[ 2., -1.,  0.],
               [-1.,  2., -1.],
               [ 0., -1.,  1.]])
        """
        values = np.asarray(log_alpha, dtype=float)
        if values.ndim != 1:
            raise ValueError(f"log_alpha has shape {values.shape}. Give one number a node.")
        n = len(values)
        if boundary == "pinned" and real_order(order, n) is not None:
            rows = np.exp(values / 2)[:, None] * differences(order, n)[0]
            return sparse.csr_array(rows.T @ rows)
        layout = lay_out(n, None, order, boundary, end_scale)
        (cells, ends), order = layout.split(values), int(order)
        start = sparse.csr_array(layout.end_rows @ first_differences(order))
        stencil = first_differences(order + 1)[-1]
        inside = sparse.diags_array(stencil, offsets=range(order + 1), shape=(n - order, n))
        rows = sparse.vstack([start @ sparse.eye_array(order, n), inside])
        weights = np.exp(np.concatenate([ends, cells[: n - order]]))
        return sparse.csr_array(rows.T @ sparse.diags_array(weights) @ rows)


class LaidOutSpline(pm.Continuous):
    """`MarginalSpline` on the grid, given a chain's first seven arrays, with a mean as values."""

    rv_type = MarginalSplineRV
    rv_op = MarginalSplineRV.rv_op


class LaidOutContinuousSpline(pm.Continuous):
    """The same under the continuous prior."""

    rv_type = ContinuousMarginalSplineRV
    rv_op = ContinuousMarginalSplineRV.rv_op


def real_order(order: Any, n: int) -> TensorVariable | None:
    """Return the order as a variable, unless it is a whole number that the kernel takes."""
    if isinstance(order, Variable) and order.ndim == 0:
        variable = order.astype("float64")
    elif isinstance(order, bool) or not (
        isinstance(order, Real) and 0 < float(order) <= ORDERS[-1]
    ):
        raise ValueError(f"order={order!r} is out of range. Use one number above 0, and up to 4.")
    elif order in ORDERS:
        return None
    else:
        variable = pt.constant(order, dtype="float64")
    if n > MAX_NODES:
        raise ValueError(f"A real order takes at most {MAX_NODES:,} values. Use a whole order.")
    return variable


def check_ends(boundary: Boundary, end_scale: float | None) -> None:
    """Refuse an unknown boundary, and a scale that it lacks or has no use for."""
    check_choice("boundary", boundary, get_args(Boundary))
    if boundary == "wide":
        check_between("end_scale", end_scale, 0)
    elif end_scale is not None:
        raise ValueError("end_scale applies only to wide ends. Drop it, or pass boundary='wide'.")


def lay_out(
    n: int, nodes: np.ndarray | None, order: int, boundary: Boundary, end_scale: float | None
) -> Layout:
    """Return the layout of n values on the grid, or else of these nodes, at a whole order."""
    check_choice("order", order := int(order) if order in ORDERS else order, ORDERS)
    check_ends(boundary, end_scale)
    if (n if nodes is None else len(nodes)) <= order:
        raise ValueError(f"order={order} needs over {order} distinct nodes. Use a lower order.")
    if nodes is None:
        return grid_layout(n, order, boundary, end_scale or 1.0)
    return continuous_layout(nodes, order, boundary, end_scale or 1.0)


def count_values(log_alpha: Any, shape: Any) -> int:
    """Return the last entry of the shape, or if there is none, of log α's."""
    shape = tuple(convert_shape(shape) or ()) or tuple(pt.as_tensor(log_alpha).shape)
    if not shape:
        raise ValueError("log_alpha is a scalar, so the length is unknown. Pass shape= or dims=.")
    return int(pt.as_tensor(shape[-1]).eval(mode=UNCOMPILED))


def one_a_value(name: str, parameter: Any, n: int, each: str = "value") -> TensorVariable:
    """Give a parameter's last axis this length."""
    tensor = pt.atleast_1d(pt.as_tensor(parameter).astype("float64"))
    length = tensor.type.shape[-1]
    if length == 1:
        return pt.broadcast_to(tensor, (*tensor.shape[:-1], n))
    if length not in (None, n):
        raise ValueError(f"{name} has {length} entries for {n} {each}s. Give one, or one a {each}.")
    tensor = tensor if length else check_length(tensor, n)
    return pt.specify_shape(tensor, (*[None] * (tensor.ndim - 1), n))
