"""Slow, obvious references for `scantid.blind`."""

import itertools

import numpy as np
from scipy.special import logsumexp


def windows(source, taps):
    digits = np.array(list(itertools.product(range(len(source.levels)), repeat=taps)))
    return source.levels[digits], digits


def transmit(rng, source, channel, taps, n, decibels):
    sent = rng.choice(source.levels, n + taps - 1, p=source.probabilities)
    clean = channel(np.lib.stride_tricks.sliding_window_view(sent, taps)[:, ::-1])
    noise = (clean.std() or 1) * 10 ** (-decibels / 20)
    return sent[taps - 1 :], rng.normal(clean, noise), noise


def chain(received, source, channel, taps, noise):
    """The logs of the start, transition and emission probabilities, with a window as the state."""
    symbols, digits = windows(source, taps)
    follows = (digits[:, None, :-1] == digits[None, :, 1:]).all(axis=2)
    logs = np.log(source.probabilities)[digits]
    misses = (received[:, None] - channel(symbols)) / noise
    return (
        logs.sum(1),
        np.where(follows, logs[:, 0], -np.inf),
        -(misses**2) / 2 - np.log(noise * np.sqrt(2 * np.pi)),
    )


def forward_backward(*problem):
    """Each window's posterior at each time, and the log-likelihood."""
    start, transition, emission = chain(*problem)
    forward, backward = start + emission, np.zeros_like(emission)
    for t in range(1, len(emission)):
        forward[t] = emission[t] + logsumexp(forward[t - 1][:, None] + transition, axis=0)
        backward[-1 - t] = logsumexp(transition + emission[-t] + backward[-t], axis=1)
    loglik = logsumexp(forward[-1])
    return np.exp(forward + backward - loglik), loglik


def viterbi(*problem):
    """The likeliest sequence of windows."""
    start, transition, emission = chain(*problem)
    best, pointers = start + emission[0], []
    for row in emission[1:]:
        pointers.append((best[:, None] + transition).argmax(0))
        best = (best[:, None] + transition).max(0) + row
    path = [best.argmax()]
    for pointer in reversed(pointers):
        path.append(pointer[path[-1]])
    return path[::-1]


def true_cumulant(source, channel, taps, times):
    """That of the outputs at `times`, by listing every sequence that they depend on."""
    symbols, digits = windows(source, taps + max(times))
    chances = source.probabilities[digits].prod(axis=1)
    outputs = [channel(symbols[:, max(times) - time :][:, :taps]) for time in times]
    y = [each - chances @ each for each in outputs]
    value = chances @ np.prod(y, axis=0)
    for a, b, c in [(1, 2, 3), (2, 1, 3), (3, 1, 2)] * (len(y) == 4):
        value -= (chances @ (y[0] * y[a])) * (chances @ (y[b] * y[c]))
    return value if len(y) > 1 else chances @ outputs[0]
