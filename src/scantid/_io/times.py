"""Which column holds the time, and whether it is evenly spaced."""

import re
import unicodedata

import numpy as np

from scantid._arrays import Array
from scantid._errors import option, place

TIME = re.compile(
    r"((date|elapsed|relative|local|utc|unix)?[ _]?time(stamp)?"
    r"|zeit|temps|tiempo|sec(ond)?s?)([\W_].*)?|t([\W_]+[mμun]?s(ec)?\W*)?"
)
DATE = re.compile(r"(date|datum|fecha)( ?[(\[].*)?")
DAY = 86_400


def key(name: str) -> str:
    """A name, less its letter case and spacing."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def is_time(name: str) -> bool:
    """Whether a column's name says that it holds the time."""
    return bool(TIME.fullmatch(key(name)))


def is_date(name: str) -> bool:
    """Whether a column's name says that it holds the date."""
    return bool(DATE.fullmatch(key(name)))


def check_even(name: str, time: Array, *, passed_over: bool) -> None:
    """Refuse times that skip or run backwards. Rounding and some jitter pass.

    A column that was `passed_over` in the choice of a signal has to be the time.
    """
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
    mean = (known[-1] - known[0]) / (len(time) - 1 if rows is None else rows[-1] - rows[0])
    least, most = steps.min(), steps.max()
    if mean > 0 and least >= 0.45 * mean and most <= 1.55 * mean:
        return
    if least < 0 and key(name) in ("t", "temps") and 0.1 < np.mean(steps < 0) < 0.9:
        if passed_over:
            raise ValueError(f"{name!r} is not the time, so choose with {option('column')}.")
        return  # T, say, is a temperature
    if is_date(name) and least >= 0 and not (known % DAY).any():
        return  # a day may hold any number of samples
    if most <= 0 > least:
        raise ValueError(f"The column {name!r} runs backwards. Sort the record oldest first.")
    wander = np.ptp(known - mean * np.arange(len(known)))
    if least == 0 < most and wander <= 1.5 * most <= 1.6 * np.median(steps[steps > 0]):
        return  # a clock coarser than the sampling
    usual = np.median(steps)
    odd = int(np.argmax((np.abs(steps - usual) > 0.45 * abs(usual)) | (steps < 0)))
    cause = "runs backwards" if steps[odd] < 0 else "shows uneven sampling"
    raise ValueError(
        f"The column {name!r} {cause}: it steps by {steps[odd]:.6g} at "
        f"{place(odd + 1 if rows is None else rows[odd + 1])}, and by {usual:.6g} typically. "
        "Samples must be evenly spaced and oldest first, which a logic analyser's list of "
        f"transitions is not. Resample or sort the record, or pass {option('ignore_time')}."
    )
