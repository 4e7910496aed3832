"""Text tables: charset-normalizer decodes them, and pandas parses them a piece at a time."""

from __future__ import annotations

import bisect
import io
import itertools
import threading
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np
import pandas as pd
from charset_normalizer import from_bytes

from scantid._arrays import Array
from scantid._engine import Team
from scantid._errors import option, warn
from scantid._io.columns import Wanted, find_all
from scantid._io.table.cells import as_numbers, as_times
from scantid._io.table.layout import MISSING, SPACES, find_layout, is_comment, split
from scantid._io.table.misreadings import SUMMARY, may_be_grouped, summary_row, telling_rows
from scantid._io.times import is_date, is_time

HEAD = 1 << 16  # bytes in which the table must start
PIECE = 1 << 22  # characters


@dataclass
class _Piece:
    """Parsed lines. `empty` and a `fault` (a line and what is wrong) count from its first line."""

    lines: int = 0
    frame: pd.DataFrame = field(default_factory=pd.DataFrame)
    empty: list[int] = field(default_factory=list)
    fault: tuple[int, str] | None = None


class Table:
    """A table in a stream."""

    def __init__(self, stream: IO[bytes], decimal: str | None, skip: int | None) -> None:
        rewinds = stream.seekable() and not stream.tell()
        self._stream = stream if rewinds else io.BytesIO(stream.read())
        head = self._stream.read(HEAD)
        if len(head) == HEAD:
            head = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) // 2 * 2 or None]
        match = from_bytes(head, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
        if match is None or "\0" in str(match):
            raise ValueError("This is not text in UTF-8, UTF-16 or cp1252. Save it as CSV.")
        self._encoding = "utf_8_sig" if match.encoding in ("utf_8", "ascii") else match.encoding
        lines = [line.rstrip("\n") for line in io.StringIO(str(match), newline=None)]
        self._layout = find_layout(lines, decimal, skip)
        firsts = [self._layout.cells(line)[0] for line in lines[self._layout.skip :][:3]]
        self._labelled = any(map(SUMMARY.fullmatch, firsts))  # such words are data here
        self._mark_is_stated = decimal is not None
        self._empty: list[int] = []
        self._lines, self._tail = 0, ""  # how many were read, and the text of the last piece

    def read(
        self, wanted: Wanted, team: Team, *, with_time: bool
    ) -> tuple[list[Array], list[tuple[str, Array]]]:
        """The wanted columns, and the name and seconds of any time and date columns."""
        layout = self._layout
        places, names = find_all(wanted, layout.headers, layout.numeric), layout.headers[0]
        others = [i for i in range(len(names)) if i not in places and with_time]
        times, dates = ([i for i in others if test(names[i])][:1] for test in (is_time, is_date))
        last = layout.steady[-1:] * (layout.separator == SPACES)  # it shows a short row
        with warnings.catch_warnings(action="ignore"):
            frames = list(self._frames(sorted({*places, *times, *dates, *last}), team))
            pieces = {i: [frame[i] for frame in frames] for i in [*places, *times, *dates]}
            columns = {i: as_numbers(pieces[i], names[i], layout.decimal) for i in places}
            time, date = ((names[i[0]], pieces[i[0]]) if i else None for i in (times, dates))
            seconds = as_times(time, date, layout.decimal)
            self._check_tail()
            for place in places:
                self._check_column(place, columns[place])
        inside = [row for k, row in enumerate(self._empty) if 0 < row - k < len(columns[places[0]])]
        if inside and not times:
            warn(
                f"Line {layout.skip + 1 + inside[0]} is empty or a comment, one of {len(inside)} "
                "such inside the table, and is skipped. Write NaN for a lost sample."
            )
        return [columns[i] for i in places], seconds

    def place(self, row: int) -> str:
        """Where a row of the columns that were read lies."""
        return f"line {self._line_of(row)}"

    def _line_of(self, row: int) -> int:
        before = bisect.bisect(range(len(self._empty)), row, key=lambda k: self._empty[k] - k)
        return self._layout.skip + 1 + row + before

    def _text(self) -> io.TextIOWrapper[Any]:
        """The file from its start; detach it when done."""
        self._stream.seek(0)
        return io.TextIOWrapper(self._stream, self._encoding, errors="replace")

    def _cells(self, place: int, rows: list[int]) -> list[str]:
        """The text of a column in ascending rows."""
        text, lines = self._text(), [0, *(self._line_of(row) for row in rows)]
        gaps = (later - line - 1 for line, later in itertools.pairwise(lines))
        found = [next(itertools.islice(text, gap, None)) for gap in gaps]
        text.detach()
        return [[*self._layout.cells(line), *[""] * (place + 1)][place] for line in found]

    def _check_column(self, place: int, values: Array) -> None:
        layout, name = self._layout, self._layout.headers[0][place]
        rows = [] if self._mark_is_stated else telling_rows(values)
        if may_be_grouped(self._cells(place, rows), layout.decimal, layout.separator):
            raise ValueError(
                f"In the column {name!r}, {layout.decimal!r} could be a decimal mark or "
                f"separate thousands. Pass {option('decimal')} {layout.decimal}, or remove them."
            )
        gaps = [row - k for k, row in enumerate(self._empty) if row - k < len(values)]
        if found := summary_row(values, gaps[-1] if gaps else None):
            raise ValueError(
                f"In {self.place(found[0])}, the column {name!r} holds the {found[1]} of the "
                "rows above. Remove the totals under the table."
            )

    def _frames(self, places: list[int], team: Team) -> Iterator[pd.DataFrame]:
        """Frames with a row for each line that is not empty or a comment."""
        size = self._stream.seek(0, io.SEEK_END)
        text = self._text()
        for _ in range(self._layout.skip):
            text.readline()
        texts = enumerate(iter(lambda: text.read(PIECE) + text.readline(), ""))
        lock = threading.Lock()
        pieces: dict[int, _Piece] = {}

        def parse_next(_: int) -> None:
            with lock:
                number, content = next(texts, (0, ""))
                self._tail = content or self._tail
            if content:
                pieces[number] = self._parse(places, content)

        team.map(parse_next, range(size // PIECE + 1))  # a character takes a byte at least
        text.detach()
        for _, piece in sorted(pieces.items()):
            if piece.fault:
                line = self._layout.skip + 1 + self._lines + piece.fault[0]
                raise ValueError(f"Line {line} {piece.fault[1]}")
            self._empty += [self._lines + row for row in piece.empty]
            self._lines += piece.lines
            yield piece.frame

    def _check_tail(self) -> None:
        last = self._tail.removesuffix("\n").rsplit("\n", 6)[-6:]
        for line, content in enumerate(last, self._layout.skip + 1 + self._lines - len(last)):
            cells = self._layout.cells(content)
            label = cells[0] if SUMMARY.fullmatch(cells[0]) and not self._labelled else None
            if (word := label or self._layout.text_in(content.strip("\x1a"))) is not None:
                raise ValueError(
                    f"Line {line} holds {word[:40]!r}, which is not a number. Correct it, or "
                    "remove the totals and notes under the table."
                )

    def _parse(self, places: list[int], text: str) -> _Piece:
        layout = self._layout
        mark, width = layout.separator, len(layout.headers[0])
        if "#" in text:  # a comment may hold anything, even half a quote
            text = "\n".join("" if is_comment(line) else line for line in text.split("\n"))
        if '"' in text:
            for row, line in enumerate(text.split("\n")):
                if line.count('"') % 2 and len(split(line + mark + "x", mark)[-1]) > 1:
                    return _Piece(fault=(row, "opens a quote that it does not close."))
        if "\0" in text:
            return _Piece(fault=(text.count("\n", 0, text.index("\0")), "holds a zero byte."))
        # With `usecols`, pandas lets long rows pass; one more column catches them.
        header = mark.join(map(str, range(width + 1))) + "\n"
        content = (header + text).encode()
        frame: Any = pd.read_csv(
            io.BytesIO(content),
            sep=r"\s+" if mark == SPACES else mark,
            decimal=layout.decimal,
            usecols=[*places, width],
            index_col=False,
            skipinitialspace=" " in text,
            skip_blank_lines=False,
            keep_default_na=False,
            na_values=MISSING,
        )
        frame.columns = [*places, width]
        odd = frame.pop(width).notna().to_numpy() | frame[places[-1]].isna().to_numpy()
        odd |= mark != SPACES and _is_doubled(mark, content)
        for _, column in frame.items():
            if column.dtype.kind not in "biuf":
                blank = column.astype(str).str.isspace().to_numpy(bool)
                odd |= blank | column.isin(["\x1a"]).to_numpy()
        piece = _Piece(len(frame), frame)
        for row, line in itertools.compress(enumerate(text.split("\n")), odd) if odd.any() else []:
            # Alone on its line, "" is a single column's lost sample.
            if not line.strip(mark + " \t\x1a" + '"' * (width > 1)):
                piece.empty.append(row)
            elif fault := self._miscounted(line, width):
                piece.fault = row, fault
                break
        piece.frame = frame.drop(piece.empty) if piece.empty else frame
        return piece

    def _miscounted(self, line: str, width: int) -> str | None:
        separator = self._layout.separator
        if separator != SPACES and line.count(separator) < width:
            return None
        cells = split(line, separator)
        counts = f"has {len(cells)} cells, but the table has {width} columns."
        if len(cells) > width and cells[width][:1] != "#":
            return f"{counts} Is there a stray {separator!r}?"
        if separator == SPACES and len(cells) <= self._layout.steady[-1]:
            return f"{counts} Write NaN for a lost sample."
        return None


def _is_doubled(mark: str, content: bytes) -> bool:
    """Whether a blank cell could hide a long row. Unlike ``in``, this lets other threads run."""
    marks = np.frombuffer(content, np.uint8) == ord(mark)
    return bool((marks[1:] & marks[:-1]).any())
