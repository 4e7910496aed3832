"""Families of random 4-tap channels for the levels 0 to 3, and a link that uses them."""

import numpy as np

from scantid import blind, lags

SOURCE = blind.Source([0, 1, 2, 3])


def fold(s):
    return 2 * s / (1 + s * s)


def main_tap(rng):
    weights = np.roll(np.append(rng.uniform(0.6, 1), rng.uniform(-0.1, 0.3, 3)), rng.integers(4))
    return lambda x: fold(x @ weights / weights.sum() - 1.5)


def spread(rng):
    weights = rng.dirichlet([1] * 4)
    return lambda x: fold(x @ weights - 1.5)


def folded(rng):
    weights = rng.normal(size=4)
    weights *= np.copysign(0.7, weights.sum()) / np.linalg.norm(weights)
    return lambda x: fold(x @ weights - 1.5)


def hammerstein(rng):
    weights, curve = rng.normal(size=4), [rng.uniform(-0.35, 0), rng.uniform(-0.25, 0.25), 1, 0]
    return lambda x: np.polyval(curve, (x - 1.5) / 1.5) @ weights


def sandwich(rng):
    second, back = rng.uniform(-0.35, 0.35), np.append(1, rng.uniform(-0.5, 0.5, 2))
    return lambda x: np.tanh(0.7 * (x[:, :3] - 1.5) + second * (x[:, 1:] - 1.5) + 0.2) @ back


def network(rng):
    inner = rng.normal(rng.normal(0, 0.5, (4, 1)), 0.4, (4, 3))
    biases, outer = rng.normal(size=3), rng.uniform(0.5, 1.5, 3)
    return lambda x: 1 / (1 + np.exp(biases - (x - 1.5) @ inner)) @ outer


FAMILIES = {
    main_tap: blind.Network(4, 6),
    spread: blind.Network(4, 6),
    folded: blind.Wiener(4),
    hammerstein: blind.Hammerstein(4),
    sandwich: blind.Sandwich(2, 3),
    network: blind.Network(4, 6),
}


def link(rng, channel, n, decibels, source=SOURCE, taps=4):
    """Symbols, the received signal, and the noise's scale."""
    sent = rng.choice(source.levels, n + taps)
    clean = channel(np.asarray(lags(sent, taps))[taps:])
    noise = clean.std() * 10 ** (-decibels / 20)
    return sent[taps:], rng.normal(clean, noise), noise
