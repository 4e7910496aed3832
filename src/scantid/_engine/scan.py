"""Looking into arrays wherever they lie: a few of their rows, or the first of some kind."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from scantid._arrays import Array, Integers
from scantid._containers import in_memory
from scantid._engine.backend import Backend, Fetch, Job, Local
from scantid._engine.blocks import MOST_SAMPLES, batches, spread
from scantid._engine.cluster import Cluster
from scantid._engine.team import Team
from scantid._errors import place
from scantid._kernels.tiles import readable


def backend_of(arrays: Sequence[Array]) -> Backend:
    """The back end that holds these arrays."""
    is_local = all(isinstance(array, np.ndarray) for array in arrays)
    return Local(arrays) if is_local else Cluster(arrays)


def width_of(arrays: Sequence[Array]) -> int:
    """The samples in one row of all the arrays."""
    return sum(array.shape[1] if array.ndim == 2 else 1 for array in arrays)


def native(array: Array) -> Array:
    """A piece of a record, in memory and of a type that the kernels read."""
    array = in_memory(array)
    if readable(array.real):
        return array
    if array.dtype.kind in "iu" and array.max(initial=0) < 1 << 63:
        return array.astype(np.int64)
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def gather(arrays: Sequence[Array], starts: Integers, length: int = 1) -> list[Array]:
    """Runs of rows of each array, end to end in memory. `starts` ascend."""

    def pick(fetch: Fetch, block: Integers) -> list[Array]:
        start, stop = block[0, 0], block[-1, 1]
        rows = (block[:, :1] + np.arange(-start, length - start)).ravel()
        return [piece[rows] for piece in fetch(start, stop)]

    parts: list[list[Array]] = []
    backend_of(arrays).run(Job(pick), [starts[:, None] + (0, length)], Team(1), parts.append)
    return [native(np.concatenate(pieces)) for pieces in zip(*parts, strict=True)]


def probe(arrays: Sequence[Array], count: int, length: int = 1) -> list[Array]:
    """Up to `count` runs of rows from all over each array."""
    rows = len(arrays[0])
    return gather(arrays, spread(0, rows, min(rows // length, count), length), length)


def first_rows(array: Array, test: Callable[[Array], Array], most: int) -> list[tuple[int, Any]]:
    """The first `most` entries that pass `test`, each with its row."""

    def look(fetch: Fetch, block: Integers) -> list[tuple[int, Any]]:
        (piece,) = fetch(*block[0])
        passes = test(piece)
        where = np.unravel_index(np.flatnonzero(passes)[:most], passes.shape)
        return list(zip((block[0, 0] + where[0]).tolist(), piece[where].tolist(), strict=True))

    found: list[tuple[int, Any]] = []
    runs = batches(0, len(array), max(1, MOST_SAMPLES // 4 // width_of([array])))
    job, blocks = Job(look, multiple=1), list(runs[:, None])
    backend_of([array]).run(
        job, blocks, Team(1), lambda more: found.extend(more[: most - len(found)])
    )
    return found


def first_row(array: Array, test: Callable[[Array], Array]) -> tuple[int, Any] | None:
    """The first row with an entry that passes `test`, and that entry."""
    return next(iter(first_rows(array, test, 1)), None)


def check_finite(signal: Array, name: str) -> None:
    """Name the first sample that is not finite."""
    if bad := first_row(signal, lambda piece: ~np.isfinite(piece)):
        raise ValueError(
            f"{name} holds {bad[1]} in {place(bad[0])}. Every sample must be finite: fill the gap, "
            "or use the stretches on either side of it."
        )
