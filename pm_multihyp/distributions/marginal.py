"""`MarginalSpline`: noisy values of a curve that is integrated out."""

from numbers import Real
from typing import Any, Literal, get_args

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import convert_observed_data
from pytensor.tensor import TensorConstant, TensorVariable

from pm_multihyp.checks import check_between, check_choice
from pm_multihyp.distributions.fractional import MarginalFractional
from pm_multihyp.distributions.signals import MarginalSignal, marginal_of
from pm_multihyp.distributions.sites import Sites
from pm_multihyp.distributions.splines import (
    check_ends,
    count_values,
    lay_out,
    one_a_value,
    real_order,
)
from pm_multihyp.distributions.variables import MarginalSplineRV, check_length
from pm_multihyp.internals.graphs import UNCOMPILED
from pm_multihyp.kernel import Boundary, Chain

# The prior sds of the curve's start and of a known jump, in sds of the data. `fit` shares them.
WIDE, JUMP_SD = 1e3, 5.0


class MarginalSpline(pm.Continuous):
    """Noisy values of an `ExpSumSpline` curve, with the curve integrated out in linear time.

    Its log density is the evidence for the hyperparameters. Give the model to `fit_model`, or draw
    the curve after your own sampling with `recover_curve`. PyMC's ``sample_posterior_predictive``
    draws a *new* curve for each draw of the hyperparameters, so its replicates do not follow the
    data.

    Parameters
    ----------
    log_alpha : tensor_like, shape (..., values)
        Log stiffness at each value, or a scalar. Given ``nodes``, it has one entry a cell.
    sigma : tensor_like
        Standard deviation of the independent noise: a scalar, or one a value.
    mean : tensor_like
        Added to the curve: a scalar, or one a value.
    x : array_like, optional
        Where each value lies: numbers or times, in any order, ties allowed. It selects the
        continuous prior exp(-½ ∫ α (y⁽ᵖ⁾)² dx), with log α between neighbouring x the mean of
        theirs. Times count in days, or in seconds if they span under two days. Without x the values
        lie on the unit grid.
    nodes : array_like, optional
        The ends of the cells on which α is constant, as distances from the least x.
    order
        As for `ExpSumSpline`. A real order needs the grid.
    boundary : {"auto", "pinned", "wide", "flat"}
        "auto" is wide about the average of the data less ``mean``, so it suits data in any units.
        With no data it is "pinned". The others are as for `ExpSumSpline`.
    end_scale : float, optional
        How wide. Under "auto" it is 1,000 sds of the data by default.
    correlated_sigma, correlation_length : tensor_like, optional
        Further noise with this sd, a scalar or one a value, and with the correlation
        exp(-distance / length). It needs ``x``.
    jumps : array_like, optional
        The x at which the curve breaks. A value at such an x comes after the break.
    jump_sigma : float, optional
        The prior sd of each jump; by default 5 sds of the data.
    like : array_like, optional
        The data that those defaults suit, if they are not given as ``observed``.

    Notes
    -----
    A NaN or masked entry of ``observed`` is a gap, and adds no free variable. Leading dimensions
    are batches, unless there is a real order, correlated noise or a jump.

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
            observed = _with_gaps(observed)
        return super().__new__(cls, name, *args, observed=observed, **{"like": observed} | kwargs)

    @classmethod
    def dist(
        cls,
        log_alpha: Any,
        sigma: Any,
        *,
        mean: Any = 0.0,
        x: Any = None,
        nodes: Any = None,
        order: Any = 2,
        boundary: Boundary | Literal["auto"] = "auto",
        end_scale: float | None = None,
        correlated_sigma: Any = None,
        correlation_length: Any = None,
        jumps: Any = None,
        jump_sigma: float | None = None,
        like: Any = None,
        **kwargs: Any,
    ) -> TensorVariable:
        """Create the variable outside a model."""
        check_choice("boundary", boundary, ("auto", *get_args(Boundary)))
        further = nodes, correlated_sigma, correlation_length, jumps
        if x is None and any(own is not None for own in further):
            raise ValueError(
                "nodes, correlated noise and jumps need the continuous prior. Pass x=."
            )
        sites = None if x is None else Sites.of(x, nodes)
        like = None if like is None else _with_gaps(like)
        shape = kwargs.get("shape") or (sites and sites.given.shape)
        n = count_values(log_alpha if like is None else like, shape)
        if sites and len(sites.given) != n:
            raise ValueError(f"x must hold {n} finite numbers, one a value.")
        mean, log_sigma = one_a_value("mean", mean, n), one_a_value("sigma", _log_sd(sigma), n)
        if like is not None and not isinstance(like, TensorConstant):
            # pm.set_data could give the data another length.
            log_sigma = check_length(log_sigma, like.shape[-1])

        real, unit = real_order(order, n), pt.ones((), "float64")
        if real is not None and (sites or boundary in ("wide", "flat")):
            raise ValueError("A real order needs the grid and pinned ends. Drop x= and boundary=.")
        if boundary == "auto" and like is not None:
            boundary, mean = "wide", _about_data(mean, like)
            end_scale, unit = (WIDE, _sd_of(like)) if end_scale is None else (end_scale, unit)
        boundary = "pinned" if boundary == "auto" else boundary

        if real is not None:
            check_ends(boundary, end_scale)
            log_alpha, level_sd = one_a_value("log_alpha", log_alpha, n), (end_scale or 0.0) * unit
            family, parameters = MarginalFractional, [log_alpha, real, level_sd, mean, log_sigma]
        else:
            log_alpha, jump = _by_node(log_alpha, sites, n, nodes is not None), np.zeros(0)
            if sites and jumps is not None:
                sites, source, cells = sites.broken(jumps)
                log_alpha, jump = log_alpha[..., source], np.zeros(len(source) - 1)
                jump[cells] = _jump_sd(jump_sigma, like) ** 2
            layout = lay_out(n, sites.nodes if sites else None, order, boundary, end_scale)
            chain = layout.chain(log_alpha, sites.node if sites else np.arange(n), mean, log_sigma)
            chain = chain._replace(
                jump=jump, end_log_weight=chain.end_log_weight - 2 * pt.log(unit)
            )
            if sites:
                chain = _with_drift(chain, sites, correlated_sigma, correlation_length)
            family, parameters = marginal_of(chain)
        is_batch = any(np.ndim(own) > 1 for own in (log_alpha, mean, log_sigma, like))
        if is_batch and family in (MarginalFractional, MarginalSignal):
            raise ValueError(
                "Real orders, correlated noise and jumps take no batches. Give each row a variable."
            )
        return tagged(family.dist(parameters, **kwargs), sites, boundary)


def tagged(variable: TensorVariable, sites: Sites | None, boundary: str) -> TensorVariable:
    """Note on a variable what its graph does not say, and `fit_model` needs."""
    variable.tag.sites, variable.tag.boundary = sites, boundary
    return variable


def level_in(mean: TensorVariable) -> TensorVariable:
    """Return the part of a variable's mean that its default ends have added to the user's."""
    return mean.owner.inputs[1] if hasattr(mean.tag, "has_level") else pt.zeros(1, "float64")


def _about_data(mean: TensorVariable, data: TensorVariable) -> TensorVariable:
    """Add the average of the data less the mean."""
    moved = mean + _average(data, data - mean)
    moved.tag.has_level = True
    return moved


def _average(data: TensorVariable, values: Any) -> TensorVariable:
    """Average along the last axis, where the data have no gap."""
    is_seen = ~pt.isnan(data)
    total = pt.where(is_seen, values, 0.0).sum(-1, keepdims=True)
    return total / pt.maximum(is_seen.sum(-1, keepdims=True), 1)


def _sd_of(data: TensorVariable) -> TensorVariable:
    variance = _average(data, (data - _average(data, data)) ** 2).mean()
    return pt.sqrt(pt.where(variance > 0, variance, 1.0))


def _with_gaps(data: Any) -> TensorVariable:
    data = convert_observed_data(data)
    if isinstance(data, np.ndarray):
        return pt.constant(np.ma.filled(data.astype(float), np.nan), dtype="float64")
    return data


def _log_sd(sd: Any, name: str = "sigma") -> TensorVariable:
    sd = pt.as_tensor(sd)
    if isinstance(sd, TensorConstant) and not np.all((sd.data > 0) & (sd.data < np.inf)):
        raise ValueError(f"{name} must be positive and finite.")
    return pt.log(sd.astype("float64"))


def _by_node(log_alpha: Any, sites: Sites | None, n: int, is_by_cell: bool) -> TensorVariable:
    """Return one entry a node, which off the grid is for the cell that ends there."""
    if sites is None:
        return one_a_value("log_alpha", log_alpha, n)
    before = np.maximum(np.arange(len(sites.nodes)) - 1, 0)
    if is_by_cell:
        return one_a_value("log_alpha", log_alpha, len(sites.nodes) - 1, "cell")[..., before]
    at_nodes = sites.averaged(one_a_value("log_alpha", log_alpha, n))
    return (at_nodes + at_nodes[..., before]) / 2


def _jump_sd(given: Any, data: TensorVariable | None) -> float:
    if given is None and data is not None:
        given = JUMP_SD * float(_sd_of(data).eval(mode=UNCOMPILED))
    if not isinstance(given, Real):
        raise ValueError(
            "jump_sigma must be a number. For a jump with a prior of your own, add a step to mean."
        )
    check_between("jump_sigma", given, 0)
    return float(given)


def _with_drift(chain: Chain, sites: Sites, sd: Any, length: Any) -> Chain:
    if (sd is None) != (length is None):
        raise ValueError("correlated_sigma and correlation_length go together. Pass both.")
    if sd is None:
        return chain
    log_sd = one_a_value("correlated_sigma", _log_sd(sd, "correlated_sigma"), len(sites.given))
    log_rate = -_log_sd(length, "correlation_length")
    if log_sd.ndim > 1 or log_rate.ndim:
        raise ValueError("Correlated noise has one length and no batches. Pass a scalar length.")
    return chain._replace(log_rate=log_rate[None], loading=pt.exp(sites.averaged(log_sd))[:, None])
