"""A trusted `expected_error_rate` holds when the noise is not the model's."""

import numpy as np
import pytest

from scantid import blind

N, NOISE, WEIGHTS, PAM = 200_000, 0.16, np.array([1, -0.25, 0.15]), blind.pam(4)


def during(first, count):
    return abs(np.arange(N) - first - count / 2) < count / 2


FAULTS = {
    "heavy tails": lambda r, y: y + r.standard_t(4, N) * NOISE / 2**0.5,
    "impulses": lambda r, y: y + r.normal(0, np.where(r.random(N) < 0.003, 1.5, NOISE)),
    "a fade": lambda r, y: y * (1 - 0.45 * during(71_000, 900)) + r.normal(0, NOISE, N),
    "a burst of noise": lambda r, y: y + r.normal(0, NOISE * (1 + 4 * during(5300, 600))),
}
RECEIVERS = {
    "equalize": lambda y, source, _: blind.equalize(y, source),
    "detect": lambda y, source, s: blind.detect(
        y, source, lambda w: w @ WEIGHTS, taps=3, noise_scale=s
    ),
}


def rates(rng, fault, receiver, noise=NOISE, source=PAM):
    sent = rng.choice(source.levels, N)
    found = RECEIVERS[receiver](fault(rng, np.convolve(sent, WEIGHTS)[:N]), source, noise)
    return found.expected_error_rate, blind.error_rate(found.symbols, sent, source)


@pytest.mark.filterwarnings("ignore::scantid.FitWarning")
@pytest.mark.parametrize("receiver", RECEIVERS)
@pytest.mark.parametrize("fault", FAULTS)
def test_it_is_not_far_too_low(isa, rng, fault, receiver):
    expected, true = rates(rng, FAULTS[fault], receiver)
    assert true > 1e-4 and true / 2 < expected < 10 * true


@pytest.mark.filterwarnings("ignore::scantid.FitWarning")
@pytest.mark.parametrize("receiver", RECEIVERS)
def test_it_counts_dropouts_of_binary_symbols(rng, receiver):
    def dropouts(r, y):
        return y * (r.random(N) > 0.004) + r.normal(0, NOISE, N)

    expected, true = rates(rng, dropouts, receiver, source=blind.pam(2))
    assert true / 2 < expected < 3 * true


@pytest.mark.parametrize("receiver", RECEIVERS)
def test_it_is_right_under_gaussian_noise(isa, rng, receiver):
    expected, true = rates(rng, lambda r, y: y + r.normal(0, 0.36, N), receiver, 0.36)
    assert expected == pytest.approx(true, rel=0.2)
