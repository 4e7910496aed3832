"""The ``scantid`` command: a module for each subcommand."""

import argparse
import os
import re
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import scantid
from scantid._errors import OPTIONS, worded
from scantid.cli import cumulants, demo, equalize, fit, identify, info, receive

DESCRIPTION = "System identification from scant observations."
COMMANDS = (demo, fit, cumulants, identify, equalize, receive, info)
BAD_INPUT, INTERRUPTED = 2, 130
SPELLINGS = {
    "prior=Ridge(...)": "--ridge",
    "within=Ball(...)": "--ball",
    "prior=SmoothDecay()": "--smooth-decay",
    "feedback=True": "--feedback",
    "select_model": "scantid fit without --taps or --poles",
    "rational": "--poles",
    "receive": "scantid receive",
    "equalize": "scantid equalize",
    "flips=": "--flips",
    'method="em"': "--method em",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    parser = argparse.ArgumentParser("scantid", **_described(DESCRIPTION, "demo"))
    parser.add_argument("--version", action="version", version=f"scantid {scantid.__version__}")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for command in COMMANDS:
        name = command.__name__.rpartition(".")[2]
        described = _described(command.HELP, f"{name} {command.EXAMPLE}")
        subparser = subparsers.add_parser(name, help=command.HELP, **described)
        command.configure(subparser)
        subparser.set_defaults(run=command.run)
    options = parser.parse_args(_joined(sys.argv[1:] if arguments is None else arguments))

    spellings = {name: f"--{name.replace('_', '-')}" for name in vars(options)} | SPELLINGS
    with warnings.catch_warnings(), worded(OPTIONS, spellings):
        warnings.simplefilter("always", scantid.FitWarning)
        warnings.showwarning = lambda message, *_, **__: _tell(f"warning: {message}")
        try:
            return int(options.run(options))
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 0
        except OSError as error:
            _tell(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        except (ValueError, TypeError, ImportError, MemoryError) as error:
            _tell(str(error))
        except KeyboardInterrupt:
            return INTERRUPTED
    return BAD_INPUT


def _described(text: str, example: str) -> dict[str, Any]:
    epilog, as_written = f"example:\n  scantid {example}", argparse.RawDescriptionHelpFormatter
    return {"description": text, "epilog": epilog, "formatter_class": as_written}


def _joined(arguments: Sequence[str]) -> list[str]:
    """Attach values such as -1,0,1 or -1e-3 to their option, lest they be taken for options."""
    joined: list[str] = []
    for word in arguments:
        if joined and re.fullmatch(r"--[\w-]+", joined[-1]) and re.match(r"-(\.?\d|inf)", word):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


def _tell(message: str) -> None:
    print(f"scantid: {message}", file=sys.stderr)
