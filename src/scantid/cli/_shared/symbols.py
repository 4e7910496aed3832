"""The source and the decided symbols, on the command line."""

import argparse
import re
from functools import partial

import numpy as np

from scantid import blind
from scantid._arrays import Array
from scantid._io.atomic import replacing
from scantid.cli._shared.options import numbers


def add_source(group: argparse._ArgumentGroup, examples: str) -> None:
    """Add the options that say what was sent."""
    group.add_argument("--source", required=True, metavar=examples, help="the alphabet")
    group.add_argument("--probabilities", type=numbers, metavar="P1,P2,...", help="default: equal")


def source_of(options: argparse.Namespace) -> blind.Source:
    """The source that the options name."""
    name = {"bpsk": "psk2", "qpsk": "qam4"}.get(options.source.lower(), options.source.lower())
    if named := re.fullmatch(
        r"(pam|psk|qam)-?(\d+)", re.sub(r"^(\d+)-?(pam|psk|qam)$", r"\2\1", name)
    ):
        return blind.Source(getattr(blind, named[1])(int(named[2])).levels, options.probabilities)
    try:
        levels = [complex(word.replace("i", "j").replace(" ", "")) for word in name.split(",")]
    except ValueError:
        raise ValueError(
            "--source must be pamN, pskN, qamN, or levels such as 0,1,2,3 or 1,1j,-1-1j; not "
            f"{options.source!r}."
        ) from None
    return blind.Source(levels, options.probabilities)


def add_symbols(group: argparse._ArgumentGroup) -> None:
    """Add the option that keeps the decisions."""
    group.add_argument("--symbols", metavar="OUT", help="one a line, or an array if it ends .npy")


def write_symbols(symbols: Array, path: str) -> None:
    """Write symbols as an array, or as text in which a complex one is I,Q."""
    with replacing(path) as stream:
        if path.lower().endswith(".npy"):
            np.save(stream, symbols)
            return
        for start in range(0, len(symbols), 1 << 18):
            levels, which = np.unique(symbols[start : start + (1 << 18)], return_inverse=True)
            parts = [levels.real, levels.imag][: 1 + (levels.dtype.kind == "c")]
            written = partial(np.format_float_positional, trim="-")
            words = (map(written, row) for row in np.transpose(parts))
            lines = np.array([",".join(each).encode() + b"\n" for each in words], object)
            stream.write(b"".join(lines[which]))
