"""The paper's test of whether a record is effective."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scantid._arrays import Floats, Integers
from scantid._engine.blocks import native, spread
from scantid._engine.team import Team
from scantid._kernels import likelihood as kernel
from scantid._kernels.tiles import Columns
from scantid._terms.lags import as_regressors
from scantid.quantized._model.sensors import Comparator
from scantid.quantized._passes.likelihood import Observations


def is_effective(
    regressors: Any, bits: ArrayLike, *, workers: int | None = None, progress: bool = False
) -> bool:
    """Whether no taps but zero put every bit on its own side of zero, or on it.

    Without flips, and with a stated threshold, this is when the likelihood has one finite
    maximum. For an unknown threshold, add a column of ones. With flips it is needed, but not
    enough.

    Parameters
    ----------
    regressors, bits, workers, progress
        As for `fit`.

    Returns
    -------
    bool
    """
    matrix, wiring = as_regressors(regressors), Comparator("above", 0.0, 1.0, 0.0)._wiring()
    data, p = Observations(matrix, bits, wiring, None, centred=False), matrix.shape[1]
    record, batch = matrix.record(), 4 * p + 60

    def signs(rows: Integers | slice) -> Floats:
        readings = native(data.readings[rows])
        return np.where(np.isnan(readings), np.nan, 2.0 * (readings > 0) - 1)

    def worst(columns: Columns, block: Integers, direction: Floats) -> Floats:
        """The lowest margins of a block, over their row numbers."""
        start, stop = block[0].tolist()
        margins = np.empty(stop - start)
        columns.multiply(start, direction, margins)
        margins *= signs(slice(start, stop))
        rows = np.flatnonzero(margins < 0)
        rows = rows[np.argpartition(margins[rows], min(batch, len(rows)) - 1)[:batch]]
        return np.array([margins[rows], start + rows])

    # A subset that is effective proves the whole so; otherwise add the rows that refute it.
    with Team(workers, progress) as team:
        data.whole(team).sums(wiring.link(), kernel.VALUE, np.zeros(p + 3))  # checks every row
        chosen = spread(data.first, data.stop, min(data.stop - data.first, batch))
        blocks = record.cut(data.first, data.stop, 4 + p / 10)
        while True:
            signed = matrix.take(chosen) * signs(chosen)[:, None]
            directions = _separating(signed[~np.isnan(signed).any(axis=1)])
            if not directions:
                return True
            fresh = []
            for direction in directions:
                found: list[Floats] = []
                record.run(team, worst, blocks, found.append, direction, here=True)
                margins, rows = np.concatenate(found, axis=1)
                rows = rows[np.argsort(margins)].astype(np.int64)
                rows = rows[~np.isin(rows, chosen)][:batch]
                sizes = np.abs(matrix.take(rows)) @ np.abs(direction)
                real = (matrix.take(rows) @ direction) * signs(rows) < -1e-12 * sizes
                if not real.any():
                    return False
                fresh.append(rows[real])
            chosen = np.unique(np.concatenate([chosen, *fresh]))


def _separating(signed: Floats) -> list[Floats]:
    """Directions, if any, in which no signed row is negative."""
    from scipy.optimize import linprog

    p = signed.shape[1]
    scale = np.abs(signed).max(axis=0, initial=0)
    scale[scale == 0] = 1
    scaled = signed[signed.any(axis=1)] / scale
    scaled /= np.abs(scaled).max(axis=1, keepdims=True)
    padded = np.vstack([scaled, np.zeros((max(p - len(scaled), 0), p))])
    left, values, right = np.linalg.svd(padded, full_matrices=False)
    null = right[values <= 1e-13 * values[0]]
    if len(null):
        direction = np.cos(np.arange(len(null))) @ null
        direction[np.abs(direction) < 1e-14] = 0
        return [direction / scale, -direction / scale]
    # The margins of a separating direction can be scaled to add up to 1; otherwise they are 0.
    total = left.sum(axis=0)
    limits = np.append(np.zeros(len(left)), 1)
    best = linprog(-total, np.vstack([-left, total]), limits, bounds=(None, None))
    if best.x is None or best.x @ total < 0.5:
        return []
    direction = (best.x / values) @ right
    direction[np.abs(direction) < 1e-13 * np.abs(direction).max()] = 0
    return [direction / scale]
