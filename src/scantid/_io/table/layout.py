"""Where a text table starts, and how it is separated."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from scantid._errors import option

BOOLEANS = {"true": 1, "false": 0}
MISSING = ["", "nan", "NaN", "NAN", "-nan", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None"]
SPACES = " "
_NUMBER = {
    mark: re.compile(
        rf"[-+\u2212]?((\d+([{mark}]\d+|\.)?|[{mark}]\d+)(e[-+]?\d+)?|inf(inity)?)|true|false", re.I
    )
    for mark in ".,"
}
_DAMAGED = re.compile(r"[-+<>]?[.,]?\d|#|(over|ovl|err)", re.I)


@dataclass(frozen=True)
class TableLayout:
    """A table whose rows start after `skip` lines.

    `headers` holds each line above them that could name the columns, the likeliest first.
    """

    separator: str
    decimal: str
    skip: int
    headers: list[list[str]]
    numeric: list[int]
    steady: list[int]  # the numeric columns that are seldom blank

    def cells(self, line: str) -> list[str]:
        """A line's cells, with one for each numeric column; none for a comment."""
        cells = [] if is_comment(line) else split(line, self.separator)
        return cells + [""] * (self.numeric[-1] + 1 - len(cells))

    def text_in(self, line: str) -> str | None:
        """The first cell of a steady column that is neither a number nor blank."""
        cells, is_number = self.cells(line), _NUMBER[self.decimal].fullmatch
        steady = (cells[i] for i in self.steady)
        return next((cell for cell in steady if cell not in MISSING and not is_number(cell)), None)


def split(line: str, separator: str) -> list[str]:
    """A line's cells, without the empty ones at its end."""
    line = " ".join(line.split()) if separator == SPACES else line
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        cells = [line]
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def is_comment(line: str) -> bool:
    """Whether a line is a comment, which a spreadsheet's #N/A or ##### is not."""
    error = r"\s*(#{3,}|#[A-Z][A-Z/0]*[!?]?) *([,;\t|]|$)|\s*#[A-Z/0]+[!?A] "
    return line.lstrip().startswith("#") and not re.match(error, line)


