"""The paper's test of whether a record is effective."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scantid._arrays import Floats, Integers
from scantid._containers import check_aligned, index_of
from scantid._engine import Team, native, spread
from scantid._terms.design import Design
from scantid._terms.output import evaluate
from scantid.quantized._model.layout import Kernel
from scantid.quantized._model.links import Link
from scantid.quantized._passes.likelihood import LikelihoodPass
from scantid.quantized._passes.record import SensorRecord
from scantid.quantized._passes.sums import Order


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

    See Also
    --------
    fit : It refuses separated bits, and names the direction.

    References
    ----------
    Guo, Xue, Wang and Zhang, "Iterative parameter identification of binary output FIR systems with
    measurement errors", Control Theory & Applications 41(7), 2024.

    Examples
    --------
    >>> from scantid import quantized as qz
    >>> qz.is_effective([[1.0], [2.0], [-1.0]], [1, 1, 0])
    False
    >>> qz.is_effective([[1.0], [2.0], [-1.0]], [1, 0, 0])
    True
    """
    design, link = Design(regressors), Link(0.0, 1.0)
    if design.is_named or not design.is_plain:
        raise TypeError("is_effective takes one real matrix, or lags of real signals.")
    term = design.parts[0].term
    check_aligned(regressors=term.index, bits=index_of(bits))
    record, p = SensorRecord(design, bits, link, None, exact=True), term.shape[1]
    first, stop, batch = term.usable.start, term.usable.stop, 4 * p + 60

    def signs(rows: Integers | slice) -> Floats:
        readings = native(record.readings[rows])
        return np.where(np.isnan(readings), np.nan, 2.0 * (readings > 0) - 1)

    def refuting(direction: Floats) -> Integers:
        """Some rows on the wrong side of this direction, the worst first."""
        found: dict[int, float] = {}

        def keep_worst(rows: slice, margins: Floats) -> None:
            margins *= signs(rows)
            margins[: max(first - rows.start, 0)] = margins[max(stop - rows.start, 0) :] = 0
            wrong = np.flatnonzero(margins < 0)
            wrong = wrong[np.argpartition(margins[wrong], min(batch, len(wrong)) - 1)[:batch]]
            found.update(zip((rows.start + wrong).tolist(), margins[wrong].tolist(), strict=True))

        evaluate(design, direction, team, keep_worst)
        rows = np.array(sorted(found, key=lambda row: (found[row], row)), np.int64)
        rows = rows[~np.isin(rows, chosen)][:batch]
        matrix = term.take(rows)
        return rows[matrix @ direction * signs(rows) < -1e-12 * np.abs(matrix) @ np.abs(direction)]

    # A subset that is effective proves the whole so; otherwise add the rows that refute it.
    with Team(workers, progress) as team:
        origin = np.zeros(p + Kernel.LINK_SIZE)
        LikelihoodPass(record, team).sums(link, Order.VALUE, origin)  # it checks every row
        chosen = spread(first, stop, min(stop - first, batch))
        while True:
            signed = term.take(chosen) * signs(chosen)[:, None]
            directions = _separating(signed[~np.isnan(signed).any(axis=1)])
            fresh = [refuting(direction) for direction in directions]
            if not fresh or not all(map(len, fresh)):
                return not fresh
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
