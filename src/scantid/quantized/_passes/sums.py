"""What a likelihood pass adds up, and where each part lies in the kernel's flat array."""

import enum
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scantid._arrays import Floats, Integers
from scantid._kernels import likelihood as kernel
from scantid._stack import Each, anywhere
from scantid.quantized._model.layout import Kernel

BINNED = 4 * kernel.BIN_COUNT  # the numbers in the bins


class Order(enum.IntEnum):
    """What a pass adds up beside the log-likelihood."""

    VALUE = kernel.VALUE
    SCORE = kernel.SCORE
    HESSIAN = kernel.HESSIAN
    FISHER = kernel.FISHER


class BatchSums(NamedTuple):
    """Each batch's scores, information in the intercept and first row. Only a lone one is empty.

    In a stack, zeros follow a record's own `count` of them.
    """

    scores: Floats
    information: Floats
    starts: Integers
    length: int
    count: Each


@dataclass(slots=True)
class Sums:
    """One pass, in the kernel's parameters. `matrix` is minus the Hessian, or Fisher's."""

    value: Each
    weight: Each
    squared_weight: Each
    rows: Each
    score: Floats
    matrix: Floats | None
    batches: BatchSums | None
    bins: Floats | None


class Shape(NamedTuple):
    """That of the sums for d parameters."""

    d: int
    order: Order
    batches: int = 0
    binned: bool = False

    @property
    def size(self) -> int:
        """The numbers that the kernel adds up."""
        d, order, batches, binned = self
        matrix = d * d * (order >= Order.HESSIAN)
        return kernel.HEAD_SIZE + d + matrix + batches * (d + 1) + BINNED * binned

    def split(self, flat: Floats) -> tuple[Floats, Floats | None, Floats]:
        """Views of the score, of the matrix, and of the rest: the batches and then the bins."""
        d = self.d
        start = stop = kernel.HEAD_SIZE + d
        matrix = None
        if self.order >= Order.HESSIAN:
            matrix = flat[..., start : (stop := start + d * d)].reshape(*flat.shape[:-1], d, d)
        return flat[..., kernel.HEAD_SIZE : start], matrix, flat[..., stop:]

    def table(self, rest: Floats) -> Floats:
        """A view of the batches, a row for each."""
        return rest[..., : self.batches * (self.d + 1)].reshape(*rest.shape[:-1], -1, self.d + 1)

    def unpack(self, flat: Floats, batch: int = 0, first: int = 0) -> Sums:
        """Name the parts. Batches of `batch` rows start at row `first`."""
        (score, matrix, rest), batches, head = self.split(flat), None, flat.T
        if batch:
            batches = filled_batches(self.table(rest), batch, first)
            score = np.einsum("...bj->...j", batches.scores)
        binned = rest[..., -BINNED:].reshape(*flat.shape[:-1], -1, 4) if self.binned else None
        return Sums(head[0], head[1], head[2], head[3], score, matrix, batches, binned)


def filled_batches(table: Floats, batch: int, first: int) -> BatchSums:
    """Those of a table with a row for every `batch` rows from the `first`."""
    *lanes, count, _ = table.shape
    if not lanes and np.count_nonzero(table[:, -1]) == count:
        starts = np.arange(first, first + batch * count, batch)
        return BatchSums(table[:, :-1], table[:, -1], starts, batch, np.int64(count))
    empty = (table[..., -1] == 0) & (table[..., Kernel.INTERCEPT - 1] == 0)
    counts, order = np.maximum(count - empty.sum(-1), 1), empty.argsort(-1, kind="stable")
    if anywhere((empty[..., :-1] > empty[..., 1:]).any(-1)):
        table = np.take_along_axis(table, order[..., None], -2)
    kept = slice(None if lanes else counts)
    return BatchSums(
        table[..., kept, :-1], table[..., kept, -1], first + batch * order[..., kept], batch, counts
    )
