"""The passes over an inverse filter's features."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from scantid._arrays import Array, Floats, Integers
from scantid._engine import Record, Rows, Team, batches, check_finite
from scantid._kernels.equalizer import HEAD_SIZE, SPELL_LENGTH, EqualizerKernel
from scantid.blind._equalizer.filter import Equalizer
from scantid.blind._equalizer.rails import Rails
from scantid.blind._residuals import Clearance

ROWS, LOGLIK, POWER, SQUARES, EYE, WRONG, OVERSHOOTS, INWARDS, OUTWARDS, BROKEN = range(HEAD_SIZE)
CLOSED = HEAD_SIZE  # in the sums of decisions
STRETCHES = 16  # of a record, which are judged apart


class Outputs(NamedTuple):
    """Symbols and soft estimates, a column for each rail, and the head of each stretch.

    `course` has each spell's mean squared residual in half distances. `variance` is the noise's.
    """

    symbols: Floats
    soft: Floats
    heads: Floats
    course: Floats
    variance: float


class EqualizerPass:
    """A signal's symbols: all, a `span` of them, or about a `count` whose samples all lie in it."""

    def __init__(
        self,
        equalizer: Equalizer,
        signal: Array,
        team: Team,
        count: int | None = None,
        span: range | None = None,
    ) -> None:
        self.equalizer, self.signal, self.features = equalizer, signal, equalizer._features
        self.rails, step = Rails.of(equalizer.source), equalizer.samples_per_symbol
        self._slicer = self.rails.slicer
        self._cost = 2 + len(self.rails.points) / 4 + self.features / 12
        n, reach = len(signal) // step, equalizer.taps // (2 * step) + 1
        phases = [signal[phase[0] % step :: step][:n] for phase in equalizer._phases]
        start, stop = (0, n) if count is None else (reach, n - reach)
        start, stop = (span.start, span.stop) if span else (start, stop)
        runs = batches(start, stop, -(-(stop - start) // STRETCHES))
        self._rows = Rows(Record(phases, equalizer._open, reach, reach), team, runs)
        if count is not None and 2 * count <= stop - start:
            self._rows = self._rows.subsample(STRETCHES, count // (2 * STRETCHES) * 2)
        self.count = self._rows.count

    def _sum(
        self, add: Callable[[EqualizerKernel, Integers, Floats], object], cost: float, *shape: int
    ) -> Floats:
        def task(opened: EqualizerKernel, runs: Integers) -> Floats:
            sums = np.zeros(shape)
            add(opened, runs, sums)
            return sums

        return self._rows.sum(task, self._rows.blocks(cost, least=512), here=True)

    def gram(self) -> Floats:
        """The mean products of the features."""

        def add(opened: EqualizerKernel, runs: Integers, sums: Floats) -> None:
            if opened.gram(runs, sums):
                check_finite(self.signal, "received")

        with np.errstate(over="ignore", invalid="ignore"):
            lower = self._sum(add, self.features**2 / 100, self.features, self.features)
            return np.asarray((np.tril(lower) + np.tril(lower, -1).T) / max(lower[-1, -1], 1))

    def correlate(self, used: Integers, weights: Floats) -> Floats:
        """The mean of the `used` features times y**3 - 3y, or its complex form.

        y is their sum with a row of `weights` for each of its parts.
        """

        def add(opened: EqualizerKernel, runs: Integers, sums: Floats) -> None:
            opened.correlate(runs, used, weights, sums)

        return self._sum(add, 2 + weights.size / 20, *weights.shape) / self.count

    def slice(self, filters: Floats) -> Floats:
        """Each rail's means: the kernel's head, then each feature times the output's miss."""

        def add(opened: EqualizerKernel, runs: Integers, sums: Floats) -> None:
            opened.slice(runs, self._slicer, filters, sums)

        sums = self._sum(add, self._cost * len(filters), len(filters), HEAD_SIZE + self.features)
        if sums[0, BROKEN]:
            check_finite(self.signal, "received")
        return np.asarray(sums / np.maximum(sums[:, :1], 1))

    def clearances(self, filters: Floats) -> list[Clearance]:
        """That of each rail."""
        rails = self.rails
        folds = rails.dimensions == 1 and np.diff(rails.points).max() < 1.05 * rails.spacing
        half = rails.spacing / 2
        return [Clearance(half, each / half**2, 1, folds) for each in filters[:, -1].tolist()]

    def decide(self, filters: Floats) -> Outputs:
        """Slice every symbol."""
        (starts, stops), rails = self._rows.runs.T, len(filters)
        levels = self.rails.by_dimension(self.rails.source.levels)
        symbols, soft = np.empty((self.count, rails)), np.empty((self.count, rails))
        skipped = stops - np.cumsum(stops - starts)  # rows before each stretch that are in none
        clearances, course = self.clearances(filters), np.zeros(self.count // SPELL_LENGTH + 2)

        def add(opened: EqualizerKernel, runs: Integers, sums: Floats) -> None:
            for run, stretch in zip(runs, stops.searchsorted(runs[:, 0], "right"), strict=True):
                rows = slice(*run - skipped[stretch])
                spells = np.zeros((rails, -(-(run[1] - run[0]) // SPELL_LENGTH)))
                outputs = levels, self.rails.scale, symbols[rows], soft[rows], spells
                opened.slice(run[None], self._slicer, filters, sums[stretch], *outputs)
                sums[stretch, :, CLOSED] += list(map(Clearance.closed, clearances, spells))
                first = -(-rows.start // SPELL_LENGTH)
                own = course[first : -(-rows.stop // SPELL_LENGTH)]
                own[:] = spells[:, : len(own)].mean(axis=0) / SPELL_LENGTH

        sums = self._sum(add, self._cost * rails, len(starts), rails, HEAD_SIZE + self.features)
        if sums[..., BROKEN].any():
            check_finite(self.signal, "received")
        heads, variance = sums[..., : CLOSED + 1], float(filters[:, -1].mean())
        return Outputs(symbols, soft, heads, course[: max(self.count // SPELL_LENGTH, 1)], variance)
