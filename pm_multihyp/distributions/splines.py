"""The exponential-sum spline as PyMC distributions: the curve, and noisy data from it."""

from typing import Any, get_args

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.distributions.shape_utils import convert_shape
from pymc.pytensorf import convert_observed_data
from pytensor.tensor import TensorConstant, TensorVariable
from scipy import sparse

from pm_multihyp.checks import check_between, check_choice
from pm_multihyp.distributions.variables import (
    ContinuousMarginalSplineRV,
    ExpSumSplineRV,
    MarginalSplineRV,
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
    order : {1, 2, 3, 4}
        Which difference is penalised. Order 2 gives cubic splines.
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
        order: int = 2,
        boundary: Boundary = "pinned",
        end_scale: float | None = None,
        **kwargs: Any,
    ) -> TensorVariable:
        """Create the variable outside a model."""
        n = _count_values(log_alpha, kwargs.get("shape"))
        layout = _lay_out(n, None, order, boundary, end_scale)
        spline = spline_parameters(layout, _one_a_value("log_alpha", log_alpha, n))
        return super().dist([*spline, np.arange(n), np.zeros(n), np.full(n, -np.inf)], **kwargs)

    @staticmethod
    def precision(
        log_alpha: ArrayLike,
        *,
        order: int = 2,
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
        layout = _lay_out(n, None, order, boundary, end_scale)
        cells, ends = layout.split(values)
        start = sparse.csr_array(layout.end_rows @ first_differences(order))
        stencil = first_differences(order + 1)[-1]
        inside = sparse.diags_array(stencil, offsets=range(order + 1), shape=(n - order, n))
        rows = sparse.vstack([start @ sparse.eye_array(order, n), inside])
        weights = np.exp(np.concatenate([ends, cells[: n - order]]))
        return sparse.csr_array(rows.T @ sparse.diags_array(weights) @ rows)


class MarginalSpline(pm.Continuous):
    """Noisy values of an `ExpSumSpline` curve, with the curve integrated out in linear time.

    Its log density is the evidence for the hyperparameters. `recover_curve` draws the curve
    afterwards. PyMC's own ``sample_posterior_predictive`` draws a *new* curve for each draw of
    the hyperparameters, so its replicates do not follow the data; `recover_curve` also gives
    replicates that do.

    Parameters
    ----------
    log_alpha : tensor_like, shape (..., values)
        Log stiffness at each value, or a scalar.
    sigma : tensor_like
        Standard deviation of the noise: a scalar, or one a value.
    mean : tensor_like
        Added to the curve: a scalar, or one a value.
    x : array_like, optional
        Where each value lies, in any order, ties allowed. It selects the continuous prior
        exp(-½ ∫ α (y⁽ᵖ⁾)² dx), with log α between neighbouring x the mean of theirs. Without it
        the values lie on the unit grid.
    order, boundary, end_scale
        As for `ExpSumSpline`.

    Notes
    -----
    A NaN or masked entry of ``observed`` is a gap, and adds no free variable.

    Examples
    --------
    >>> data = mh.datasets.load("spike")
    >>> psi = mh.basis.Humps(9)(data.x)
    >>> with pm.Model():
    ...     u = pm.Normal("u", -10, 5, shape=9)
    ...     t = mh.MarginalSpline("t", log_alpha=psi @ u, sigma=data.sigma, observed=data.y)
    """

    rv_type = MarginalSplineRV
    rv_op = MarginalSplineRV.rv_op

    def __new__(cls, name: str, *args: Any, observed: Any = None, **kwargs: Any) -> Any:
        """Keep gaps as NaN, which PyMC would otherwise impute."""
        if observed is not None:
            observed = convert_observed_data(observed)
            if np.ma.isMaskedArray(observed):
                filled = np.where(observed.mask, np.nan, observed.data)
                observed = pt.constant(filled.astype(float))
        return super().__new__(cls, name, *args, observed=observed, **kwargs)

    @classmethod
    def dist(
        cls,
        log_alpha: Any,
        sigma: Any,
        *,
        mean: Any = 0.0,
        x: ArrayLike | None = None,
        order: int = 2,
        boundary: Boundary = "pinned",
        end_scale: float | None = None,
        **kwargs: Any,
    ) -> TensorVariable:
        """Create the variable outside a model."""
        sigma = pt.as_tensor(sigma)
        if isinstance(sigma, TensorConstant) and not np.all(
            (sigma.data > 0) & (sigma.data < np.inf)
        ):
            raise ValueError("sigma must be positive and finite: it is the noise's sd.")
        positions = None if x is None else np.asarray(x, dtype=float)
        n = _count_values(log_alpha, kwargs.get("shape") or getattr(positions, "shape", ()))
        log_alpha, node = _one_a_value("log_alpha", log_alpha, n), np.arange(n)
        if positions is not None:
            if positions.shape != (n,) or not np.isfinite(positions).all():
                raise ValueError(f"x must hold {n} finite numbers, one a value.")
            positions, node = np.unique(positions, return_inverse=True)
            log_alpha = _average_over_cells(log_alpha, node)
        spline = spline_parameters(_lay_out(n, positions, order, boundary, end_scale), log_alpha)
        log_sigma = _one_a_value("sigma", pt.log(sigma.astype("float64")), n)
        parameters = [*spline, node, _one_a_value("mean", mean, n), log_sigma]
        family = LaidOutSpline if positions is None else LaidOutContinuousSpline
        return family.dist(parameters, **kwargs)


class LaidOutSpline(pm.Continuous):
    """`MarginalSpline` on the grid, given `spline_parameters` and then node, mean and log σ."""

    rv_type = MarginalSplineRV
    rv_op = MarginalSplineRV.rv_op


class LaidOutContinuousSpline(pm.Continuous):
    """The same under the continuous prior."""

    rv_type = ContinuousMarginalSplineRV
    rv_op = ContinuousMarginalSplineRV.rv_op


def spline_parameters(layout: Layout, log_alpha: TensorVariable) -> list[Any]:
    """Return the first four parameters of a spline's random variable."""
    cells, ends = layout.split(log_alpha)
    return [cells, layout.width, layout.end_rows, ends]


def _lay_out(
    n: int, nodes: np.ndarray | None, order: int, boundary: Boundary, end_scale: float | None
) -> Layout:
    check_choice("order", order, ORDERS)
    check_choice("boundary", boundary, get_args(Boundary))
    if boundary == "wide":
        check_between("end_scale", end_scale, 0)
    elif end_scale is not None:
        raise ValueError("end_scale applies only to wide ends. Drop it, or pass boundary='wide'.")
    if (n if nodes is None else len(nodes)) <= order:
        raise ValueError(f"order={order} needs over {order} distinct nodes. Use a lower order.")
    if nodes is None:
        return grid_layout(n, order, boundary, end_scale or 1.0)
    return continuous_layout(nodes, order, boundary, end_scale or 1.0)


def _count_values(log_alpha: Any, shape: Any) -> int:
    shape = tuple(convert_shape(shape) or ()) or tuple(pt.as_tensor(log_alpha).shape)
    if not shape:
        raise ValueError("log_alpha is a scalar, so the length is unknown. Pass shape= or dims=.")
    return int(pt.as_tensor(shape[-1]).eval(mode=UNCOMPILED))


def _one_a_value(name: str, parameter: Any, n: int) -> TensorVariable:
    tensor = pt.atleast_1d(pt.as_tensor(parameter).astype("float64"))
    length = tensor.type.shape[-1]
    if length == 1:
        return pt.broadcast_to(tensor, (*tensor.shape[:-1], n))
    if length not in (None, n):
        raise ValueError(f"{name} has {length} entries for {n} values. Give one, or one a value.")
    return pt.specify_shape(tensor, (*[None] * (tensor.ndim - 1), n))


def _average_over_cells(log_alpha: TensorVariable, node: np.ndarray) -> TensorVariable:
    """Go from one entry a value to one a node, for the cell that ends there."""
    count = np.bincount(node)
    at_nodes = pt.zeros((*log_alpha.shape[:-1], len(count)))[..., node].inc(log_alpha) / count
    return (at_nodes + at_nodes[..., np.maximum(np.arange(len(count)) - 1, 0)]) / 2
