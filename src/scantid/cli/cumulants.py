"""``scantid cumulants``."""

import argparse

from scantid import cumulants
from scantid.cli._shared.input import open_signal
from scantid.cli._shared.options import add_file, add_output, picked, threads
from scantid.cli._shared.output import emit

HELP = "Estimate a signal's cumulants over the whole non-redundant region of lags."
EXAMPLE = "scope.csv --column ch1 --order 4 --max-lag 8"


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the options."""
    add_file(parser, one_signal=True)
    add = parser.add_argument_group("estimate").add_argument
    add("--order", type=int, choices=[2, 3, 4], default=4, help="default: 4")
    add("--max-lag", type=int, required=True, metavar="L")
    add("--segment", type=int, metavar="N", help="average over segments of this length")
    add("--overlap", type=float, default=0.0, metavar="SHARE", help="of segments, 0 to below 1")
    add("--unbiased", action="store_true", help="divide each sum by its number of terms")
    add_output(parser, save=False)


def run(options: argparse.Namespace) -> int:
    """Run the command."""
    with open_signal(options) as x:
        how = picked(options, "order", "max_lag", "segment", "overlap", "unbiased")
        work = len(x) * (1 + options.max_lag / 10) ** (options.order - 1)
        found = cumulants.estimate(x, **how, **threads(options, work))
    return emit(found, options)
