"""Simulation-based calibration of NUTS under the default hyperprior, and of a wrong model."""

import numpy as np

import pm_multihyp as mh

if __name__ == "__main__":
    scales = {"amplitude": 1.0, "noise_scale": 0.3}
    one_alpha = mh.SplinePrior(basis=mh.basis.Constant(), **scales)
    study = mh.calibrate(
        np.linspace(0, 1, 40),
        methods={
            "NUTS": {},
            "one α, wrong σ": {"prior": one_alpha, "sigma": 0.15},
        },
        replicates=200,
        order=2,
        noise="constant",
        prior=mh.SplinePrior(**scales),
        chains=1,
        draws=400,
        random_seed=2027,
    )
    print(study, study.uniformity().to_string(float_format="%.2g"), sep="\n\n")
