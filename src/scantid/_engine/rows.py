"""A record, and the rows of it that a pass reads: all of them, or a subsample."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np

from scantid._arrays import Array, Integers
from scantid._engine.backend import Fetch, Job, Local, Take, add_to
from scantid._engine.blocks import MOST_SAMPLES, VECTOR, one_run, plan, spread
from scantid._engine.scan import backend_of, gather, native, width_of
from scantid._engine.team import Team
from scantid._kernels.tiles import readable

Opened = TypeVar("Opened")
Opener: TypeAlias = Callable[[Sequence[Array], int], Opened]


class Record(Generic[Opened]):
    """Arrays of equal length, which a pass reads a block at a time.

    Parameters
    ----------
    arrays : sequence of arrays
    opener : callable
        ``opener(pieces, origin)`` prepares pieces of the arrays, from row `origin` on, for the
        kernels.
    before, after : int
        How many rows a block needs on either side.
    """

    def __init__(
        self, arrays: Sequence[Array], opener: Opener[Opened], before: int = 0, after: int = 0
    ) -> None:
        self.arrays, self.opener, self.before, self.after = arrays, opener, before, after
        self.backend, self.width = backend_of(arrays), width_of(arrays)
        in_place = all(isinstance(array, np.ndarray) and readable(array.real) for array in arrays)
        self.opened = opener(arrays, 0) if in_place else None
        """The whole record, if the kernels can read it where it lies."""

    def __len__(self) -> int:
        return len(self.arrays[0])


class Rows(Generic[Opened]):
    """Runs of a record's rows, by default all of them, and the threads that read them."""

    def __init__(self, record: Record[Opened], team: Team, runs: Integers | None = None) -> None:
        self.record, self.team = record, team
        self.runs = one_run(0, len(record)) if runs is None else runs
        self.count = sum(stop - start for start, stop in self.runs.tolist())
        self._plans: dict[tuple[float, ...], list[Integers]] = {}

    def subsample(self, count: int, length: int) -> Rows[Opened]:
        """`count` runs of rows from all over these. If they are slow to read, they are copied."""
        record, before, after = self.record, self.record.before, self.record.after
        first, stop = max(self.runs[0, 0], before), min(self.runs[-1, 1], len(record) - after)
        starts = spread(first, stop, count, length)
        if record.opened is None:
            pitch = before + length + after
            copies = gather(record.arrays, starts - before, pitch)
            record = Record(copies, record.opener, before, after)
            starts = before + pitch * np.arange(count)
        return Rows(record, self.team, starts[:, None] + (0, length))

    def blocks(self, cost: float, *, least: int = 1, multiple: int = VECTOR) -> list[Integers]:
        """Those of `plan`, for rows that cost `cost` nanoseconds apiece."""
        if (key := (cost, least, multiple)) not in self._plans:
            most = MOST_SAMPLES // self.record.width
            self._plans[key] = plan(self.runs, cost, least=least, most=most, multiple=multiple)
        return self._plans[key]

    def run(
        self,
        task: Callable[[Opened, Integers], Any],
        blocks: Sequence[Integers],
        take: Take = lambda _: None,
        *,
        multiple: int = 1,
        additive: bool = False,
        here: bool = False,
        context: tuple[int, int] = (0, 0),
    ) -> None:
        """Hand ``task(opened, block)`` to `take`, for each block in order.

        On a cluster it runs as a `Job` beside the rows, unless it writes to this process's memory
        and so must run `here`. It may read a `context` of more rows before and after.
        """
        record = self.record
        if record.opened is not None:
            self.team.run(partial(task, record.opened), blocks, take)
            return
        opener, before, after = record.opener, record.before + context[0], record.after + context[1]

        def run(fetch: Fetch, block: Integers) -> Any:
            start = max(block[0, 0] - before, 0)
            pieces = [native(piece) for piece in fetch(start, block[-1, 1] + after)]
            return task(opener(pieces, start), block)

        backend = Local(record.arrays) if here else record.backend
        backend.run(Job(run, before, after, multiple, additive), blocks, self.team, take)

    def sum(
        self, task: Callable[[Opened, Integers], Array], blocks: Sequence[Integers], **how: Any
    ) -> Array:
        """The sum over blocks of the arrays that `task` returns."""
        total: list[Array] = []
        self.run(task, blocks, partial(add_to, total), additive=True, **how)
        return total[0]
