"""Columns from any of the files that the commands read."""

from __future__ import annotations

import argparse
import io
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from scantid._arrays import Array
from scantid._engine.team import Team
from scantid._io.columns import Wanted, find_all
from scantid._io.times import check_even, is_time


@contextmanager
def open_file(options: argparse.Namespace, wanted: Wanted) -> Iterator[list[Array]]:
    """The wanted columns. An error inside names the file and line."""
    path, suffix = options.file, Path(options.file).suffix.lower()
    _check_outputs(options)
    line_of: Callable[[int], int] | None = None
    with ExitStack() as files:
        try:
            if suffix in LOADERS:
                columns, times = _from_variables(_load(path, suffix), wanted)
            else:
                from scantid._io.table.reader import Table

                stream = sys.stdin.buffer if path == "-" else files.enter_context(open(path, "rb"))
                seekable = (
                    stream if path != "-" and stream.seekable() else io.BytesIO(stream.read())
                )
                table = Table(seekable, options.decimal, options.skip_lines)
                line_of = table.line_of
                with Team(options.workers) as team:
                    columns, times = table.read(wanted, team, with_time=not options.ignore_time)
            for time in [] if options.ignore_time else times:
                check_even(*time, passed_over=wanted is None)
            yield columns
        except (ValueError, TypeError) as error:
            message = re.sub(r"\brow (\d+)", lambda row: _place(int(row[1]), line_of), str(error))
            raise ValueError(f"{'standard input' if path == '-' else path}: {message}") from None


@contextmanager
def open_signal(options: argparse.Namespace) -> Iterator[Array]:
    """The signal that --column names: one column, or I,Q for a complex one."""
    with open_file(options, options.column) as columns:
        signal = columns[0]
        if len(columns) == 2:
            if any(column.dtype.kind == "c" for column in columns):
                raise ValueError("I and Q must be real. For a complex column, name it alone.")
            signal = signal.astype(np.result_type(*columns, np.complex64))
            signal.imag = columns[1]
        yield signal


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


def _place(row: int, line_of: Callable[[int], int] | None) -> str:
    return f"line {line_of(row)}" if line_of else f"sample {row + 1}"


def _npz(path: str) -> dict[str, Any]:
    with np.load(path, allow_pickle=False) as archive:
        variables = {}
        for name in archive.files:
            with suppress(ValueError):  # objects, which only pickle could read
                variables[name] = archive[name]
        return variables


def _mat(path: str) -> dict[str, Any]:
    from scipy.io.matlab import loadmat, matfile_version

    if matfile_version(path)[0] == 2:
        raise ValueError("it is in MATLAB's 7.3 format. Save it with -v7.")
    return dict(loadmat(path))


def _wav(path: str) -> dict[str, Any]:
    from scipy.io import wavfile

    samples = wavfile.read(path)[1]
    return {"": samples.astype(np.int16) - 128 if samples.dtype == np.uint8 else samples}


LOADERS: dict[str, Callable[[str], dict[str, Any]]] = {
    ".npy": lambda path: {"": np.lib.format.open_memmap(path, mode="r")},
    ".npz": _npz,
    ".mat": _mat,
    ".wav": _wav,
}


def _load(path: str, suffix: str) -> dict[str, Any]:
    open(path, "rb").close()  # a missing file is not a damaged one
    try:
        with warnings.catch_warnings(action="ignore"):
            warnings.filterwarnings("error", "Reached EOF prematurely")
            return LOADERS[suffix](path)
    except Exception as error:  # each library has errors of its own for a damaged file
        raise ValueError(f"This is not a readable {suffix} file of numbers: {error}") from None


def _from_variables(
    variables: Mapping[str, Any], wanted: Wanted
) -> tuple[list[Array], list[tuple[str, Array]]]:
    columns: dict[str, Array] = {}
    for name, array in variables.items():
        if not isinstance(array, np.ndarray) or array.size < 2:
            continue
        if array.dtype.names:
            columns |= {field: array[field] for field in array.dtype.names}
        elif array.dtype.kind in "biufcmM" and array.squeeze().ndim == 1:
            columns[name or "1"] = array.squeeze()
        elif array.dtype.kind in "biufc" and array.ndim == 2:
            signals = array.T if len(array) >= array.shape[1] else array
            columns |= {f"{name}:{i + 1}".lstrip(":"): each for i, each in enumerate(signals)}
    columns = {name: each for name, each in columns.items() if each.ndim == 1}
    if not columns:
        found = [name or "the array" for name in variables if not name.startswith("__")]
        raise ValueError(f"None of {found} is a plain vector or matrix of numbers.")
    names, arrays = list(columns), list(columns.values())
    places = find_all(wanted, [names], range(len(names)))
    for place in places:
        if len(arrays[place]) != len(arrays[places[0]]):
            raise ValueError(
                f"{names[place]} has {len(arrays[place])} samples, but {names[places[0]]} has "
                f"{len(arrays[places[0]])}."
            )
    times = [
        (name, array)
        for i, (name, array) in enumerate(columns.items())
        if is_time(name) and i not in places and len(array) == len(arrays[places[0]])
    ]
    return [arrays[place] for place in places], times[:1]
