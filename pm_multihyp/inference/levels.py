"""Coordinates for the level of a `Wander`, in which it forms no funnel with the scale and range.

If the coefficients stray little, the data pin their level; if they stray far, the data hardly know
it. A `Hint` gives the level a normal posterior for each scale and range, by which it is measured.
"""

from typing import Any, NamedTuple

import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import ancestors
from pytensor.tensor.random.basic import GumbelRV, NormalRV

from pm_multihyp.distributions import loops
from pm_multihyp.distributions.wander import Hint


class Level(NamedTuple):
    """A free ``variable`` that equals ``shift`` plus ``stretch`` times its coordinate."""

    variable: Any
    shift: Any
    stretch: Any


def level_of(model: pm.Model, name: str, hint: Hint) -> Level | None:
    """Return the coordinates of a `Wander`'s level, if that is a variable with a bell-shaped prior.

    Under an empty hint, the coordinate is the level itself.
    """
    level, scale, log_range = model[name].owner.inputs[-3:]
    is_plain = level in model.free_RVs and model.rvs_to_transforms[level] is None
    if not (is_plain and isinstance(level.owner.op, NormalRV | GumbelRV)):
        return None
    if level in ancestors([scale, log_range]):
        return None
    mean, sd = level.owner.op.dist_params(level.owner)
    zeros, one = pt.zeros_like(hint.precision), pt.ones((), "float64")
    # How far each coefficient follows the level, against the pull of the likelihood.
    follows = loops.colour(zeros, one, scale[: zeros.shape[0]], log_range, hint.precision, zeros)[0]
    stretch = (1 + sd**2 * (hint.precision * follows).sum()) ** -0.5
    centre = stretch**2 * (mean + sd**2 * (hint.pull * follows).sum())
    return Level(level, centre - stretch * mean, stretch)
