"""The one planner: how runs of rows become blocks of work, and where a subsample lies.

A run is a start and a stop, and a block is an array of ascending runs. Blocks depend on the
problem's shape alone, so a result is the same to the last bit for any number of workers.
"""

import functools

import numpy as np

from scantid._arrays import Integers, frozen

# A block's work in nanoseconds: enough to hide the interpreter, little enough to obey Ctrl-C.
LEAST_WORK, MOST_WORK = 150e3, 20e6
MOST_SHARES = 64  # of a job that could be one block
MOST_SAMPLES = 1 << 20  # of a block that may have to be converted, over all of its arrays
VECTOR = 8  # rows that the widest kernels take at once


def plan(
    runs: Integers, cost: float, *, least: int = 1, most: int = MOST_SAMPLES, multiple: int = VECTOR
) -> list[Integers]:
    """Blocks of about equal work, for rows that cost `cost` nanoseconds apiece.

    Short runs are grouped. A lone run, or a long one, is cut at a `multiple` of rows into pieces
    of `least` to `most` rows.
    """
    bounds = runs.tolist()
    lengths = [stop - start for start, stop in bounds]
    longest = max(least, min(most, int(MOST_WORK / cost)))
    shares = max(1, int(min(MOST_SHARES, sum(lengths) * cost / LEAST_WORK)))
    if len(runs) == 1:
        shares = min(shares, max(1, lengths[0] // least))
    shares = 1 << shares.bit_length() - 1  # a power of 2 divides evenly among threads

    pieces = max(-(-max(lengths) // longest), shares if len(runs) == 1 else 1)
    if pieces > 1:
        size = -(-max(lengths) // pieces)
        size += -size % multiple
        return [run[None] for start, stop in bounds for run in batches(start, stop, size)]
    each = min(-(-len(runs) // shares), longest // max(1, *lengths))
    return [runs[k : k + each] for k in range(0, len(runs), each)]


def share(count: int, cost: float, multiple: int = 1) -> list[slice]:
    """`count` items that cost `cost` nanoseconds apiece, in slices for the threads."""
    blocks = plan(one_run(0, count), cost, multiple=multiple)
    return [slice(*block[0].tolist()) for block in blocks]


def one_run(start: int, stop: int) -> Integers:
    """The rows from `start` to `stop`."""
    return np.array([[start, stop]], np.int64)


def batches(start: int, stop: int, size: int) -> Integers:
    """Consecutive runs of `size` rows, the last of which may be shorter."""
    starts = np.arange(start, stop, size)
    return np.column_stack([starts, np.minimum(starts + size, stop)])


@functools.lru_cache(16)
def spread(start: int, stop: int, count: int, length: int = 1) -> Integers:
    """Starts of `count` disjoint runs from all over a range, with no period that could alias."""
    stride = (stop - start) / count
    k = np.arange(count)
    jitter = k * k * 0.6180339887498949 % 1
    return frozen(np.asarray(start + k * stride + jitter * (stride - length), np.int64))
