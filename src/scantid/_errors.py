"""The errors and the warning that scantid raises, and how their messages are worded."""

import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

# A command has options and rows spelled in its own words.
OPTIONS: ContextVar[Mapping[str, str]] = ContextVar("options")
ROWS: ContextVar[Callable[[int], str]] = ContextVar("rows")
MUTED = ContextVar("muted", default=False)  # while a call gathers many warnings into one


class NotIdentifiableError(ValueError):
    """The data cannot tell the model's parameters apart."""


class NoFiniteEstimateError(ValueError):
    """The likelihood has no finite maximum.

    Attributes
    ----------
    direction : ndarray
        Where the taps run away to, an entry per tap. It has unit length, or is zero if only the
        sensor's parameters run away.
    """

    def __init__(self, message: str, direction: Any) -> None:
        super().__init__(message, direction)
        self.direction = direction

    def __str__(self) -> str:
        return str(self.args[0])


class FitWarning(UserWarning):
    """A result is not converged, not trusted, or less than was asked for."""


def warn(message: str) -> None:
    """Issue a `FitWarning` from the line that called scantid."""
    if MUTED.get():
        return
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("scantid."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, FitWarning, stacklevel=level)


def option(keyword: str) -> str:
    """What the caller writes for a keyword, such as ``max_iter`` or ``prior=Ridge(...)``."""
    return OPTIONS.get({}).get(keyword, keyword)


def place(row: int) -> str:
    """Where the caller finds a row of the record."""
    return ROWS.get("row {}".format)(row)


@contextmanager
def worded(spelling: ContextVar[Any], value: object) -> Iterator[None]:
    """Change `OPTIONS`, `ROWS` or `MUTED` for the calls inside."""
    token = spelling.set(value)
    try:
        yield
    finally:
        spelling.reset(token)
