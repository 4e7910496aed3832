"""Which column the user means, and whether a time column is evenly spaced."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from scantid._arrays import Array

TIME = re.compile(
    r"(date ?_?)?(time(stamp)?|zeit|temps|tiempo|sec(ond)?s?)([\W_].*)?|t([\W_]+[mμun]?s(ec)?\W*)?"
)
Wanted = Sequence[str] | str | None  # several columns, or one signal


def _key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def is_time(name: str) -> bool:
    """Whether a column's name says that it holds the time."""
    return bool(TIME.fullmatch(_key(name)))


class _UnknownColumnError(ValueError):
    pass


def find_all(wanted: Wanted, headers: Sequence[Sequence[str]], numeric: Sequence[int]) -> list[int]:
    """The places of several columns, or those of one signal: a column, or a pair I,Q."""
    if wanted is None or isinstance(wanted, str):
        try:
            return [_find(wanted, headers, numeric)]
        except _UnknownColumnError:
            if wanted is None or "," not in wanted:
                raise
            wanted = wanted.split(",", 1)
    return [_find(name, headers, numeric) for name in wanted]


def _find(wanted: str | None, headers: Sequence[Sequence[str]], numeric: Sequence[int]) -> int:
    """The place of a column, by its name in one of the header rows or by its number from 1.

    None means the only numeric column that is not the time.
    """
    names = headers[0]
    shown = ", ".join(repr(name) for name in names[:40]) + ", ..." * (len(names) > 40)
    if not numeric:
        raise ValueError("There is no column of numbers.")
    if wanted is None:
        others = [place for place in numeric if not is_time(names[place])] or list(numeric)
        if len(others) > 1:
            raise ValueError(f"Choose a column with --column: {shown}.")
        return others[0]
    for header in headers:
        for same in (str.strip, _key):
            places = [place for place, name in enumerate(header) if same(name) == same(wanted)]
            if len(places) == 1:
                return places[0]
        if places:
            numbers = " and ".join(str(place + 1) for place in places)
            raise ValueError(f"Columns {numbers} are both called {wanted!r}. Give the number.")
    if wanted.strip().isdecimal() and 1 <= int(wanted) <= len(names):
        return int(wanted) - 1
    raise _UnknownColumnError(f"There is no column {wanted!r}. The columns are {shown}.")


def check_even(name: str, time: Array) -> None:
    """Refuse times that skip or run backwards. Rounding and some jitter pass."""
    if time.dtype.kind in "mM":
        time = (time - time[0]) / np.timedelta64(1, "s")
    if time.dtype.kind not in "iuf" or len(time) < 3:
        return
    rows = np.flatnonzero(np.isfinite(time)) if not np.isfinite(time.sum()) else None
    known = time if rows is None else time[rows]
    known = known if known.dtype in (np.int64, np.float64) else known.astype(np.float64)
    steps = np.diff(known) if rows is None else np.diff(known) / np.diff(rows)
    if len(steps) < 2:
        return
    mean, least, most = (
        (known[-1] - known[0]) / (len(time) - 1 if rows is None else rows[-1] - rows[0]),
        steps.min(),
        steps.max(),
    )
    if mean > 0 and least >= 0.45 * mean and most <= 1.55 * mean:
        return
    if least < 0 and _key(name) in ("t", "temps") and 0.1 < np.mean(steps < 0) < 0.9:
        return  # T, say, is a temperature
    if least == 0 < most and np.ptp(
        known - mean * np.arange(len(known))
    ) <= 1.5 * most <= 1.6 * np.median(steps[steps > 0]):
        return  # a clock coarser than the sampling
    usual = np.median(steps)
    odd = int(np.argmax((np.abs(steps - usual) > 0.45 * abs(usual)) | (steps < 0)))
    cause = "runs backwards" if steps[odd] < 0 else "shows uneven sampling"
    raise ValueError(
        f"The column {name!r} {cause}: it steps by {steps[odd]:.6g} at row "
        f"{odd + 1 if rows is None else rows[odd + 1]}, and by {usual:.6g} typically. Samples must "
        "be evenly spaced and oldest first, which a logic analyser's list of transitions is not. "
        "Resample or sort the record, or pass --ignore-time."
    )
