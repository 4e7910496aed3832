"""Which column the user means."""

from collections.abc import Sequence

from scantid._errors import option
from scantid._io.times import is_date, is_time, key

Wanted = Sequence[str] | str | None  # several columns, or one signal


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
        others = [k for k in numeric if not (is_time(names[k]) or is_date(names[k]))] or numeric
        if len(others) > 1:
            raise ValueError(f"Choose a column with {option('column')}: {shown}.")
        return others[0]
    for header in headers:
        for same in (str.strip, key):
            places = [place for place, name in enumerate(header) if same(name) == same(wanted)]
            if len(places) == 1:
                return places[0]
        if places:
            numbers = " and ".join(str(place + 1) for place in places)
            raise ValueError(f"Columns {numbers} are both called {wanted!r}. Give the number.")
    if wanted.strip().isdecimal() and 1 <= int(wanted) <= len(names):
        return int(wanted) - 1
    raise _UnknownColumnError(f"There is no column {wanted!r}. The columns are {shown}.")
