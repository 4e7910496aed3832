"""The likelihood pass, over a whole record or a subsample of it."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from scantid._arrays import Array, Floats, Integers
from scantid._engine import VECTOR, Record, Rows, Team, one_run, spread
from scantid._kernels import likelihood as kernel
from scantid._linalg import Cholesky
from scantid._stack import Each, anywhere, live, strays, where
from scantid._terms.chart import Tangent
from scantid._terms.lattice import MOST_ANGLE
from scantid.quantized._model.layout import Kernel
from scantid.quantized._model.links import Link
from scantid.quantized._passes.members import Member, Rails
from scantid.quantized._passes.record import SensorRecord
from scantid.quantized._passes.stretches import add_stretches
from scantid.quantized._passes.sums import Order, Shape, Sums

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
MOST_ROUNDED = 22_000  # rows
CHARTED_RUNS = 6  # of a subsample, which each cost a filter's memory
MOST_GATHERED = 1 << 21  # samples of a subsample that has to be copied
# A Gram matrix in single precision saves time from so many columns on, and is good to 1e-4 if no
# pivot is smaller than this share of its diagonal entry.
SINGLE_COLUMNS, SINGLE_PIVOT = 12, 0.03


class LikelihoodPass:
    """Passes over all rows of a record, or over some `rows`.

    They are `count` rows or, in a stack, at most so many. Probes go by a `nominal` count.
    """

    def __init__(self, record: SensorRecord, team: Team, rows: Rows[Rails] | None = None) -> None:
        self.record, self.team, design = record, team, record.design
        self.rows = rows or Rows(
            record.arrays, team, one_run(design.usable.start, design.usable.stop)
        )
        self.count, self.is_whole = self.rows.count, rows is None
        self.nominal = nominal(self.count)
        self._columns: int = record.scales.centres.shape[-1]
        if chart := design.chart:
            self._columns += len(chart.lagged) + chart.made - chart.size
        self._may_be_single = self._single = record.fits_floats and self._columns >= SINGLE_COLUMNS
        self.weight: Each = float(self.count * design.rails)
        """That of the readings which the last pass could use."""
        self.hessian_is_cheap = not chart and self.cost(Order.HESSIAN) < 1.8 * self.cost(
            Order.SCORE
        )
        self.hessian_is_dear = self._columns >= 48 and self.count * self._columns**2 > 1e8

    def cost(self, order: Order, extra: int = 0) -> float:
        """Roughly the nanoseconds that a row takes, with `extra` columns."""
        p, width, design = self._columns + extra, self.rows.record.width, self.record.design
        products = (order >= Order.HESSIAN) * p * (p + 20) / 200
        return (1 + p / 20 + width / 3 + products + design.angles) * design.rails

    def suits_floats(self, matrix: Floats) -> bool:
        """Whether single precision is good enough for columns with this Gram matrix."""
        return self.record.fits_floats and not anywhere(~(Cholesky(matrix).pivot > SINGLE_PIVOT))

    def for_link(self, link: Link) -> LikelihoodPass:
        """The pass with the columns that another link needs."""
        return LikelihoodPass(self.record.for_link(link), self.team)

    def on(self, runs: Integers) -> LikelihoodPass:
        """The pass over some runs of rows, where they lie."""
        return LikelihoodPass(self.record, self.team, Rows(self.rows.record, self.team, runs))

    def subsample(self, rows: int) -> LikelihoodPass | None:
        """About `rows` rows in runs from all over the record, unless that would save too little."""
        record, length = self.rows.record, VECTOR * max(8, int(rows ** (2 / 3) / 20))
        if len(record) - record.before - record.after < 2 * rows or not self.is_whole:
            return None
        if chart := self.record.design.chart:
            # Rows keep their places in time. The first see the initial state.
            count = max(CHARTED_RUNS, 3 * len(chart.stretches))
            if not chart.plants and record.opened:  # short runs cost nothing, and see each piece
                count = max(rows // length, 10 * count)
            count = min(count, rows // VECTOR)
            starts = spread(*self.rows.runs[0].tolist(), count, length := rows // count).copy()
            starts[0] = self.rows.runs[0, 0]
            if 2 * count * self.record.memory > self.count and rows > self.count / 50:
                return None
            return self.on(starts[:, None] + (0, length))
        if (
            not record.opened
            and rows // length * (length + record.before) * record.width > MOST_GATHERED
        ):
            return None
        return LikelihoodPass(self.record, self.team, self.rows.subsample(rows // length, length))

    def sums(self, link: Link, order: Order, v: Floats, *, final: bool = False) -> Sums:
        """A pass at v. A `final` one also keeps the scores of batches, and bins some rows by x."""
        if not final:
            return self._sums(in_kernel(link), order, v)
        low, high = link.span(v[..., Kernel.OWN])
        binning = self.count // MOST_BINNED, low, (high - low) / kernel.BIN_COUNT
        batch = batch_length(self.count, self._columns)
        sums = self._sums(in_kernel(link), order, v, batch, binning=binning)
        assert sums.batches is not None
        # If gaps leave many batches empty, the rest are cut finer.
        if strays(sums.batches.count * batch < 0.7 * self.count):
            if (finer := batch_length(int(sums.rows), self._columns)) >= 0.7 * batch:
                return sums
            finer = max(finer, batch // MOST_BATCHES)
            return self._sums(in_kernel(link), order, v, finer, binning=binning)
        return sums

    def tame_sums(self, link: Link, v: Floats, limits: Floats) -> Sums:
        """The information and batches, without the rows that go beyond a column's limit."""
        batch = batch_length(self.count, 0)
        return self._sums(in_kernel(link), information_order(link), v, batch, limits=limits)

    def squares(self, link: Link, limits: Floats | None, angles: Floats) -> Sums:
        """Those of least squares onto the link's targets, without the rows beyond `limits`."""
        squares = kernel.KernelLink(kernel.SQUARES, link.levels, False, False, False, link.targets)
        scales = self.record.scales
        origin = np.zeros((*scales.centres.shape[:-1], scales.centres.shape[-1] + Kernel.LINK_SIZE))
        origin[..., scales.angles] = angles
        sums = self._sums(squares, Order.HESSIAN, origin, limits=limits)
        if self.record.prior:
            sums.value -= float(self.record.prior.value(origin))
            sums.score[scales.angles] = 0
        return sums

    def values(self, link: Link, points: Floats) -> Floats:
        """The log-likelihood at each row of `points`; minus infinity on overflow."""
        angles, shape = points[..., self.record.scales.angles], Shape(points.shape[-1], Order.VALUE)
        if angles.size and (angles != angles[0]).any():
            return np.concatenate([self.values(link, point[None]) for point in points])
        sums, prior = self._add(in_kernel(link), shape, points.swapaxes(0, -2)).T, self.record.prior
        self.weight = where(live(), sums[1, 0], self.weight)
        return np.asarray(np.fmax(sums[0] + prior.value(points) if prior else sums[0], -np.inf))

    def changes(self) -> Each:
        """How many readings differ from the one before."""

        def count(opened: tuple[Array, int], block: Integers) -> Floats:
            piece = opened[0][max(block[0, 0] - 1 - opened[1], 0) : block[-1, 1] - opened[1]]
            return np.array([np.count_nonzero(piece[1:] != piece[:-1])], float)

        def total(member: Member) -> float:
            rows = Rows(Record([member.readings], lambda only, at: (only[0], at), 1), self.team)
            return float(rows.sum(count, rows.blocks(0.2))[0])

        return self.record.of_each(total)

    def _sums(
        self, link: kernel.KernelLink, order: Order, v: Floats, batch: int = 0, **options: Any
    ) -> Sums:
        """The matrix is in single precision for as long as that proves good enough."""
        first, single = int(self.rows.runs[0, 0]), self._single
        shape = Shape(v.shape[-1], order, batch and -(-self.count // batch), "binning" in options)
        flat = self._add(
            link, shape, v[..., None, :], single=single, batch=batch, origin=first, **options
        )
        sums = shape.unpack(flat[..., 0, :], batch, first)
        if sums.matrix is not None and self._may_be_single:
            judged = sums.matrix[..., Kernel.INDEX, Kernel.INDEX]
            if chart := self.record.design.chart:  # the kernel never sees a trend's own columns
                seen = np.r_[chart.lagged, chart.size : len(judged)]
                judged = judged[seen[:, None], seen]
            self._single = self.suits_floats(judged)
            if single and not self._single:
                return self._sums(link, order, v, batch, **options)
        self.weight = where(live(), sums.weight, self.weight)
        if prior := self.record.prior:
            gradient, bends = prior.slopes(v, exact=order is Order.HESSIAN and not batch)
            sums.value, sums.score = sums.value + float(prior.value(v)), sums.score + gradient
            if sums.matrix is not None:
                sums.matrix.ravel()[:: len(v) + 1] += bends
            if sums.batches:
                sums.batches.scores[:] += gradient / len(sums.batches.scores)
        return sums

    def _add(self, link: kernel.KernelLink, shape: Shape, points: Floats, **options: Any) -> Floats:
        """Each record's sums, with a row for each of its points."""
        rows, order, size = self.rows, shape.order, shape.size
        cost = self.cost(order) * points.shape[-2]

        def task(rails: Rails, block: Integers) -> Floats:
            sums = np.zeros((*points.shape[:-1], size))
            for opened in rails:
                opened.add(block, link, order, points, sums, **options)
            return sums

        if (chart := self.record.design.chart) is None:
            blocks = [rows.runs] if self.record.members else rows.blocks(cost, least=512)
            sums = rows.sum(task, blocks)
        elif not np.abs(points[0, self.record.scales.angles]).max(initial=0) < MOST_ANGLE:
            sums = np.zeros((len(points), size))
            sums[:, :2] = -np.inf, self.weight
        else:
            tangent = Tangent(chart, points, self.record.centres, slopes=order >= Order.SCORE)
            sums = add_stretches(rows, cost, tangent, link, shape, **options)
        census = sums.T[:, 0]  # it ends with the readings of -1 and of 0, and the invalid entries
        if strays(census[4] * census[5] + census[6] != 0):
            self.record.refuse()
        return sums


def nominal(rows: int) -> int:
    """A short record's rows, rounded up by at most an eighth, so that lengths can share a stack."""
    unit = 1 << max(rows.bit_length() - 4, 0)
    return rows if rows > MOST_ROUNDED else min(-(-rows // unit) * unit, MOST_ROUNDED)


@functools.lru_cache(1 << 12)
def size_class(rows: int, columns: int) -> tuple[int, ...]:
    """All that a record's length decides of its batches and probes. A stack's records share it."""
    return nominal(rows), *(
        batch_length(rows, each) for each in (0, columns, columns + 1, columns + 2)
    )


def batch_length(rows: int, columns: int) -> int:
    """The rows in a batch. Many columns get more batches, if those stay long."""
    count = min(max(rows // BATCH_ROWS, FEWEST_BATCHES), MOST_BATCHES)
    count = max(count, min(2 * columns, rows // (3 * BATCH_ROWS)))
    return VECTOR * max(-(-rows // (count * VECTOR)), 1)


def information_order(link: Link, most_levels: int = MOST_FISHER_LEVELS) -> Order:
    """Fisher's matrix costs a link for each code, so with many codes the Hessian stands in."""
    return Order.FISHER if link.levels <= most_levels else Order.HESSIAN


def in_kernel(link: Link, *, with_own: bool = False) -> kernel.KernelLink:
    """The link as the kernels take it, perhaps `with_own` derivatives that it does not need."""
    with_own |= link.own_is_unknown
    fields = link.levels, link.logistic, link.one_is_below, with_own, link.table
    return kernel.KernelLink(KINDS[link.kind], *fields)
