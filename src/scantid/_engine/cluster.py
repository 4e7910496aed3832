"""Dask arrays: work goes to the chunks, and only its results come back."""

from __future__ import annotations

import itertools
import pickle
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from scantid._arrays import Array, Integers

Slicer = Callable[[int, int], list[Array]]


class Chunks:
    """Arrays of equal length, of which at least one is a Dask array."""

    def __init__(self, arrays: Sequence[Any]) -> None:
        self._arrays = [
            a if isinstance(a, np.ndarray) else a.rechunk({1: -1}) if a.ndim == 2 else a
            for a in arrays
        ]
        self._chunks = [
            None if isinstance(a, np.ndarray) else a.to_delayed().ravel() for a in self._arrays
        ]
        self._edges = [
            np.cumsum([0, len(a)] if isinstance(a, np.ndarray) else [0, *a.chunks[0]])
            for a in self._arrays
        ]
        spread = [k for k, chunks in enumerate(self._chunks) if chunks is not None]
        self._leader = self._edges[max(spread, key=lambda k: self._arrays[k].nbytes)]

    def aligned(self, runs: Integers, multiple: int) -> Integers:
        """Consecutive runs, cut again at the first `multiple` of rows into each chunk."""
        starts, stop = runs[:, 0], runs[-1, 1]
        edges = self._leader[(self._leader > starts[0]) & (self._leader < stop)]
        owners = starts.searchsorted(edges, "right") - 1
        cuts = np.minimum(edges + (starts[owners] - edges) % multiple, runs[owners, 1])
        bounds = np.unique(np.concatenate([starts, cuts, [stop]]))
        return np.column_stack([bounds[:-1], bounds[1:]])

    def group(self, starts: Integers) -> list[slice]:
        """Ascending rows, split by the chunk of the largest array that holds them."""
        if len(starts) == 1:
            return [slice(1)]
        cuts = np.unique(np.searchsorted(starts, self._leader)).tolist()
        return [slice(*pair) for pair in itertools.pairwise(cuts)]

    def map(self, jobs: Sequence[tuple[Callable[[Slicer], Any], int, int]]) -> list[Any]:
        """Run each ``job(slicer)`` beside its rows; ``slicer(start, stop)`` gives some of them."""
        import cloudpickle
        from dask.base import compute
        from dask.delayed import delayed

        tasks = []
        for job, start, stop in jobs:
            pieces = [self._pieces(k, start, stop) for k in range(len(self._arrays))]
            origins = [[origin for origin, _ in each] for each in pieces]
            # Dask's own pickling would leave the job's small arrays unaligned for the kernels.
            run = delayed(partial(_run, cloudpickle.dumps(job, protocol=4), origins), pure=False)
            tasks.append(run(*(piece for each in pieces for _, piece in each)))
        return list(compute(*tasks, optimize_graph=False))  # type: ignore[no-untyped-call]

    def _pieces(self, k: int, start: int, stop: int) -> list[tuple[int, Any]]:
        """Whole chunks where most is wanted, and elsewhere only the part that has to travel."""
        from dask.delayed import delayed

        chunks, edges, pieces = self._chunks[k], self._edges[k], []
        if chunks is None:
            return [(start, np.asarray(self._arrays[k][start:stop]))]
        for i in range(
            int(edges.searchsorted(start, "right")) - 1,
            min(int(edges.searchsorted(stop)), len(chunks)),
        ):
            first, last = int(edges[i]), int(edges[i + 1])
            low, high = max(start, first), min(stop, last)
            if 10 * (high - low) > 9 * (last - first):
                pieces.append((first, chunks[i]))
            elif high > low:
                pieces.append(
                    (low, delayed(_part, pure=False)(chunks[i], low - first, high - first))
                )
        return pieces


def _part(chunk: Array, start: int, stop: int) -> Array:
    return chunk[start:stop]


def _run(job: bytes, origins: list[list[int]], *flat: Array) -> Any:
    supply = iter(flat)
    arrays = [[(origin, next(supply)) for origin in each] for each in origins]

    def rows(pieces: list[tuple[int, Array]], start: int, stop: int) -> Array:
        parts = [
            piece[max(start - at, 0) : stop - at]
            for at, piece in pieces
            if at < stop and at + len(piece) > start
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    return pickle.loads(job)(lambda start, stop: [rows(pieces, start, stop) for pieces in arrays])
