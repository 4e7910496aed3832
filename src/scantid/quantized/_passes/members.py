"""The arrays of one record or of each in a stack: some of their rows, and their kernels."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from scantid._arrays import Array, Floats
from scantid._engine import spread, width_of
from scantid._kernels.likelihood import LikelihoodKernel
from scantid._kernels.tiles import Columns
from scantid._terms.design import Wiring

Rails: TypeAlias = list[LikelihoodKernel]


class Member(NamedTuple):
    """One record's arrays. In a stack, the kernels can read them where they lie."""

    signals: list[Array]
    readings: Array
    weights: Array | None


class Opening(NamedTuple):
    """How the kernels take a record's arrays: its columns, its readings, any weights, any flips."""

    wiring: Wiring
    centres: Floats
    has_weights: bool
    has_flips: bool

    def of_one(self, pieces: Sequence[Array], origin: int) -> Rails:
        """Those of one record, from row `origin` on."""
        return [LikelihoodKernel([each]) for each in self._rails(self.centres, pieces, origin)]

    def of_stack(self, lanes: Sequence[Sequence[Array]], unused: int, *_: Any) -> Rails:
        """Those of whole records, less the last `unused` rows of each."""
        every = map(self._rails, self.centres, lanes, itertools.repeat(0))
        return [LikelihoodKernel(rail, unused) for rail in zip(*every, strict=True)]

    def _rails(
        self, centres: Floats, pieces: Sequence[Array], origin: int
    ) -> list[tuple[Columns, Array, Array | None, Array | None]]:
        rest = list(pieces)
        flips = rest.pop() if self.has_flips else None
        weights = rest.pop() if self.has_weights else None
        readings = rest.pop()
        rails = [readings] if self.wiring.counts is None else [readings.real, readings.imag]
        pairs = zip(self.wiring.columns(rest, origin, centres), rails, strict=True)
        return [(columns, each, weights, flips) for columns, each in pairs]


def probe_each(lanes: list[list[Array]], count: int, length: int) -> Floats:
    """What `probe` takes of each record's signals, side by side. NaN fills up a short one's."""
    samples = np.full((len(lanes), count * length, width_of(lanes[0])), np.nan)
    stop = 0
    for rows, group in itertools.groupby(lanes, lambda signals: len(signals[0])):
        alike, starts = list(group), spread(0, rows, min(rows // length, count), length)
        picks, end = (starts[:, None] + np.arange(length)).ravel(), 0
        own = samples[stop : (stop := stop + len(alike)), : len(picks)]
        for signals in zip(*alike, strict=True):
            is_shared = all(each is signals[0] for each in signals)
            found = np.array([each[picks] for each in (signals[:1] if is_shared else signals)])
            found = found.reshape(len(found), len(picks), -1)
            own[..., end : (end := end + found.shape[-1])] = found
    return samples
