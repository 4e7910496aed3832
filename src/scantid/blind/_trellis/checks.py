"""Whether the data contradict a channel."""

from __future__ import annotations

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from scantid._arrays import Floats, Integers
from scantid._kernels.trellis import FORECAST, MAP, VITERBI
from scantid._linalg import definite
from scantid.blind._trellis.baum_welch import free_tables
from scantid.blind._trellis.passes import Recording

MEMORY = 16  # outputs that are searched for what the channel leaves unexplained


def doubt(
    part: Recording, means: Floats, noise: float, *, steps: int = 15, decided: bool = False
) -> str | None:
    """The first reason not to trust a channel, from a standardised part of the record.

    Freeing the branch means for `steps` iterations shows a model of the wrong shape. A
    caller that has `decided` the symbols has judged them too.
    """
    wrong, wild = (0.0, 0.0) if decided else part.decide(means, noise, MAP)[2:]
    if reason := doubt_in_decisions(part, wrong, wild):
        return reason
    weights = part.expect(means[None], np.array([noise])).weights[0]
    if (stray := 1 - weights.sum() / len(part)) > 0.01 + 4 / len(part):
        return f"{stray:.1%} of the samples lie far from its outputs, for this noise scale"
    heights, forecasts = part.decide(means, noise, FORECAST)[:2]
    if np.median(heights) - heights.min() > 0.4 * part.core + 100:
        return "it fits only part of the record, as when the channel changes"
    if (gain := _unexplained(part, forecasts, np.abs(means).max() + 4 * noise)) > 0.005:
        return f"earlier outputs still predict its errors ({gain:.3f} nats a symbol); try more taps"
    shares = weights.reshape(len(part.source.levels), -1).sum(axis=1) / weights.sum() + 1e-12
    if shares @ np.log(shares / part.source.probabilities) > 0.01 + 2 * len(shares) / len(part):
        return "the levels do not occur as often as the source says"
    if len(part) >= 8 * part.branches + 200:  # fewer samples would be overfitted
        history = free_tables(part, means[None], np.array([noise]), steps + 1).history[0]
        chance = -math.log1p(-(part.branches + 4 * math.sqrt(2 * part.branches)) / len(part)) / 2
        if (gain := history[0] - history[-1] - chance) > 0.012:
            return f"another channel or noise level fits better by {gain:.3f} nats a symbol"
    if wrong > 0.002 and _hides_levels(part, means, noise):
        return "its noise is too flat, as with more levels than stated, crosstalk or a coarse ADC"
    return None


def doubt_in_decisions(recording: Recording, wrong: float, wild: float) -> str | None:
    """A reason that the shares of expected errors and of wild samples give."""
    if wild > 0.01 + 1 / len(recording):
        return f"{wild:.1%} of the samples lie far outside its outputs"
    if wrong > 0.4 * (1 - recording.source.probabilities.max()):
        return f"it expects {wrong:.0%} of the symbols to be wrong"
    return None


def _hides_levels(part: Recording, means: Floats, noise: float) -> bool:
    """Whether the residuals have a lower kurtosis than in a record drawn from the channel."""
    rng, source, taps = np.random.default_rng(0), part.source, part.taps
    powers = len(source.levels) ** np.arange(taps)[::-1]

    def outputs(codes: Integers) -> Floats:
        return means[np.convolve(codes, powers)[: len(codes)]]

    def kurtosis(record: Recording) -> float:
        codes = source.levels.searchsorted(record.decide(means, noise, VITERBI)[0])
        misses = (record.samples - outputs(codes)).reshape(-1, record.core)[:, 2 * taps :]
        squares = misses[np.abs(misses) < 5 * noise] ** 2
        return float(np.mean(squares**2) / np.mean(squares) ** 2) if squares.any() else 3.0

    drawn = outputs(rng.choice(len(source.levels), len(part), p=source.probabilities))
    expected = kurtosis(part.holding(rng.normal(drawn, noise)))
    return kurtosis(part) < expected * (0.95 - 8 / math.sqrt(len(part)))


def _unexplained(part: Recording, forecasts: Floats, reach: float) -> float:
    """The nats beyond chance gained by regressing forecast errors on outputs and their squares."""
    memory = min(MEMORY, part.core // 4)
    rows = len(part) // part.core * (part.core - 2 * memory) // 64 * 64
    if rows < 20 * memory or not memory:
        return 0.0
    y = part.samples.clip(-reach, reach).reshape(-1, part.core)
    errors = y - forecasts.reshape(y.shape)
    # A window's first forecasts lack a past, so they are left out.
    columns = np.empty((2 * memory + 1, len(y), part.core - 2 * memory))
    columns[:memory] = sliding_window_view(y[:, memory:-1], columns.shape[2], axis=1).swapaxes(0, 1)
    np.square(columns[:memory], out=columns[memory:-1])
    columns[-1] = errors[:, 2 * memory :]
    flat = columns.reshape(len(columns), -1)[:, :rows]
    flat -= flat.mean(axis=1, keepdims=True)
    short = flat.reshape(len(flat), -1, 64).swapaxes(0, 1)  # too short to wake BLAS's threads
    gram = (short @ short.swapaxes(1, 2)).sum(axis=0)
    explained = (
        gram[-1, :-1] @ definite(gram[:-1, :-1]).solve(gram[-1, :-1]) / (gram[-1, -1] + 1e-300)
    )
    return -math.log(max(1 - explained, 1e-9)) / 2 - (memory + 3 * math.sqrt(memory)) / rows
