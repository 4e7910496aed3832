"""One solver for one record or for a stack of them.

In a stack, whatever differs from record to record has one more axis, in front, with a *lane* for
each. The same lines of code serve both cases, if every branch on a record's own numbers is one of
these:

- `strays` guards a side path that is written for one record. The records of a stack that would take
  it are set aside, to be fitted alone.
- `anywhere` guards a path that a stack can take too, for `only` some of its lanes. `where` then
  merges what came of it.

Kernels skip the lanes that are not *live*, so these hold no meaningful numbers. Several points for
each record have their own axis before that of the lanes.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import fields, is_dataclass
from functools import cached_property, wraps
from typing import Any, TypeAlias, TypeVar

import numpy as np

from scantid._arrays import Array

Each: TypeAlias = Any  # a number, or a vector with one for each lane
Result = TypeVar("Result")


class Stack:
    """The lanes that are `kept` in it, and those of them that the present step is for."""

    def __init__(self, size: int) -> None:
        self.kept = self.live = np.ones(size, bool)


class NoneKeptError(Exception):
    """Every record of a stack has been set aside."""


_STACK: ContextVar[Stack | None] = ContextVar("stack", default=None)


@contextmanager
def stacked(size: int) -> Iterator[Stack]:
    """Run the block on a stack, for as long as any record is kept."""
    token = _STACK.set(stack := Stack(size))
    try:
        with np.errstate(all="ignore"), suppress(NoneKeptError):
            yield stack
    finally:
        _STACK.reset(token)


class only:
    """A block that is for the live lanes which meet a condition."""

    __slots__ = ("_before", "_condition", "_stack")

    def __init__(self, condition: Each = True) -> None:
        self._stack, self._condition = _STACK.get(), condition

    def __enter__(self) -> None:
        if stack := self._stack:
            self._before, stack.live = stack.live, stack.live & self._condition

    def __exit__(self, *_: object) -> None:
        if stack := self._stack:
            stack.live = self._before & stack.kept


def live() -> Each:
    """The mask of the live lanes; True for a lone record."""
    stack = _STACK.get()
    return np.True_ if stack is None else stack.live


def strays(condition: Each = True) -> bool:
    """Whether a lone record takes a side path. Those of a stack are set aside, and none does."""
    if (stack := _STACK.get()) is None:
        return bool(condition)
    if np.count_nonzero(leaving := stack.live & condition):
        stack.kept, stack.live = stack.kept & ~leaving, stack.live & ~leaving
        if not np.count_nonzero(stack.kept):
            raise NoneKeptError
    return False


def finished(condition: Each) -> bool:
    """Let these lanes leave the `only` block, and say if none is left in it."""
    if (stack := _STACK.get()) is None:
        return bool(condition)
    stack.live = stack.live & np.logical_not(condition)
    return not np.count_nonzero(stack.live)


def anywhere(condition: Each) -> bool:
    """Whether it holds in some live lane."""
    stack = _STACK.get()
    return bool(condition if stack is None else np.count_nonzero(stack.live & condition))


def share_of(condition: Each) -> float:
    """That of the live lanes in which it holds; 1 if there are none."""
    if (stack := _STACK.get()) is None:
        return 1.0 if condition else 0.0
    count = np.count_nonzero(stack.live)
    return np.count_nonzero(stack.live & condition) / count if count else 1.0


def common(values: Any) -> Any:
    """The value, or the row of values, that most live lanes have. The others are set aside."""
    if (stack := _STACK.get()) is None:
        return values
    usual = values[stack.live.argmax()]
    if share_of((values == usual).reshape(len(values), -1).all(1)) < 0.5:
        kinds, counts = np.unique(values[stack.live], axis=0, return_counts=True)
        usual = kinds[counts.argmax()]
    strays((values != usual).reshape(len(values), -1).any(1))
    return usual


def where(condition: Each, ours: Result, theirs: Any) -> Result:
    """Choose lane by lane between numbers, arrays, or tuples and dataclasses of those."""
    if not getattr(condition, "ndim", 0):
        return ours if condition else theirs
    return _merged(condition, ours, theirs)  # type: ignore[no-any-return]


def _merged(mask: Array, ours: Any, theirs: Any) -> Any:
    if ours is None or theirs is None or ours is theirs:
        return theirs if ours is None else ours
    if isinstance(ours, tuple):
        parts = [_merged(mask, *pair) for pair in zip(ours, theirs, strict=True)]
        return ours._make(parts) if hasattr(ours, "_make") else tuple(parts)
    if not isinstance(ours, np.ndarray | float) and is_dataclass(ours):
        pairs = ((getattr(ours, each.name), getattr(theirs, each.name)) for each in fields(ours))
        kind: Any = type(ours)
        return kind(*(_merged(mask, *pair) for pair in pairs))
    axes = max(getattr(ours, "ndim", 0), getattr(theirs, "ndim", 0))
    if not axes and ours == theirs:
        return ours
    if axes > 1 and np.shape(ours) == np.shape(theirs):  # rows are copied faster than entries
        merged, (lanes,) = theirs.copy(), mask.nonzero()
        merged[lanes] = np.asarray(ours)[lanes]
        return merged
    return np.where(mask.reshape(-1, *[1] * (axes - 1)), ours, theirs)


def in_lane(values: Result, lane: int) -> Result:
    """One record's part of an array, or of a tuple or a dict of arrays and shared values."""
    whole: Any = values
    if isinstance(values, np.ndarray) and values.ndim and len(values):
        whole = values[lane]
    elif isinstance(values, dict):
        whole = {name: in_lane(each, lane) for name, each in values.items()}
    elif hasattr(values, "_make"):
        whole = whole._make(in_lane(each, lane) for each in whole)
    return whole  # type: ignore[no-any-return]


