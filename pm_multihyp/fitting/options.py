"""The options of `fit`, checked before anything compiles."""

from dataclasses import dataclass

from pm_multihyp.checks import check_between, check_choice, check_count
from pm_multihyp.kernel import ORDERS
from pm_multihyp.likelihoods.families import FAMILIES
from pm_multihyp.model.prior import SplinePrior
from pm_multihyp.model.support import check_noise

METHODS = ("nuts", "laplace", "evidence")
DEFAULT_DRAWS, MAX_DRAWS = 1000, 1_000_000


@dataclass(frozen=True)
class Options:
    """See `fit`."""

    method: str = "nuts"
    order: int | str = "auto"
    noise: str = "auto"
    prior: SplinePrior = SplinePrior()
    draws: int | None = None
    tune: int | None = None
    chains: int = 4
    target_accept: float | None = None
    family: str = "gaussian"

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        check_choice("order", self.order, ("auto", *ORDERS))
        check_choice("noise", self.noise, ("auto", "constant", "varying"))
        check_choice("family", self.family, FAMILIES)
        check_noise(self.family, "noise", self.noise != "auto")
        check_count("chains", self.chains, 1, 1000)
        if self.draws is not None:
            check_count("draws", self.draws, 10, MAX_DRAWS)
        if self.tune is not None:
            check_count("tune", self.tune, 20, MAX_DRAWS)
        if self.target_accept is not None:
            check_between("target_accept", self.target_accept, 0, 1)
        if not isinstance(self.prior, SplinePrior):
            raise ValueError(f"prior is a {type(self.prior).__name__}. Pass an mh.SplinePrior.")
        if self.family != "gaussian" and self.prior.boundary == "flat":
            raise ValueError(f"family={self.family!r} needs a proper prior. Use boundary='wide'.")
        if self.method != "evidence" and not self.prior.hyperprior:
            raise ValueError(
                f"method={self.method!r} integrates over u, which needs a proper prior. Use "
                "hyperprior=True, or method='evidence'."
            )
