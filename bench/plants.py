"""Random plants read by a comparator, for the benchmarks and the tests."""

from typing import NamedTuple

import numpy as np
from scipy import signal

from scantid import rational

RUN_IN = 4000  # samples before the record starts


class Record(NamedTuple):
    u: np.ndarray
    bits: np.ndarray
    b: np.ndarray
    a: np.ndarray
    delay: int

    @property
    def term(self):
        return rational(self.u, len(self.a) - 1, len(self.b) - 1, delay=self.delay)

    @property
    def theta(self):
        return np.r_[self.b, self.a[1:]]

    def error(self, response):
        """That of the simulated output, over the output's spread."""
        swing = self.u - self.u.mean()
        true = signal.lfilter(np.pad(self.b, (self.delay, 0)), self.a, swing)
        ours = signal.lfilter(response.numerator, response.denominator, swing)
        return np.std(ours - true) / np.std(true)


def denominator(rng, order):
    """Time constants spread evenly in the logarithm from 2 to 100 samples; most pairs ring."""
    radii = np.exp(-1 / np.exp(rng.uniform(np.log(2), np.log(100), order))).astype(complex)
    for k in range(0, order - 1, 2):
        if rng.random() < 0.65:
            radii[k] *= np.exp(1j * np.exp(rng.uniform(np.log(0.03), 0)))
            radii[k + 1] = radii[k].conjugate()
    return np.poly(radii).real


def record(rng, b, a, delay=0, n=20_000, *, spread=2.0, flips=0.05, hold=2, level=5.0):
    """A running plant, whose input switches round a `level`. The noise is 1, the threshold 0.5."""
    swing = rng.choice([-1.0, 1.0], (n + RUN_IN) // hold + 1).repeat(hold)[: n + RUN_IN]
    output = signal.lfilter(np.pad(b, (delay, 0)), a, swing)[RUN_IN:]
    scale = spread / output.std()
    bits = (scale * output + rng.standard_normal(n) > 0.5) != (rng.random(n) < flips)
    return Record(level + swing[RUN_IN:], bits, scale * np.asarray(b, float), np.asarray(a), delay)


def random_record(rng, order, longest_delay=5, **how):
    b, a = rng.standard_normal(min(order, 2)), denominator(rng, order)
    return record(rng, b, a, int(rng.integers(longest_delay + 1)), **how)
