"""Rows that are gone, as a quadratic model of their log-likelihood; and a pass that adds more."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from scantid._arrays import Floats, Integers
from scantid._engine import Rows, Team, one_run
from scantid._kernels.likelihood import KernelLink
from scantid._linalg import factor
from scantid.quantized._model.links import Link
from scantid.quantized._passes.likelihood import MOST_BATCHES, LikelihoodPass
from scantid.quantized._passes.record import SensorRecord
from scantid.quantized._passes.sums import BatchSums, Order, Sums

ADDED = "value", "weight", "squared_weight", "rows", "score", "matrix", "bins"


class Past(NamedTuple):
    """The sums of a final pass at the kernel's parameters v. Batches count the stream's rows.

    `bends` has roughly each batch's part of the matrix's diagonal.
    """

    v: Floats
    sums: Sums
    bends: Floats

    @classmethod
    def of(cls, v: Floats, sums: Sums, origin: int) -> "Past":
        """That of a pass over a record whose row 0 is the stream's row `origin`."""
        assert sums.batches is not None and sums.matrix is not None
        batches = sums.batches._replace(starts=sums.batches.starts + origin)
        shares = batches.information / (batches.information.sum() or 1)
        return cls(v, replace(sums, batches=batches), np.outer(shares, sums.matrix.diagonal()))

    def at(self, v: Floats, fading: float = 1.0) -> "Past":
        """What it would be at another v, with `fading` times the weights."""
        sums, step = self.sums, v - self.v
        assert sums.matrix is not None and sums.batches is not None and sums.bins is not None
        fall, own = sums.matrix @ step, sums.batches
        scores = own.scores - self.bends * (fall / (self.bends.sum(0) + 1e-200))
        moved = Sums(
            fading * (sums.value + step @ (sums.score - fall / 2)),
            fading * sums.weight,
            fading**2 * sums.squared_weight,
            sums.rows,
            fading * (sums.score - fall),
            fading * sums.matrix,
            own._replace(scores=fading * scores, information=fading * own.information),
            fading * sums.bins,
        )
        return Past(v, moved, fading * self.bends)

    def silent_on(self, places: Integers) -> "Past":
        """With its own values of some parameters, so that it says nothing of later rows' values."""
        sums = self.sums
        assert sums.matrix is not None and sums.batches is not None
        follow = factor(sums.matrix[places[:, None], places]).solve(sums.matrix[places])
        rest = np.eye(len(self.v))
        rest[places] -= follow
        rest[:, places] = 0
        batches = sums.batches._replace(scores=sums.batches.scores @ rest)
        sums = replace(
            sums, score=sums.score @ rest, matrix=rest.T @ sums.matrix @ rest, batches=batches
        )
        return Past(self.v, sums, self.bends * rest.any(0))

    def joined(self, new: "Past", oldest: int) -> "Past":
        """With later rows at the same v. Batches merge as the stream grows, so they stay few.

        Those before the stream's row `oldest` become one.
        """
        ours, theirs = self.sums.batches, new.sums.batches
        assert ours is not None and theirs is not None
        starts, length = (
            np.maximum(np.concatenate([ours.starts, theirs.starts]), oldest),
            ours.length,
        )
        while starts[-1] - starts[0] >= MOST_BATCHES * length:
            length *= 2
        places = starts // length
        firsts = np.flatnonzero(np.concatenate([[True], places[1:] != places[:-1]]))
        pairs = zip((*ours[:2], self.bends), (*theirs[:2], new.bends), strict=True)
        scores, information, bends = (
            np.add.reduceat(np.concatenate(each), firsts) for each in pairs
        )
        batches = BatchSums(
            scores, information, places[firsts] * length, length, np.int64(len(firsts))
        )
        return Past(self.v, replace(_added(new.sums, self.sums), batches=batches), bends)


class StreamPass(LikelihoodPass):
    """The rows of a record from `first` on, and the `past` of those before.

    The record's row 0 is the stream's row `origin`, and `oldest` is as for `Past.joined`. After a
    final pass, `own` holds the new rows alone, and `whole` them with the past.
    """

    own: Past
    whole: Past

    def __init__(
        self, record: SensorRecord, team: Team, first: int, origin: int, past: Past, oldest: int
    ) -> None:
        runs = one_run(first, record.design.usable.stop)
        super().__init__(record, team, Rows(record.arrays, team, runs))
        self.past, self._origin, self._oldest = past, origin, oldest

    def squares(self, link: Link, limits: Floats | None, angles: Floats) -> Sums:
        """Those of all the rows at hand."""
        return LikelihoodPass(self.record, self.team).squares(link, limits, angles)

    def _sums(
        self, link: KernelLink, order: Order, v: Floats, batch: int = 0, **options: Any
    ) -> Sums:
        old = self.past.at(v)
        if not self.count:
            return old.sums
        if not batch:
            return _added(super()._sums(link, order, v, **options), old.sums)
        assert old.sums.batches is not None
        new = super()._sums(link, order, v, max(batch, old.sums.batches.length // 4), **options)
        self.own = Past.of(v, new, self._origin)
        self.whole = old.joined(self.own, self._oldest)
        return self.whole.sums


def _added(new: Sums, old: Sums) -> Sums:
    """Each part that the new sums have, but for the batches."""
    parts = {name: own for name in ADDED if (own := getattr(new, name)) is not None}
    return replace(new, **{name: own + getattr(old, name) for name, own in parts.items()})
