"""NUTS for any model: find where the posterior's mass is, then sample until it has converged."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import xarray as xr

from pm_multihyp.arrays import Floats, Point
from pm_multihyp.inference import nuts
from pm_multihyp.inference.density import Density
from pm_multihyp.inference.diagnostics import MAX_DIVERGING, diagnose
from pm_multihyp.inference.estimate import Estimate, median_of, thinned_points
from pm_multihyp.inference.laplace import Normal
from pm_multihyp.inference.sampling import Sampling, Settings
from pm_multihyp.inference.search import Mode
from pm_multihyp.progress import Report

_FIRST_LENGTH = 500
# A chain may take the steps of this many times the draws that are kept, at the usual steps a draw.
_MOST_LENGTHS, _USUAL_STEPS = 16, 15
_PILOTS = 2
_DRAWS_TO_ADAPT_TO = 200


class Run(NamedTuple):
    """Draws of the variables and the sampler's statistics, by chain and draw.

    The statistic ``rate`` is the share of divergences before any thinning. ``energies`` are those
    of the latest transitions, unthinned: E-BFMI measures how far one transition moves them.
    """

    samples: Point
    stats: xr.Dataset
    energies: Floats

    def then(self, later: Run) -> Run:
        """Join the chains' continuations on."""
        joined = {name: np.hstack([own, later.samples[name]]) for name, own in self.samples.items()}
        stats = xr.concat([self.stats, later.stats], "draw", data_vars="all")
        return Run(joined, stats, np.hstack([self.energies, later.energies]))

    def thinned(self, draws: int) -> Run:
        """Keep at most so many evenly spaced draws of each chain."""
        draws = min(draws, self.stats.sizes["draw"])
        kept = np.linspace(self.stats.sizes["draw"] - 1, 0, draws).round().astype(int)[::-1]
        samples = {name: values[:, kept] for name, values in self.samples.items()}
        return Run(samples, self.stats.isel(draw=kept), self.energies[:, -draws:])


@dataclass(frozen=True)
class Sampler[Kind: Density]:
    """The exact posterior, in coordinates that suit the surroundings of ``centre``'s point."""

    centre: Mode[Kind]
    rng: np.random.Generator
    report: Report

    def run(self, settings: Settings, starts: Floats, stride: int = 1) -> Run:
        """Sample, and keep every so many draws."""
        flats, stats = nuts.sample(
            self._density, self._normal, starts, settings, self.rng, self.report
        )
        kept = np.arange(settings.draws)[::-stride][::-1]
        samples, likelihood = self._density.describe(flats[:, kept])
        thinned = stats.isel(draw=kept).assign(
            log_likelihood=(("chain", "draw"), likelihood), rate=stats["diverging"].mean("draw")
        )
        return Run(samples, thinned, stats["energy"].to_numpy())

    def scattered(self, chains: int) -> Floats:
        """Return starts about the centre."""
        whites = self.rng.uniform(-1, 1, (chains, len(self._normal.mean)))
        return np.array([self._normal.colour(white) for white in whites])

    def resuming(self, run: Run) -> Floats:
        """Return starts at the run's last draws."""
        lasts = [
            {name: values[chain, -1] for name, values in run.samples.items()}
            for chain in range(run.stats.sizes["chain"])
        ]
        return np.array([self._density.resuming(last, self.rng) for last in lasts])

    def recentred(self, run: Run) -> Sampler[Kind]:
        """Adapt the coordinates to where the chains went, which can be far from the mode."""
        if not self.centre.density.adapts:
            return self
        points, typical = thinned_points(run.samples, _DRAWS_TO_ADAPT_TO), median_of(run.samples)
        density = self.centre.density.adapted_to_draws(points, typical)
        return replace(self, centre=replace(self.centre, density=density, point=typical))

    @cached_property
    def _density(self) -> Density:
        return self.centre.density.for_sampling(self.centre.point)

    @cached_property
    def _normal(self) -> Normal:
        """Laplace's approximation, in which any variables that sampling adds are standard."""
        return self.centre.normal._replace(mean=self._density.start)


class Sampled[Kind: Density](NamedTuple):
    """The draws, and the density in its last coordinates."""

    estimate: Estimate
    density: Kind


def sample_until_converged[Kind: Density](
    mode: Mode[Kind],
    asked: Sampling,
    usual: Settings,
    rng: np.random.Generator,
    report: Report,
    derive: Callable[[Point], Floats] | None = None,
) -> Sampled[Kind]:
    """Sample from about the mode. Unless ``asked`` fixes the draws, the chains run on as needed.

    Each time they fall short, their length is doubled. If too many transitions diverged, the draws
    so far are dropped and the steps are shortened. ``derive`` takes the draws to more quantities,
    (chain, draw, quantity), which must converge too.
    """
    settings, sampler = asked.over(usual), Sampler(mode, rng, report)
    report(description="Warming up")
    for _ in range(_PILOTS if mode.density.adapts else 0):
        pilot = Settings(settings.tune, settings.tune // 2, 0.8)
        sampler = sampler.recentred(sampler.run(pilot, sampler.scattered(1)))

    program, draws = mode.density.program, settings.draws
    length = asked.draws or min(_FIRST_LENGTH, draws)
    checked = [name for name in program.names if name not in program.standard]
    report(description=f"Sampling {asked.chains} chains of {length:,} draws")
    run = sampler.run(settings._replace(draws=length), sampler.scattered(asked.chains))
    while True:
        kept = run.thinned(draws)
        diverging, steps = (float(run.stats[name].mean()) for name in ("rate", "n_steps"))
        last = asked.draws or length * max(steps / _USUAL_STEPS, 1) >= _MOST_LENGTHS * draws
        own = {name: kept.samples[name] for name in checked}
        found = diagnose(own, None, diverging)
        if derive and (last or not found.faults):
            found = diagnose(own, derive(kept.samples), diverging)
        if last or not found.faults:
            break
        sampler, restart = sampler.recentred(kept), diverging >= MAX_DIVERGING
        if restart and not asked.target_accept:
            settings = settings._replace(target_accept=1 - (1 - settings.target_accept) / 3)
        report(description=f"Not yet converged: sampling {length:,} more draws a chain")
        stride = max(length // draws, 1)
        more = sampler.run(settings._replace(draws=length), sampler.resuming(run), stride)
        run, length = more if restart else kept.then(more), 2 * length

    stats = kept.stats.drop_vars("rate").assign(energy=(("chain", "draw"), kept.energies))
    log_evidence = mode.normal.log_integral
    estimate = Estimate("nuts", kept.samples, stats, log_evidence, found._asdict(), found.faults)
    return Sampled(estimate, sampler.centre.density)
