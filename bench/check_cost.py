"""What the checks add to a fit: whole calls, in turn with the same calls without the checks."""

import time
from unittest import mock

import numpy as np

from scantid import lags
from scantid import quantized as qz
from scantid.quantized._checks.examine import Examined, examine

SHAPES = [(1000, 3, 1), (1000, 16, 1), (20_000, 4, 1), (100_000, 4, 1)]
SHAPES += [(10**6, 4, 1), (10**6, 16, 1), (10**6, 64, 1), (10**6, 2, 2), (10**6, 2, 8)]
TRUE, SENSOR = qz.Comparator("above", 0.3, 1, 0), qz.Comparator("above", flips=0.0)


def unchecked(problem):
    return Examined(problem.solve(), [])


def ratio(rows, bits):
    times, began = {unchecked: [], examine: []}, time.perf_counter()
    while time.perf_counter() < began + 1:
        for how, taken in times.items():
            with mock.patch("scantid.quantized._request.examine", how):
                for _ in range(3):
                    start = time.perf_counter()
                    qz.fit(rows, bits, SENSOR)
                    taken.append(time.perf_counter() - start)
    return np.median(times[examine]) / np.median(times[unchecked])


def ratios(n, taps, inputs, seed):
    rng = np.random.default_rng(seed)
    term, theta = lags(rng.standard_normal((n, inputs)), taps), rng.standard_normal(taps * inputs)
    bits = qz.simulate(term, theta / np.linalg.norm(theta), TRUE, rng=rng)
    return ratio(term, bits), ratio(np.asarray(term), bits)


if __name__ == "__main__":
    print("| rows | inputs x taps | lags | matrix |")
    for n, taps, inputs in SHAPES:
        lagged, plain = np.median([ratios(n, taps, inputs, seed) for seed in range(3)], axis=0)
        print(f"| {n:,} | {inputs} x {taps} | {lagged:.2f} | {plain:.2f} |", flush=True)