def find_layout(lines: list[str], decimal: str | None, skip: int | None) -> TableLayout:
    """Work out from a file's first lines what the user has not stated."""
    filled = [line for line in lines[skip:] if line.strip(' \t,;"') and not is_comment(line)]
    if not filled:
        raise ValueError("No rows follow the skipped lines." if skip else "The file is empty.")
    body = filled[len(filled) // 2 :][-200:]
    separator, mark = _separator(body, [*lines[: skip or 0], *filled[: -len(body)]], decimal)
    rows, is_number = [split(line, separator) for line in body], _NUMBER[mark].fullmatch
    cells = [(i, cell) for row in rows for i, cell in enumerate(row) if cell not in MISSING]
    counts, used = Counter(i for i, cell in cells if is_number(cell)), Counter(i for i, _ in cells)
    numeric = sorted(i for i in counts if 2 * counts[i] > used[i])
    if not numeric:
        raise ValueError("There is no table of numbers in the file.")
    steady = [i for i in numeric if 2 * counts[i] > len(rows)] or numeric[:1]
    layout = TableLayout(separator, mark, 0, [], numeric, steady)
    if skip is None:
        skip = _first_row(lines, layout)

    headers = [names for line in reversed(lines[:skip]) if (names := _names(line, layout))]
    if len(headers) > 1 and _are_units(headers[0]):
        headers[:2] = headers[1], headers[0]
    counted = steady if headers else numeric
    width = 1 + max(i for i in used if i in counted or 2 * used[i] > len(rows))
    width = max([width, *map(len, headers[:1])])
    padded = [(names + [""] * width)[:width] for names in headers or [[]]]
    headers = [[name or str(i + 1) for i, name in enumerate(names)] for names in padded]
    numeric = [i for i in numeric if i < width]
    return TableLayout(separator, mark, skip, headers, numeric, steady)


def _first_row(lines: list[str], layout: TableLayout) -> int:
    """How many lines come before the table's rows."""
    is_number = _NUMBER[layout.decimal].fullmatch

    def numbers(line: str) -> list[bool]:
        cells = layout.cells(line)
        return [bool(is_number(cells[i])) for i in layout.steady]

    first = next((k for k, line in enumerate(lines) if all(numbers(line))), 0)
    # Above the first full row, rows with lost or damaged cells may still belong to the table.
    for k in reversed(range(first)):
        cells, text = layout.cells(lines[k]), layout.text_in(lines[k])
        if not any(cells):
            continue
        if text is not None:
            headed = k and _names(lines[k - 1], layout) and not any(numbers(lines[k - 1]))
            if headed and (any(numbers(lines[k])) or _DAMAGED.match(text)):
                raise ValueError(
                    f"Line {k + 1} holds {text[:40]!r}, which is not a number. Correct it or, if "
                    f"the rows start after it, pass {option('skip_lines')} {k + 1}."
                )
            break
        first = k

    below = next((k for k in range(first + 1, len(lines)) if any(layout.cells(lines[k]))), first)
    names = _names(lines[below], layout)
    if len(set(names)) > 1 and not any(numbers(lines[below])) and layout.text_in(lines[below]):
        raise ValueError(
            f"Line {below + 1}, {lines[below][:40]!r}, could be a header under a line of settings, "
            f"or a damaged row. Pass {option('skip_lines')} {below + 1}, or correct it."
        )

    top = split(lines[first], layout.separator)
    if not any(_names(line, layout) for line in lines[:first]):
        labels = [str(i) for i in range(len(top))]
        if len(top) > 1 and top == ["", *labels[:-1]]:  # pandas' default, with its index
            return first + 1
        later = [layout.cells(line) for line in lines[first + 1 : first + 9]]
        fractions = all(any(layout.decimal in row[i] for row in later) for i in layout.steady)
        if top == labels and fractions:
            raise ValueError(
                f"Line {first + 1}, {lines[first][:40]!r}, could be pandas' default header or the "
                f"first row. Pass {option('skip_lines')} {first + 1} or {first}."
            )
    return first


def _separator(body: list[str], top: list[str], decimal: str | None) -> tuple[str, str]:
    """The separator and decimal mark that make the most cells numbers."""

    def share(choice: tuple[str, str]) -> float:
        cells = [cell for line in body for cell in split(line, choice[0]) if cell not in MISSING]
        return sum(bool(_NUMBER[choice[1]].fullmatch(cell)) for cell in cells) / max(len(cells), 1)

    def everywhere(mark: str) -> bool:
        return 2 * sum(len(split(line + mark + "x", mark)) > 2 for line in body) > len(body)

    separators = [mark for mark in ";\t|" if everywhere(mark)][:1] or [",", SPACES]
    if separators == ["\t"] and everywhere(","):
        separators.append(",")
    # 1,5 may be one number or two. A header with a comma says two, and 0,05 or -0,5 says one.
    header = next((line for line in reversed(top) if re.search(r"[^\W\d_eE]", line)), None)
    pair = re.compile(r"\s*-?\d+(,\d+)?\s*")
    pairs = separators[0] == "," and all(map(pair.fullmatch, body))
    if pairs and not decimal and everywhere(",") and "," not in (header or ""):
        if any(re.search(r",0\d|^-0,", line.strip()) for line in [*top, *body]):
            return SPACES, ","
        if header:
            raise ValueError(
                f"Under {header[:40]!r}, {body[0][:40]!r} could be one number or two. Pass "
                f"{option('decimal')} , for one, or {option('decimal')} . for two."
            )
    choices = [(mark, point) for mark in separators for point in decimal or ".,"]
    if decimal == "," and '"' not in "".join(body):
        choices = [choice for choice in choices if choice[0] != ","]
    return max(choices, key=share)


def _names(line: str, layout: TableLayout) -> list[str]:
    """A line's cells, if there is one over each column."""
    separator, steady = layout.separator, layout.steady
    line = line.lstrip().lstrip("#%") if line.lstrip().startswith(("#", "%")) else line
    cells = split(line, separator)
    if separator == SPACES and len(cells) > steady[-1] + 1:
        # Names with spaces in them are told apart by wider gaps, or by their units' brackets.
        for pattern in (r"\s{2,}|\t", r"\s+(?![\[(])"):
            if len(wide := re.split(pattern, line.strip())) == steady[-1] + 1:
                return [name.strip('"') for name in wide]
    if line.startswith('"') and len(cells) == steady[-1] and steady[-1]:
        return ["", *cells]  # R names no column of row labels
    return cells if len(cells) > steady[-1] and any(cells) else []


def _are_units(cells: list[str]) -> bool:
    unit = r"[\[(].*[\])]|[-%]?|[mkµun]?(s|v|a|hz|pa|volts?|seconds?|sequence)|°?c|dbm?"
    return 2 * sum(bool(re.fullmatch(unit, cell, re.I)) for cell in cells) > len(cells)
