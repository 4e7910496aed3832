"""Cut a record into blocks, run a pass on them, and add the sums in block order.

Blocks depend on the problem's shape alone, so a result is the same to the last bit for any
number of workers.
"""

from __future__ import annotations

import itertools
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import numpy as np

from scantid._arrays import Array, Integers, as_count
from scantid._kernels.tiles import readable

if TYPE_CHECKING:
    from concurrent.futures import Executor

Opened = TypeVar("Opened")
Result = TypeVar("Result")

# A block's work in nanoseconds: enough to hide the interpreter, little enough to obey Ctrl-C.
LEAST_WORK, MOST_WORK = 150e3, 20e6
# Samples of a block that may have to be converted, over all of its arrays.
MOST_SAMPLES = 1 << 20


def default_workers() -> int:
    """The CPUs that this process may really use, capped by ``OMP_NUM_THREADS``."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()]
    setting = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    limits += [int(setting) if setting.isdecimal() else None, _QUOTA]
    return min((limit for limit in limits if limit), default=1)


def _container_quota() -> int | None:
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            words = " ".join(Path("/sys/fs/cgroup", name).read_text() for name in files).split()
            return max(-(-int(words[0]) // int(words[1])), 0)
        except (OSError, ValueError):  # no such control group, or no limit
            continue
    return None


_QUOTA = _container_quota()


class Team:
    """The threads and the progress bar of one call. The calling thread is one of the workers."""

    def __init__(self, workers: int | None = None, progress: bool = False) -> None:
        self._workers = None if workers is None else as_count(workers, "workers")
        self._progress = progress
        self._pool: Executor | None = None
        self._bar: Any = None
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        if self._progress:
            from tqdm.auto import tqdm

            bar = tqdm(total=0, unit="block", desc="scantid", leave=False)
            self._bar = self._resources.enter_context(bar)
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    @property
    def workers(self) -> int:
        """How many threads may work at once."""
        if self._workers is None:
            self._workers = default_workers()
        return self._workers

    def run(
        self, task: Callable[[Any], Result], items: Sequence[Any], take: Callable[[Result], object]
    ) -> None:
        """Run `task` on every item, and hand the results to `take` in the items' order."""
        if self._bar is not None:
            self._bar.total += len(items)
            take = self._counting(take)
        if len(items) == 1 or self.workers == 1:
            for item in items:
                take(task(item))
            return

        tickets, lock = itertools.count(), threading.Lock()
        waiting: dict[int, Result] = {}
        due, failed = 0, False

        def work() -> None:
            nonlocal due, failed
            try:
                while not failed and (ticket := next(tickets)) < len(items):
                    waiting[ticket] = task(items[ticket])
                    with lock:
                        while due in waiting:
                            take(waiting.pop(due))
                            due += 1
            except BaseException:
                failed = True
                raise

        try:
            helpers = [self._threads().submit(work) for _ in items[1 : self.workers]]
            work()
            for helper in helpers:
                if not helper.cancel():
                    helper.result()
        finally:
            failed = True

    def map(self, task: Callable[[Any], Result], items: Sequence[Any]) -> list[Result]:
        """The results of `task` on every item."""
        results: list[Result] = []
        self.run(task, items, results.append)
        return results

    def _threads(self) -> Executor:
        if self._pool is None:
            from concurrent.futures import ThreadPoolExecutor

            self._pool = self._resources.enter_context(ThreadPoolExecutor(self.workers - 1))
        return self._pool

    def _counting(self, take: Callable[[Result], object]) -> Callable[[Result], object]:
        return lambda result: (take(result), self._bar.update())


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
        self.arrays, self._opener, self._before, self._after = arrays, opener, before, after
        self.in_place = all(isinstance(a, np.ndarray) and readable(a.real) for a in arrays)
        self._whole = opener(arrays, 0) if self.in_place else None
        self.width = sum(array.shape[1] if array.ndim == 2 else 1 for array in arrays)

    def __len__(self) -> int:
        return len(self.arrays[0])

    def cut(
        self, start: int, stop: int, cost: float, *, least: int = 1, share: bool = True
    ) -> Integers:
        """Blocks of shape (count, 1, 2), each one run of rows."""
        return cut(start, stop, cost, least=least, most=MOST_SAMPLES // self.width, share=share)[
            :, None
        ]

    def open(self, start: int, stop: int) -> Opened:
        """The arrays, or enough of them for these rows."""
        if self._whole is not None:
            return self._whole
        start = max(start - self._before, 0)
        return self._opener([native(a[start : stop + self._after]) for a in self.arrays], start)

    def run(
        self,
        team: Team,
        task: Callable[..., Result],
        blocks: Sequence[Integers] | Integers,
        take: Callable[[Result], object],
        *arguments: object,
        here: bool = False,
    ) -> None:
        """Hand ``task(opened, block, *arguments)`` to `take`, for each block in order.

        A block is an ascending array of runs of rows, each a start and a stop. A task that writes
        to this process's memory must run `here`.
        """

        def on_block(block: Integers) -> Result:
            return task(self._whole or self.open(block[0, 0], block[-1, 1]), block, *arguments)

        team.run(on_block, blocks, take)  # type: ignore[arg-type]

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

        def add(part: Array) -> None:
            if total:
                total[0] += part
            else:
                total.append(part)

        self.run(team, task, blocks, add, *arguments, here=here)
        return total[0]

    def thinned(self, starts: Integers, length: int) -> tuple[Record[Opened], Integers]:
        """A record that is quick to read and holds these runs of rows, and where they lie in it."""
        if self.in_place:
            return self, np.column_stack([starts, starts + length])
        offsets = np.arange(-self._before, length + self._after)
        rows = (starts[:, None] + offsets).ravel()
        pieces = [native(array[rows]) for array in self.arrays]
        starts = self._before + len(offsets) * np.arange(len(starts))
        record = Record(pieces, self._opener, before=self._before, after=self._after)
        return record, np.column_stack([starts, starts + length])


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
    step = max(1, MOST_SAMPLES // 4 // (array.shape[1] if array.ndim == 2 else 1))
    for start in range(0, len(array), step):
        piece = np.asarray(array[start : start + step])
        found = test(piece)
        if found.any():
            place = np.unravel_index(np.argmax(found), found.shape)
            return start + int(place[0]), piece[place].item()
    return None
