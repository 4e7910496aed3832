"""A record of regressors and readings, and the likelihood pass over all or part of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import numpy as np

from scantid._arrays import Array, Floats, Integers, as_vector
from scantid._engine.blocks import Record, first_row, grouped, probe, spread
from scantid._engine.team import Team
from scantid._kernels import likelihood as kernel
from scantid._kernels.tiles import Columns
from scantid._linalg import Cholesky
from scantid._terms.lags import Lags
from scantid.quantized._model.links import Wiring

MOST_BINNED = 30_000  # rows, about
MOST_GATHERED = 1 << 21  # samples of a subsample that has to be copied


@dataclass(slots=True)
class Sums:
    """One pass, in the kernel's parameters: a factor per column, an offset and the link's two."""

    value: float
    weight: float
    squared_weight: float
    rows: int
    score: Floats
    matrix: Floats | None
    batches: Floats | None
    bins: Floats | None


def _open(
    taps: list[int],
    delays: list[int],
    centres: Floats,
    present: list[bool],
    pieces: Sequence[Array],
    origin: int,
) -> kernel.Readings:
    rest = list(pieces)
    flips, weights = (rest.pop() if there else None for there in reversed(present))
    readings = rest.pop()
    return kernel.Readings(Columns(rest, origin, taps, delays, centres), readings, weights, flips)


def _add(
    readings: kernel.Readings,
    block: Integers,
    link: kernel.Link,
    order: int,
    points: Floats,
    size: int,
    *options: Any,
) -> Floats:
    sums = np.zeros((len(points), size))
    readings.add(block, link, order, points, sums, *options)
    return sums


class Observations:
    """Checked inputs. A per-sample threshold is one more column after the regressors'.

    The kernels subtract `centres` from the columns, so that huge offsets do no harm. `spreads`
    are robust standard deviations, 0 for a column that is mostly constant.
    """

    def __init__(
        self, matrix: Lags, readings: Any, wiring: Wiring, weights: Any, *, centred: bool = True
    ) -> None:
        self.matrix, self.levels = matrix, wiring.levels
        self.readings = self._per_row(readings, "readings")
        self.weights = None if weights is None else self._per_row(weights, "weights")
        self.first, self.stop = matrix.first_row, len(matrix)
        if self.first >= self.stop:
            raise ValueError(
                f"The record has no usable row: it has {self.stop} samples, and a row needs "
                f"{matrix.reach + 1}."
            )
        extra = [] if wiring.thresholds is None else [wiring.thresholds]
        signals = [*matrix.signals, *extra]
        taps = [matrix.taps] * matrix.inputs + [1] * len(extra)
        delays = [matrix.delay] * matrix.inputs + [0] * len(extra)
        centres, spreads = _quartiles(signals) if centred else np.zeros((2, len(taps)))
        self.centres, self.spreads = np.repeat(centres, taps), np.repeat(spreads, taps)
        optional = [self.weights, wiring.errors.per_sample]
        opener = partial(_open, taps, delays, centres, [each is not None for each in optional])
        arrays = [*signals, self.readings, *(each for each in optional if each is not None)]
        self.record = Record(arrays, opener, before=matrix.reach)

    def _per_row(self, values: Any, name: str) -> Array:
        vector = as_vector(values, name)
        if len(vector) != len(self.matrix):
            raise ValueError(
                f"There are {len(vector)} {name} for {len(self.matrix)} rows of regressors. "
                "Give one for each row."
            )
        return vector

    def whole(self, team: Team) -> Sample:
        """All rows."""
        return Sample(self, team, self.record, np.array([[self.first, self.stop]]))

    def refuse(self) -> NoReturn:
        """Name the first thing that is wrong, once a pass has met something."""
        for signal in self.matrix.signals:
            if bad := first_row(signal, np.isinf):
                raise ValueError(
                    f"The regressors hold {bad[1]} in row {bad[0]}. Use NaN for a lost sample."
                )
        if self.weights is not None and (
            bad := first_row(self.weights, lambda w: ~((w >= 0) & np.isfinite(w)))
        ):
            raise ValueError(
                f"weights count rows, so must be finite and not negative; row {bad[0]} is {bad[1]}."
            )
        codes = np.arange(-(self.levels == 2), self.levels)
        if bad := first_row(self.readings, lambda y: ~(np.isin(y, codes) | np.isnan(y))):
            allowed = "0 and 1, or -1 and +1" if self.levels == 2 else f"codes 0 to {codes[-1]}"
            raise ValueError(
                f"readings must be {allowed}, or NaN if lost; row {bad[0]} is {bad[1]}."
            )
        minus_one = first_row(self.readings, lambda y: y < 0)
        zero = first_row(self.readings, lambda y: y == 0)
        if minus_one and zero:
            raise ValueError(
                f"readings hold both -1 (row {minus_one[0]}) and 0 (row {zero[0]}). Use 0 and 1, "
                "or -1 and +1, and NaN for a lost bit."
            )
        raise ValueError("The regressors are too large to add up. Rescale them.")


class Sample:
    """Runs of rows of some observations."""

    def __init__(
        self, source: Observations, team: Team, record: Record[kernel.Readings], runs: Integers
    ) -> None:
        self.source, self._team, self._record, self._runs = source, team, record, runs
        self.rows = len(runs) * int(runs[0, 1] - runs[0, 0])
        self.is_whole = len(runs) == 1
        self._columns = len(source.centres)
        self.gram_is_dear = self._columns >= 48 and self.rows * self._columns**2 > 1e8
        self.weight = float(self.rows)
        """That of the rows which the last pass could use."""
        self._plans: dict[float, Any] = {}

    def part(self, rows: int) -> Sample | None:
        """About `rows` rows in runs from all over the record, unless too many to copy."""
        source, record = self.source, self._record
        length = 8 * max(8, int(rows ** (2 / 3) / 20))
        count, start = rows // length, max(source.first, source.matrix.reach)
        copied = count * (length + source.matrix.reach) * record.width
        if (copied > MOST_GATHERED and not record.in_place) or source.stop - start < 2 * rows:
            return None
        starts = spread(start, source.stop, count, length)
        return Sample(source, self._team, *record.thinned(starts, length))

    def suits_single_precision(self, curvature: Floats) -> bool:
        """Whether a Gram matrix like `curvature` gains time, and loses under 1e-4, in floats."""
        source = self.source
        if self._columns < 12 or source.weights is not None:
            return False
        ordinary = source.spreads.min() > 1e-8 and source.spreads.max() < 1e8
        return bool(ordinary and Cholesky(curvature).pivot > 0.03)

    def cost(self, order: int) -> float:
        """Roughly the nanoseconds that a row takes."""
        p = self._columns
        return 1 + p / 20 + self._record.width / 3 + (order >= kernel.HESSIAN) * p * (p + 20) / 200

    def sums(
        self,
        link: kernel.Link,
        order: int,
        point: Floats,
        *,
        single: bool = False,
        batches: int = 0,
        limits: Floats | None = None,
        span: tuple[float, float] | None = None,
    ) -> Sums:
        """A pass at one parameter vector.

        It may keep the scores of consecutive `batches`, and bin some rows over a `span` of x.
        """
        d, binned = self._columns + 3, 4 * kernel.BIN_COUNT if span else 0
        binning = span and (
            self.rows // MOST_BINNED,
            span[0],
            (span[1] - span[0]) / kernel.BIN_COUNT,
        )
        batching = (-(-self.rows // batches), self.source.first) if batches else ()
        size = d * (1 + (d if batches or order >= kernel.HESSIAN else 0) + batches)
        flat = self._pass(
            link, order, point[None], size + binned, (single, limits, binning, *batching)
        )[0]
        value, weight, squared_weight, rows = flat[:4].tolist()
        self.weight = weight
        table = flat[kernel.HEAD_SIZE : kernel.HEAD_SIZE + size].reshape(-1, d)
        scores = table[d + 1 :] if batches else None
        score = table[0] if scores is None else scores.sum(0)
        matrix = table[1 : d + 1] if order >= kernel.HESSIAN else None
        bins = flat[-binned:].reshape(-1, 4) if span else None
        return Sums(value, weight, squared_weight, int(rows), score, matrix, scores, bins)

    def values(self, link: kernel.Link, points: Floats) -> Floats:
        """The log-likelihood at each of several parameter vectors; minus infinity on overflow."""
        values = self._pass(link, kernel.VALUE, points, self._columns + 3, ())[:, 0]
        return np.fmax(values, -np.inf)

    def _pass(
        self, link: kernel.Link, order: int, points: Floats, size: int, options: tuple[Any, ...]
    ) -> Floats:
        blocks = self._blocks(self.cost(order) * len(points))
        arguments = link, order, points, size + kernel.HEAD_SIZE, *options
        sums = self._record.sum(self._team, _add, blocks, *arguments)
        minus_ones, zeros, invalid = sums[0, 4 : kernel.HEAD_SIZE].tolist()
        if invalid or (minus_ones and zeros):
            self.source.refuse()
        return sums

    def _blocks(self, cost: float) -> Any:
        if cost not in self._plans:
            self._plans[cost] = (
                list(self._record.cut(self.source.first, self.source.stop, cost, least=512))
                if self.is_whole
                else grouped(self._runs, cost * self.rows)
            )
        return self._plans[cost]


def _quartiles(signals: Sequence[Array]) -> tuple[Floats, Floats]:
    """A centre and a spread for each signal, from a few samples, whatever outliers there are."""
    samples = np.column_stack(probe(signals, 63)).astype(np.float64)
    finite = np.isfinite(samples)
    samples[~finite] = np.nan
    samples.sort(axis=0)
    counts, columns = finite.sum(0), np.arange(samples.shape[1])
    samples[0, counts == 0] = 0
    low, high = samples[counts // 4, columns], samples[counts * 3 // 4, columns]
    return low / 2 + high / 2, (high - low) / 1.35
