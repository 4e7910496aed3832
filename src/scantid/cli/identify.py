"""``scantid identify``."""

import argparse
import warnings
from collections.abc import Callable
from typing import Any

from scantid import blind
from scantid.cli._shared.input import open_signal
from scantid.cli._shared.options import add_file, add_output, count, picked, threads
from scantid.cli._shared.output import emit
from scantid.cli._shared.symbols import add_source, add_symbols, source_of, write_symbols

HELP = "Find a nonlinear channel, and the symbols sent through it, from its output alone."
EXAMPLE = "rx.npy --source pam4 --model network --taps 4 --symbols symbols.txt"
MODELS: dict[str, Callable[[argparse.Namespace], Any]] = {
    "network": lambda options: blind.Network(options.taps, options.hidden),
    "wiener": lambda options: blind.Wiener(options.taps),
    "hammerstein": lambda options: blind.Hammerstein(options.taps),
    "sandwich": lambda options: blind.Sandwich(options.front, options.taps + 1 - options.front),
    "linear": lambda options: blind.Linear(options.taps),
}


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the options."""
    add_file(parser, one_signal=True)
    group = parser.add_argument_group("channel")
    add_source(group, "pam4|0,1,2,3")
    add = group.add_argument
    add("--model", choices=list(MODELS), default="network", help="default: network")
    add("--taps", type=int, required=True, metavar="N", help="the symbols that a sample depends on")
    add("--hidden", type=int, default=6, metavar="N", help="a network's units (default: 6)")
    add("--front", type=int, default=2, metavar="N", help="a sandwich's first filter (default: 2)")
    add = parser.add_argument_group("method").add_argument
    add("--match", choices=["exact", "me", "hme", "backprop"], help="only match cumulants")
    add("--max-lag", type=int, metavar="L", help="for --match (default: taps - 1)")
    add("--pieces", type=int, metavar="K", help="for --match me and hme (default: 15)")
    add("--incomplete", "--as-printed", action="store_true", help="stop after the paper's method")
    add("--detector", choices=["map", "viterbi", "inverse"], default="map", help="default: map")
    add("--seed", type=count, default=0, help="of the random starts")
    add_symbols(add_output(parser))


def run(options: argparse.Namespace) -> int:
    """Run the command."""
    if options.model == "sandwich" and options.front > options.taps:
        raise ValueError(f"--front {options.front} is more than --taps {options.taps}.")
    source, model = source_of(options), MODELS[options.model](options)
    matching = picked(options, "max_lag", "pieces")
    if (matching or options.incomplete) and not options.match:
        raise ValueError("--max-lag, --pieces and --incomplete need --match.")
    with open_signal(options) as received:
        shared = threads(options, 20 * len(received))
        if options.match:
            matching |= {"method": options.match, "complete": not options.incomplete, **shared}
            fit = blind.match_cumulants(received, source, model, rng=options.seed, **matching)
        else:
            fit = blind.identify(received, source, model, rng=options.seed, **shared)
        if not options.symbols:
            return emit(fit, options, sound=fit.trusted)
        with warnings.catch_warnings(action="always" if fit.trusted else "ignore"):
            found = fit.equalize(received, options.detector, **shared)
    write_symbols(found.symbols, options.symbols)
    return emit(fit, options, sound=found.trusted, expected_error_rate=found.expected_error_rate)
