"""BLAS on one thread while a solver runs: after each call, its other threads spin against ours."""

import functools
import importlib
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# The setting is the whole process's, so of several calls at once the last to end restores it.
_lock = threading.Lock()
_calls: list[list[int]] = []  # for each, the thread counts before the first


@functools.cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    importlib.import_module("scipy.linalg")  # it brings a BLAS of its own
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set(counts: list[int]) -> None:
    for library, count in zip(_libraries(), counts, strict=True):
        library.set_num_threads(count)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold every BLAS to one thread."""
    with _lock:
        before = _calls[0] if _calls else [library.num_threads for library in _libraries()]
        _calls.append(before)
    try:
        _set([1] * len(before))
        yield
    finally:
        with _lock:
            _calls.pop()
            if not _calls:
                _set(before)


def _after_fork() -> None:
    """The calls in progress do not go on in the child."""
    if _calls:
        _set(_calls[0])
    _calls.clear()
    _lock.release()


os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_after_fork)
