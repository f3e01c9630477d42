"""Refuse data that an `AdaptiveCurve`'s prior cannot reach."""

from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.censored import CensoredRV
from pymc.distributions.distribution import support_point
from pytensor.graph import ancestors, graph_replace

from pm_multihyp.arrays import Floats
from pm_multihyp.inference.density import initial_point
from pm_multihyp.internals.graphs import UNCOMPILED
from pm_multihyp.model.spline import Spline

# A log or a logit is held to this far above its centre, so that prior draws of counts stay finite.
HIGHEST = 25.0
# How many amplitudes all the data may be from the centre, and the factor by which their sd may
# differ from the default amplitude.
_FAR, _FACTOR = 15.0, 10.0


def refuse_if_far(offsets: Floats, amplitude: float) -> None:
    """Refuse values of the curve, less its centre, of which none is near it."""
    if (away := np.abs(offsets).min() / amplitude) > _FAR:
        raise ValueError(
            f"The data lie {away:.0f} amplitudes from the curve's centre, which its prior does not "
            "reach. Give AdaptiveCurve centre=y.mean() and amplitude=y.std()."
        )


def check_reach(model: pm.Model, values: Any, spline: Spline, is_default_amplitude: bool) -> None:
    """Check a curve that was given no hint against any data that are that curve plus noise.

    The likelihood comes after the curve, so this runs when PyMC asks for the curve's density.
    """
    for rv in model.observed_RVs:
        if rv.dtype.startswith("float") and (found := _implied(model, rv, values, spline)):
            offsets, has_other_terms = found
            ratio = offsets.std() / spline.amplitude
            top = (offsets.max() - has_other_terms * np.median(offsets)) / spline.amplitude
            is_odd = not 1 / _FACTOR < ratio < _FACTOR or top > HIGHEST
            if is_default_amplitude and is_odd:
                raise ValueError(
                    f"The curve {values.name!r} has the default centre and amplitude, which do not "
                    f"suit the data {rv.name!r}. Give AdaptiveCurve approximate=('gaussian', y), "
                    "or centre=y.mean() and amplitude=y.std()."
                )
            if not has_other_terms:
                refuse_if_far(offsets, spline.amplitude)


def _implied(model: pm.Model, rv: Any, values: Any, spline: Spline) -> tuple[Floats, bool] | None:
    """Return the curve, less its centre, that would put the variable's middle at the data.

    With that comes whether other free variables move the middle. If it is not linear in the curve,
    return None.
    """
    inner = rv.owner.inputs[0] if isinstance(rv.owner.op, CensoredRV) else rv
    try:
        middle, blockers = support_point(inner), [values, *model.basic_RVs]
    except NotImplementedError:
        return None
    read = {*ancestors([middle], blockers)} & {*blockers} - {inner}
    if values not in read:
        return None
    start, count = initial_point(model), len(values.tag.declared.rows)
    data = {own: model.rvs_to_values[own] for own in read if own in model.observed_RVs}
    roots = {own: own.type() for own in read if own not in data}
    middle = graph_replace(middle, data | roots, strict=False)

    def middle_at(amplitudes: float, others: float = 0.0) -> Floats:
        point = {name: at + others for name, at in start.items()}
        point[values.name] = np.full(count, spline.centre + amplitudes * spline.amplitude)
        inputs = {root: np.asarray(point[own.name], own.dtype) for own, root in roots.items()}
        return np.asarray(middle.eval(inputs, mode=UNCOMPILED))

    zero, one, two = map(middle_at, range(3))
    if not (np.all(one != zero) and np.allclose(two - one, one - zero, atol=0)):
        return None
    offsets = (model.rvs_to_values[rv].eval(mode=UNCOMPILED) - zero) / (one - zero)
    return offsets[~np.isnan(offsets)] * spline.amplitude, bool(
        np.any(middle_at(0, others=1) != zero)
    )
