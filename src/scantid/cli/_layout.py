"""Where a text table starts, and how it is separated."""

from __future__ import annotations

import csv
import re
from collections import Counter
from dataclasses import dataclass

BOOLEANS = {"true": 1, "false": 0}
MISSING = ["", "nan", "NaN", "NAN", "-nan", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None"]
SPACES = " "
_NUMBER = {
    mark: re.compile(
        rf"[-+\u2212]?((\d+([{mark}]\d+|\.)?|[{mark}]\d+)(e[-+]?\d+)?|inf(inity)?)|true|false", re.I
    )
    for mark in ".,"
}


@dataclass(frozen=True)
class Layout:
    """A table whose rows start after `skip` lines.

    `headers` holds each line above them that could name the columns, the likeliest first.
    """

    separator: str
    decimal: str
    skip: int
    headers: list[list[str]]
    numeric: list[int]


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
    """Whether a line is a comment, which a spreadsheet's #N/A is not."""
    return line.lstrip().startswith("#") and not re.match(r"\s*#[A-Z/0]+[!?A]", line)


def find_layout(lines: list[str], decimal: str | None) -> Layout:
    """Work out the layout from a file's first lines."""
    filled = [line for line in lines if line.strip(' \t,;"') and not is_comment(line)]
    if not filled:
        raise ValueError("The file is empty.")
    body = filled[len(filled) // 2 :][-200:]
    separator, decimal = _separator(body, filled[: -len(body)], decimal)
    is_number = _NUMBER[decimal].fullmatch
    rows = [split(line, separator) for line in body]
    counts = Counter(i for row in rows for i, cell in enumerate(row) if is_number(cell))
    texts = Counter(
        i
        for row in rows
        for i, cell in enumerate(row)
        if not is_number(cell) and cell not in MISSING
    )
    numeric = sorted(i for i in counts if counts[i] > texts[i])
    if not numeric:
        raise ValueError("There is no table of numbers in the file.")
    width = 1 + max(i for i in counts + texts if i in numeric or 2 * texts[i] > len(rows))
    steady = [i for i in numeric if 2 * counts[i] > len(rows)] or numeric[:1]

    def cells_of(line: str) -> list[str]:
        cells = [] if is_comment(line) else split(line, separator)
        return cells + [""] * (width - len(cells))

    def is_full(line: str) -> bool:
        cells = cells_of(line)
        return all(is_number(cells[i]) for i in steady)

    # Above the first full row, rows with lost or bad cells may still belong to the table.
    skip = next((k for k, line in enumerate(lines) if is_full(line)), len(lines) - len(body))
    for k in reversed(range(skip)):
        cells = cells_of(lines[k])
        fitting = [bool(is_number(cells[i])) or cells[i] in MISSING for i in numeric]
        under_header = k and any(fitting) and _names(lines[k - 1], separator, steady)
        if not any(cells):
            continue
        if not (all(fitting) or (under_header and any(is_number(cells[i]) for i in numeric))):
            break
        skip = k

    above = [_names(line, separator, steady) for line in lines[:skip]]
    headers = [names for names in reversed(above) if names]
    if len(headers) > 1 and _are_units(headers[0]):
        headers[:2] = headers[1], headers[0]
    width = max([width, *map(len, headers[:1])])
    headers = [
        [name or str(i + 1) for i, name in enumerate((names + [""] * width)[:width])]
        for names in headers or [[]]
    ]
    return Layout(separator, decimal, skip, headers, numeric)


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
    # Under a header of one name, 1,5 is one number.
    header = next((line for line in reversed(top) if re.search(r"[^\W\d_eE]", line)), ",")
    if "," not in header:
        separators.sort(key=lambda mark: mark == "," and everywhere(","))
    choices = [(mark, point) for mark in separators for point in decimal or ".,"]
    if decimal == "," and '"' not in "".join(body):
        choices = [choice for choice in choices if choice[0] != ","]
    return max(choices, key=share)


def _names(line: str, separator: str, steady: list[int]) -> list[str]:
    """A line's cells, if there is one over each column."""
    line = line.lstrip().lstrip("#%") if line.lstrip().startswith(("#", "%")) else line
    cells = split(line, separator)
    if separator == SPACES and len(cells) > steady[-1] + 1:
        # Names with spaces in them are told apart by wider gaps, or by their units' brackets.
        for pattern in (r"\s{2,}|\t", r"\s+(?![\[(])"):
            if len(wide := re.split(pattern, line.strip())) == steady[-1] + 1:
                return [name.strip('"') for name in wide]
    return cells if len(cells) > steady[-1] and any(cells) else []


def _are_units(cells: list[str]) -> bool:
    unit = r"[\[(].*[\])]|[-%]?|[mkµun]?(s|v|a|hz|pa|volts?|seconds?|sequence)|°?c|dbm?"
    return 2 * sum(bool(re.fullmatch(unit, cell, re.I)) for cell in cells) > len(cells)
