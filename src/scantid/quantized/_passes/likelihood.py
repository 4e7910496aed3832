"""The likelihood pass, over a whole record or a subsample of it."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Any

import numpy as np

from scantid._arrays import Floats, Integers
from scantid._engine import VECTOR, Rows, Team, one_run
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
BATCHES, LEAST_BATCH = 100, 20  # shorter batches could not show the noise's colour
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


@dataclass(slots=True)
class Sums:
    """One pass, in the kernel's parameters. `matrix` is minus the Hessian, or Fisher's."""

    value: float
    weight: float
    squared_weight: float
    rows: int
    score: Floats
    matrix: Floats | None
    batches: Floats | None
    bins: Floats | None


class LikelihoodPass:
    """Passes over all rows of a record or, with `runs`, over so many runs of such a length."""

    def __init__(self, record: SensorRecord, team: Team, runs: tuple[int, int] | None = None):
        self.record, self._team, self._runs = record, team, runs
        self._rows = self._select(record.term.signals)
        self.count, self.is_whole = self._rows.count, runs is None
        self._columns = len(record.scales.centres)
        self._may_be_single = self._single = record.fits_floats and self._columns >= SINGLE_COLUMNS
        self.weight = float(self.count)
        """That of the rows which the last pass could use."""
        self.hessian_is_cheap = self._cost(Order.HESSIAN) < 1.8 * self._cost(Order.SCORE)
        self.hessian_is_dear = self._columns >= 48 and self.count * self._columns**2 > 1e8

    def _select(self, signals: Any) -> Rows[kernel.LikelihoodKernel]:
        term = self.record.term
        rows = Rows(self.record.holding(signals), self._team, one_run(term.first_row, len(term)))
        return rows if self._runs is None else rows.subsample(*self._runs)

    def _cost(self, order: Order) -> float:
        """Roughly the nanoseconds that a row takes."""
        p, width = self._columns, self._rows.record.width
        return 1 + p / 20 + width / 3 + (order >= Order.HESSIAN) * p * (p + 20) / 200

    def subsample(self, rows: int) -> LikelihoodPass | None:
        """About `rows` rows in runs from all over the record, unless too many to copy."""
        record, length = self._rows.record, VECTOR * max(8, int(rows ** (2 / 3) / 20))
        copied = 0 if record.opened else rows // length * (length + record.before) * record.width
        if copied > MOST_GATHERED or len(record) - record.before < 2 * rows:
            return None
        return LikelihoodPass(self.record, self._team, (rows // length, length))

    def sums(self, link: Link, order: Order, v: Floats, *, final: bool = False) -> Sums:
        """A pass at v. A `final` one also keeps the scores of batches, and bins some rows by x."""
        batches, binning = 0, None
        if final and self.record.term.has_lags and self.count >= BATCHES * LEAST_BATCH:
            batches = max(BATCHES, min(2 * self._columns, self.count // (10 * LEAST_BATCH)))
        if final:
            low, high = link.span(v[Kernel.OWN])
            binning = self.count // MOST_BINNED, low, (high - low) / kernel.BIN_COUNT
        return self._sums(in_kernel(link), order, v, batches, binning=binning)

    def squares(self, link: Link, limits: Floats | None) -> Sums:
        """Those of least squares onto the link's targets, without the rows beyond `limits`."""
        squares = kernel.KernelLink(kernel.SQUARES, link.levels, False, False, False, link.targets)
        origin = np.zeros(self._columns + Kernel.LINK_SIZE)
        return self._sums(squares, Order.HESSIAN, origin, limits=limits)

    def values(self, link: Link, points: Floats) -> Floats:
        """The log-likelihood at each row of `points`; minus infinity on overflow."""
        groups = [points] if self.record.term.is_linear else points[:, None]
        sums = [self._add(in_kernel(link), Order.VALUE, each, points.shape[1]) for each in groups]
        return np.fmax(np.vstack(sums)[:, 0], -np.inf)

    def batch_scores(self, link: Link, v: Floats, sums: Sums) -> Floats | None:
        """Those of a final pass. If gaps leave many batches empty, the rest are cut finer."""
        scores = sums.batches
        if scores is None or sums.rows < BATCHES * LEAST_BATCH:
            return None
        filled = max(int(scores.any(axis=1).sum()), 1)
        if filled < 0.7 * len(scores):
            scores = self._sums(in_kernel(link), Order.SCORE, v, len(scores) ** 2 // filled).batches
            assert scores is not None
        return scores[scores.any(axis=1)]

    def _sums(
        self, link: kernel.KernelLink, order: Order, v: Floats, batches: int = 0, **options: Any
    ) -> Sums:
        """The matrix is in single precision for as long as that proves good enough."""
        d, has_matrix = len(v), order >= Order.HESSIAN
        size = d * (1 + (d if batches or has_matrix else 0) + batches)
        binned = 4 * kernel.BIN_COUNT if options.get("binning") else 0
        if batches:
            options |= {"batch": -(-self.count // batches), "origin": self.record.term.first_row}
        single = self._single
        flat = self._add(link, order, v[None], size + binned, single=single, **options)[0]
        table = flat[kernel.HEAD_SIZE : kernel.HEAD_SIZE + size].reshape(-1, d)
        matrix = table[1 : d + 1] if has_matrix else None
        if matrix is not None and self._may_be_single:
            self._single = Cholesky(matrix[Kernel.INDEX, Kernel.INDEX]).pivot > SINGLE_PIVOT
            if single and not self._single:
                return self._sums(link, order, v, batches, **options)
        value, self.weight, squared_weight, rows = flat[:4].tolist()
        scores = table[d + 1 :] if batches else None
        score = table[0] if scores is None else scores.sum(0)
        bins = flat[-binned:].reshape(-1, 4) if binned else None
        return Sums(value, self.weight, squared_weight, int(rows), score, matrix, scores, bins)

    def _add(
        self, link: kernel.KernelLink, order: Order, points: Floats, size: int, **options: Any
    ) -> Floats:
        rows, points = (self._rows, points) if self.record.term.is_linear else self._at(points[0])

        def task(opened: kernel.LikelihoodKernel, block: Integers) -> Floats:
            sums = np.zeros((len(points), kernel.HEAD_SIZE + size))
            opened.add(block, link, order, points, sums, **options)
            return sums

        sums = rows.sum(task, rows.blocks(self._cost(order) * len(points), least=512))
        minus_ones, zeros, invalid = sums[0, 4 : kernel.HEAD_SIZE].tolist()
        if invalid or (minus_ones and zeros):
            self.record.refuse()
        return sums

    def _at(self, v: Floats) -> tuple[Rows[kernel.LikelihoodKernel], Floats]:
        """The rows of a nonlinear term's Jacobian at v, and the point that gives its index."""
        p, centres, _ = self.record.scales
        signals, factors = self.record.term.linearised(v[:p])
        point = np.concatenate([factors, v[p:]])
        point[Kernel.INTERCEPT] += centres[:p] @ (factors - v[:p])
        return self._select(signals), point[None]


def in_kernel(link: Link) -> kernel.KernelLink:
    """The link as the kernels take it."""
    fields = link.levels, link.logistic, link.one_is_below, link.own_is_unknown, link.table
    return kernel.KernelLink(KINDS[link.kind], *fields)
