"""The receiver's passes over samples, in single precision: mixing, resampling and filtering."""

import functools
import math
from typing import NamedTuple

import numpy as np

from scantid._arrays import Array, Floats, frozen
from scantid._containers import in_memory
from scantid._kernels import sync as kernel

BLOCK = kernel.BLOCK_LENGTH  # symbols that share a phase and a gain
KNOT = 64  # outputs from one knot of time to the next
SPAN, PHASES = 16, 256  # of the low-pass filter, in samples of the output
MOST_READ = 1 << 17  # samples
MOST_FILTER_TAPS = 31


class Level(NamedTuple):
    """The `centre` and the `size` of some samples, and the `limit` of an impulse in that size."""

    centre: complex
    size: float
    limit: float


def parts_of(values: Array) -> Array:
    """A row of one or two floats for each value."""
    return values.view(np.float32).reshape(len(values), -1)


def read(recording: Array, start: int, stop: int, level: Level) -> Array:
    """Samples less their centre and over their size, within the limit."""
    centre, size, limit = level
    samples = in_memory(recording[start:stop])
    single = np.empty(len(samples), np.complex64 if samples.dtype.kind == "c" else np.float32)
    with np.errstate(over="ignore"):
        exact = np.result_type(samples, np.float32).type
        np.multiply(
            samples - exact(centre),
            1 / max(size, float(np.finfo(exact).tiny)),
            out=single,
            casting="same_kind",
        )
    parts_of(single).clip(-limit, limit, out=parts_of(single))
    return single


def to_baseband(
    recording: Array,
    start: float,
    step: float,
    count: int,
    carrier: float | None,
    level: Level,
) -> Array:
    """`count` samples, `step` apart, mixed down from any `carrier` and filtered to that rate."""
    table, each = _low_pass(round(max(step, 1), 2)), max(int(MOST_READ / step), 1)
    out = np.empty(count, np.float32 if carrier is None else np.complex64)
    for done in range(0, count, each):
        n, time = min(each, count - done), start + done * step
        first = min(max(int(time) - table.shape[1], 0), len(recording) - 1)
        samples = read(recording, first, max(int(time + n * step), 0) + table.shape[1], level)
        turns = -2 * np.pi * ((carrier or 0) * first % 1), -2 * np.pi * (carrier or 0)
        knots = np.array([time, time + n * step]) - first
        kernel.resample(parts_of(samples), *turns, knots, n, table, parts_of(out[done : done + n]))
    return out


def at_times(samples: Array, knots: Floats, count: int) -> Array:
    """`count` samples at times that are linear from knot to knot, `KNOT` outputs apart."""
    out = np.empty(count, samples.dtype)
    kernel.resample(parts_of(samples), 0, 0, knots, KNOT, _low_pass(1), parts_of(out))
    return out


@functools.lru_cache(8)
def _low_pass(ratio: float) -> Array:
    """A Kaiser-windowed sinc, cut off at half the new rate, with a row for each phase."""
    taps, phases = SPAN * math.ceil(ratio - 0.1), math.ceil(PHASES / ratio)
    t = np.arange(taps) - (taps // 2 - 1) - (np.arange(phases)[:, None] + 0.5) / phases
    table = np.sinc(t / ratio) * np.i0(5.5 * np.sqrt(1 - (2 * t / taps) ** 2))
    return frozen((table / table.sum(axis=1, keepdims=True)).astype(np.float32))


def filtered(samples: Array, taps: Array) -> Array:
    """A centred filter's output at every second sample, as products with a banded matrix."""
    width, rows = MOST_FILTER_TAPS + 1, -(-len(samples) // (MOST_FILTER_TAPS + 1))
    band, outputs = np.zeros((2 * width, width // 2), samples.dtype), np.arange(width // 2)
    band[np.arange(len(taps))[:, None] + 2 * outputs, outputs] = taps[:, None]
    padded = np.zeros((rows + 1, width), samples.dtype)
    padded.ravel()[len(taps) // 2 :][: len(samples)] = samples
    found: Array = padded[:-1] @ band[:width]
    found += padded[1:] @ band[width:]
    return found.ravel()[: len(samples) // 2]


def corrected(values: Array, phases: Floats, gains: Floats) -> Array:
    """Equal blocks of values, less a phase in turns that is linear between knots, over their gains.

    Real values lose a baseline in its place.
    """
    if values.dtype.kind != "c":
        baselines = ((phases[1:] + phases[:-1]) / 2).astype(np.float32)[:, None]
        return np.asarray(
            (values.reshape(len(gains), -1) - baselines) / gains.astype(np.float32)[:, None]
        ).ravel()
    out, steps = np.empty_like(values), np.diff(phases) * (len(gains) / len(values))
    starts = phasors(-phases[:-1]) / gains.astype(np.float32)
    kernel.turn(parts_of(values), parts_of(starts), parts_of(phasors(-steps)), parts_of(out))
    return out


def phasors(turns: Array) -> Array:
    """exp(2 pi i turns)."""
    angles = (turns - np.rint(turns)).astype(np.float32) * np.float32(2 * np.pi)
    out = np.empty(len(angles), np.complex64)
    out.real, out.imag = np.cos(angles), np.sin(angles)
    return out


def block_sums(values: Array) -> Array:
    """The sum of each `BLOCK` values."""
    return np.asarray(values.reshape(-1, BLOCK) @ np.ones(BLOCK, values.dtype))
