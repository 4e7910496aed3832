"""What a likelihood pass adds up, and where each part lies in the kernel's flat array."""

import enum
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scantid._arrays import Floats, Integers
from scantid._kernels import likelihood as kernel
from scantid.quantized._model.layout import Kernel

BINNED = 4 * kernel.BIN_COUNT  # the numbers in the bins


class Order(enum.IntEnum):
    """What a pass adds up beside the log-likelihood."""

    VALUE = kernel.VALUE
    SCORE = kernel.SCORE
    HESSIAN = kernel.HESSIAN
    FISHER = kernel.FISHER


class BatchSums(NamedTuple):
    """Each batch's scores, information in the intercept and first row. Only a lone one is empty."""

    scores: Floats
    information: Floats
    starts: Integers
    length: int


@dataclass(slots=True)
class Sums:
    """One pass, in the kernel's parameters. `matrix` is minus the Hessian, or Fisher's."""

    value: float
    weight: float
    squared_weight: float
    rows: int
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
        start = kernel.HEAD_SIZE + d
        if self.order < Order.HESSIAN:
            return flat[kernel.HEAD_SIZE : start], None, flat[start:]
        stop = start + d * d
        return flat[kernel.HEAD_SIZE : start], flat[start:stop].reshape(d, d), flat[stop:]

    def table(self, rest: Floats) -> Floats:
        """A view of the batches, a row for each."""
        return rest[: self.batches * (self.d + 1)].reshape(-1, self.d + 1)

    def unpack(self, flat: Floats, batch: int = 0, first: int = 0) -> Sums:
        """Name the parts. Batches of `batch` rows start at row `first`."""
        value, weight, squared_weight, rows = flat[:4].tolist()
        (score, matrix, rest), batches, d = self.split(flat), None, self.d
        if batch:
            table = self.table(rest)
            (filled,) = np.logical_or(table[:, d], table[:, Kernel.INTERCEPT - 1]).nonzero()
            filled = filled if len(filled) else np.zeros(1, int)
            table = table if len(filled) == len(table) else table[filled]
            batches = BatchSums(table[:, :d], table[:, d], first + batch * filled, batch)
            score = batches.scores.sum(0)
        binned = rest[-BINNED:].reshape(-1, 4) if self.binned else None
        return Sums(value, weight, squared_weight, int(rows), score, matrix, batches, binned)
