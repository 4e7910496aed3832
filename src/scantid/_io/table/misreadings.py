"""Columns that parse as numbers, yet may not hold what they seem to."""

import re
from collections.abc import Sequence

import numpy as np

from scantid._arrays import Array

SUMMARY = re.compile(
    r"((grand|sub) ?)?(totals?|sum(me)?|mean|average|avg|median|std(ev)?|gesamt|mittelwert):?",
    re.I,
)


def telling_rows(values: Array) -> list[int]:
    """Rows whose text shows whether a decimal mark could separate thousands; none if it cannot."""
    if values.dtype.kind != "f":
        return []
    for part in (values[:1000], values):
        sizes = np.abs(part)
        thousandths = np.rint(1000 * sizes)
        out_of_range = (sizes >= 1000) | ((sizes > 0) & (sizes < 1))
        if (out_of_range | (np.abs(thousandths / 1000 - sizes) > 1e-9)).any():
            return []
    rest = np.nan_to_num(thousandths).astype(np.int32) % 1000
    rows = list(range(min(len(values), 200)))
    if rest.any():  # whole values may lack the mark, and others their last zeros
        whole = np.flatnonzero((rest == 0) & (sizes >= 0))
        rows += [*whole[:: len(whole) // 100 + 1].tolist(), int(rest.argmax())]
        rows += np.flatnonzero((rest > 0) & (rest % 10 == 0))[:10].tolist()
    return sorted(set(rows))


def may_be_grouped(cells: Sequence[str], mark: str, separator: str) -> bool:
    """Whether cells could as well be whole numbers, with the mark between the thousands."""
    cells = [cell for cell in cells if re.match(r"-?\d", cell)]
    grouped = all(re.fullmatch(rf"-?([1-9]\d{{0,2}}([{mark}]\d{{3}})?|0)", cell) for cell in cells)
    marked = {mark in cell for cell in cells}
    return grouped and True in marked and (False in marked or mark == separator)


def summary_row(values: Array, after_gap: int | None) -> tuple[int, str] | None:
    """One of the last rows that is the sum or the mean of those above it, and which.

    By chance that is rare for a sum outside the column's range, or in the row `after_gap`.
    """
    for row in range(max(len(values) - 8, 8), len(values)):
        last, head = float(values[row]), values[: min(row, 1000)]
        if row != after_gap and not (last < np.nanmin(head) or last > np.nanmax(head)):
            continue
        above = values[:row][~np.isnan(values[:row])].astype(np.float64)
        if np.count_nonzero(above) < 8 or above.min() == above.max():
            continue
        outside = not above.min() <= last <= above.max()
        if (outside or row == after_gap) and abs(above.sum() - last) < 0.005 * abs(last):
            return row, "sum"
        room = min(0.005 * abs(last), 0.01 * above.std())
        if row == after_gap and abs(above.mean() - last) < room:
            return row, "mean"
    return None
