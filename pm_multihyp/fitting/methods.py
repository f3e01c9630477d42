"""The three ways to go on from the mode: stop there, spread a normal about it, or sample."""

from dataclasses import dataclass, field

import numpy as np
import xarray as xr

from pm_multihyp.fitting.mode import Mode
from pm_multihyp.fitting.options import Options
from pm_multihyp.inference import nuts
from pm_multihyp.model.intake import Observations
from pm_multihyp.model.stand_in import stand_ins
from pm_multihyp.progress import Report
from pm_multihyp.results.posterior import Posterior
from pm_multihyp.results.trace import MAX_DIVERGING, MIN_ESS, build_trace, diagnose

DEFAULT_DRAWS = 1000
_MOST_DEFAULT_DRAWS = 12_000
_MOST_KEPT = 1000
_LAPLACE_DRAWS = 250
_SMALL_STEP = 1e-4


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
    nearby = density.describe(np.array([[normal.colour(_SMALL_STEP * white) for white in kept]]))[0]
    samples = {name: at + (nearby[name] - at) / _SMALL_STEP for name, at in mode.point.items()}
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
    """NUTS. Unless ``draws`` was given, a run that has not converged is redone at greater length."""
    log_evidence = mode.normal.log_integral
    settings = nuts.Settings(
        options.draws or DEFAULT_DRAWS,
        options.tune or 150,
        options.chains,
        options.target_accept or 0.9,
    )
    # On small problems, threads lose more in taking turns at the interpreter than they gain.
    threaded = len(mode.design.nodes) * (mode.design.order + 2) > 1500
    while True:
        report(description=f"Sampling {settings.chains} chains of {settings.draws:,} draws")
        flats, stats = nuts.sample(mode.density, mode.normal, settings, threaded, rng, report)
        diverging = float(stats["diverging"].mean())
        kept = slice(None, None, 1 if options.draws else -(-settings.draws // _MOST_KEPT))
        samples, plugged_in = mode.density.describe(flats[:, kept])
        stats = stats.isel(draw=kept).assign(log_evidence=(("chain", "draw"), plugged_in))
        posterior = Posterior(mode.design, samples)
        report(description="Drawing the curve", total=None)
        trace = build_trace(
            observations, posterior, stats, settings.draws, int(rng.integers(2**63))
        )
        found = diagnose(trace)._replace(diverging=diverging)
        if options.draws or not found.faults or settings.draws >= _MOST_DEFAULT_DRAWS:
            return Outcome(posterior, stats, log_evidence, found._asdict(), found.faults, trace)

        # Aim well past the least ESS, since R-hat is still noisy there.
        growth = np.clip(2 * MIN_ESS / found.ess, 2, 8)
        accept = settings.target_accept
        if not options.target_accept and diverging >= MAX_DIVERGING / 2:
            accept = 1 - (1 - accept) / 3
        draws = min(_MOST_KEPT * round(settings.draws * growth / _MOST_KEPT), _MOST_DEFAULT_DRAWS)
        settings = settings._replace(draws=draws, tune=options.tune or 400, target_accept=accept)
        mode = _recentre(mode, posterior)


def _recentre(mode: Mode, posterior: Posterior) -> Mode:
    """Precondition for where the chains went, rather than for the mode."""
    data = mode.data | stand_ins(mode.design, posterior.points[::4])
    return Mode(mode.design, data, posterior.typical, mode.height, mode.converged)


def _faults(mode: Mode) -> list[str]:
    return [] if mode.converged else ["the search for the evidence's maximum did not settle"]
