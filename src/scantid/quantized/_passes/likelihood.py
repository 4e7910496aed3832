"""The likelihood pass, over a whole record or a subsample of it."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from scantid._arrays import Array, Floats, Integers
from scantid._engine import VECTOR, Record, Rows, Team, one_run
from scantid._kernels import likelihood as kernel
from scantid._linalg import Cholesky
from scantid.quantized._model.layout import Kernel
from scantid.quantized._model.links import Link
from scantid.quantized._passes.record import SensorRecord

KINDS = {
    "bits": kernel.BITS,
    "bell": kernel.BELL_FLIPS,
    "curve": kernel.TABLE_FLIPS,
    "codes": kernel.CODES,
}
FEWEST_BATCHES, MOST_BATCHES = 8, 100
BATCH_ROWS = 60  # shorter batches would not outlast the noise's colour
MOST_FISHER_LEVELS = 16
MOST_BINNED = 30_000  # rows, about
MOST_GATHERED = 1 << 21  # samples of a subsample that has to be copied
# A Gram matrix in single precision saves time from so many columns on, and is good to 1e-4 if no
# pivot is smaller than this share of its diagonal entry.
SINGLE_COLUMNS, SINGLE_PIVOT = 12, 0.03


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


class LikelihoodPass:
    """Passes over all rows of a record or, with `runs`, over so many runs of such a length."""

    def __init__(self, record: SensorRecord, team: Team, runs: tuple[int, int] | None = None):
        self.record, self._team, self._runs = record, team, runs
        self.rows = self._select(record.term.signals)
        self.count, self.is_whole = self.rows.count, runs is None
        self._columns = len(record.scales.centres)
        self._may_be_single = self._single = record.fits_floats and self._columns >= SINGLE_COLUMNS
        self.weight = float(self.count)
        """That of the rows which the last pass could use."""
        self.hessian_is_cheap = self.cost(Order.HESSIAN) < 1.8 * self.cost(Order.SCORE)
        self.hessian_is_dear = self._columns >= 48 and self.count * self._columns**2 > 1e8

    def _select(self, signals: Any) -> Rows[kernel.LikelihoodKernel]:
        usable = self.record.term.usable
        rows = Rows(self.record.holding(signals), self._team, one_run(usable.start, usable.stop))
        return rows if self._runs is None else rows.subsample(*self._runs)

    def cost(self, order: Order, extra: int = 0) -> float:
        """Roughly the nanoseconds that a row takes, with `extra` columns."""
        p, width = self._columns + extra, self.rows.record.width
        return 1 + p / 20 + width / 3 + (order >= Order.HESSIAN) * p * (p + 20) / 200

    def for_link(self, link: Link) -> LikelihoodPass:
        """The pass with the columns that another link needs."""
        return LikelihoodPass(self.record.for_link(link), self._team)

    def subsample(self, rows: int) -> LikelihoodPass | None:
        """About `rows` rows in runs from all over the record, unless too many to copy."""
        record, length = self.rows.record, VECTOR * max(8, int(rows ** (2 / 3) / 20))
        copied = 0 if record.opened else rows // length * (length + record.before) * record.width
        if copied > MOST_GATHERED or len(record) - record.before - record.after < 2 * rows:
            return None
        return LikelihoodPass(self.record, self._team, (rows // length, length))

    def sums(self, link: Link, order: Order, v: Floats, *, final: bool = False) -> Sums:
        """A pass at v. A `final` one also keeps the scores of batches, and bins some rows by x."""
        if not final:
            return self._sums(in_kernel(link), order, v)
        low, high = link.span(v[Kernel.OWN])
        binning = self.count // MOST_BINNED, low, (high - low) / kernel.BIN_COUNT
        batch = batch_length(self.count, self._columns)
        sums = self._sums(in_kernel(link), order, v, batch, binning=binning)
        assert sums.batches is not None
        # If gaps leave many batches empty, the rest are cut finer.
        finer = batch_length(sums.rows, self._columns)
        if len(sums.batches.scores) * batch < 0.7 * self.count and finer < 0.7 * batch:
            finer = max(finer, batch // MOST_BATCHES)
            return self._sums(in_kernel(link), order, v, finer, binning=binning)
        return sums

    def tame_sums(self, link: Link, v: Floats, limits: Floats) -> Sums:
        """The information and batches, without the rows that go beyond a column's limit."""
        batch = batch_length(self.count, 0)
        return self._sums(in_kernel(link), information_order(link), v, batch, limits=limits)

    def squares(self, link: Link, limits: Floats | None) -> Sums:
        """Those of least squares onto the link's targets, without the rows beyond `limits`."""
        squares = kernel.KernelLink(kernel.SQUARES, link.levels, False, False, False, link.targets)
        origin = np.zeros(self._columns + Kernel.LINK_SIZE)
        return self._sums(squares, Order.HESSIAN, origin, limits=limits)

    def values(self, link: Link, points: Floats) -> Floats:
        """The log-likelihood at each row of `points`; minus infinity on overflow."""
        groups = [points] if self.record.term.is_linear else points[:, None]
        size = sums_size(points.shape[1], Order.VALUE)
        sums = [self._add(in_kernel(link), Order.VALUE, each, size) for each in groups]
        self.weight = float(sums[0][0, 1])
        return np.fmax(np.vstack(sums)[:, 0], -np.inf)

    @cached_property
    def changes(self) -> float:
        """How many readings differ from the one before."""

        def count(opened: tuple[Array, int], block: Integers) -> Floats:
            piece = opened[0][max(block[0, 0] - 1 - opened[1], 0) : block[-1, 1] - opened[1]]
            return np.array([np.count_nonzero(piece[1:] != piece[:-1])], float)

        rows = Rows(Record([self.record.readings], lambda only, at: (only[0], at), 1), self._team)
        return float(rows.sum(count, rows.blocks(0.2))[0])

    def _sums(
        self, link: kernel.KernelLink, order: Order, v: Floats, batch: int = 0, **options: Any
    ) -> Sums:
        """The matrix is in single precision for as long as that proves good enough."""
        d, first, single = len(v), self.record.term.usable.start, self._single
        size = sums_size(d, order, batch and -(-self.count // batch))
        binned = 4 * kernel.BIN_COUNT if options.get("binning") else 0
        batching = {"single": single, "batch": batch, "origin": first}
        flat = self._add(link, order, v[None], size + binned, **batching, **options)[0]
        sums = unpack(flat[:size], d, order, batch, first)
        if sums.matrix is not None and self._may_be_single:
            self._single = Cholesky(sums.matrix[Kernel.INDEX, Kernel.INDEX]).pivot > SINGLE_PIVOT
            if single and not self._single:
                return self._sums(link, order, v, batch, **options)
        self.weight, sums.bins = sums.weight, flat[size:].reshape(-1, 4) if binned else None
        return sums

    def _add(
        self, link: kernel.KernelLink, order: Order, points: Floats, size: int, **options: Any
    ) -> Floats:
        rows, points = self.linearised(points)

        def task(opened: kernel.LikelihoodKernel, block: Integers) -> Floats:
            sums = np.zeros((len(points), size))
            opened.add(block, link, order, points, sums, **options)
            return sums

        sums = rows.sum(task, rows.blocks(self.cost(order) * len(points), least=512))
        minus_ones, zeros, invalid = sums[0, 4 : kernel.HEAD_SIZE].tolist()
        if invalid or (minus_ones and zeros):
            self.record.refuse()
        return sums

    def linearised(self, points: Floats) -> tuple[Rows[kernel.LikelihoodKernel], Floats]:
        """The rows of the term's Jacobian, and the points that give the index from those.

        A nonlinear term takes one point at a time.
        """
        if self.record.term.is_linear:
            return self.rows, points
        (v,) = points
        p, centres, _ = self.record.scales
        signals, factors = self.record.term.linearised(v[:p])
        point = np.concatenate([factors, v[p:]])
        point[Kernel.INTERCEPT] += centres[:p] @ (factors - v[:p])
        return self._select(signals), point[None]


def batch_length(rows: int, columns: int) -> int:
    """The rows in a batch. Many columns get more batches, if those stay long."""
    count = min(max(rows // BATCH_ROWS, FEWEST_BATCHES), MOST_BATCHES)
    count = max(count, min(2 * columns, rows // (3 * BATCH_ROWS)))
    return VECTOR * max(-(-rows // (count * VECTOR)), 1)


def sums_size(d: int, order: Order, batches: int = 0) -> int:
    """The numbers that the kernel adds up for d parameters."""
    return kernel.HEAD_SIZE + d + d * d * (order >= Order.HESSIAN) + batches * (d + 1)


def unpack(flat: Floats, d: int, order: Order, batch: int = 0, first: int = 0) -> Sums:
    """Name the parts of the kernel's sums. Batches of `batch` rows start at row `first`."""
    value, weight, squared_weight, rows = flat[:4].tolist()
    start, stop = kernel.HEAD_SIZE + d, sums_size(d, order)
    score, batches = flat[kernel.HEAD_SIZE : start], None
    matrix = flat[start:stop].reshape(d, d) if order >= Order.HESSIAN else None
    if batch:
        table = flat[stop:].reshape(-1, d + 1)
        (filled,) = np.logical_or(table[:, d], table[:, Kernel.INTERCEPT - 1]).nonzero()
        filled = filled if len(filled) else np.zeros(1, int)
        table = table if len(filled) == len(table) else table[filled]
        batches = BatchSums(table[:, :d], table[:, d], first + batch * filled, batch)
        score = batches.scores.sum(0)
    return Sums(value, weight, squared_weight, int(rows), score, matrix, batches, None)


def information_order(link: Link, most_levels: int = MOST_FISHER_LEVELS) -> Order:
    """Fisher's matrix costs a link for each code, so with many codes the Hessian stands in."""
    return Order.FISHER if link.levels <= most_levels else Order.HESSIAN


def in_kernel(link: Link, *, with_own: bool = False) -> kernel.KernelLink:
    """The link as the kernels take it, perhaps `with_own` derivatives that it does not need."""
    with_own |= link.own_is_unknown
    fields = link.levels, link.logistic, link.one_is_below, with_own, link.table
    return kernel.KernelLink(KINDS[link.kind], *fields)
