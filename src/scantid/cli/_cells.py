"""A table's column, in the pieces that pandas parsed, as numbers or as times."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from scantid._arrays import Array
from scantid.cli._layout import BOOLEANS, MISSING


def as_numbers(pieces: Sequence[pd.Series[Any]], name: str, decimal: str) -> Array:
    """Numbers, with NaN for a blank cell."""
    parts: list[Array] = []
    for piece in pieces:
        values, bad = _converted(piece, decimal)
        if bad.any():
            row = int(bad.argmax())
            raise ValueError(
                f"The column {name!r} holds {str(piece.iloc[row])[:40]!r} in row "
                f"{row + sum(map(len, parts))}, which is not a number with the decimal mark "
                f"{decimal!r} and no separator of thousands. Correct it, or leave the cell blank "
                "for a lost sample."
            )
        parts.append(values)
    return np.concatenate(parts)


def as_seconds(pieces: Sequence[pd.Series[Any]], name: str, decimal: str) -> Array:
    """Numbers, clock times or dates, as numbers."""
    first = pieces[0][:1000].dropna()[:9]
    if not len(first) or not _converted(first, decimal)[1].all():
        return np.concatenate([_converted(piece, decimal)[0] for piece in pieces])
    column = pd.concat(pieces).dropna().astype(str).str.strip()
    present = np.concatenate([piece.notna() for piece in pieces])
    seconds = np.full(len(present), np.nan)
    if len(column) and ":" in column.iloc[0][:3]:
        spans = pd.to_timedelta(column.str.replace(",", "."), errors="coerce")
        if spans.notna().all():
            seconds[present] = np.unwrap(spans.dt.total_seconds(), period=86_400)
            return seconds
    for form, dayfirst in [("ISO8601", False), (None, False), (None, True)]:
        moments = pd.to_datetime(column, errors="coerce", utc=True, format=form, dayfirst=dayfirst)
        if moments.notna().all():
            seconds[present] = (moments - moments.min()).dt.total_seconds()
            return seconds
    raise ValueError(
        f"The column {name!r} holds {column[moments.isna()].iloc[0][:40]!r}, which is not read "
        "as a time, so even sampling cannot be checked. Pass --ignore-time."
    )


def _converted(column: pd.Series[Any], decimal: str) -> tuple[Array, Array]:
    """The numbers, and where the column holds something else."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(), np.zeros(1, bool)
    codes, distinct = pd.factorize(column)
    swap = str.maketrans(",.\u2212", ".,-") if decimal == "," else {0x2212: ord("-")}
    words = [cell.strip().translate(swap) if isinstance(cell, str) else cell for cell in distinct]
    cells = pd.Series([BOOLEANS.get(str(word).lower(), word) for word in words], dtype=object)
    values = pd.to_numeric(cells, errors="coerce").to_numpy(np.float64)
    bad = np.isnan(values) & ~cells.isin(MISSING).to_numpy()
    return np.append(values, np.nan)[codes], np.append(bad, False)[codes]
