"""Rows that are gone, as a quadratic model of their log-likelihood; and a pass that adds more."""

from typing import Any, NamedTuple

import numpy as np

from scantid._arrays import Floats
from scantid._engine import Rows, Team, one_run
from scantid._kernels.likelihood import KernelLink
from scantid.quantized._model.links import Link
from scantid.quantized._passes.likelihood import MOST_BATCHES, LikelihoodPass
from scantid.quantized._passes.record import SensorRecord
from scantid.quantized._passes.sums import BatchSums, Order, Sums

ADDED = "value", "weight", "squared_weight", "rows", "score", "matrix", "bins"


class Past(NamedTuple):
    """The sums of a final pass at the kernel's parameters v. Batches count the stream's rows."""

    v: Floats
    sums: Sums

    def at(self, v: Floats, final: bool, fading: float) -> Sums:
        """What they would be at another v, with `fading` times the weights."""
        sums, step = self.sums, v - self.v
        assert sums.matrix is not None and sums.batches is not None and sums.bins is not None
        fall, batches, bins = sums.matrix @ step, None, None
        if final:  # each batch takes its share of the fall
            own, information = sums.batches, sums.batches.information
            scores = own.scores - information[:, None] * (fall / (information.sum() or 1))
            batches = own._replace(scores=fading * scores, information=fading * information)
            bins = fading * sums.bins
        value = fading * (sums.value + step @ (sums.score - fall / 2))
        weights = fading * sums.weight, fading**2 * sums.squared_weight, sums.rows
        return Sums(
            value, *weights, fading * (sums.score - fall), fading * sums.matrix, batches, bins
        )


class StreamPass(LikelihoodPass):
    """The rows of a record from `first` on, and the `past` of those before.

    The record's row 0 is the stream's row `origin`. The past has `fading` times its weights, and
    its batches before the stream's row `oldest` count as one.
    """

    def __init__(
        self,
        record: SensorRecord,
        team: Team,
        first: int,
        origin: int,
        past: Past,
        fading: float,
        oldest: int,
    ) -> None:
        super().__init__(
            record, team, Rows(record.arrays, team, one_run(first, record.design.usable.stop))
        )
        self.past, self._origin, self._fading, self._oldest = past, origin, fading, oldest

    def squares(self, link: Link, limits: Floats | None, angles: Floats) -> Sums:
        """Those of all the rows at hand."""
        return LikelihoodPass(self.record, self.team).squares(link, limits, angles)

    def _sums(
        self, link: KernelLink, order: Order, v: Floats, batch: int = 0, **options: Any
    ) -> Sums:
        old = self.past.at(v, batch > 0, self._fading)
        if not self.count:
            return old
        batch = max(batch, old.batches.length // 4) if old.batches else 0
        new = super()._sums(link, order, v, batch, **options)
        if old.batches and new.batches:
            starts = new.batches.starts + self._origin
            new.batches = _joined(old.batches, new.batches._replace(starts=starts), self._oldest)
        for name in ADDED:
            if (own := getattr(new, name)) is not None:
                setattr(new, name, own + getattr(old, name))
        return new


def _joined(old: BatchSums, new: BatchSums, oldest: int) -> BatchSums:
    """Neighbours merge as the stream grows, so that there are never many."""
    starts, length = np.maximum(np.concatenate([old.starts, new.starts]), oldest), old.length
    while starts[-1] - starts[0] >= MOST_BATCHES * length:
        length *= 2
    places = starts // length
    firsts = np.flatnonzero(np.concatenate([[True], places[1:] != places[:-1]]))
    scores, information = (
        np.add.reduceat(np.concatenate(pair), firsts) for pair in zip(old[:2], new[:2], strict=True)
    )
    return BatchSums(scores, information, places[firsts] * length, length, np.int64(len(firsts)))
