"""Detection and identification beside their peers. The error is the share of wrong symbols."""

import itertools

import numpy as np
import pytest
from channels import SOURCE, link, spread
from trellis_peers import numba_forward_backward

from scantid import blind


class Problem:
    """A linear channel, so that OptiCommPy can take part."""

    def __init__(self, levels, taps, n):
        self.source, self.taps, self.weights = blind.pam(levels), taps, (-0.6) ** np.arange(taps)
        rng, decibels = np.random.default_rng(0), {2: 9, 4: 16, 8: 22}[levels]
        self.sent, self.received, self.noise = link(
            rng, self.channel, n, decibels, self.source, taps
        )
        self.means = self.channel(
            np.array(list(itertools.product(self.source.levels, repeat=taps)))
        )

    def channel(self, windows):
        return windows @ self.weights

    def detect(self, method):
        known = {"taps": self.taps, "noise_scale": self.noise, "method": method}
        return blind.detect(self.received, self.source, self.channel, **known).symbols

    def numba(self):
        levels = self.source.levels
        return levels[numba_forward_backward(self.received, self.means, self.noise, len(levels))]

    def mlse(self):
        from optic.comm.modulation import mlse

        return mlse(self.received, self.weights, self.source.levels)

    def error(self, symbols):
        return np.mean(symbols != self.sent)


@pytest.mark.parametrize("who", ["scantid", "Numba"])
@pytest.mark.parametrize(
    ("levels", "taps", "n"),
    [(4, 4, 200_000), (4, 4, 10_000), (2, 4, 2_000_000), (2, 8, 200_000), (8, 3, 200_000)],
)
def test_detect(measure, levels, taps, n, who):
    data = Problem(levels, taps, n)
    call = data.numba if who == "Numba" else lambda: data.detect("map")
    assert measure(f"detect, {levels} levels, {taps} taps, N = {n:,}", who, call, data.error) < 0.05


@pytest.mark.parametrize("who", ["scantid", "OptiCommPy mlse"])
def test_viterbi(measure, who):
    data = Problem(4, 4, 200_000)
    call = data.mlse if who != "scantid" else lambda: data.detect("viterbi")
    assert measure("Viterbi, 4 levels, 4 taps, N = 200,000", who, call, data.error) < 0.05


@pytest.mark.parametrize("n", [10_000, None, 1_000_000])
def test_identify(measure, n):
    group, rng = "identify, Network(4, 6)", np.random.default_rng(1)
    if n is None:
        measure(group, "Numba forward-backward, N = 200,000", Problem(4, 4, 200_000).numba)
        return
    sent, received, _ = link(rng, spread(rng), n, 30)

    def error(fit):
        return blind.error_rate(fit.equalize(received).symbols, sent, SOURCE)

    call = lambda: blind.identify(received, SOURCE, blind.Network(4, 6))  # noqa: E731
    assert measure(group, f"N = {n:,}", call, error) < 0.1
