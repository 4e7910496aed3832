"""Text tables: charset-normalizer decodes them and pandas parses them."""

from __future__ import annotations

import io
import itertools
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
import pandas as pd
from charset_normalizer import from_bytes

from scantid._arrays import Array
from scantid.cli._columns import Wanted, find_all, is_time
from scantid.cli._layout import BOOLEANS, MISSING, SPACES, find_layout, is_comment, split

HEAD = 1 << 16  # bytes in which the table must start


class Table:
    """A table in a seekable stream."""

    def __init__(self, stream: IO[bytes], decimal: str | None, skip: int | None) -> None:
        self._stream, head = stream, stream.read(HEAD)
        if len(head) == HEAD:
            head = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) // 2 * 2 or None]
        match = from_bytes(head, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
        if match is None or "\0" in str(match):
            raise ValueError("This is not text in UTF-8, UTF-16 or cp1252. Save it as CSV.")
        self._encoding = "utf_8_sig" if match.encoding in ("utf_8", "ascii") else match.encoding
        lines = [line.rstrip("\n") for line in io.StringIO(str(match), newline=None)]
        self._layout = find_layout(lines, decimal, skip)
        self._empty = np.empty(0, np.intp)

    def read(
        self, wanted: Wanted, *, with_time: bool
    ) -> tuple[list[Array], tuple[str, Array] | None]:
        """The wanted columns, and the name and values of the time column if there is one."""
        layout = self._layout
        places, names = find_all(wanted, layout.headers, layout.numeric), layout.headers[0]
        for place in set(places) & set(layout.grouped):
            raise ValueError(
                f"In the column {names[place]!r}, {layout.decimal!r} could be a decimal mark or "
                f"separate thousands. Pass --decimal {layout.decimal}, or save without separators."
            )
        times = [i for i, name in enumerate(names) if is_time(name) and i not in places]
        times = times[:with_time]
        frame = self._parse(
            sorted({*places, *times, *layout.steady[-1:] * (layout.separator == SPACES)})
        )
        columns = {i: self._numbers(frame[i], names[i]) for i in places}
        time = (names[times[0]], self._seconds(frame[times[0]], names[times[0]])) if times else None
        return [columns[i] for i in places], time

    def line_of(self, row: int) -> int:
        """The line, from 1, of a row of the columns that were read."""
        row += int(np.searchsorted(self._empty - np.arange(len(self._empty)), row, "right"))
        return self._layout.skip + 1 + row

    @contextmanager
    def _rows(self) -> Iterator[IO[str]]:
        self._stream.seek(0)
        text = io.TextIOWrapper(self._stream, self._encoding, errors="replace")
        try:
            for _ in range(self._layout.skip):
                text.readline()
            yield text
        finally:
            text.detach()

    def _parse(self, places: list[int]) -> pd.DataFrame:
        """A row for each line that is not empty or a comment."""
        layout, beyond = self._layout, len(self._layout.headers[0])
        # With `usecols`, pandas lets long rows pass; one more column catches them.
        header = layout.separator.join(map(str, range(beyond + 1))) + "\n"
        with self._rows() as text, warnings.catch_warnings(action="ignore"):
            frame = pd.read_csv(
                watched := _Watched(header, text),
                sep=r"\s+" if layout.separator == SPACES else layout.separator,
                decimal=layout.decimal,
                usecols=[*places, beyond],
                index_col=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values=MISSING,
            )
        self._check_lines(watched, len(frame))
        frame.columns = pd.Index([*places, beyond])
        odd = frame[beyond].notna().to_numpy() | frame[places[-1]].isna().to_numpy()
        odd |= watched.has_hash
        del frame[beyond]
        for _, column in frame.items():
            if column.dtype.kind not in "biuf":
                odd |= pd.to_numeric(column, errors="coerce").isna().to_numpy()
        if odd.any():
            self._empty = np.fromiter(self._empty_among(odd, beyond), np.intp)
            frame = frame.drop(self._empty)
        return frame

    def _check_lines(self, watched: _Watched, rows: int) -> None:
        """Refuse rows that a stray quote has swallowed, and totals under the table."""
        last = watched.tail.removesuffix("\n").split("\n")[-6:][len(watched.tail) >= HEAD :]
        lines = watched.lines + (not watched.tail.endswith("\n"))
        if lines != rows:
            with self._rows() as text:
                row = next((k for k, line in enumerate(text) if line.count('"') % 2), 0)
            raise ValueError(
                f"Line {self._layout.skip + 1 + row} opens a quote that it does not close."
            )
        for line, content in enumerate(last, self._layout.skip + 1 + lines - len(last)):
            if (word := self._layout.text_in(content.strip("\x1a"))) is not None:
                raise ValueError(
                    f"Line {line} holds {word[:40]!r}, which is not a number. Correct it, or "
                    "remove the totals and notes under the table."
                )

    def _empty_among(self, odd: Array, width: int) -> Iterator[int]:
        separator = self._layout.separator
        with self._rows() as text:
            for row, line in itertools.compress(enumerate(text), odd):
                # Alone on its line, "" is a single column's lost sample.
                if not line.strip(separator + " \t\n\x1a" + '"' * (width > 1)) or is_comment(line):
                    yield row
                    continue
                cells, least = split(line, separator), self._layout.steady[-1] + 1
                long = len(cells) > width and cells[width][:1] != "#"
                if long or (separator == SPACES and len(cells) < least):
                    raise ValueError(
                        f"Line {self._layout.skip + 1 + row} has {len(cells)} cells, but the table "
                        f"has {width} columns. "
                        + (
                            f"Is there a stray {separator!r}?"
                            if long
                            else "Write NaN for a lost sample."
                        )
                    )

    def _numbers(self, column: pd.Series[Any], name: str) -> Array:
        if column.dtype.kind in "biuf":
            return column.to_numpy()
        values, bad = self._converted(column)
        if bad.any():
            row = int(bad.argmax())
            raise ValueError(
                f"The column {name!r} holds {str(column.iloc[row])[:40]!r} in row {row}, which "
                f"is not a number with the decimal mark {self._layout.decimal!r} and no separator "
                "of thousands. Correct it, or leave the cell blank for a lost sample."
            )
        return values

    def _converted(self, column: pd.Series[Any]) -> tuple[Array, Array]:
        """A column that pandas left as text: its numbers, and where it holds something else."""
        codes, distinct = pd.factorize(column)
        swap = str.maketrans(",.\u2212", ".,-") if self._layout.decimal == "," else {0x2212: "-"}
        words = [
            cell.strip().translate(swap) if isinstance(cell, str) else cell for cell in distinct
        ]
        cells = pd.Series([BOOLEANS.get(str(word).lower(), word) for word in words], dtype=object)
        values = pd.to_numeric(cells, errors="coerce").to_numpy(np.float64)
        bad = np.isnan(values) & ~cells.isin(MISSING).to_numpy()
        return np.append(values, np.nan)[codes], np.append(bad, False)[codes]

    def _seconds(self, column: pd.Series[Any], name: str) -> Array:
        if column.dtype.kind in "biuf":
            return column.to_numpy()
        values, bad = self._converted(column)
        if bad.mean() < 0.5:
            return values
        with warnings.catch_warnings(action="ignore"):
            if str(column.iloc[0]).strip()[:3].count(":"):
                spans = pd.to_timedelta(column.str.strip().str.replace(",", "."), errors="coerce")
                return np.unwrap(spans.dt.total_seconds().to_numpy(), period=86_400)
            for form, dayfirst in [("ISO8601", False), (None, False), (None, True)]:
                moments = pd.to_datetime(
                    column, errors="coerce", utc=True, format=form, dayfirst=dayfirst
                )
                if moments.notna().sum() == column.notna().sum():
                    return np.asarray((moments - moments.min()).dt.total_seconds())
        unread = str(column[moments.isna()].dropna().iloc[0])
        raise ValueError(
            f"The column {name!r} holds {unread[:40]!r}, which is not read as a time, so even "
            "sampling cannot be checked. Pass --ignore-time."
        )


class _Watched(io.StringIO):
    """A line of text and then a stream, of which some facts are noted as it passes."""

    def __init__(self, line: str, rest: IO[str]) -> None:
        super().__init__(line)
        self._rest, self.lines, self.has_hash, self.tail = rest, 0, False, ""

    def read(self, size: int | None = -1, /) -> str:
        if line := super().read(size):
            return line
        text = self._rest.read(-1 if size is None else size)
        self.lines += text.count("\n")
        self.has_hash |= "#" in text
        self.tail = (self.tail + text[-HEAD:])[-HEAD:]
        return text
