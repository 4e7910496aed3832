"""``scantid receive``."""

import argparse

from scantid import blind
from scantid._arrays import as_number
from scantid.blind._receive import MOST_STEP
from scantid.cli._shared.input import open_recording
from scantid.cli._shared.options import add_file, add_output, picked, threads
from scantid.cli._shared.output import emit
from scantid.cli._shared.symbols import add_source, add_symbols, source_of, write_symbols

HELP = "Find the bursts in a raw recording, follow their clock and carrier, and decide the symbols."
EXAMPLE = "pass.wav --source psk2 --baud 9600 --symbols symbols.npy --plot pass.png"


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the options."""
    add_file(parser, one_signal=True)
    group = parser.add_argument_group("receiver")
    add_source(group, "psk2|qam16|pam4|1,1j,-1")
    add = group.add_mutually_exclusive_group().add_argument
    add("--baud", type=float, metavar="B", help="symbols a second, within 2%% (default: found)")
    add("--samples-per-symbol", type=float, metavar="S", help="the same, without a sample rate")
    add = group.add_argument
    add("--rate", type=float, metavar="FS", help="samples a second (default: a WAV file's own)")
    add("--taps", type=int, default=31, metavar="N", help="at two samples a symbol (default: 31)")
    add("--nonlinear-taps", type=int, default=0, metavar="N", help="central samples to multiply")
    add_symbols(add_output(parser, save=False))


def run(options: argparse.Namespace) -> int:
    """Run the command."""
    source, how = (
        source_of(options),
        picked(options, "samples_per_symbol", "taps", "nonlinear_taps"),
    )
    given = {
        name: as_number(value, f"--{name}", positive=True)
        for name, value in picked(options, "rate", "baud").items()
    }
    with open_recording(options) as (recording, own_rate):
        rate = given.get("rate", own_rate)
        if "baud" in given:
            if rate is None:
                raise ValueError(
                    "--baud needs the sample rate, which this file lacks. Give --rate."
                )
            if not 2 <= rate / given["baud"] <= MOST_STEP:
                raise ValueError(
                    f"--baud must be from {rate / MOST_STEP:g} to {rate / 2:g}, which is half the "
                    "sample rate."
                )
            how["samples_per_symbol"] = rate / given["baud"]
        found = blind.receive(recording, source, **how, **threads(options, len(recording)))
    if options.symbols and found.bursts:
        write_symbols(found.symbols, options.symbols)
    return emit(found, options, sound=found.trusted, units={"rate": rate})
