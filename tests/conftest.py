import pytest

import pm_multihyp as mh


@pytest.fixture(scope="session")
def spike():
    return mh.datasets.load("spike", random_seed=1)


@pytest.fixture(scope="session")
def fits(spike):
    """The spike by each method, with defaults."""
    return {
        method: mh.fit(spike.x, spike.y, method=method, random_seed=0, progressbar=False)
        for method in ("evidence", "laplace", "nuts")
    }


@pytest.fixture(params=["evidence", "laplace", "nuts"])
def any_fit(request, fits):
    return fits[request.param]
