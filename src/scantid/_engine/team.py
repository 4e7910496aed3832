"""The threads and the progress bar of one call."""

import itertools
import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from contextvars import copy_context
from functools import cache, cached_property
from importlib import import_module
from typing import Any, TypeVar

from scantid._arrays import as_count

Result = TypeVar("Result")


def default_workers() -> int:
    """The CPUs that this process may really use, capped by ``OMP_NUM_THREADS``."""
    cpus = _cpus(frozenset(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()))
    cap = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(cpus, int(cap) or cpus) if cap.isdecimal() else cpus


@cache
def _cpus(affinity: frozenset[int]) -> int:
    return int(import_module("loky").cpu_count())


def _wait_for(name: str) -> None:
    """A pool loses track of a thread if Ctrl-C comes while it starts, though the thread ends."""
    while any(thread.name.startswith(name) and thread.ident for thread in threading.enumerate()):
        time.sleep(0.001)


class Team(ExitStack):
    """A pool that lives as long as one call. The calling thread is one of the workers."""

    def __init__(self, workers: int | None = None, progress: bool = False) -> None:
        super().__init__()
        self._workers = None if workers is None else as_count(workers, "workers")
        self._bar: Any = None
        if progress:
            from tqdm.auto import tqdm

            quiet = type("tqdm", (tqdm,), {"monitor_interval": 0})  # its monitor would outlive us
            bar = quiet(total=0, unit="block", desc="scantid", leave=False)
            self._bar = self.enter_context(bar)

    @cached_property
    def workers(self) -> int:
        """How many threads may work at once."""
        return self._workers or default_workers()

    def run(
        self, task: Callable[[Any], Result], items: Sequence[Any], take: Callable[[Result], object]
    ) -> None:
        """Run `task` on every item, and hand the results to `take` in the items' order.

        `Executor.map` would do, but a future for each item makes whole calls a tenth slower.
        """
        if self._bar is not None:
            self._bar.total += len(items)
            take = self._counting(take)
        if len(items) == 1 or self.workers == 1:
            for item in items:
                take(task(item))
            return

        tickets, lock = itertools.count(), threading.Lock()
        waiting: dict[int, Result] = {}
        due, failed, others = 0, False, items[1 : self.workers]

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
            helpers = [self._pool.submit(copy_context().run, work) for _ in others]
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

    @cached_property
    def _pool(self) -> Any:
        from concurrent.futures import ThreadPoolExecutor

        name = f"scantid-{id(self)}-"
        self.callback(_wait_for, name)
        return self.enter_context(ThreadPoolExecutor(self.workers - 1, name))

    def _counting(self, take: Callable[[Result], object]) -> Callable[[Result], object]:
        return lambda result: (take(result), self._bar.update())
