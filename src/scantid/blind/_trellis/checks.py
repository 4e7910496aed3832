"""Whether the data contradict a channel."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from scantid._arrays import Floats, Integers
from scantid._checks import Check, judge
from scantid._kernels.trellis import FORECAST, MAP, VITERBI
from scantid._linalg import definite
from scantid.blind._decisions import check_levels
from scantid.blind._trellis.baum_welch import free_tables
from scantid.blind._trellis.passes import TrellisPass

MEMORY = 16  # outputs that are searched for what the channel leaves unexplained


def check_channel(
    part: TrellisPass, means: Floats, noise: float, decided: tuple[float, float] | None = None
) -> Iterator[Check]:
    """The checks that a standardised part of the record allows.

    A channel that was given, not fitted, gets a shorter test of its shape and none of flatness.
    It has `decided` the record, with those shares of expected errors and of wild samples.
    """
    n, branches, source = len(part), part.branches, part.source
    wrong, wild = decided or part.decide(means, noise, MAP)[2:]
    finding = f"{wild:.1%} of the samples lie far outside the channel's outputs."
    yield (check := judge("wild", wild <= 0.01 + 1 / n, finding, "Check the gain and offset."))
    if not check.passed:  # the rest would only echo it
        return
    finding = f"{wrong:.1%} of the symbols are expected to be wrong."
    remedy = "The noise is too strong, or the channel is wrong."
    yield judge("errors", wrong <= 0.4 * (1 - source.probabilities.max()), finding, remedy)
    weights = part.expect(means[None], np.array([noise])).weights[0]
    stray = max(1 - weights.sum() / n, 0)
    finding = f"{stray:.1%} of the samples lie far from every output, for this noise scale."
    remedy = "The channel is wrong, or the noise is stronger or has heavy tails."
    yield (check := judge("strays", stray <= 0.01 + 4 / n, finding, remedy))
    if not check.passed:
        return
    heights, forecasts = part.decide(means, noise, FORECAST)[:2]
    shortfall = (np.median(heights) - heights.min()) / part.core
    finding = f"The worst stretch of the record fits {shortfall:.2f} nats a symbol worse than most."
    remedy = "The channel changes; fit the stretches apart."
    yield judge("drift", shortfall <= 0.4 + 100 / part.core, finding, remedy)
    if (gain := _unexplained(part, forecasts, np.abs(means).max() + 4 * noise)) is not None:
        finding = f"Earlier outputs predict the channel's errors by {gain:.3f} nats a symbol."
        yield judge("memory", gain <= 0.005, finding, "Try more taps.")
    counts = weights.reshape(len(source.levels), -1).sum(axis=1) + 1e-12
    shares = counts / counts.sum()
    divergence = shares @ np.log(shares / source.probabilities)
    yield check_levels(divergence <= 0.01 + 2 * len(shares) / n, shares - source.probabilities)
    if n >= 8 * branches + 200:  # fewer samples would be overfitted
        history = free_tables(part, means[None], np.array([noise]), 3 if decided else 16).history[0]
        chance = -math.log1p(-(branches + 4 * math.sqrt(2 * branches)) / n) / 2
        gain = max(history[0] - history[-1] - chance, 0)
        finding = f"Another channel or noise level fits better by {gain:.3f} nats a symbol."
        remedy = "Check noise_scale too." if decided else "Try a richer model, such as a Network."
        yield judge("shape", gain <= 0.012, finding, remedy)
    if wrong > 0.002 and not decided:
        flat = _hides_levels(part, means, noise)
        finding = f"The noise is {'far' if flat else 'not clearly'} flatter than a Gaussian."
        remedy = "There may be more levels than stated, crosstalk or a coarse converter."
        yield judge("flatness", not flat, finding, remedy)


def _hides_levels(part: TrellisPass, means: Floats, noise: float) -> bool:
    """Whether the residuals have a lower kurtosis than in a record drawn from the channel."""
    rng, source, taps = np.random.default_rng(0), part.source, part.taps
    powers = len(source.levels) ** np.arange(taps)[::-1]

    def outputs(codes: Integers) -> Floats:
        return means[np.convolve(codes, powers)[: len(codes)]]

    def kurtosis(record: TrellisPass) -> float:
        codes = source.levels.searchsorted(record.decide(means, noise, VITERBI)[0])
        misses = (record.samples - outputs(codes)).reshape(-1, record.core)[:, 2 * taps :]
        squares = misses[np.abs(misses) < 5 * noise] ** 2
        return float(np.mean(squares**2) / np.mean(squares) ** 2) if squares.any() else 3.0

    drawn = outputs(rng.choice(len(source.levels), len(part), p=source.probabilities))
    expected = kurtosis(part.holding(rng.normal(drawn, noise), part.core))
    return kurtosis(part) < expected * (0.95 - 8 / math.sqrt(len(part)))


def _unexplained(part: TrellisPass, forecasts: Floats, reach: float) -> float | None:
    """The nats beyond chance gained by regressing forecast errors on outputs and their squares."""
    memory = min(MEMORY, part.core // 4)
    rows = len(part) // part.core * (part.core - 2 * memory)
    if rows < 20 * memory or not memory:
        return None
    y = part.samples.clip(-reach, reach).reshape(-1, part.core)
    errors = y - forecasts.reshape(y.shape)
    # A window's first forecasts lack a past, so they are left out.
    columns = np.empty((2 * memory + 1, len(y), part.core - 2 * memory))
    columns[:memory] = sliding_window_view(y[:, memory:-1], columns.shape[2], axis=1).swapaxes(0, 1)
    np.square(columns[:memory], out=columns[memory:-1])
    columns[-1] = errors[:, 2 * memory :]
    flat = columns.reshape(len(columns), rows)
    flat -= flat.mean(axis=1, keepdims=True)
    gram = flat @ flat.T
    explained = float(gram[-1, :-1] @ definite(gram[:-1, :-1]).solve(gram[-1, :-1]))
    explained /= float(gram[-1, -1]) + 1e-300
    return max(-math.log(max(1 - explained, 1e-9)) / 2 - (memory + 3 * memory**0.5) / rows, 0)
