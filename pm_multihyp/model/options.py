"""The options of `fit`, checked before anything compiles."""

from dataclasses import dataclass, fields, replace
from itertools import combinations
from typing import Any

from pm_multihyp.checks import check_choice
from pm_multihyp.data.intake import Observations, read
from pm_multihyp.data.support import check_noise
from pm_multihyp.inference.sampling import Sampling
from pm_multihyp.kernel import ORDERS
from pm_multihyp.likelihoods.families import FAMILIES
from pm_multihyp.likelihoods.links import IDENTITY
from pm_multihyp.model.prior import SplinePrior
from pm_multihyp.model.wanted import Noise
from pm_multihyp.terms import Term

METHODS = ("nuts", "laplace", "evidence")
DEFAULT_DRAWS = 1000


@dataclass(frozen=True)
class Options:
    """What `fit` was asked for, apart from the data. Its docstring explains each."""

    method: str = "nuts"
    family: str = "gaussian"
    order: int | str = "auto"
    noise: Noise | str = "auto"
    prior: SplinePrior = SplinePrior()
    terms: tuple[Term, ...] = ()
    sampling: Sampling = Sampling()

    @classmethod
    def of(cls, *, terms: Any = (), **options: Any) -> Options:
        """Gather keywords of `fit`."""
        sampling = {own.name: options.pop(own.name, own.default) for own in fields(Sampling)}
        return cls(terms=as_terms(terms), sampling=Sampling(**sampling), **options)

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        check_choice("order", self.order, ("auto", *ORDERS))
        check_choice("family", self.family, FAMILIES)
        if not isinstance(self.noise, Noise):
            check_choice("noise", self.noise, ("auto", "constant", "varying"))
            check_noise(self.family, "noise", self.noise != "auto")
        if not isinstance(self.prior, SplinePrior):
            raise ValueError(f"prior is a {type(self.prior).__name__}. Pass an mh.SplinePrior.")
        if self.family != "gaussian" and self.prior.boundary == "flat":
            raise ValueError(f"family={self.family!r} needs a proper prior. Use boundary='wide'.")
        if self.method != "evidence" and not self.prior.hyperprior:
            raise ValueError(
                f"method={self.method!r} integrates over u, which needs a proper prior. Use "
                "hyperprior=True, or method='evidence'."
            )
        if self.terms and self.prior.grid:
            raise ValueError("terms need the continuous prior. Use grid=False.")

    @property
    def covariates(self) -> list[Any]:
        """The names of the columns that the terms read."""
        return [term.reads for term in self.terms if term.reads is not None]

    def read(self, x: Any, y: Any, sigma: Any, data: Any, **sizes: Any) -> Observations:
        """Check the data, and any exposure or trials, as this family and these terms need them."""
        return read(x, y, sigma, data, self.family, self.covariates, **sizes)

    def noise_wanted(self, sigma_is_given: bool) -> Noise:
        """Return the noise to have or look for, with False for each part that cannot apply."""
        asked, is_normal = self.noise, FAMILIES[self.family].link is IDENTITY
        if not isinstance(asked, Noise):
            plain = asked != "auto" or sigma_is_given or self.prior.grid
            varying: Any = {"auto": "auto", "constant": False, "varying": not sigma_is_given}[asked]
            asked = Noise.independent(varying) if plain else Noise()
        family = f"family={self.family!r}"
        obstacles = {
            "varying": "a given sigma" if sigma_is_given else family * (not is_normal),
            "correlated": "grid=True" * self.prior.grid,
            "outliers": family * (self.family in ("student_t", "bernoulli")),
            "overdispersed": family * (self.family not in ("poisson", "binomial")),
        }
        for part, obstacle in obstacles.items():
            if obstacle and getattr(asked, part) is True:
                raise ValueError(f"Noise({part}=True) does not apply with {obstacle}. Drop one.")
        return replace(asked, **{part: False for part, why in obstacles.items() if why})

    @property
    def states_curve(self) -> bool:
        """Whether the curve's prior is stated in any way, and so is to stay as stated."""
        prior = self.prior
        return bool(self.order != "auto" or prior.basis or prior.grid or prior.shortest is not None)

    @property
    def seeks_jumps(self) -> bool:
        """Whether to look for jumps."""
        return self.prior.jumps is True or (self.prior.jumps == "auto" and not self.states_curve)


def as_terms(terms: Any) -> tuple[Term, ...]:
    """Return the terms as a tuple, and refuse anything else."""
    if not (isinstance(terms, list | tuple) and all(isinstance(own, Term) for own in terms)):
        raise ValueError("terms must be a list of terms, such as [mh.terms.Linear('holiday')].")
    for one, other in combinations(terms, 2):
        if one.name == other.name or one.prefix == other.prefix:
            raise ValueError(
                f"The terms {one} and {other} share a name, and one may already span the other. "
                "Drop one, or give it another name=."
            )
    return tuple(terms)
