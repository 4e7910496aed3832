"""Signals from any of the files that scantid reads."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import IO, NamedTuple

from scantid._arrays import Array
from scantid._engine import Team
from scantid._errors import ROWS, worded
from scantid._io import binary
from scantid._io.columns import Wanted
from scantid._io.times import check_even


class Signals(NamedTuple):
    """Columns of a file, the words for where one of their rows lies in it, and any sample rate."""

    columns: list[Array]
    place: Callable[[int], str]
    rate: float | None = None


def read(
    file: str | IO[bytes],
    wanted: Wanted,
    *,
    decimal: str | None = None,
    skip_lines: int | None = None,
    ignore_time: bool = False,
    workers: int | None = None,
) -> Signals:
    """The wanted columns of the file at a path, or of a table in a stream."""
    if isinstance(file, str) and (suffix := Path(file).suffix.lower()) in binary.LOADERS:
        variables = binary.load(file, suffix)
        columns, times = binary.choose(variables, wanted)
        signals = Signals(columns, lambda row: f"sample {row + 1}", variables.get(binary.RATE))
    else:
        from scantid._io.table.reader import Table

        with open(file, "rb") if isinstance(file, str) else nullcontext(file) as stream:
            table = Table(stream, decimal, skip_lines)
            with Team(workers) as team, worded(ROWS, table.place):
                columns, times = table.read(wanted, team, with_time=not ignore_time)
        signals = Signals(columns, table.place)
    with worded(ROWS, signals.place):
        for time in [] if ignore_time else times:
            check_even(*time, passed_over=wanted is None)
    return signals
