"""The three ways to go on from the mode: stop there, spread a normal about it, or sample."""

from dataclasses import dataclass, field, replace

import numpy as np
import xarray as xr

from pm_multihyp.fitting.mode import Mode
from pm_multihyp.fitting.options import Options
from pm_multihyp.inference import nuts
from pm_multihyp.model.graph import Structure
from pm_multihyp.model.intake import Observations
from pm_multihyp.model.stand_in import stand_ins
from pm_multihyp.progress import Report
from pm_multihyp.results.posterior import Posterior
from pm_multihyp.results.trace import MAX_DIVERGING, MIN_ESS, Diagnostics, build_trace, diagnose

DEFAULT_DRAWS = 1000
_MOST_DEFAULT_DRAWS = 12_000
_DEFAULT_TUNE = 150
_PILOTS = 2
_LAPLACE_DRAWS = 250


@dataclass(frozen=True)
class Outcome:
    """What a method found. ``trace`` is there only if the method needed it anyway."""

    posterior: Posterior
    stats: xr.Dataset
    log_evidence: float
    checks: dict[str, float] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    trace: xr.DataTree | None = None


def plug_in(mode: Mode) -> Outcome:
    """ML-II."""
    samples, log_evidence = mode.density.describe(mode.density.start[None, None])
    stats = xr.Dataset({"log_evidence": (("chain", "draw"), log_evidence)})
    return Outcome(Posterior(mode.design, samples), stats, log_evidence.item(), {}, _faults(mode))


def spread(mode: Mode, options: Options, rng: np.random.Generator) -> Outcome:
    """Laplace's approximation, carried to the coefficients to first order so they are normal."""
    density, normal = mode.density, mode.normal
    whites = rng.standard_normal((max(options.draws or 0, 1000), len(normal.mean)))
    kept = whites[: options.draws or _LAPLACE_DRAWS]
    samples = {name: draws[None] for name, draws in mode.linearised(kept).items()}
    stats = xr.Dataset({"lp": (("chain", "draw"), -np.sum(kept**2, axis=1)[None] / 2)})
    checks = {"pareto_k": normal.pareto_k(density, whites)}
    posterior = Posterior(mode.design, samples, mode.point)
    return Outcome(posterior, stats, mode.normal.log_integral, checks, _faults(mode))


def sample(
    mode: Mode,
    observations: Observations,
    options: Options,
    rng: np.random.Generator,
    report: Report,
) -> Outcome:
    """NUTS. Unless ``draws`` was given, a run that has not converged is redone at more length."""
    design, log_evidence = mode.design, mode.normal.log_integral
    # Many dimensions keep the steps short by themselves; with few, long steps diverge.
    accept = float(np.interp(design.psi.shape[1], [100, 800], [0.93, 0.8]))
    settings = nuts.Settings(
        draws=options.draws or DEFAULT_DRAWS,
        tune=options.tune or _DEFAULT_TUNE,
        chains=options.chains,
        target_accept=options.target_accept or accept,
    )
    # On small problems, threads lose more in taking turns at the interpreter than they gain.
    threaded = len(design.nodes) * (design.order + 2) > 1500

    report(description="Warming up")
    pilot = nuts.Settings(settings.tune, settings.tune // 2, 1, 0.8)
    for _ in range(_PILOTS if Structure.of(design).fields else 0):
        flats = nuts.sample(mode.density, mode.normal, pilot, threaded, rng, report)[0]
        mode = _recentre(mode, Posterior(design, mode.density.describe(flats)[0]))

    while True:
        report(description=f"Sampling {settings.chains} chains of {settings.draws:,} draws")
        flats, stats = nuts.sample(mode.density, mode.normal, settings, threaded, rng, report)
        diverging = float(stats["diverging"].mean())
        kept = slice(None, None, 1 if options.draws else settings.draws // DEFAULT_DRAWS)
        samples, plugged_in = mode.density.describe(flats[:, kept])
        stats = stats.isel(draw=kept).assign(log_evidence=(("chain", "draw"), plugged_in))
        posterior = Posterior(design, samples)
        report(description="Drawing the curve")
        trace = build_trace(
            observations, posterior, stats, settings.draws, int(rng.integers(2**63))
        )
        found = diagnose(trace)._replace(diverging=diverging)
        if options.draws or not found.faults or settings.draws >= _MOST_DEFAULT_DRAWS:
            return Outcome(posterior, stats, log_evidence, found._asdict(), found.faults, trace)
        settings, mode = _try_harder(settings, found, options), _recentre(mode, posterior)


def _try_harder(settings: nuts.Settings, found: Diagnostics, options: Options) -> nuts.Settings:
    """Aim well past the least ESS, since R-hat is still noisy there."""
    thousands = np.ceil(settings.draws * np.clip(2 * MIN_ESS / found.ess, 1.1, 6) / DEFAULT_DRAWS)
    accept = settings.target_accept
    if not options.target_accept and found.diverging >= MAX_DIVERGING / 2:
        accept = 1 - (1 - accept) / 3
    draws = min(int(thousands) * DEFAULT_DRAWS, _MOST_DEFAULT_DRAWS)
    return settings._replace(draws=draws, tune=options.tune or 400, target_accept=accept)


def _recentre(mode: Mode, posterior: Posterior) -> Mode:
    """Precondition for where the chains went, which can be far from the mode."""
    points = posterior.points[:: 1 + len(posterior.points) // 250]
    return replace(mode, data=mode.data | stand_ins(mode.design, points), point=posterior.typical)


def _faults(mode: Mode) -> list[str]:
    return [] if mode.converged else ["the search for the evidence's maximum did not settle"]
