"""A positive function of x as an exponential sum, with the prior on its coefficients."""

from dataclasses import dataclass
from typing import Any, Literal

import pymc as pm
import pytensor.tensor as pt
from scipy import sparse

from pm_multihyp.distributions.wander import Wander
from pm_multihyp.model.algebra import Values

Hyperprior = Literal["wander", "normal", "flat"]


@dataclass(frozen=True)
class Field:
    """The sum Σₕ uₕ ψₕ(x), which is added to the log of α or of σ.

    Attributes
    ----------
    prefix
        What the names of its variables start with.
    psi
        The basis, with one row a node and one column a function.
    hyperprior
        The coefficients u "wander" about a level, are independent and "normal", or are "flat".
    """

    prefix: str
    psi: sparse.csr_array
    hyperprior: Hyperprior = "wander"

    @property
    def dim(self) -> str:
        """The name of the coefficients' dimension."""
        return f"{self.prefix}basis"

    @property
    def along_basis(self) -> dict[str, Any]:
        """The keywords that give a PyMC variable one entry a coefficient."""
        return {"shape": (self.psi.shape[1],), "dims": pm.modelcontext(None).name_for(self.dim)}

    def at_nodes(self, point: Values) -> Any:
        """Return the sum at each node."""
        return self.psi @ point[f"{self.prefix}u"]

    def declare_wander(
        self,
        level: Any,
        scale_prior: tuple[float, float],
        range_prior: tuple[float, float],
        *,
        abrupt: bool,
    ) -> None:
        """Add wandering coefficients to the model in context.

        The priors are the mean and sd of the log scale and of the log range. An ``abrupt`` field
        gives each step a scale of its own, so that it can change at once.
        """
        scale = pt.exp(pm.Normal(f"{self.prefix}log_scale", *scale_prior))
        log_range = pm.Normal(f"{self.prefix}log_range", *range_prior)
        if abrupt:
            # exp(asinh(local)) gives the steps exponential tails. Heavier ones make separate modes.
            local = pm.Normal(f"{self.prefix}local", **self.along_basis)
            scale *= local + pt.sqrt(1 + local**2)
        Wander(f"{self.prefix}u", level, scale, log_range, **self.along_basis)
