"""The back end for Dask arrays: work goes to the chunks, and only its results come back."""

import itertools
import pickle
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from scantid._arrays import Array, Integers
from scantid._containers import in_memory
from scantid._engine.backend import Job, Take, add_to
from scantid._engine.team import Team

MOSTLY = 0.9  # of a chunk, from which a task takes it whole


class Cluster:
    """Arrays of equal length, of which at least one is a Dask array. The largest one leads."""

    def __init__(self, arrays: Sequence[Any]) -> None:
        self._arrays, self._chunks = arrays, dict[int, tuple[Integers, Any]]()
        for k, array in enumerate(arrays):
            if not isinstance(array, np.ndarray):
                whole_rows = array.rechunk({1: -1}) if array.ndim == 2 else array
                self._chunks[k] = np.cumsum([0, *array.chunks[0]]), whole_rows.to_delayed().ravel()
        leader = max(self._chunks, key=lambda k: self._arrays[k].nbytes)
        self._edges, chunks = self._chunks[leader]
        holders = _holders(self._arrays[leader])
        self._homes = [holders.get(chunk.key) for chunk in chunks]

    def run(self, job: Job, blocks: Sequence[Integers], team: Team, take: Take) -> None:
        """Hand the job's results to `take`, in the blocks' order. Each chunk gets one task."""
        from dask.base import compute

        by_chunk: dict[int, list[Integers]] = {}
        for block in (self._aligned(each, job.multiple) for each in blocks):
            owners = self._edges.searchsorted(block[:, 0], "right") - 1
            for owner in dict.fromkeys(owners.tolist()):
                by_chunk.setdefault(owner, []).append(block[owners == owner])
        tasks = [self._task(job, group, self._homes[owner]) for owner, group in by_chunk.items()]
        (results,) = team.map(lambda each: compute(*each, optimize_graph=False), [tasks])  # type: ignore[no-untyped-call]
        for result in itertools.chain(*results):
            take(result)

    def _aligned(self, block: Integers, multiple: int) -> Integers:
        """The runs, cut at the first `multiple` of rows into each chunk."""
        if not multiple:
            return block
        runs: list[tuple[int, int]] = []
        for start, stop in block.tolist():
            edges = self._edges[(start < self._edges) & (self._edges < stop)]
            cuts = np.minimum(edges + (start - edges) % multiple, stop).tolist()
            runs += itertools.pairwise(sorted({start, *cuts, stop}))
        return np.array(runs, np.int64)

    def _task(self, job: Job, blocks: list[Integers], home: Sequence[str] | None) -> Any:
        import cloudpickle
        from dask.base import annotate
        from dask.delayed import delayed

        start, stop = max(blocks[0][0, 0] - job.before, 0), blocks[-1][-1, 1] + job.after
        pieces = [self._pieces(k, start, stop) for k in range(len(self._arrays))]
        origins = [list(each) for each in pieces]
        # Dask's own pickling would leave the job's small arrays unaligned for the kernels.
        run = partial(_run, cloudpickle.dumps((job, blocks), protocol=4), origins)
        # Left to itself, the scheduler may bring a chunk to the worker that holds its overlap.
        with annotate(**({"workers": home, "allow_other_workers": True} if home else {})):
            return delayed(run, pure=False)(*(piece for each in pieces for piece in each.values()))

    def _pieces(self, k: int, start: int, stop: int) -> dict[int, Any]:
        """By first row: whole chunks where most is wanted, and elsewhere the part that travels."""
        if k not in self._chunks:
            return {start: np.asarray(self._arrays[k][start:stop])}
        (edges, chunks), pieces = self._chunks[k], {}
        for i in range(edges.searchsorted(start, "right") - 1, edges[:-1].searchsorted(stop)):
            first, last = edges[i : i + 2].tolist()
            low, high = max(start, first), min(stop, last)
            if high - low > MOSTLY * (last - first):
                pieces[first] = chunks[i]
            elif high > low:
                pieces[low] = chunks[i][low - first : high - first]
        return pieces


def _holders(array: Any) -> dict[Any, Sequence[str]]:
    """The workers that hold each persisted chunk."""
    futures = sys.modules["distributed"].futures_of(array) if "distributed" in sys.modules else []
    return dict(futures[0].client.who_has(futures)) if futures else {}


def _run(pickled: bytes, origins: list[list[int]], *flat: Array) -> list[Any]:
    supply, (job, blocks) = iter(flat), pickle.loads(pickled)
    arrays = [{origin: in_memory(next(supply)) for origin in each} for each in origins]

    def rows(pieces: dict[int, Array], start: int, stop: int) -> Array:
        parts = [
            piece[max(start - origin, 0) : stop - origin]
            for origin, piece in pieces.items()
            if origin < stop and origin + len(piece) > start
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    results: list[Any] = []
    take = partial(add_to, results) if job.additive else results.append
    for block in blocks:
        take(job.run(lambda start, stop: [rows(each, start, stop) for each in arrays], block))
    return results
