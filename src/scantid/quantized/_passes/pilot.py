"""Short copies of a record, at its own pace or averaged, from which to guess poles."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from scantid._arrays import Array, Floats, Integers
from scantid._engine import Record, Rows, Team, one_run, probe, spread
from scantid.quantized._model.links import Link

ROWS, PACE = 21_000, 8  # of a pilot, and from the step of one to the next
PLACES, GLIMPSE = 16, 256  # where to look for a lively part of the record, and at how many rows


class Pilot(NamedTuple):
    """Means over `step` rows, less their own mean and 0 where lost.

    The `targets` are typical outputs for the readings, in any unit. `trust` is the share of the
    readings that were there.
    """

    inputs: Floats
    targets: Floats
    trust: Floats
    step: int


def pilots(
    inputs: Sequence[Array], readings: Array, weights: Array | None, link: Link, team: Team
) -> Iterator[Pilot]:
    """Ever coarser ones, until one spans the record."""
    arrays, step = [*inputs, readings, *([] if weights is None else [weights])], 1
    count, total, table = len(inputs), len(readings), link.targets
    lively = _liveliest(arrays, weights is not None) if total > ROWS else 0

    def means(opened: tuple[Sequence[Array], int], block: Integers) -> Floats:
        start, stop = (block[0] - opened[1]).tolist()
        pieces = [each[start:stop] for each in opened[0]]
        codes = np.nan_to_num(pieces[count], posinf=0, neginf=0).astype(np.intp, copy=False)
        trust = np.isfinite(pieces[count]) * (1 if weights is None else pieces[-1] > 0)
        rows = [*pieces[:count], table.take(codes, mode="clip") * trust, trust]
        return np.array([_block_means(each, step) for each in rows])

    while True:
        length = min(total // step, ROWS) * step
        first, parts = min(lively, total - length), list[Floats]()
        rows = Rows(
            Record(arrays, lambda pieces, at: (pieces, at)), team, one_run(first, first + length)
        )
        rows.run(means, rows.blocks(2, multiple=step), parts.append, multiple=step)
        *signals, targets, trust = np.hstack(parts)
        targets -= trust * targets.sum() / (trust.sum() or 1)
        yield Pilot(
            np.array([_centred(each) for each in signals]), targets, trust.astype(float), step
        )
        if length > total / 2:
            return
        step = min(step * PACE, -(-total // ROWS))


def _block_means(piece: Array, step: int) -> Floats:
    with np.errstate(all="ignore"):
        return piece.reshape(-1, step) @ np.full(step, 1 / step) if step > 1 else piece


def _centred(signal: Floats) -> Floats:
    """Samples far beyond the rest count as lost: they are for the checks to name."""
    seen = signal[np.isfinite(signal)]
    if not len(seen):
        return np.zeros(len(signal))
    low, high = np.quantile(seen[:: len(seen) // 1000 + 1], [0.05, 0.95])
    with np.errstate(invalid="ignore"):
        tame = np.abs(signal - low) < (30 * (high - low) or np.inf)
    return np.where(tame, signal - signal[tame].mean(), 0)


def _liveliest(arrays: Sequence[Array], is_weighted: bool) -> int:
    """The first of a few rows from which all the arrays move nearly as much as anywhere."""
    total, moves = len(arrays[0]), np.ones(PLACES)
    glimpses = [each.reshape(PLACES, GLIMPSE) for each in probe(arrays, PLACES, GLIMPSE)]
    if is_weighted:
        moves = (glimpses.pop() > 0).mean(1)
    for runs in glimpses:
        moves *= ((runs[:, 1:] > runs[:, :-1]) | (runs[:, 1:] < runs[:, :-1])).sum(1) + 0.1
    first = int(np.argmax(moves >= moves.max() / 10))
    return first and int(spread(0, total, PLACES, GLIMPSE)[first])
