"""mgcv on the same data. It needs Rscript, with mgcv and a tuned BLAS such as OpenBLAS."""

import os
import subprocess
from io import StringIO

import pandas as pd

_SCRIPT = """
suppressMessages(library(mgcv))
d <- read.csv(file("stdin"), stringsAsFactors = TRUE)
seconds <- sum(system.time(g <- {call})[1:2])
p <- predict(g, se.fit = {band})
if (!{band}) p <- list(fit = p, se.fit = 0)
write.csv(data.frame(mean = p$fit, sd = p$se.fit, seconds = seconds), row.names = FALSE)
"""


def expert(n, family="gaussian", terms="", more=""):
    smooth = f's(x, bs="ad", k={min(int(0.8 * n), 200)}, m=10)'
    return f'gam(y ~ {smooth}{terms}, {family}, d, method="REML"{more})'


def default(n, family="gaussian"):
    return f'gam(y ~ s(x, bs="ad"), {family}, d, method="REML")'


def mgcv(call, x, y, band=True, **columns):
    """Return the mean and sd on the link scale, and the CPU seconds of the fit alone."""
    script = _SCRIPT.format(call=call, band=str(band).upper())
    done = subprocess.run(
        ["Rscript", "-e", script],
        input=pd.DataFrame({"x": x, "y": y, **columns}).to_csv(),
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    table = pd.read_csv(StringIO(done.stdout))
    return table[["mean", "sd"]], table["seconds"][0]
