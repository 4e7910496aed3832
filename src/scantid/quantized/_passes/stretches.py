"""The likelihood pass of a design whose columns change from stretch to stretch."""

from typing import Any

import numpy as np

from scantid._arrays import Floats, Integers
from scantid._engine import Rows
from scantid._kernels import likelihood as kernel
from scantid._terms.chart import Frame, Tangent
from scantid.quantized._passes.members import Rails
from scantid.quantized._passes.sums import BINNED, Order, Shape

Key = tuple[int, int]


def blocks_of(rows: Rows[Rails], cost: float, tangent: Tangent) -> list[Integers]:
    """Each block first runs the filters over their memory, so none is much shorter than that."""
    if rows.record.opened is None and len(rows.runs) > 1:  # or the rows between would be copied
        return list(rows.runs[:, None])
    return rows.blocks(cost / 2, least=max(512, 2 << tangent.memory.bit_length()))


def add_stretches(
    rows: Rows[Rails],
    cost: float,
    tangent: Tangent,
    link: kernel.KernelLink,
    shape: Shape,
    **options: Any,
) -> Floats:
    """The sums of this `shape` at each of the tangent's points, a row for each."""
    local, order = shape._replace(d=tangent.size), shape.order

    def task(rails: Rails, block: Integers) -> list[tuple[Key, Floats]]:
        found = []
        for maker, runs, key in tangent.visit(block, len(rails)):
            points = tangent.frame(key).points
            sums = np.zeros((len(points), local.size))
            rails[key[1]].add(runs, link, order, points, sums, maker=maker, **options)
            found.append((key, sums))
        return found

    total, waiting = np.zeros((tangent.count, shape.size)), dict[Key, Floats]()

    def lift(before: float) -> None:
        for key in [key for key in waiting if key[0] < before]:
            with np.errstate(over="ignore", invalid="ignore"):  # the sums are checked later
                _lift(total, shape, waiting.pop(key), local, tangent.frame(key))

    def take(found: list[tuple[Key, Floats]]) -> None:
        for key, sums in found:
            lift(key[0])
            waiting[key] = waiting[key] + sums if key in waiting else sums

    rows.run(task, blocks_of(rows, cost, tangent), take, context=(tangent.memory, 0))
    lift(np.inf)
    return total


def _lift(total: Floats, shape: Shape, sums: Floats, local: Shape, frame: Frame) -> None:
    total[:, : kernel.HEAD_SIZE] += sums[:, : kernel.HEAD_SIZE]
    if shape.order is Order.VALUE:
        return
    (score, matrix, rest), theirs = shape.split(total[0]), local.split(sums[0])
    score[frame.places] += frame.lifted(theirs[0])
    if matrix is not None and theirs[1] is not None:
        frame.add_matrix(matrix, theirs[1])
    if shape.batches:
        table, own = shape.table(rest), local.table(theirs[2])
        table[:, frame.places] += frame.lifted(own[:, :-1])
        table[:, -1] += own[:, -1]
    if shape.binned:
        rest[-BINNED:] += theirs[2][-BINNED:]
