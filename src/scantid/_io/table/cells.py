"""A table's column, in the pieces that pandas parsed, as numbers or as times."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from scantid._arrays import Array
from scantid._errors import option, place
from scantid._io.table.layout import BOOLEANS, MISSING
from scantid._io.times import DAY

Column: TypeAlias = "tuple[str, Sequence[pd.Series[Any]]]"
Parser: TypeAlias = "Callable[[pd.Series[Any]], pd.Series[Any]]"


def as_numbers(pieces: Sequence[pd.Series[Any]], name: str, decimal: str) -> Array:
    """Numbers, with NaN for a blank cell."""
    parts: list[Array] = []
    for piece in pieces:
        values, bad = _converted(piece, decimal)
        if bad.any():
            row = int(bad.argmax())
            raise ValueError(
                f"The column {name!r} holds {str(piece.iloc[row])[:40]!r} in "
                f"{place(row + sum(map(len, parts)))}, which is not a number with the decimal mark "
                f"{decimal!r} and no separator of thousands. Correct it, or leave the cell blank "
                "for a lost sample."
            )
        parts.append(values)
    return np.concatenate(parts)


def as_times(time: Column | None, date: Column | None, decimal: str) -> list[tuple[str, Array]]:
    """The names and seconds of a time and a date; a clock time takes its day from the date."""
    days = None if date is None else _dates(date[1])
    found = [] if date is None or days is None else [(date[0], days)]
    if time is None:
        return found
    name, pieces = time
    if days is not None and (clock := _clock(pieces)) is not None:
        return [(name, days // DAY * DAY + clock)]
    return [(name, _seconds(pieces, name, decimal)), *found]


def _parsed(pieces: Sequence[pd.Series[Any]], start: str, parse: Parser) -> Array | None:
    """Seconds, if the text has this `start` and all of it can be parsed."""
    if not any(re.match(start, str(cell).strip()) for cell in pieces[0][:1000].dropna()[:1]):
        return None
    codes, distinct = pd.factorize(pd.concat(pieces))
    spans = parse(pd.Series(distinct).astype(str).str.strip())
    return np.append(spans.dt.total_seconds(), np.nan)[codes] if spans.notna().all() else None


def _dates(pieces: Sequence[pd.Series[Any]]) -> Array | None:
    """Other forms than YYYY-MM-DD can be read in several ways."""

    def parse(cells: pd.Series[Any]) -> pd.Series[Any]:
        moments = pd.to_datetime(cells, errors="coerce", utc=True, format="ISO8601")
        return moments - pd.Timestamp(0, tz="UTC")

    return _parsed(pieces, r"\d{4}-\d\d-\d\d", parse)


def _clock(pieces: Sequence[pd.Series[Any]]) -> Array | None:
    def parse(cells: pd.Series[Any]) -> pd.Series[Any]:
        cells = cells.str.replace(r"^([01]?\d|2[0-3]):\d\d$", r"\g<0>:00", regex=True)
        return pd.to_timedelta(cells.str.replace(",", "."), errors="coerce")

    return _parsed(pieces, r"\d\d?:", parse)


def _seconds(pieces: Sequence[pd.Series[Any]], name: str, decimal: str) -> Array:
    """Numbers, clock times or dates, as numbers."""
    first = pieces[0][:1000].dropna()[:9]
    if not len(first) or not _converted(first, decimal)[1].all():
        return np.concatenate([_converted(piece, decimal)[0] for piece in pieces])
    if (clock := _clock(pieces)) is not None:
        clock[~np.isnan(clock)] = np.unwrap(clock[~np.isnan(clock)], period=DAY)
        return clock
    column = pd.concat(pieces).dropna().astype(str).str.strip()
    present = np.concatenate([piece.notna() for piece in pieces])
    seconds = np.full(len(present), np.nan)
    for form, dayfirst in [("ISO8601", False), (None, False), (None, True)]:
        moments = pd.to_datetime(column, errors="coerce", utc=True, format=form, dayfirst=dayfirst)
        if moments.notna().all():
            seconds[present] = (moments - moments.min()).dt.total_seconds()
            return seconds
    raise ValueError(
        f"The column {name!r} holds {column[moments.isna()].iloc[0][:40]!r}, which is not read "
        f"as a time, so even sampling cannot be checked. Pass {option('ignore_time')}."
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
