"""Interrupts, errors, threads, settings and logs."""

import os
import subprocess
import sys
import warnings
from threading import current_thread, main_thread

import joblib
import numpy as np
import pymc as pm
import pytensor
import pytest
from numpy.testing import assert_allclose
from pytensor.raise_op import CheckAndRaise
from threadpoolctl import threadpool_info

import pm_multihyp as mh
from pm_multihyp.inference.chains import sample_until_converged
from pm_multihyp.inference.climb import climb
from pm_multihyp.inference.density import Density
from pm_multihyp.inference.program import Program
from pm_multihyp.inference.sampling import DENSE, Sampling
from pm_multihyp.inference.search import Guide, find_modes
from tests.helpers import assert_same_band, ml2, noisy_wave

X, Y = noisy_wave(0)
MANY = {"method": "evidence", "order": 2, "noise": "constant", "progressbar": False}


def test_an_interrupt_that_numba_wraps_stops_fit_many(monkeypatch):
    def interrupted(*_):
        raise SystemError("returned a result with an exception set") from KeyboardInterrupt()

    monkeypatch.setattr("pm_multihyp.kernel.chain.specialise", lambda *_: interrupted)
    with pytest.raises(KeyboardInterrupt):
        mh.fit_many(X, [Y, -Y], n_jobs=1, method="evidence", progressbar=False)


def test_an_error_in_a_python_density_reaches_the_user(monkeypatch):
    def fail_in_the_sampler(density, flat, evaluate=Density.__call__):
        if current_thread() is not main_thread():
            raise MemoryError("no room for the pivots")
        return evaluate(density, flat)

    monkeypatch.setattr(Density, "__call__", fail_in_the_sampler)
    with pytest.raises(MemoryError, match="no room"):
        mh.fit_gp(X[:, None], Y, progressbar=False)


@pytest.mark.slow
def test_an_error_in_a_compiled_density_does_too():
    with pm.Model() as model:
        value = pm.Normal("v")
        pm.Potential("limit", CheckAndRaise(ValueError, "too far out")(value, value < 2))
    density = Density(Program(model, native=True), {}, {"v": np.zeros(())})
    mode, rng = find_modes(density, [density.start], Guide())[0], np.random.default_rng(0)
    with pytest.raises(ValueError, match="too far out"):
        sample_until_converged(mode, Sampling(), DENSE, rng, lambda **_: None)


# Python warns of any fork beside threads, and that backend has no other way to start.
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("backend", ["threading", "multiprocessing"])
@pytest.mark.slow
def test_fit_many_leaves_the_process_as_it_was(backend):
    expected = ml2(X, Y, order=2, noise="constant").predict()
    before = list(warnings.filters), threadpool_info()
    with joblib.parallel_config(backend=backend):
        fits = mh.fit_many(X, [Y] * 8, n_jobs=2, random_seed=np.random.RandomState(0), **MANY)
    assert (warnings.filters, threadpool_info()) == before
    assert_same_band(fits[7].predict(), expected, 1e-9)


def test_single_precision_settings_change_nothing(monkeypatch):
    def by_hand():
        with pm.Model():
            mh.MarginalSpline("t", pm.Normal("u", 0, 10), pm.HalfNormal("s"), observed=Y)
            return mh.maximize_evidence(starts=2, progressbar=False)["s"]

    options = {"order": 2, "noise": "constant"}
    expected, sigma = ml2(X + 1e9, Y + 1e6, **options).predict(), by_hand()
    monkeypatch.setattr("pm_multihyp.fitting.programs._programs", {})
    with pytensor.config.change_flags(floatX="float32"):
        assert_same_band(ml2(X + 1e9, Y + 1e6, **options).predict(), expected, 1e-9)
        assert_allclose(by_hand(), sigma, rtol=1e-4)
        assert pytensor.config.floatX == "float32"


def test_the_kernel_imports_with_nowhere_to_cache():
    nowhere = {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    code = "import pm_multihyp.kernel.route as r; print(r.fold.stats.cache_path)"
    output = subprocess.check_output([sys.executable, "-c", code], env=os.environ | nowhere)
    assert output.strip() == b"None"


def test_a_climb_reports_the_value_where_it_stopped():
    def misleading(position):
        return -float(position @ position), 1 + position**2

    summit = climb(misleading, np.array([1.0, 2.0]))
    assert (summit.value, summit.converged) == (misleading(summit.position)[0], False)


def test_a_log_gets_no_output(capfd):
    ml2(X, Y, progressbar=True)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("method", ["evidence", "laplace"])
def test_two_fits_draw_independently_from_one_seed(method):
    other = Y + np.random.default_rng(1).normal(0, 0.01, len(Y))
    fits = [ml2(X, y, method=method, order=2, random_seed=0) for y in (Y, other)]
    drawn = [fit.draw(random_seed=0) for fit in fits]
    assert np.array_equal(drawn[0], fits[0].draw(random_seed=0))
    for a, b in (drawn, [fit.idata["posterior"]["curve"][0].to_numpy() for fit in fits]):
        assert_allclose((a - b).std(0), np.hypot(a.std(0), b.std(0)), rtol=0.15)
