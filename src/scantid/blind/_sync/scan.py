"""The search for bursts: windows of several lengths, over what no burst covers yet."""

import bisect
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from scantid._arrays import Array
from scantid._containers import in_memory
from scantid._engine import Team
from scantid.blind._sources import Source
from scantid.blind._sync.alphabet import Alphabet
from scantid.blind._sync.bursts import grow, lock, true_tuning
from scantid.blind._sync.lines import Guess, guesses, rates_for
from scantid.blind._sync.passes import Level, read
from scantid.blind._sync.piece import Piece, Tuning

LENGTHS = 1 << 15, 1 << 13, 1 << 17, 1 << 11, 1 << 19, 1 << 21  # of windows, in samples
SHORTEST_GAP = 400  # samples
BATCH, MOST_BATCHES = 1 << 17, 8  # samples of windows that are searched together; such at once
LOUDEST = 8  # the limit of an impulse, over nearly the largest of the other samples
RISE = 1.4  # the factor by which a later window's line counts as stronger
CLEAR = 40  # the strength of a line that noise never gives
QUIETING = 2.5  # the factor by which hiss must fall
PARTS = 32  # of a window, whose means show whether its own is chance
PERSISTENCE = 6  # windows in a row that fail to lock, after which ever fewer are tried


class Window(NamedTuple):
    """Some samples' place, their centre and size, and what they may hold."""

    start: int
    stop: int
    level: Level
    guesses: list[Guess]

    @property
    def strength(self) -> float:
        """That of its strongest line."""
        return max((guess.strength for guess in self.guesses), default=0)


