"""What a likelihood pass adds up, and where each part lies in the kernel's flat array."""

import enum
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scantid._arrays import Floats, Integers
from scantid._kernels import likelihood as kernel
from scantid.quantized._model.layout import Kernel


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


class Views(NamedTuple):
    """The parts of a flat array that follow its head."""

    score: Floats
    matrix: Floats | None
    batches: Floats
    bins: Floats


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
        return kernel.HEAD_SIZE + d + matrix + batches * (d + 1) + 4 * kernel.BIN_COUNT * binned

    def split(self, flat: Floats) -> Views:
        """Views of its parts."""
        d, order, batches, _ = self
        start, square = kernel.HEAD_SIZE + d, order >= Order.HESSIAN
        stop = start + d * d * square
        matrix, end = flat[start:stop].reshape(d, d) if square else None, stop + batches * (d + 1)
        table = flat[stop:end].reshape(-1, d + 1)
        return Views(flat[kernel.HEAD_SIZE : start], matrix, table, flat[end:])

    def unpack(self, flat: Floats, batch: int = 0, first: int = 0) -> Sums:
        """Name the parts. Batches of `batch` rows start at row `first`."""
        value, weight, squared_weight, rows = flat[:4].tolist()
        (score, matrix, table, bins), batches, d = self.split(flat), None, self.d
        if batch:
            (filled,) = np.logical_or(table[:, d], table[:, Kernel.INTERCEPT - 1]).nonzero()
            filled = filled if len(filled) else np.zeros(1, int)
            table = table if len(filled) == len(table) else table[filled]
            batches = BatchSums(table[:, :d], table[:, d], first + batch * filled, batch)
            score = batches.scores.sum(0)
        binned = bins.reshape(-1, 4) if self.binned else None
        return Sums(value, weight, squared_weight, int(rows), score, matrix, batches, binned)
