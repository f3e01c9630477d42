"""NUTS from the mode: find where the posterior's mass is, then sample until it has converged."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import joblib
import numpy as np
import xarray as xr

from pm_multihyp.arrays import Floats, Point
from pm_multihyp.fitting.methods import Outcome
from pm_multihyp.fitting.mode import Mode
from pm_multihyp.fitting.options import DEFAULT_DRAWS, Options
from pm_multihyp.fitting.programs import bind
from pm_multihyp.inference import nuts
from pm_multihyp.inference.density import Density
from pm_multihyp.inference.laplace import Normal
from pm_multihyp.model.design import Design
from pm_multihyp.model.graph import Structure, stand_in_data
from pm_multihyp.model.intake import Observations
from pm_multihyp.model.stand_in import stand_ins
from pm_multihyp.progress import Report
from pm_multihyp.results.diagnostics import MAX_DIVERGING, diagnose
from pm_multihyp.results.posterior import Posterior
from pm_multihyp.results.trace import build_trace, draw_curves

# For each chain: 16,000 draws of the usual length.
_MOST_STEPS = 240_000
_DEFAULT_TUNE = 150
_PILOTS = 2


class Run(NamedTuple):
    """Draws of the hyperparameters and the sampler's statistics, by chain and draw.

    The statistic ``rate`` is the share of divergences before any thinning. ``energies`` are those
    of the latest transitions, unthinned: E-BFMI measures how far one transition moves them.
    """

    samples: Point
    stats: xr.Dataset
    energies: Floats

    def then(self, later: "Run") -> "Run":
        """Join the chains' continuations on."""
        joined = {name: np.hstack([own, later.samples[name]]) for name, own in self.samples.items()}
        stats = xr.concat([self.stats, later.stats], "draw", data_vars="all")
        return Run(joined, stats, later.energies)

    def thinned(self, draws: int) -> "Run":
        """Keep so many evenly spaced draws of each chain."""
        kept = np.linspace(self.stats.sizes["draw"] - 1, 0, draws).round().astype(int)[::-1]
        samples = {name: values[:, kept] for name, values in self.samples.items()}
        return Run(samples, self.stats.isel(draw=kept), self.energies[:, -draws:])


@dataclass(frozen=True)
class Sampler:
    """The exact posterior, in coordinates that suit the surroundings of ``mode``'s point."""

    mode: Mode
    rng: np.random.Generator
    report: Report

    def run(self, settings: nuts.Settings, starts: Floats, stride: int = 1) -> Run:
        """Sample, and keep every so many draws."""
        flats, stats = nuts.sample(
            self._density, self._normal, starts, settings, self.rng, self.report
        )
        samples, likelihood = self._density.describe(flats[:, ::-stride][:, ::-1])
        name = "log_evidence" if self.mode.design.is_gaussian else "log_likelihood"
        diverging = stats["diverging"].mean("draw")
        energies = stats["energy"].to_numpy()
        stats = stats.isel(draw=np.arange(settings.draws)[::-stride][::-1])
        stats = stats.assign({name: (("chain", "draw"), likelihood), "rate": diverging})
        return Run(samples, stats, energies)

    def scattered(self, chains: int) -> Floats:
        """Return starts about the mode."""
        whites = self.rng.uniform(-1, 1, (chains, len(self._normal.mean)))
        return np.array([self._normal.colour(white) for white in whites])

    def resuming(self, run: Run) -> Floats:
        """Return starts at the run's last hyperparameters."""
        lasts = [
            {name: values[chain, -1] for name, values in run.samples.items()}
            for chain in range(run.stats.sizes["chain"])
        ]
        return np.array([self._density.flatten(self._with_shifts(last, 1.0)) for last in lasts])

    def recentred(self, run: Run) -> "Sampler":
        """Precondition for where the chains went, which can be far from the mode."""
        design, posterior = self.mode.design, Posterior(self.mode.design, run.samples)
        points, typical = posterior.some(200), posterior.typical
        if not design.is_gaussian:
            design = design.matched(points, typical)
        data = {**self.mode.data, **stand_in_data(design), **stand_ins(design, points)}
        return replace(self, mode=replace(self.mode, design=design, data=data, point=typical))

    @cached_property
    def _density(self) -> Density:
        mode = self.mode
        return bind(mode.design, mode.data, self._with_shifts(mode.point, 0.0), latent=True)

    @cached_property
    def _normal(self) -> Normal:
        """Laplace's approximation, with standard normal shifts, which come last."""
        return self.mode.normal._replace(mean=self._density.start)

    def _with_shifts(self, point: Point, sd: float) -> Point:
        design = self.mode.design
        count = (len(design.y) + len(design.nodes) * design.order) * (not design.is_gaussian)
        return {**point, "shifts": self.rng.normal(0, sd, count), "latent": design.y}


def sample(
    mode: Mode,
    observations: Observations,
    options: Options,
    rng: np.random.Generator,
    report: Report,
) -> Outcome:
    """Sample. Unless ``draws`` was given, the chains run on until they have converged."""
    settings, sampler = _first_settings(mode.design, options), Sampler(mode, rng, report)
    report(description="Warming up")
    for _ in range(
        _PILOTS if Structure.of(mode.design).fields or not mode.design.is_gaussian else 0
    ):
        pilot = nuts.Settings(settings.tune, settings.tune // 2, 0.8)
        sampler = sampler.recentred(sampler.run(pilot, sampler.scattered(1)))

    draws = length = settings.draws
    report(description=f"Sampling {options.chains} chains of {draws:,} draws")
    run = sampler.run(settings, sampler.scattered(options.chains))
    while True:
        kept, seed = run.thinned(draws), int(rng.integers(2**63))
        posterior = Posterior(sampler.mode.design, kept.samples)
        diverging, steps = (float(run.stats[name].mean()) for name in ("rate", "n_steps"))
        last = options.draws or length * max(steps, 15) >= _MOST_STEPS
        if last or not diagnose(kept.samples, None, diverging).faults:
            curves = draw_curves(observations, posterior, seed)
            found = diagnose(kept.samples, curves, diverging)
            if last or not found.faults:
                break
        sampler, restart = sampler.recentred(kept), diverging >= MAX_DIVERGING
        if restart and not options.target_accept:
            settings = settings._replace(target_accept=1 - (1 - settings.target_accept) / 3)
        report(description=f"Not yet converged: sampling {length:,} more draws a chain")
        more = sampler.run(settings._replace(draws=length), sampler.resuming(run), length // draws)
        run, length = more if restart else kept.then(more), 2 * length

    stats = kept.stats.drop_vars("rate").assign(energy=(("chain", "draw"), kept.energies))
    trace = build_trace(observations, posterior, stats, draws, seed, curves)
    return Outcome(posterior, stats, mode.normal.log_integral, found._asdict(), found.faults, trace)


def _first_settings(design: Design, options: Options) -> nuts.Settings:
    # Many dimensions keep the steps short by themselves; with few, long steps diverge.
    accept = float(np.interp(design.psi.shape[1], [100, 800], [0.93, 0.8]))
    # On small problems, threads lose more in taking turns at the interpreter than they gain.
    threaded = len(design.nodes) * (design.order + 2) > 1500
    return nuts.Settings(
        draws=options.draws or DEFAULT_DRAWS,
        tune=options.tune or _DEFAULT_TUNE,
        target_accept=options.target_accept or accept,
        cores=joblib.cpu_count() if threaded else 1,
    )
