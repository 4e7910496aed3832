"""``scantid demo``."""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from scantid import FitWarning, blind, lags
from scantid import quantized as qz
from scantid._arrays import Floats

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
        steps = len(fit.history) - 1
        print(f"\n{samples:,} samples, {method}: {steps} steps, {1e3 * taken:.1f} ms")
        print("      true  estimate     error    stderr")
        for row in zip(theta, fit.theta, fit.theta - theta, fit.stderr, strict=True):
            print("".join(f"{number:10.4f}" for number in row))


def _identify() -> None:
    def channel(windows: Any) -> Floats:
        s = windows @ np.array([0.5, 0.3, 0.15, 0.05]) - 1.5
        return np.asarray(2 * s / (1 + s * s))

    rng, source, model = np.random.default_rng(0), blind.Source([0, 1, 2, 3]), blind.Network(4, 6)
    sent = rng.choice(source.levels, 10_000)
    clean = channel(lags(sent, 4))
    noise = float(clean.std()) / 10**1.5
    received = clean + rng.normal(0, noise, len(clean))
    print("Dai's channel: 10,000 symbols of 4 levels, 4 taps and a folding curve, at 30 dB.\n")
    print(f"{'channel from':<32}{'symbols wrong':>14}{'seconds':>9}")
    told = blind.detect(received, source, channel, taps=4, noise_scale=noise)
    print(f"{'the truth':<32}{blind.error_rate(told.symbols, sent, source):14.2%}")
    methods: dict[str, Callable[..., blind.ChannelFit]] = {
        "the paper's HME, alone": partial(blind.match_cumulants, method="hme", complete=False),
        "exact cumulant matching": blind.match_cumulants,
        "identify": blind.identify,
    }
    for name, method in methods.items():
        began = time.perf_counter()
        with warnings.catch_warnings(action="ignore", category=FitWarning):
            fit = method(received, source, model)
            taken = time.perf_counter() - began
            wrong = blind.error_rate(fit.equalize(received).symbols, sent, source)
        print(f"{name:<32}{wrong:14.2%}{taken:9.2f}{'  not trusted' * (not fit.trusted)}")


EXPERIMENTS = {"fit": _fit, "identify": _identify}
