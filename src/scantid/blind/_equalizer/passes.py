"""An inverse filter's terms, and the passes over them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from scantid._arrays import Array, Floats, Integers
from scantid._engine.blocks import LEAST_WORK, Record, check_finite, grouped, spread
from scantid._engine.team import Team
from scantid._kernels import equalizer as kernel
from scantid._kernels.tiles import Columns
from scantid.blind._equalizer.rails import Rails
from scantid.blind._sources import Source

ROWS, LOGLIK, POWER, SQUARES, EYE, DOUBT, BROKEN = range(kernel.HEAD_SIZE)


@dataclass(frozen=True, eq=False)
class Equalizer:
    """An inverse filter, as `equalize` finds it.

    Symbol k is estimated from the `taps` samples centred on sample ``k * samples_per_symbol``.

    Attributes
    ----------
    source : Source
    taps, samples_per_symbol, nonlinear_taps : int
    centre : ndarray
        What is first taken from the samples: one value, or one each for I and Q.
    limit : float
        A sample further than this from the centre is wild, and reads as the centre.
    weights : ndarray, shape (rails, terms)
        For each rail, the weights of the samples at `offsets`, of the nonlinear terms, and of 1.
    gains, variances : ndarray, shape (rails,)
        A rail's output is its gain times the standardised symbol plus noise of that variance.
    """

    source: Source
    taps: int
    samples_per_symbol: int
    nonlinear_taps: int
    centre: Floats
    limit: float
    weights: Floats = field(repr=False)
    gains: Floats
    variances: Floats

    @cached_property
    def _phases(self) -> list[Integers]:
        """The offsets that each phase of a symbol supplies, latest first."""
        offsets = np.arange(self.taps)[::-1] - self.taps // 2
        phases = (
            offsets[offsets % self.samples_per_symbol == k] for k in range(self.samples_per_symbol)
        )
        return [phase for phase in phases if len(phase)]

    @property
    def offsets(self) -> Integers:
        """The sample behind each linear term, counted from the centre: those of I, then of Q."""
        return np.tile(np.concatenate(self._phases), len(self.centre))

    def _central(self, taps: int) -> Integers:
        """The linear terms of a shorter filter."""
        return np.flatnonzero((self.offsets >= -(taps // 2)) & (self.offsets < taps - taps // 2))

    @cached_property
    def _products(self) -> Integers:
        """Every pair of central samples, and the cubes of each."""
        central, offsets = self._central(self.nonlinear_taps).tolist(), self.offsets
        terms = [(*pair, -1) for pair in itertools.combinations_with_replacement(central, 2)]
        for offset in np.unique(offsets[central]):
            parts = np.flatnonzero(offsets == offset).tolist()
            terms += itertools.combinations_with_replacement(parts, 3)
        return np.array(terms, np.int64).reshape(-1, 3)

    @property
    def _terms(self) -> int:
        return len(self.offsets) + len(self._products) + 1

    def _open(self, pieces: Sequence[Array], origin: int) -> kernel.Samples:
        parts = [
            getattr(piece, part)
            for part in ["real", "imag"][: len(self.centre)]
            for piece in pieces
        ]
        taps = [len(phase) for phase in self._phases] * len(self.centre)
        delays = [-int(phase[0] // self.samples_per_symbol) for phase in self._phases] * len(
            self.centre
        )
        columns = Columns(parts, origin, taps, delays, self.centre.repeat(len(pieces)), True)
        return kernel.Samples(columns, np.full(sum(taps), self.limit), self._products)


class Passes:
    """An equaliser's terms on runs of symbols of one signal."""

    def __init__(
        self, shape: Equalizer, signal: Array, team: Team, count: int | None = None
    ) -> None:
        """All symbols or, with `count`, about that many whose samples all lie in the record."""
        self.shape, self.rails, self.signal, self._team = (
            shape,
            Rails.of(shape.source),
            signal,
            team,
        )
        self._slicer, step = self.rails.slicer(), shape.samples_per_symbol
        n, reach = len(signal) // step, shape.taps // (2 * step) + 1
        phases = [signal[phase[0] % step :: step][:n] for phase in shape._phases]
        self._record = Record(phases, shape._open, before=reach, after=reach)
        self.terms, start, stop = shape._terms, 0, n
        self._cost = 3 + self.terms / 12
        if count is not None:
            start, stop = reach, n - reach
        if count is not None and 2 * count <= stop - start:
            length = count // 32 * 2
            self._record, self._runs = self._record.thinned(spread(start, stop, 16, length), length)
        else:
            size = -(-(stop - start) // 16)
            starts = np.arange(start, stop, size)
            self._runs = np.column_stack([starts, np.minimum(starts + size, stop)])
        self.count = int(np.diff(self._runs).sum())

    def _blocks(self, cost: float) -> list[Integers]:
        """Groups of short runs, or pieces of long ones."""
        if cost * self.count > LEAST_WORK * len(self._runs):
            return self._pieces(cost)
        return grouped(self._runs, cost * self.count)

    def _pieces(self, cost: float) -> list[Integers]:
        runs, record = self._runs.tolist(), self._record
        return [piece for a, b in runs for piece in record.cut(a, b, cost, least=512, share=False)]

    def gram(self) -> Floats:
        """The mean products of the terms."""

        def add(samples: kernel.Samples, runs: Integers) -> Floats:
            sums = np.zeros((self.terms, self.terms))
            if samples.gram(runs, sums):
                check_finite(self.signal, "received")
            return sums

        with np.errstate(over="ignore", invalid="ignore"):
            lower = self._record.sum(self._team, add, self._blocks(self.terms**2 / 100), here=True)
            return np.asarray((np.tril(lower) + np.tril(lower, -1).T) / max(lower[-1, -1], 1))

    def correlate(self, used: Integers, weights: Floats) -> Floats:
        """The mean of the `used` terms times y**3 - 3y, where y is their sum with `weights`."""

        def add(samples: kernel.Samples, runs: Integers) -> Floats:
            sums = np.zeros(len(used))
            samples.correlate(runs, used, weights, sums)
            return sums

        return (
            self._record.sum(self._team, add, self._blocks(2 + len(used) / 20), here=True)
            / self.count
        )

    def slice(self, filters: Floats) -> Floats:
        """Each rail's means: the kernel's head, then each term times the output's miss."""

        def add(samples: kernel.Samples, runs: Integers) -> Floats:
            sums = np.zeros((len(filters), kernel.HEAD_SIZE + self.terms))
            samples.slice(runs, self._slicer, filters, sums)
            return sums

        sums = self._record.sum(self._team, add, self._blocks(self._cost * len(filters)), here=True)
        if sums[0, BROKEN]:
            check_finite(self.signal, "received")
        return np.asarray(sums / np.maximum(sums[:, :1], 1))

    def decide(self, filters: Floats) -> tuple[Floats, Floats, Floats]:
        """Symbols and soft estimates, a column for each rail, and the heads of 16 stretches."""
        blocks = self._pieces(self._cost * len(filters))
        symbols, soft = np.empty((self.count, len(filters))), np.empty((self.count, len(filters)))
        sizes = [int(block[0, 1] - block[0, 0]) for block in blocks]
        places = dict(
            zip((int(block[0, 0]) for block in blocks), itertools.accumulate(sizes), strict=True)
        )
        heads = np.zeros((len(self._runs), len(filters), kernel.HEAD_SIZE))

        def fill(samples: kernel.Samples, runs: Integers) -> tuple[int, Floats]:
            (start, stop), sums = (
                runs[0].tolist(),
                np.zeros((len(filters), kernel.HEAD_SIZE + self.terms)),
            )
            rows = slice(places[start] - stop + start, places[start])
            samples.slice(
                runs,
                self._slicer,
                filters,
                sums,
                self.rails.source.levels,
                symbols[rows],
                soft[rows],
            )
            return int(self._runs[:, 1].searchsorted(start, "right")), sums[:, : kernel.HEAD_SIZE]

        def take(found: tuple[int, Floats]) -> None:
            heads[found[0]] += found[1]

        self._record.run(self._team, fill, blocks, take, here=True)
        if heads[..., BROKEN].any():
            check_finite(self.signal, "received")
        return symbols, soft, heads
