"""``scantid equalize``."""

import argparse

from scantid import blind
from scantid.cli._shared.input import open_signal
from scantid.cli._shared.options import add_file, add_output, picked, threads
from scantid.cli._shared.output import emit
from scantid.cli._shared.symbols import add_source, add_symbols, source_of, write_symbols

HELP = "Undo a long channel with an inverse filter found blind, and decide the symbols."
EXAMPLE = "capture.csv --column I,Q --source qam16 --samples-per-symbol 2 --symbols symbols.npy"


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the options."""
    add_file(parser, one_signal=True)
    group = parser.add_argument_group("equaliser")
    add_source(group, "pam4|qam16|0,1,2,3")
    add = group.add_argument
    add("--taps", type=int, default=31, metavar="N", help="in samples (default: 31)")
    add("--samples-per-symbol", type=int, default=1, metavar="N", help="default: 1")
    add("--nonlinear-taps", type=int, default=0, metavar="N", help="central samples to multiply")
    add_symbols(add_output(parser))


def run(options: argparse.Namespace) -> int:
    """Run the command."""
    source = source_of(options)
    with open_signal(options) as received:
        how = picked(options, "taps", "samples_per_symbol", "nonlinear_taps")
        work = len(received) * options.taps / 30
        found = blind.equalize(received, source, **how, **threads(options, work))
    if options.symbols:
        write_symbols(found.symbols, options.symbols)
    return emit(found, options, sound=found.trusted)
