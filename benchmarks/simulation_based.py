"""Simulation-based calibration of NUTS: the default hyperprior, a wrong model, and real noise.

Usage: simulation_based.py [independent|correlated|counts ...]
"""

import sys

import numpy as np

import pm_multihyp as mh

SCALES = {"amplitude": 1.0, "noise_scale": 0.3}
ONE_ALPHA = mh.SplinePrior(basis=mh.basis.Constant(), **SCALES)
CORRELATED = {"correlated": True, "outliers": False}
STUDIES = {
    "independent": {
        "noise": "constant",
        "methods": {"NUTS": {}, "one α, wrong σ": {"prior": ONE_ALPHA, "sigma": 0.15}},
    },
    "correlated": {
        "noise": mh.Noise(varying=False, **CORRELATED),
        "methods": {"NUTS": {}, "taken as independent": {"noise": "constant"}},
    },
    "counts": {
        "family": "poisson",
        "exposure": 20,
        "noise": mh.Noise(overdispersed=True, **CORRELATED),
        "prior": mh.SplinePrior(amplitude=0.25),
        "methods": ["nuts"],
        "order": 1,
        "replicates": 100,
    },
}
USUAL = {
    "replicates": 200,
    "order": 2,
    "prior": mh.SplinePrior(**SCALES),
    "chains": 1,
    "draws": 400,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or STUDIES:
        study = mh.calibrate(np.linspace(0, 1, 40), random_seed=2027, **USUAL | STUDIES[name])
        print(
            name, study, study.uniformity().to_string(float_format="%.2g"), sep="\n\n", flush=True
        )
