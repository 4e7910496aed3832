"""A received signal, and the trellis passes over all or part of it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from scantid._arrays import Array, Floats, Integers
from scantid._engine.blocks import Record, check_finite, cut, gather, spread
from scantid._engine.team import Team
from scantid._kernels import trellis as kernel
from scantid.blind._sources import Source

WINDOWS = 16  # that the widest vector runs at once
MOST_STATES = 1 << 18  # kept by one window: 16 MB for a vector of them


@dataclass(frozen=True, eq=False)
class Expectation:
    """What forward-backward expects of each of several channels, a row each."""

    loglik: Floats
    squares: Floats
    weights: Floats
    residuals: Floats


class Recording:
    """Samples, cut into windows of `core` that look `margin` further on both sides."""

    def __init__(
        self, samples: Array, source: Source, taps: int, team: Team, core: int | None = None
    ) -> None:
        self.samples, self.source, self.taps, self._team = samples, source, taps, team
        self.branches = len(source.levels) ** taps
        states, n = self.branches // len(source.levels), len(samples)
        # A symbol can stay in doubt for as long as the outputs avoid their extremes.
        self.margin = 0 if core or taps == 1 else min(8 * len(source.levels) + 6 * taps, 256)
        longest = max(8, min(MOST_STATES // states, 640 if states > 16 else 1024))
        groups = (
            1
            if n < WINDOWS * 128 and n <= WINDOWS * longest
            else 2 * -(-n // (2 * WINDOWS * longest))
        )
        self.core = core or -(-n // (WINDOWS * groups))
        self._record = Record([samples], kernel.Received, before=self.margin, after=self.margin)
        self._cost = 4 + self.branches / 6
        runs = cut(0, n, self._cost, least=WINDOWS * self.core, multiple=WINDOWS * self.core)
        self._blocks = self._record.aligned(runs, self.core)[:, None]

    def __len__(self) -> int:
        return len(self.samples)

    def part(self, count: int, centre: float = 0.0, scale: float = 1.0) -> Recording:
        """About `count` standardised samples, in separate windows from all over the record."""
        count = min(count, len(self))
        longest = max(32, min(MOST_STATES * len(self.source.levels) // self.branches, 512))
        windows = WINDOWS * -(-count // (WINDOWS * longest))
        if windows > WINDOWS or count > 128 * WINDOWS:  # an even share for two threads
            windows += -windows % (2 * WINDOWS)
        windows = max(1, min(windows, count // 32))
        core = count // windows
        (samples,) = gather([self.samples], spread(0, len(self), windows, core), core)
        samples = (samples.astype(np.float64) - centre) / scale
        return Recording(samples, self.source, self.taps, self._team, core)

    def holding(self, samples: Floats) -> Recording:
        """Other samples, in the same windows."""
        return Recording(samples, self.source, self.taps, self._team, self.core)

    def expect(self, means: Floats, noises: Floats) -> Expectation:
        """The E step for each row of branch means."""
        trellis, size = self._trellis(means, noises), kernel.HEAD_SIZE + 2 * self.branches
        layout = trellis, self.core, self.margin, size
        if len(means) == 1 or not self._record.in_place or len(self._blocks) > 4:
            sums = self._record.sum(self._team, _expect, self._blocks, *layout, 0, len(means))
        else:
            received, whole = self._record.open(0, len(self)), np.array([[0, len(self)]])
            groups = cut(0, len(means), self._cost * len(self), multiple=1).tolist()
            sums = np.vstack(
                self._team.map(lambda rows: _expect(received, whole, *layout, *rows), groups)
            )
        self._check(sums[0])
        table = sums[:, kernel.HEAD_SIZE :].reshape(len(means), 2, -1)
        return Expectation(sums[:, 0], sums[:, 3], table[:, 0], table[:, 1])

    def decide(
        self, means: Floats, noise: float, method: int
    ) -> tuple[Floats, Floats, float, float]:
        """Symbols, soft estimates, and the shares of expected errors and of wild samples."""
        trellis = self._trellis(means[None], np.array([noise]))
        symbols, soft = np.empty(len(self)), np.empty(len(self))

        def fill(received: kernel.Received, block: Integers) -> Floats:
            (start, stop), head = block[0].tolist(), np.zeros(kernel.HEAD_SIZE)
            outputs = symbols[start:stop], soft[start:stop]
            received.decide(trellis, start, self.core, self.margin, method, *outputs, head)
            return head

        head = self._record.sum(self._team, fill, self._blocks, here=True)
        self._check(head)
        return symbols, soft, float(head[3] / len(self)), float(head[1] / len(self))

    def _trellis(self, means: Floats, noises: Floats) -> kernel.Trellis:
        source = self.source
        return kernel.Trellis(
            np.ascontiguousarray(means), noises, source.levels, source.probabilities
        )

    def _check(self, head: Floats) -> None:
        if head[2]:
            check_finite(self.samples, "received")


def _expect(
    received: kernel.Received,
    block: Integers,
    trellis: kernel.Trellis,
    core: int,
    margin: int,
    size: int,
    first_row: int,
    last_row: int,
) -> Floats:
    sums = np.zeros((last_row - first_row, size))
    received.expect(trellis, block[0, 0], block[0, 1], core, margin, first_row, sums)
    return sums