class Scan:
    """Its `bursts` come in the order of their finding. `missed` tells of a clock with no lock."""

    def __init__(self, recording: Array, source: Source, step: float | None, team: Team) -> None:
        self._recording, self._source, self._step, self._team = recording, source, step, team
        self._alphabet = cache(partial(Alphabet, source))
        self._covered = [(0, 0), (len(recording), len(recording))]
        self._missed: list[Window] = []

    def bursts(self) -> Iterator[list[Piece]]:
        """The pieces of each. A look at every length may save a search at the wrong ones."""
        lengths = [length for length in LENGTHS if rates_for(length, self._step)]
        for length in lengths if len(self._recording) > 8 * LENGTHS[0] else []:
            if 4 * length < len(self._recording):
                yield from self._of_length(length, 2)
        for length in lengths:
            yield from self._of_length(length, None)

    def _of_length(self, length: int, most: int | None) -> Iterator[list[Piece]]:
        cursor = 0
        while gap := self._gap(cursor, length):
            cursor, failures, wait = gap[1], 0, 0
            for rise in _rises(itertools.islice(self._windows(*gap, length), most)):
                failures, wait = failures * bool(rise), wait * bool(rise) - 1
                if not rise or wait > 0:
                    continue
                if seed := next(filter(None, map(self._seed, reversed(rise))), None):
                    yield self._grown(seed)
                    cursor = rise[0].start
                    break
                self._missed.append(rise[-1])
                failures += 1
                wait = failures // PERSISTENCE + 1

    def missed(self) -> Window | None:
        """The clearest clock that gave no lock, in a window that no burst touches."""

        def is_free(window: Window) -> bool:
            return window.strength > CLEAR and self._limits(window.start)[1] >= window.stop

        free = filter(is_free, self._missed)
        return max(free, key=lambda window: window.strength, default=None)

    def _limits(self, time: float) -> tuple[int, int]:
        """The end of the last burst that starts by some time, and the start of the next."""
        after = min(bisect.bisect(self._covered, (time, np.inf)), len(self._covered) - 1)
        if self._covered[after - 1][1] > time:
            return int(time), int(time)
        return self._covered[after - 1][1], self._covered[after][0]

    def _gap(self, cursor: int, length: int) -> tuple[int, int] | None:
        """The next stretch without a burst that suits such windows."""
        least = SHORTEST_GAP if length == min(LENGTHS) else length // 4
        for k in range(max(bisect.bisect(self._covered, (cursor, 0)), 1), len(self._covered)):
            start, stop = max(self._covered[k - 1][1], cursor), self._covered[k][0]
            if stop - start >= least:
                return start, stop
        return None

    def _windows(self, start: int, stop: int, length: int) -> Iterator[Window]:
        """Half-overlapping ones. The first often holds the burst, so the batches start small."""
        count = -(-2 * max(stop - start - length, 0) // length) + 1
        done, each = 0, max(BATCH // length, 1)
        while done < count:
            more = min(max(done, 2), each * MOST_BATCHES, count - done)
            firsts = start + np.arange(done, done + more) * max(stop - start - length, 0) // max(
                count - 1, 1
            )
            batches = np.array_split(firsts, min(max(-(-more // each), 2), more))
            for found in self._team.map(
                partial(self._searched, min(length, stop - start), length), batches
            ):
                yield from found
            done += more

    def _searched(self, filled: int, length: int, firsts: Array) -> list[Window]:
        is_complex = self._recording.dtype.kind == "c"
        rows = np.zeros((len(firsts), length), np.complex64 if is_complex else np.float32)
        found, may_be_baseband = [], self._source.levels.dtype.kind != "c"
        for row, first in zip(rows, firsts.tolist(), strict=True):
            level = _level(self._recording[first : first + filled])
            row[:filled] = read(self._recording, first, first + filled, level)
            found.append(Window(first, first + filled, level, []))
        spans = [(k, 0, filled) for k in range(len(rows))]
        spans += _quiet_stretches(rows[:, :filled]) if may_be_baseband and not is_complex else []
        rows = rows[[k for k, *_ in spans]]
        for row, (_, start, stop) in zip(rows, spans, strict=True):
            ramp = np.linspace(0, 1, (stop - start) // 32, dtype=np.float32)  # a step would leak
            row[:start] = row[stop:] = 0
            row[start : start + len(ramp)] *= ramp
            row[stop - len(ramp) : stop] *= ramp[::-1]
        for (k, start, stop), own in zip(
            spans, guesses(rows, self._step, may_be_baseband), strict=True
        ):
            window = Window(int(firsts[k]) + start, int(firsts[k]) + stop, found[k].level, own)
            found[k] = max(found[k], window, key=lambda each: each.strength)
        return found

    def _seed(self, window: Window) -> Piece | None:
        for step, carrier, *_ in window.guesses:
            alphabet = self._alphabet(on_carrier=carrier is not None)
            # The mean of a signal near zero frequency may be that of its alphabet.
            level = window.level._replace(centre=window.level.centre * (not alphabet.shift))
            tuning = Tuning(alphabet, step, carrier, level, np.ones(1))
            locked = partial(
                lock, self._recording, self._source, start=window.start, stop=window.stop
            )
            if seed := locked(tuning):
                seed = max(
                    [seed, *filter(None, map(locked, _near_aliases(tuning, seed)))], key=_evidence
                )
            if seed and (truth := true_tuning(seed, step_is_stated=self._step is not None)):
                seed = locked(replace(tuning, step=truth[0], carrier=truth[1]))
            if seed:
                return seed
        return None

    def _grown(self, seed: Piece) -> list[Piece]:
        low, high = self._limits(seed.at(len(seed) // 2))
        pieces = grow(self._recording, seed, (low, high), self._team)
        span = int(pieces[0].at(0)), int(pieces[-1].at(len(pieces[-1]))) + 1
        bisect.insort(self._covered, (max(span[0], low), min(span[1], high)))
        return pieces


def _near_aliases(tuning: Tuning, seed: Piece) -> list[Tuning]:
    """The carriers that keep the line, but not the alphabet: in APSK, one ring alone."""
    alphabet, (step, carrier) = tuning.alphabet, (seed.tuning.step, seed.tuning.carrier)
    if carrier is None or alphabet.line.harmonic == alphabet.turns:
        return []
    shift = 1 / alphabet.line.harmonic / step
    return [replace(tuning, step=step, carrier=carrier + k * shift) for k in (-1, 1)]


def _evidence(piece: Piece) -> float:
    return piece.evidence * len(piece)


def _quiet_stretches(rows: Array) -> list[tuple[int, int, int]]:
    """The row, start and stop of each window's longest one, if it has loud hiss too.

    An FM receiver's hiss falls while there is a signal, and most of all at high frequencies.
    """
    each = rows.shape[1] // PARTS
    changes = np.diff(rows[:, : PARTS * each].reshape(len(rows), PARTS, each), 2)
    powers = np.sort(hiss := np.vecdot(changes, changes))
    low, high = powers[:, 2], powers[:, -3]
    found = []
    for row in np.flatnonzero((high > QUIETING * low) & (low > 0)).tolist():
        is_quiet = hiss[row] < np.sqrt(low[row]) * np.sqrt(high[row])
        runs = np.flatnonzero(np.diff(is_quiet, prepend=False, append=False)).reshape(-1, 2)
        start, stop = runs[np.diff(runs).argmax()].tolist()
        found += [(row, start * each, stop * each)] * ((stop - start) * each >= SHORTEST_GAP)
    return found


def _rises(windows: Iterable[Window]) -> Iterator[list[Window]]:
    """Runs of windows whose lines grow stronger; an empty one for a window with none.

    The last of a run holds most of a burst. A lock on a mere sliver would be a poor start.
    """
    run: list[Window] = []
    for window in windows:
        if run and window.strength < RISE * run[-1].strength:
            yield run
            run = []
        if window.guesses:
            run.append(window)
        else:
            yield []
    if run:
        yield run


def _level(samples: Array) -> Level:
    """The centre is the mean, unless that may be chance. The size is nearly the peak."""
    samples = in_memory(samples)
    few = np.sort(samples[:: len(samples) // 257 + 1].astype(np.result_type(samples, np.float64)))
    middle = few[len(few) // 2].item()
    size = float(
        np.sort(np.abs(few - middle))[-4] or np.abs(samples - few[len(few) // 2]).max() or 1
    )
    scaled = read(samples, 0, len(samples) // PARTS * PARTS, Level(middle, size, LOUDEST))
    parts = scaled.reshape(PARTS, -1).mean(axis=1)
    mean = middle + size * parts.mean().item()
    return Level(mean * (abs(mean) / size > 4 * float(parts.std()) / PARTS**0.5), size, LOUDEST)
