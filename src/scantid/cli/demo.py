"""``scantid demo``."""

from __future__ import annotations

import argparse
import time

import numpy as np

from scantid import lags
from scantid import quantized as qz

HELP = "Run a paper's experiment on simulated data."
EXAMPLE = "fit"


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the options."""
    parser.add_argument("experiment", nargs="?", default="fit", choices=list(EXPERIMENTS))


def run(options: argparse.Namespace) -> int:
    """Run the command."""
    EXPERIMENTS[options.experiment]()
    return 0


def _fit() -> None:
    theta = np.array([-1.0, 0.0, 1.0])
    sensor = qz.Comparator("below", threshold=1.0, noise_scale=1.0, flips=0.2)
    print("Guo et al., Fig. 2: three taps from one bit per sample, a fifth of the bits inverted.")
    runs = [(1000, "em"), (1000, "newton"), (1_000_000, "newton")]
    for samples, method in runs:
        regressors = lags(np.random.default_rng(0).standard_normal(samples), 3, initial="zero")
        bits = qz.simulate(regressors, theta, sensor, rng=1)
        qz.fit(regressors, bits, sensor)  # loads SciPy, which is not the fit's time
        began = time.perf_counter()
        fit = qz.fit(regressors, bits, sensor, method=method)  # type: ignore[arg-type]
        taken = time.perf_counter() - began
        print(
            f"\n{samples:,} samples, {method}: {len(fit.history) - 1} steps, {1e3 * taken:.1f} ms"
        )
        print("      true  estimate     error    stderr")
        for row in zip(theta, fit.theta, fit.theta - theta, fit.stderr, strict=True):
            print("".join(f"{number:10.4f}" for number in row))


EXPERIMENTS = {"fit": _fit}
