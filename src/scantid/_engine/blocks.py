"""Cut a record into blocks, run a pass on them, and add the sums in block order.

Blocks depend on the problem's shape alone, so a result is the same to the last bit for any
number of workers.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from scantid._arrays import Array, Integers
from scantid._engine.cluster import Chunks, Slicer
from scantid._engine.team import Team
from scantid._kernels.tiles import readable

Opened = TypeVar("Opened")
Result = TypeVar("Result")

# A block's work in nanoseconds: enough to hide the interpreter, little enough to obey Ctrl-C.
LEAST_WORK, MOST_WORK = 150e3, 20e6
# Samples of a block that may have to be converted, over all of its arrays.
MOST_SAMPLES = 1 << 20


def cut(
    start: int,
    stop: int,
    cost: float,
    *,
    least: int = 1,
    most: int = MOST_SAMPLES,
    multiple: int = 8,
    share: bool = True,
) -> Integers:
    """Equal blocks, a row of start and stop for each, for rows that cost `cost` ns apiece.

    Unless they are to `share` the work among threads, they are as long as they may be.
    """
    rows = stop - start
    count = min(64 if share else 1, rows * cost / LEAST_WORK, rows / least)
    count = 1 << int(count).bit_length() - 1 if count >= 1 else 1
    longest = max(least, min(most, int(MOST_WORK / cost)))
    size = max(1, -(-rows // max(count, -(-rows // longest))))
    starts = np.arange(start, stop, size + -size % multiple, dtype=np.int64)
    bounds = np.empty((len(starts), 2), np.int64)
    bounds[:, 0], bounds[:-1, 1], bounds[-1:, 1] = starts, starts[1:], stop
    return bounds


def grouped(runs: Integers, work: float, most: int = MOST_SAMPLES) -> list[Integers]:
    """Blocks of at most `most` consecutive runs, which take `work` nanoseconds in all."""
    bounds = cut(0, len(runs), work / len(runs), most=max(most, 1), multiple=1)
    return [runs[first:last] for first, last in bounds.tolist()]


def native(array: Array) -> Array:
    """A piece of a record, in memory and of a type that the kernels read."""
    array = np.asarray(array)
    if readable(array.real):
        return array
    if array.dtype.kind in "iu" and array.max(initial=0) < 1 << 63:
        return array.astype(np.int64)
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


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
        self,
        arrays: Sequence[Array],
        opener: Callable[[Sequence[Array], int], Opened],
        *,
        before: int = 0,
        after: int = 0,
    ) -> None:
        self.arrays, self._recipe = arrays, _Recipe(opener, before, after)
        self._chunks = None if all(isinstance(a, np.ndarray) for a in arrays) else Chunks(arrays)
        self.in_place = all(isinstance(a, np.ndarray) and readable(a.real) for a in arrays)
        self._whole = opener(arrays, 0) if self.in_place else None
        self.width = sum(array.shape[1] if array.ndim == 2 else 1 for array in arrays)

    def __len__(self) -> int:
        return len(self.arrays[0])

    def cut(
        self, start: int, stop: int, cost: float, *, least: int = 1, share: bool = True
    ) -> Integers:
        """Blocks of shape (count, 1, 2), each one run of rows."""
        runs = cut(start, stop, cost, least=least, most=MOST_SAMPLES // self.width, share=share)
        return self.aligned(runs, 1)[:, None]

    def aligned(self, runs: Integers, multiple: int) -> Integers:
        """Consecutive runs, cut again where chunks end, so that only the overlap travels."""
        return (
            runs if self._chunks is None or not len(runs) else self._chunks.aligned(runs, multiple)
        )

    def open(self, start: int, stop: int) -> Opened:
        """The arrays, or enough of them for these rows."""
        if self._whole is not None:
            return self._whole
        opened: Opened = self._recipe.open(
            lambda a, b: [each[a:b] for each in self.arrays], start, stop
        )
        return opened

    def run(
        self,
        team: Team,
        task: Callable[..., Result],
        blocks: Sequence[Integers] | Integers,
        take: Callable[[Result], object],
        *arguments: object,
        here: bool = False,
        added: bool = False,
    ) -> None:
        """Hand ``task(opened, block, *arguments)`` to `take`, for each block in order.

        A block is an ascending array of runs of rows, each a start and a stop. On Dask arrays the
        task runs beside the chunks, where results that are only to be `added` are summed, unless
        it writes to this process's memory and so must run `here`.
        """
        if self._chunks is None or here:

            def on_block(block: Integers) -> Result:
                return task(self._whole or self.open(block[0, 0], block[-1, 1]), block, *arguments)

            team.run(on_block, blocks, take)  # type: ignore[arg-type]
            return
        blocks = [block[rows] for block in blocks for rows in self._chunks.group(block[:, 0])]
        groups = [blocks[rows] for rows in self._chunks.group(np.array([b[0, 0] for b in blocks]))]
        jobs = [
            (
                partial(self._recipe.run, task, group, arguments, added),
                *self._recipe.reach(group[0][0, 0], group[-1][-1, 1]),
            )
            for group in groups
        ]
        team.run(
            self._chunks.map, [jobs], lambda found: [take(r) for group in found for r in group]
        )

    def sum(
        self,
        team: Team,
        task: Callable[..., Array],
        blocks: Sequence[Integers] | Integers,
        *arguments: object,
        here: bool = False,
    ) -> Array:
        """The sum over blocks of the arrays that `task` returns."""
        total: list[Array] = []
        self.run(team, task, blocks, partial(_add_to, total), *arguments, here=here, added=True)
        return total[0]

    def thinned(self, starts: Integers, length: int) -> tuple[Record[Opened], Integers]:
        """A record that is quick to read and holds these runs of rows, and where they lie in it."""
        if self.in_place:
            return self, np.column_stack([starts, starts + length])
        opener, before, after = self._recipe
        pieces = gather(self.arrays, starts - before, before + length + after)
        starts = before + (before + length + after) * np.arange(len(starts))
        return Record(pieces, opener, before=before, after=after), np.column_stack(
            [starts, starts + length]
        )


class _Recipe(NamedTuple):
    """How to open a block: the part of a record that can travel to a cluster."""

    opener: Callable[[Sequence[Array], int], Any]
    before: int
    after: int

    def reach(self, start: int, stop: int) -> tuple[int, int]:
        return max(start - self.before, 0), stop + self.after

    def open(self, slicer: Slicer, start: int, stop: int) -> Any:
        start, stop = self.reach(start, stop)
        return self.opener([native(piece) for piece in slicer(start, stop)], start)

    def run(
        self,
        task: Callable[..., Any],
        blocks: Any,
        arguments: Sequence[object],
        added: bool,
        slicer: Slicer,
    ) -> list[Any]:
        results: list[Any] = []
        take = partial(_add_to, results) if added else results.append
        for block in blocks:
            take(task(self.open(slicer, block[0, 0], block[-1, 1]), block, *arguments))
        return results


def _add_to(total: list[Array], part: Array) -> None:
    if total:
        total[0] = np.add(total[0], part, out=total[0] if total[0].flags.writeable else None)
    else:
        total.append(part)


def gather(arrays: Sequence[Array], starts: Integers, length: int = 1) -> list[Array]:
    """Runs of rows of each array, end to end in memory. `starts` ascend."""
    if all(isinstance(array, np.ndarray) for array in arrays):
        return [native(piece) for piece in _runs(starts, length, 0, lambda *_: list(arrays))]
    chunks = Chunks(arrays)
    groups = [starts[rows] for rows in chunks.group(starts)]
    jobs = [(partial(_runs, each, length, each[0]), each[0], each[-1] + length) for each in groups]
    return [native(np.concatenate(parts)) for parts in zip(*chunks.map(jobs), strict=True)]


def _runs(starts: Integers, length: int, origin: int, slicer: Slicer) -> list[Array]:
    rows = (
        starts - origin
        if length == 1
        else (starts[:, None] + np.arange(-origin, length - origin)).ravel()
    )
    return [piece[rows] for piece in slicer(origin, starts[-1] + length)]


def probe(arrays: Sequence[Array], count: int) -> list[Array]:
    """Up to `count` rows from all over each array."""
    return gather(arrays, spread(0, len(arrays[0]), min(len(arrays[0]), count)))


def spread(start: int, stop: int, count: int, length: int = 1) -> Integers:
    """Starts of `count` disjoint runs from all over a range, with no period that could alias."""
    stride = (stop - start) / count
    k = np.arange(count)
    jitter = k * k * 0.6180339887498949 % 1
    return np.asarray(start + k * stride + jitter * (stride - length), np.int64)


def check_finite(signal: Array, name: str) -> None:
    """Name the first sample that is not finite."""
    if bad := first_row(signal, lambda piece: ~np.isfinite(piece)):
        raise ValueError(
            f"{name} holds {bad[1]} in row {bad[0]}. Every sample must be finite: fill the gap, or "
            "use the stretches on either side of it."
        )


def first_row(array: Array, test: Callable[[Array], Array]) -> tuple[int, Any] | None:
    """The first row with an entry that passes `test`, and that entry."""
    if not isinstance(array, np.ndarray):
        edges = np.unique(np.cumsum([0, *array.chunks[0]])).tolist()
        jobs = [(partial(_first_in, test, a, b), a, b) for a, b in itertools.pairwise(edges)]
        return next(filter(None, Chunks([array]).map(jobs)), None)
    step = max(1, MOST_SAMPLES // 4 // (array.shape[1] if array.ndim == 2 else 1))
    for start in range(0, len(array), step):
        piece = np.asarray(array[start : start + step])
        found = test(piece)
        if found.any():
            place = np.unravel_index(np.argmax(found), found.shape)
            return start + int(place[0]), piece[place].item()
    return None


def _first_in(
    test: Callable[[Array], Array], start: int, stop: int, slicer: Slicer
) -> tuple[int, Any] | None:
    found = first_row(slicer(start, stop)[0], test)
    return found and (start + found[0], found[1])