def for_each(function: Callable[[Any], Any]) -> Each:
    """An array of a function's values for each live lane, which it takes as a lone record.

    It is given the lane's index into any array; that is `()` if there is no stack.
    """
    if (stack := _STACK.get()) is None:
        return function(())
    (lanes,), token = stack.live.nonzero(), _STACK.set(None)
    try:
        found = np.array([*map(function, lanes.tolist() or [0])])
    finally:
        _STACK.reset(token)
    values = np.zeros((len(stack.live), *found.shape[1:]), found.dtype)
    values[lanes] = found[: len(lanes)]
    return values


def settled(method: Callable[[Any], Result]) -> cached_property[Result]:
    """A cached property that is worked out for all of its object's `lanes`, whichever are live."""

    @wraps(method)
    def for_all(self: Any) -> Result:
        with only():
            if stack := _STACK.get():
                stack.live = stack.kept & self.lanes
            return method(self)

    return cached_property(for_all)


def larger(a: Each, b: Each) -> Each:
    """The larger of two, without NumPy's overhead on numbers."""
    return np.maximum(a, b) if type(a) is np.ndarray or type(b) is np.ndarray else max(a, b)


def smaller(a: Each, b: Each) -> Each:
    """The smaller of two."""
    return np.minimum(a, b) if type(a) is np.ndarray or type(b) is np.ndarray else min(a, b)


def highest(values: Each) -> Any:
    """The largest over all lanes."""
    return values.max() if type(values) is np.ndarray else values


def spread_over(values: Each, axes: int = 1) -> Each:
    """A number for each record, shaped to multiply each one's vector or, with 2 `axes`, matrix."""
    return values[(..., *[None] * axes)] if type(values) is np.ndarray else values


def for_lanes(values: Array) -> Array:
    """A number for each of several points, shaped to go with any number for each record."""
    return values if _STACK.get() is None else values[:, None]


def own_lanes() -> tuple[Array, ...]:
    """What goes before each record's own row of indices, to take its entries from an array."""
    stack = _STACK.get()
    return () if stack is None else (np.arange(len(stack.kept))[:, None],)


def picked(values: Array, which: Each) -> Each:
    """For each record, one of its several points or their values."""
    return values[which, np.arange(len(which))] if np.ndim(which) else values[which]
