"""The file that a command reads."""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from scantid._arrays import Array
from scantid._errors import ROWS, worded
from scantid._io.columns import Wanted
from scantid._io.read import Signals, read
from scantid.cli._shared.options import picked


@contextmanager
def opened(options: argparse.Namespace, wanted: Wanted) -> Iterator[Signals]:
    """The wanted columns. An error inside names the file and line."""
    _check_outputs(options)
    piped = options.file == "-"
    how = picked(options, "decimal", "skip_lines", "ignore_time", "workers")
    try:
        signals = read(sys.stdin.buffer if piped else options.file, wanted, **how)
        with worded(ROWS, signals.place):
            yield signals
    except (ValueError, TypeError) as error:
        raise ValueError(f"{'standard input' if piped else options.file}: {error}") from None


@contextmanager
def open_signal(options: argparse.Namespace) -> Iterator[Array]:
    """The signal that --column names: one column, or I,Q for a complex one."""
    with open_recording(options) as (signal, _):
        yield signal


@contextmanager
def open_recording(options: argparse.Namespace) -> Iterator[tuple[Array, float | None]]:
    """That signal, and its samples a second if the file has them."""
    with opened(options, options.column) as (columns, _, rate):
        signal = columns[0]
        if len(columns) == 2:
            if any(column.dtype.kind == "c" for column in columns):
                raise ValueError("I and Q must be real. For a complex column, name it alone.")
            signal = signal.astype(np.result_type(*columns, np.complex64))
            signal.imag = columns[1]
        yield signal, rate


def _check_outputs(options: argparse.Namespace) -> None:
    """Refuse, before any work, an output that cannot be written or would replace the input."""
    taken: dict[Path, str] = {}
    for name in ("symbols", "save", "plot"):
        if (path := getattr(options, name, None)) is None:
            continue
        place = Path(path).resolve()
        with suppress(OSError):  # one of them is not a file on disk
            source = os.stat(sys.stdin.fileno() if options.file == "-" else options.file)
            if place.is_file() and os.path.samestat(source, place.stat()):
                taken[place] = "the input file"
        if place in taken:
            raise ValueError(f"--{name} {path} would replace {taken[place]}.")
        if path == "-" or place.is_dir() or not place.parent.is_dir():
            raise ValueError(f"--{name} {path} must name a file in a folder that exists.")
        taken[place] = f"the file of --{name}"
