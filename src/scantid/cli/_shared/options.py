"""Options that the commands share."""

import argparse
import importlib.util
import sys
from pathlib import Path
from typing import Any

LONG_WORK = 5_000_000  # samples


def numbers(text: str) -> list[float]:
    """Parse a comma-separated list."""
    return [float(word) for word in text.split(",")]


def count(text: str) -> int:
    """Parse a whole number that is not negative."""
    if int(text) < 0:
        raise ValueError(text)
    return int(text)


def picture(text: str) -> str:
    """Check, before any work, that a picture of this name can be drawn."""
    if Path(text).suffix.lower() not in (".png", ".pdf", ".svg"):
        raise argparse.ArgumentTypeError(f"{text!r} must end in .png, .pdf or .svg")
    if importlib.util.find_spec("matplotlib") is None:
        raise argparse.ArgumentTypeError("it needs matplotlib, which is scantid's plot extra")
    return text


def add_file(parser: argparse.ArgumentParser, *, one_signal: bool = False) -> None:
    """Add the input file and its options."""
    parser.add_argument(
        "file", metavar="FILE", help="a text table, .npy, .npz, .mat or .wav; - is standard input"
    )
    group = parser.add_argument_group(
        "reading", "COL is a column's name, its number from 1, or a variable (NAME, or NAME:2)."
    )
    if one_signal:
        group.add_argument("--column", metavar="COL", help="if there are several; I,Q if complex")
    group.add_argument("--ignore-time", action="store_true", help="accept uneven sampling")
    group.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="a table's: . or ,")
    group.add_argument("--skip-lines", type=count, metavar="N", help="before a table's first row")


def add_output(parser: argparse.ArgumentParser, *, save: bool = True) -> argparse._ArgumentGroup:
    """Add the options that say where a result goes, and how it is computed."""
    group = parser.add_argument_group("output")
    group.add_argument("--json", action="store_true", help="print one JSON object")
    group.add_argument("--plot", type=picture, metavar="FILE", help="draw it: .png, .pdf or .svg")
    if save:
        group.add_argument("--save", metavar="FILE", help="store it as JSON, for scantid.load")
    group.add_argument("--workers", type=int, metavar="N", help="threads (default: all CPUs)")
    return group


def picked(options: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Those of these options that have a value, as keywords."""
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def threads(options: argparse.Namespace, work: float) -> dict[str, Any]:
    """The `workers` and `progress` keywords, for about `work` samples."""
    return {"workers": options.workers, "progress": work > LONG_WORK and sys.stderr.isatty()}
