"""A stretch of a recording that has locked, and the receiver's tuning near it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from scantid._arrays import Array, Floats
from scantid.blind._sync.alphabet import Alphabet
from scantid.blind._sync.clock import Clock
from scantid.blind._sync.passes import MOST_FILTER_TAPS, Level

PER_TAP = 25  # symbols
MOST_TRAINED = 4096  # symbols
SYMBOL, TIME, PHASE, GAIN, BASELINE = range(5)


@dataclass(frozen=True, eq=False)
class Tuning:
    """What the receiver takes a signal to be, somewhere near a stretch.

    `step` is in samples a symbol and `carrier` in cycles a sample. The last two fields are learnt
    where they are None.
    """

    alphabet: Alphabet
    step: float
    carrier: float | None
    level: Level
    taps: Array
    edge_weights: Floats | None = None
    spread: float | None = None


@dataclass(frozen=True, eq=False)
class Piece:
    """Two `samples` for each symbol, with no carrier and a steady gain, and the expected `points`.

    `course` has rows of a symbol's number, its time in the recording, the carrier's phase in turns,
    and the gain and the baseline, in the tuning's units. `evidence` is for the lock, in nats a
    symbol.
    """

    samples: Array
    points: Array
    course: Floats
    evidence: float
    tuning: Tuning

    def __len__(self) -> int:
        return len(self.samples) // 2

    def at(self, symbol: float, what: int = TIME) -> float:
        """The course at some symbol."""
        return float(np.interp(symbol, self.course[:, SYMBOL], self.course[:, what]))

    def symbol_at(self, time: float) -> float:
        """The number of the symbol at some time."""
        return float(np.interp(time, self.course[:, TIME], self.course[:, SYMBOL]))

    def cut(self, first: int, stop: int) -> Self:
        """Some of its symbols."""
        numbers = self.course[:, SYMBOL]
        ends = [[self.at(end, what) for what in range(5)] for end in (first, stop)]
        course = np.vstack([ends[0], self.course[(numbers > first) & (numbers < stop)], ends[1]])
        course[:, SYMBOL] -= first
        return replace(
            self,
            samples=self.samples[2 * first : 2 * stop],
            points=self.points[first:stop],
            course=course,
        )

    def off_centre(self) -> float:
        """How far the middle of the band lies from the carrier, in turns a symbol."""
        return Clock(self.samples[: 8 * MOST_TRAINED], self.tuning.edge_weights).centre()

    def tuning_near(self, symbol: int) -> Tuning:
        """The rate, carrier and gain there, and the filter by least squares onto the points."""

        def slope(what: int, over: int, reach: int) -> float:
            first, stop = max(symbol - reach, 0), min(symbol + reach, len(self))
            return (self.at(stop, what) - self.at(first, what)) / (
                self.at(stop, over) - self.at(first, over)
            )

        old = self.tuning
        carrier = None if old.carrier is None else slope(PHASE, TIME, 256)
        near = [
            [self.at(symbol + k, what) for k in range(-128, 129, 64)] for what in (GAIN, BASELINE)
        ]
        gain, baseline = np.median(near, axis=1).tolist()
        first = min(max(symbol - MOST_TRAINED // 2, 0), max(len(self) - MOST_TRAINED, 0))
        taps = _trained(
            self.samples[2 * first :][: 2 * MOST_TRAINED], self.points[first:][:MOST_TRAINED]
        )
        centre, size, limit = old.level
        level = Level(centre + size * baseline, size * gain, limit)
        return replace(old, step=slope(TIME, SYMBOL, 2048), carrier=carrier, level=level, taps=taps)


def _trained(samples: Array, points: Array) -> Array:
    """The filter that gives these points best, with no bias."""
    taps = min(MOST_FILTER_TAPS, max(len(points) // PER_TAP, 5) | 1)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(samples, taps // 2), taps)[::2].copy()
    transposed = windows.conj().T
    gram, pull = (transposed @ windows).astype(np.result_type(samples, float)), transposed @ points
    found = np.linalg.solve(gram + (1e-4 * gram[0, 0].real + 1e-20) * np.eye(taps), pull)
    return np.asarray(found * (np.vdot(points, points).real / (np.vdot(found, pull).real + 1e-20)))
