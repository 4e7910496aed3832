"""The trellis passes over all or part of a received signal."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from scantid._arrays import Array, Floats, Integers
from scantid._engine import Record, Rows, Team, check_finite, probe, share
from scantid._kernels import trellis as kernel
from scantid._kernels.equalizer import SPELL_LENGTH
from scantid.blind._residuals import Clearance
from scantid.blind._sources import Source

LANES = 16  # windows that the widest vector runs at once
MOST_STATES = 1 << 18  # kept by one window: 16 MB for a vector of them
LOGLIK, WILD, BROKEN, OWN = range(kernel.HEAD_SIZE)  # the last: squares, or expected errors


class Expectation(NamedTuple):
    """What forward-backward expects of each of several channels, a row each."""

    loglik: Floats
    squares: Floats
    weights: Floats
    residuals: Floats


class TrellisPass:
    """Samples, cut into windows of `core` that look `margin` further on both sides."""

    def __init__(
        self, samples: Array, source: Source, taps: int, team: Team, core: int | None = None
    ) -> None:
        self.samples, self.source, self.taps, self._team = samples, source, taps, team
        self.branches = len(source.levels) ** taps
        states, n = self.branches // len(source.levels), len(samples)
        # A symbol can stay uncertain for as long as the outputs avoid their extremes.
        self.margin = 0 if core or taps == 1 else min(8 * len(source.levels) + 6 * taps, 256)
        longest = max(8, min(MOST_STATES // states, 640 if states > 16 else 1024))
        shared = n >= LANES * 128 or n > LANES * longest  # evenly, by two threads
        vectors = 2 * -(-n // (2 * LANES * longest)) if shared else 1
        self.core = core or -(-n // (LANES * vectors))
        self._rows = Rows(Record([samples], kernel.TrellisKernel, self.margin, self.margin), team)
        self._cost, abreast = 4 + self.branches / 6, LANES * self.core
        self._blocks = self._rows.blocks(self._cost, least=abreast, multiple=abreast)

    def __len__(self) -> int:
        return len(self.samples)

    def subsample(self, count: int, centre: float, scale: float) -> TrellisPass:
        """About `count` standardised samples, in separate windows from all over the record."""
        count = min(count, len(self))
        longest = max(32, min(MOST_STATES * len(self.source.levels) // self.branches, 512))
        windows = LANES * -(-count // (LANES * longest))
        if windows > LANES or count > 128 * LANES:  # an even share for two threads
            windows += -windows % (2 * LANES)
        windows = max(1, min(windows, count // 32))
        (samples,) = probe([self.samples], windows, count // windows)
        return self.holding((samples.astype(np.float64) - centre) / scale, count // windows)

    def holding(self, samples: Floats, core: int) -> TrellisPass:
        """Other samples, in separate windows of `core`."""
        return TrellisPass(samples, self.source, self.taps, self._team, core)

    def expect(self, means: Floats, noises: Floats) -> Expectation:
        """The E step for each row of branch means. The threads share the rows of a short record."""
        trellis, core, margin = self._trellis(means, noises), self.core, self.margin
        size, every = kernel.HEAD_SIZE + kernel.STATISTICS * self.branches, slice(0, len(means))

        def task(opened: kernel.TrellisKernel, block: Integers, rows: slice = every) -> Floats:
            sums = np.zeros((rows.stop - rows.start, size))
            opened.expect(trellis, block[0, 0], block[-1, 1], core, margin, rows.start, sums)
            return sums

        if len(means) == 1 or (opened := self._rows.record.opened) is None or len(self._blocks) > 4:
            sums = self._rows.sum(task, self._blocks, multiple=core)
        else:
            groups = share(len(means), self._cost * len(self))
            sums = np.vstack(self._team.map(partial(task, opened, self._rows.runs), groups))
        self._check(sums[0])
        table = sums[:, kernel.HEAD_SIZE :].reshape(len(means), -1, self.branches)
        return Expectation(sums[:, LOGLIK], sums[:, OWN], table[:, 0], table[:, 1])

    def decide(
        self, means: Floats, noise: float, method: int, clearance: Clearance | None = None
    ) -> tuple[Floats, Floats, float, float]:
        """Symbols, soft estimates, and the shares of expected errors and of wild samples.

        With a `clearance`, the errors that the residuals show count too.
        """
        trellis = self._trellis(means[None], np.array([noise]))
        symbols, soft = np.empty(len(self)), np.empty(len(self))

        def fill(opened: kernel.TrellisKernel, block: Integers) -> Floats:
            (start, stop), head = block[0].tolist(), np.zeros(kernel.HEAD_SIZE)
            outputs = symbols[start:stop], soft[start:stop]
            decide = partial(
                opened.decide, trellis, start, self.core, self.margin, method, *outputs
            )
            if clearance is None:
                return np.append(head, [*decide(head), 0])
            spells = np.zeros((-(-(stop - start) // self.core), -(-self.core // SPELL_LENGTH)))
            tails = decide(head, clearance.distance, clearance.focus, spells)
            return np.append(head, [*tails, clearance.closed(spells.ravel())])

        head = self._rows.sum(fill, self._blocks, here=True)
        self._check(head)
        wrong = (
            clearance.errors(self.source.probabilities, len(self), head[OWN:])
            if clearance
            else head[OWN]
        )
        return symbols, soft, float(wrong / len(self)), float(head[WILD] / len(self))

    def _trellis(self, means: Floats, noises: Floats) -> kernel.Trellis:
        alphabet = self.source.levels, self.source.probabilities
        return kernel.Trellis(np.ascontiguousarray(means), noises, *alphabet)

    def _check(self, head: Floats) -> None:
        if head[BROKEN]:
            check_finite(self.samples, "received")
