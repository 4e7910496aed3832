"""Options and output that the commands share."""

from __future__ import annotations

import argparse
import dataclasses
import importlib.util
import json
import math
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from scantid._atomic import replacing

DOUBTFUL = 3  # the exit status of a result that is not converged or not trusted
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
        raise argparse.ArgumentTypeError(
            "it needs matplotlib: install that, or scantid's plot extra"
        )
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


def team(options: argparse.Namespace, work: float) -> dict[str, Any]:
    """The `workers` and `progress` keywords, for about `work` samples."""
    return {"workers": options.workers, "progress": work > LONG_WORK and sys.stderr.isatty()}


def emit(result: Any, options: argparse.Namespace, *, sound: bool = True, **more: float) -> int:
    """Store, draw and print a result and any `more` figures, and return the exit status."""
    if getattr(options, "save", None):
        result.save(options.save)
    if options.plot:
        import matplotlib

        matplotlib.use("agg")
        with replacing(options.plot) as stream, warnings.catch_warnings(action="ignore"):
            result.plot().savefig(stream, format=Path(options.plot).suffix[1:].lower(), dpi=200)
    if options.json:
        print(json.dumps(_plain(result) | more, allow_nan=False))
    else:
        print(
            result.summary(),
            *(f"{name.replace('_', ' '):<21}{more[name]:.3g}" for name in more),
            sep="\n",
        )
    return 0 if sound else DOUBTFUL


def _plain(value: Any) -> Any:
    """Strict JSON: what is not finite is null, and a complex number is [real, imaginary]."""
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
        return {name: _plain(getattr(value, name)) for name in names}
    if isinstance(value, np.ndarray):
        if value.dtype.kind == "c":
            value = np.stack([value.real, value.imag], axis=-1)
        finite = np.isfinite(value)
        return (value if finite.all() else np.where(finite, value, np.array(None))).tolist()
    if isinstance(value, dict):
        return {name: _plain(entry) for name, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
