"""One stretch of a recording, brought onto its own clock and carrier."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from scantid._arrays import Array, Floats
from scantid.blind._sync.alphabet import Alphabet
from scantid.blind._sync.carrier import Carrier, at_edges
from scantid.blind._sync.clock import FRAME, Clock
from scantid.blind._sync.passes import (
    BLOCK,
    KNOT,
    MOST_FILTER_TAPS,
    SPAN,
    at_times,
    block_sums,
    corrected,
    filtered,
    to_baseband,
)
from scantid.blind._sync.smoothing import best_anchor, moving_mean, smooth, stretch

PATIENCE = 80.0  # nats of evidence against a lock, after which it is lost
LEAST_SHARE, NEAR = 0.3, 12  # of the evidence in so many blocks near an anchor, that extends a lock
SHORTEST = 2 * FRAME  # symbols
DETUNING = 0.025  # of the carrier that the filter bears, in turns a symbol for each unit of spacing
PER_TAP = 25  # symbols
MOST_TRAINED = 4096  # symbols
SYMBOL, TIME, PHASE, GAIN = range(4)


@dataclass(frozen=True, eq=False)
class Tuning:
    """What the receiver takes a signal to be, somewhere near a stretch.

    `step` is in samples a symbol and `carrier` in cycles a sample. `level` is the samples' centre and
    size. The last two are learnt where they are None.
    """

    alphabet: Alphabet
    step: float
    carrier: float | None
    level: tuple[complex, float]
    taps: Array
    edge_weights: Floats | None = None
    spread: float | None = None


@dataclass(frozen=True, eq=False)
class Piece:
    """Two `samples` for each symbol, with no carrier and a steady gain, and the expected `points`.

    `course` has rows of a symbol's number, its time in the recording, the carrier's phase in turns,
    and the gain. `evidence` is for the lock, in nats a symbol.
    """

    samples: Array
    points: Array
    course: Floats
    evidence: float
    tuning: Tuning

    def __len__(self) -> int:
        return len(self.points)

    def at(self, symbol: float, what: int = TIME) -> float:
        """The course at some symbol."""
        return float(np.interp(symbol, self.course[:, SYMBOL], self.course[:, what]))

    def symbol_at(self, time: float) -> float:
        """The number of the symbol at some time."""
        return float(np.interp(time, self.course[:, TIME], self.course[:, SYMBOL]))

    def cut(self, first: int, stop: int) -> Self:
        """Some of its symbols."""
        numbers = self.course[:, SYMBOL]
        ends = [[self.at(end, what) for what in range(4)] for end in (first, stop)]
        course = np.vstack([ends[0], self.course[(numbers > first) & (numbers < stop)], ends[1]])
        course[:, SYMBOL] -= first
        return replace(
            self,
            samples=self.samples[2 * first : 2 * stop],
            points=self.points[first:stop],
            course=course,
        )

    def tuning_near(self, symbol: int) -> Tuning:
        """The rate, carrier and gain there, and the filter by least squares onto the points."""

        def slope(what: int, over: int, reach: int) -> float:
            first, stop = max(symbol - reach, 0), min(symbol + reach, len(self))
            return (self.at(stop, what) - self.at(first, what)) / (
                self.at(stop, over) - self.at(first, over)
            )

        old = self.tuning
        carrier = None if old.carrier is None else slope(PHASE, TIME, 256)
        gain = np.median([self.at(symbol + k, GAIN) for k in range(-128, 129, 64)])
        first = min(max(symbol - MOST_TRAINED // 2, 0), max(len(self) - MOST_TRAINED, 0))
        taps = _trained(
            self.samples[2 * first :][: 2 * MOST_TRAINED], self.points[first:][:MOST_TRAINED]
        )
        level = old.level[0], old.level[1] * float(gain)
        return replace(old, step=slope(TIME, SYMBOL, 2048), carrier=carrier, level=level, taps=taps)


def on_clock(
    recording: Array, tuning: Tuning, start: float, stop: float
) -> tuple[Array, Floats, Clock]:
    """Two samples for each symbol of whole blocks, the time of every knot, and the clock."""
    step, count = tuning.step, (stop - start) / tuning.step
    nominal = to_baseband(
        recording,
        start - SPAN * step / 2,
        step / 2,
        int(2 * count) + 2 * SPAN,
        tuning.carrier,
        tuning.level,
    )
    clock = Clock(nominal[SPAN:-SPAN], tuning.edge_weights)
    times = clock.times(count)
    symbols = int(np.interp(count, times, np.arange(len(times)) * (KNOT // 2))) // BLOCK * BLOCK
    return at_times(nominal, 2 * times + SPAN, 2 * max(symbols, BLOCK)), start + step * times, clock


def track(
    recording: Array, tuning: Tuning, start: float, stop: float, anchor: float | None
) -> Piece | None:
    """The part of a stretch that locks around an `anchor` in time, or wherever it locks best.

    With no anchor and no lock it is the whole stretch, from which a better filter may be learnt.
    """
    if stop - start < SHORTEST * tuning.step:
        return None
    samples, times, clock = on_clock(recording, tuning, start, stop)
    alphabet, outputs = tuning.alphabet, filtered(samples, tuning.taps)
    edges = BLOCK * np.arange(len(outputs) // BLOCK + 1)
    times = np.interp(edges, np.arange(len(times)) * (KNOT // 2), times)
    carrier = None if tuning.carrier is None else Carrier(outputs, alphabet, tuning.spread)
    phases = carrier.phases if carrier else np.zeros(len(edges))

    gains, evidence, errors = _first_look(outputs, phases, alphabet)
    middle = best_anchor(evidence) if anchor is None else int(times[1:-1].searchsorted(anchor))
    if carrier and anchor is not None:
        most = min(DETUNING * alphabet.rails.spacing, 0.4 / alphabet.line.harmonic)
        detuned = np.abs(carrier.frequencies) > most
        evidence[detuned & (np.abs(edges[1:] - edges[middle]) > 4 * SHORTEST)] = -PATIENCE
    usual = max(float(evidence[max(middle - NEAR, 0) : middle + NEAR].mean()), 0)
    kept = stretch(evidence - LEAST_SHARE * usual, middle, PATIENCE)
    if BLOCK * (kept.stop - kept.start) < SHORTEST:
        if anchor is not None:
            return None
        kept = slice(0, len(evidence))
    strength = float(evidence[kept].mean()) / BLOCK
    kept = slice(max(kept.start - 1, 0), min(kept.stop + 1, len(evidence)))
    knots, own = slice(kept.start, kept.stop + 1), slice(BLOCK * kept.start, BLOCK * kept.stop)

    outputs, samples = outputs[own], samples[2 * own.start : 2 * own.stop]
    phases, gains, errors, times = phases[knots], gains[kept], errors[kept], times[knots]
    for _ in range(2):
        gains = smooth(gains * (1 + errors.real)).clip(0.1 * gains.mean())
        if carrier:
            phases = at_edges(smooth((phases[1:] + phases[:-1]) / 2 + errors.imag / (2 * np.pi)))
        if _:
            break
        steady = corrected(outputs, phases, gains)
        points = alphabet.weigh(steady)[0]
        errors = _errors(steady, points, alphabet)
    samples = corrected(samples, phases, gains)
    if not carrier:  # a baseline may wander
        wander = smooth(block_sums(steady - points) / BLOCK) / max(abs(tuning.taps.sum()), 0.3)
        samples -= (wander * np.sign(tuning.taps.sum())).astype(np.float32).repeat(2 * BLOCK)
    course = np.column_stack(
        [edges[: len(times)], times, phases + (tuning.carrier or 0) * times, at_edges(gains)]
    )
    learnt = replace(tuning, edge_weights=clock.weights, spread=carrier.spread if carrier else None)
    return Piece(samples, points, np.vstack([course[:-1:4], course[-1]]), strength, learnt)


def _first_look(outputs: Array, phases: Floats, alphabet: Alphabet) -> tuple[Floats, Floats, Array]:
    """Each block's rough gain, evidence for a lock, and error of gain and phase."""

    def look(gains: Floats) -> tuple[Floats, Floats, Array]:
        steady = corrected(outputs, phases, gains)
        points, heights = alphabet.weigh(steady)
        return gains, alphabet.evidence(steady, heights), _errors(steady, points, alphabet)

    _, evidence, errors = plain = look(np.ones(len(phases) - 1))
    drift = moving_mean(errors.real, 8)
    if np.abs(drift).max() * alphabet.radius < alphabet.deviation:
        return plain
    gains, followed, errors = look(np.maximum(1 + drift, 0.05))
    return gains, np.where(moving_mean(evidence - followed, 1) > 0, evidence, followed), errors


def _errors(outputs: Array, points: Array, alphabet: Alphabet) -> Array:
    """Each block's scoring step of its complex gain."""
    sums = np.vecdot(points.reshape(-1, BLOCK), (outputs - points).reshape(-1, BLOCK))
    return np.asarray(sums.astype(np.result_type(sums, float)) / (BLOCK * alphabet.power))


def _trained(samples: Array, points: Array) -> Array:
    """The filter that gives these points best, with no bias."""
    taps = min(MOST_FILTER_TAPS, max(len(points) // PER_TAP, 5) | 1)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(samples, taps // 2), taps)[::2].copy()
    transposed = windows.conj().T
    gram, pull = (transposed @ windows).astype(np.result_type(samples, float)), transposed @ points
    found = np.linalg.solve(gram + (1e-4 * gram[0, 0].real + 1e-20) * np.eye(taps), pull)
    return np.asarray(found * (np.vdot(points, points).real / (np.vdot(found, pull).real + 1e-20)))
