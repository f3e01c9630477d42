"""The sampler's options: as a user asks for them, and as one run takes them."""

from dataclasses import dataclass
from typing import NamedTuple

from pm_multihyp.checks import check_between, check_count

MAX_DRAWS = 1_000_000


class Settings(NamedTuple):
    """The options of one run, named as in ``pm.sample``."""

    draws: int
    tune: int
    target_accept: float
    cores: int = 1
    # In our own models' coordinates a draw takes 15 or 31 steps. Longer ones are lost in a tail.
    maxdepth: int = 7


@dataclass(frozen=True)
class Sampling:
    """What a user has asked for, checked. None leaves an option to the fit."""

    draws: int | None = None
    tune: int | None = None
    chains: int = 4
    target_accept: float | None = None

    def __post_init__(self) -> None:
        check_count("chains", self.chains, 1, 1000)
        if self.draws is not None:
            check_count("draws", self.draws, 10, MAX_DRAWS)
        if self.tune is not None:
            check_count("tune", self.tune, 20, MAX_DRAWS)
        if self.target_accept is not None:
            check_between("target_accept", self.target_accept, 0, 1)

    def over(self, usual: Settings) -> Settings:
        """Return the usual settings, with those that were asked for in their place."""
        return usual._replace(
            draws=self.draws or usual.draws,
            tune=self.tune or usual.tune,
            target_accept=self.target_accept or usual.target_accept,
        )


# For the small, dense models beside the spline, whose graphs would not repay compiling.
DENSE = Settings(draws=500, tune=200, target_accept=0.9)
