"""The paper's question: are ML-II's error bars too small? On the spike, as H and N vary."""

import pandas as pd

import pm_multihyp as mh

COLUMNS = ["coverage", "coverage, standard error", "width", "width, standard error", "RMSE"]


def study(n, basis):
    spike = mh.datasets.load("spike", n=n)
    learned = mh.SplinePrior(basis=basis)
    methods = {
        "ML-II, no hyperprior": {
            "method": "evidence",
            "prior": mh.SplinePrior(basis=basis, hyperprior=False),
        },
        "ML-II": {"method": "evidence", "prior": learned},
        "Laplace": {"method": "laplace", "prior": learned},
        "NUTS": {"method": "nuts", "prior": learned, "chains": 1, "draws": 500},
    }
    options = {"order": 2, "noise": "constant", "replicates": 30, "random_seed": 2027}
    return (
        mh.calibrate(spike.x, spike.truth, spike.sigma, methods=methods, **options)
        .table.loc[COLUMNS]
        .T
    )


if __name__ == "__main__":
    bases = [mh.basis.Constant(), mh.basis.Humps(9), mh.basis.BSplines(30)]
    tables = {(n, basis.size): study(n, basis) for n in (100, 400) for basis in bases}
    print(pd.concat(tables, names=["N", "H", "method"]).to_string(float_format="%.3f"))
