"""``scantid info``."""

import argparse
import json

import scantid
from scantid._engine import default_workers
from scantid._kernels import isa

HELP = "Show the version, the instruction set and the number of workers."
EXAMPLE = "--json"


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the options."""
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(options: argparse.Namespace) -> int:
    """Run the command."""
    facts = {
        "version": scantid.__version__,
        "instruction_set": isa.active(),
        "available": " ".join(isa.supported()),
        "workers": default_workers(),
    }
    lines = (f"{name.replace('_', ' '):<17}{value}" for name, value in facts.items())
    print(json.dumps(facts) if options.json else "\n".join(lines))
    return 0
