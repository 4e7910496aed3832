"""One stretch of a recording, brought onto its own clock, carrier and gain."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scantid._arrays import Array, Floats
from scantid.blind._sync.alphabet import Alphabet
from scantid.blind._sync.carrier import Carrier
from scantid.blind._sync.clock import FRAME, Clock
from scantid.blind._sync.passes import (
    BLOCK,
    KNOT,
    SPAN,
    at_times,
    block_sums,
    corrected,
    filtered,
    to_baseband,
)
from scantid.blind._sync.piece import Piece, Tuning
from scantid.blind._sync.smoothing import at_edges, best_anchor, moving_mean, smooth, stretch

SHORTEST = 2 * FRAME  # symbols
RATE_CHANGE = 0.25 / FRAME  # twice as much would alias
DETUNING = 0.025  # of the carrier that the filter bears, in turns a symbol for each unit of spacing
# A lock outlasts an impulse, but not the 30 bad symbols that could hide a slip. In nats: the least
# that a block counts for, the setback that ends a lock, and a block's usual evidence below which a
# lock waits longer.
WORST, PATIENCE, WEAK = -6.0, 24.0, 2.5
LEAST_MARGIN = 8.0  # nats against a slip of the carrier
LEAST_SHARE, NEAR = 0.3, 16  # of the evidence in so many blocks near an anchor, that extends a lock


class Look(NamedTuple):
    """Outputs under each block's gain and `shifts`: a carrier's phase in turns, or a baseline.

    `errors` are the scoring steps of those two, as real and imaginary parts.
    """

    gains: Floats
    shifts: Floats
    points: Array
    errors: Array
    evidence: Floats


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
    look = _first_look(outputs, carrier.phases if carrier else np.zeros(len(edges)), alphabet)

    may_slip = carrier.margins < LEAST_MARGIN if carrier else np.zeros(len(look.gains), bool)
    frames = ((times[1:] - start) / (FRAME * tuning.step)).astype(np.intp)
    locally = moving_mean(look.evidence, FRAME // BLOCK // 2)
    may_slip |= clock.may_slip().take(frames, mode="clip") & (locally < 0.85 * _usual(locally))
    look.evidence[may_slip] = -PATIENCE
    middle = best_anchor(look.evidence) if anchor is None else int(times[1:-1].searchsorted(anchor))
    # A piece ends where its tuning no longer serves. A first one has only a rough carrier yet.
    is_detuned = np.abs(np.diff(times) / (BLOCK * tuning.step) - 1) > RATE_CHANGE
    if carrier and anchor is not None:
        most = min(DETUNING * alphabet.rails.spacing, 0.4 / alphabet.line.harmonic)
        is_detuned |= np.abs(carrier.frequencies) > most
    look.evidence[is_detuned & (np.abs(edges[1:] - BLOCK * middle) > 2 * SHORTEST)] = WORST
    first, last = _locked(look.evidence, may_slip, middle)
    if BLOCK * (last - first) < SHORTEST:
        if anchor is not None:
            return None
        first, last = 0, len(look.evidence)
    evidence = float(look.evidence[first:last].mean()) / BLOCK
    first, last = max(first - 1, 0), min(last + 1, len(look.evidence))

    times, errors = times[first : last + 1], look.errors[first:last]
    gains, shifts = _smoothed(look.gains[first:last], look.shifts[first : last + 1], errors)
    look = _look(outputs[BLOCK * first : BLOCK * last], gains, shifts, alphabet, judged=False)
    gains, shifts = _smoothed(gains, shifts, look.errors)
    if carrier:
        phases, baselines = shifts + (tuning.carrier or 0) * times, np.zeros(len(times))
    else:  # from the filter's output back to its input
        passed = float(tuning.taps.sum())
        shifts = shifts * (passed / max(passed**2, 0.1))
        phases, baselines = np.zeros(len(times)), shifts
    samples = corrected(samples[2 * BLOCK * first : 2 * BLOCK * last], shifts, gains)
    course = np.column_stack([edges[: len(times)], times, phases, at_edges(gains), baselines])
    learnt = replace(tuning, edge_weights=clock.weights, spread=carrier.spread if carrier else None)
    return Piece(samples, look.points, np.vstack([course[:-1:4], course[-1]]), evidence, learnt)


def _usual(evidence: Floats) -> float:
    """That of the better blocks."""
    return float(np.partition(evidence, -len(evidence) // 4)[-len(evidence) // 4])


def _locked(evidence: Floats, may_slip: Array, middle: int) -> tuple[int, int]:
    """The first block of a lock, and the one after its last."""
    usual = max(float(np.median(evidence[max(middle - NEAR, 0) : middle + NEAR])), 0)
    margins = np.maximum(evidence - LEAST_SHARE * usual, WORST)
    margins[may_slip] = -1e6
    found = stretch(margins, middle, PATIENCE * WEAK / min(max(usual, WEAK / 3), WEAK))
    return found.start, found.stop


def _look(
    outputs: Array, gains: Floats, shifts: Floats, alphabet: Alphabet, *, judged: bool = True
) -> Look:
    steady = corrected(outputs, shifts, gains)
    points, heights = alphabet.weigh(steady)
    misses = steady - points
    errors = np.vecdot(points.reshape(-1, BLOCK), misses.reshape(-1, BLOCK)).astype(complex) / (
        BLOCK * alphabet.power
    )
    errors.imag = (
        errors.imag / (2 * np.pi) if alphabet.on_carrier else block_sums(misses) * gains / BLOCK
    )
    for part in (errors.real, errors.imag):  # an impulse is no change of gain
        part.clip(-1, 1, out=part)
    evidence = block_sums(alphabet.evidence(steady, heights)) if judged else gains[:0]
    return Look(gains, shifts, points, errors, evidence.astype(float))


def _first_look(outputs: Array, shifts: Floats, alphabet: Alphabet) -> Look:
    """At a steady gain and baseline; and if those drift, following them roughly."""
    plain = _look(outputs, np.ones(len(shifts) - 1), shifts, alphabet)
    drift = moving_mean(plain.errors.real, 8)
    wander = np.zeros(len(drift)) if alphabet.on_carrier else moving_mean(plain.errors.imag, 8)
    if (np.abs(drift) * alphabet.radius + np.abs(wander)).max() < alphabet.deviation:
        return plain
    again = _look(outputs, np.maximum(1 + drift, 0.05), shifts + at_edges(wander), alphabet)
    is_worse = moving_mean(plain.evidence - again.evidence, 1) > 0
    return again._replace(evidence=np.where(is_worse, plain.evidence, again.evidence))


def _smoothed(gains: Floats, shifts: Floats, errors: Array) -> tuple[Floats, Floats]:
    """Both after their scoring steps."""
    middles = (shifts[1:] + shifts[:-1]) / 2 + errors.imag
    return smooth(gains * (1 + errors.real)).clip(0.1 * gains.mean()), at_edges(smooth(middles))
