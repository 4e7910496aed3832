"""How messages spell an option and a row, so that a command can have them in its own words."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Value = TypeVar("Value")

OPTIONS: ContextVar[Mapping[str, str]] = ContextVar("options")
ROWS: ContextVar[Callable[[int], str]] = ContextVar("rows")


def option(keyword: str) -> str:
    """What the caller writes for a keyword, such as ``max_iter`` or ``prior=Ridge(...)``."""
    return OPTIONS.get({}).get(keyword, keyword)


def place(row: int) -> str:
    """Where the caller finds a row of the record."""
    return ROWS.get("row {}".format)(row)


@contextmanager
def worded(spelling: ContextVar[Value], value: Value) -> Iterator[None]:
    """Change `OPTIONS` or `ROWS` for the calls inside."""
    token = spelling.set(value)
    try:
        yield
    finally:
        spelling.reset(token)
