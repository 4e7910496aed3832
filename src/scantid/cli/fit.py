"""``scantid fit``."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from scantid import lags, rational, trend
from scantid import quantized as qz
from scantid._arrays import as_count, as_number
from scantid._terms.term import MOST_COLUMNS, Term
from scantid._terms.trend import MOST_PIECES
from scantid.cli._shared.input import opened
from scantid.cli._shared.options import add_file, add_output, numbers, picked, threads
from scantid.cli._shared.output import emit
from scantid.quantized._selection.model import select
from scantid.quantized._selection.taps import best_length, is_near_limit, warn_at_limit

HELP = "Estimate a linear system from an input and the readings of a coarse, faulty sensor."
EXAMPLE = "run.csv --input heater --output hot --one-means above"
FIRST_LIMIT = 32  # of --taps auto


def count_or_auto(text: str) -> int | str:
    """Parse --taps."""
    return "auto" if text.lower() == "auto" else int(text)


def scale_or_auto(text: str) -> float | str:
    """Parse --ridge."""
    return "auto" if text.lower() == "auto" else float(text)


def rates(text: str) -> list[float | None]:
    """Parse --asymmetric."""
    first, second = text.lower().split(",")
    return [None if word.strip() == "auto" else float(word) for word in (first, second)]


def pair(text: str) -> list[float]:
    """Parse two numbers."""
    first, second = numbers(text)
    return [first, second]


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the options."""
    add_file(parser)
    system = parser.add_argument_group(
        "system", "Without --taps or --poles, the dead time, the order and any trend are chosen."
    )
    add = system.add_argument
    add("--input", action="append", required=True, metavar="COL", help="repeat for several")
    add(
        "--output",
        action="append",
        required=True,
        metavar="COL",
        help="bits or codes; repeat to fit several",
    )
    either = system.add_mutually_exclusive_group().add_argument
    either(
        "--taps", type=count_or_auto, metavar="N|auto", help="of a finite response to each input"
    )
    either("--poles", type=int, metavar="N", help="of a transfer function from each input")
    add("--zeros", type=int, metavar="N", help="with --poles (default: one fewer)")
    add("--trend", type=int, metavar="N", help="the pieces of a drift of the offset")
    add("--max-taps", type=int, metavar="N", help="for auto (default: 32, doubled while it binds)")
    add("--delay", type=int, metavar="D", help="the first tap's lag; may be negative")
    add("--feedback", action="store_true", help="the input responds to earlier readings")
    add("--initial", choices=["unknown", "zero"], default="unknown", help="the input's past")
    add("--rate", type=float, metavar="FS", help="samples a second (default: a WAV file's own)")
    add("--weights", metavar="COL", help="how many times each row counts")

    sensor = parser.add_argument_group("sensor", "What is not stated is estimated.")
    add = sensor.add_mutually_exclusive_group(required=True).add_argument
    add("--one-means", choices=["above", "below"], help="the side of the threshold that reads 1")
    add("--edges", type=numbers, metavar="E1,E2,...", help="those of a quantizer")
    add = sensor.add_mutually_exclusive_group().add_argument
    add("--threshold", type=float, metavar="C", help="one for all samples")
    add("--threshold-column", metavar="COL", help="a threshold for each sample")
    sensor.add_argument("--offset", type=float, metavar="X", help="the output at zero input")
    sensor.add_argument(
        "--hysteresis", type=float, metavar="H", help="the band round the threshold"
    )
    sensor.add_argument("--noise-scale", type=float, metavar="S", help="of the noise on the output")
    sensor.add_argument(
        "--noise", choices=["normal", "logistic"], default="normal", help="default: normal"
    )
    add = sensor.add_mutually_exclusive_group().add_argument
    add("--flips", type=float, metavar="Q", help="the chance of a wrong reading")
    add("--flips-column", metavar="COL", help="that chance for each sample")
    add("--near-threshold", type=pair, metavar="A,B", help="flips with chance A exp(-B x^2)")
    add("--symmetric", action="store_true", help="one unknown chance, the same for both bits")
    add("--asymmetric", type=rates, metavar="Q01,Q10", help="0 to 1 and 1 to 0; either may be auto")

    solver = parser.add_argument_group("solver")
    add = solver.add_mutually_exclusive_group().add_argument
    add(
        "--ridge", type=scale_or_auto, metavar="SCALE|auto", help="a prior: taps of about this size"
    )
    add("--sparse", action="store_true", help="a prior: most taps are zero")
    add("--smooth-decay", action="store_true", help="a prior: smooth taps that die away")
    add = solver.add_mutually_exclusive_group().add_argument
    add("--box", type=pair, metavar="LOW,HIGH", help="bounds on every tap")
    add("--ball", type=float, metavar="RADIUS", help="a bound on the taps' norm")
    solver.add_argument("--method", choices=["newton", "em"], help="default: newton")
    solver.add_argument("--cov", choices=["auto", "fisher", "sandwich"], help="default: auto")
    solver.add_argument("--start", type=numbers, metavar="T1,T2,...", help="taps to start from")
    solver.add_argument("--tol", type=float, help="distance from the maximum (default: 1e-6)")
    solver.add_argument("--max-iter", type=int, metavar="N", help="default: 200, or 20,000 for em")
    add_output(parser)


def run(options: argparse.Namespace) -> int:
    """Run the command."""
    solver = _solver(options)
    optional = [options.weights, options.threshold_column, options.flips_column]
    wanted = [*options.input, *options.output, *filter(None, optional)]
    with opened(options, wanted) as (columns, _, rate):
        rate = rate if options.rate is None else as_number(options.rate, "rate", positive=True)
        inputs = columns[: len(options.input)]
        u = inputs[0] if len(inputs) == 1 else np.column_stack(inputs)
        rest = list(columns[len(inputs) :])
        outputs = {name: rest.pop(0) for name in options.output}
        readings = outputs[options.output[0]]
        weights, threshold, flips = (rest.pop(0) if name else None for name in optional)
        sensor = _sensor(options, threshold, flips)
        past = picked(options, "delay", "initial", "feedback")
        common = {"weights": weights, **threads(options, len(u))}

        def term(taps: int) -> Term:
            made = (
                lags(u, taps, **past)
                if options.poles is None
                else rational(u, options.poles, options.zeros, **past)
            )
            return replace(made, names=tuple(options.input))

        def best(limit: int) -> int:
            return best_length(term(limit), readings, sensor, **common)

        taps = options.taps
        if taps == "auto" and options.max_taps is None:
            taps = _longest(best, FIRST_LIMIT, min(MOST_COLUMNS, len(u) // 20) // len(inputs))
        elif taps == "auto":
            taps = _longest(best, as_count(options.max_taps, "max_taps"), 0)
        common |= picked(options, "cov")
        fit: qz.Fit | qz.Fits
        if taps is None and options.poles is None:
            fit = select(term(1), readings, sensor, **common)
        else:
            terms: Any = term(taps)
            if options.trend is not None:
                terms = {
                    "input": terms,
                    "drift": trend(as_count(options.trend, "trend", 1, MOST_PIECES)),
                }
            if len(outputs) > 1:
                fit = qz.fit_many(terms, outputs, sensor, **common, **solver)
                fit = replace(fit, outcomes=tuple(fit.outcomes))  # worded while the file is open
            else:
                fit = qz.fit(terms, readings, sensor, **common, **solver)
    units = {"dt": 1 / rate} if rate and len(outputs) == 1 else {}
    return emit(fit, options, sound=bool(np.all(fit.trusted)), units=units)


def _longest(best: Callable[[int], int], limit: int, room: int) -> int:
    """Double the limit on the taps, as far as `room`, while the best length is near it."""
    while is_near_limit(taps := best(limit), limit) and limit < room:
        limit = min(2 * limit, room)
    warn_at_limit(taps, limit)
    return taps


def _solver(options: argparse.Namespace) -> dict[str, Any]:
    solver = picked(options, "method", "start", "tol", "max_iter")
    if options.ridge is not None:
        solver["prior"] = qz.Ridge(None if options.ridge == "auto" else options.ridge)
    if options.smooth_decay or options.sparse:
        solver["prior"] = qz.Sparse() if options.sparse else qz.SmoothDecay()
    if options.box or options.ball is not None:
        solver["within"] = qz.Box(*options.box) if options.box else qz.Ball(options.ball)
    if len(options.output) > 1:
        _check_several(options)
    if options.zeros is not None and options.poles is None:
        raise ValueError("--zeros goes with --poles.")
    if options.taps == "auto" and (solver or options.trend is not None):
        raise ValueError(
            "--taps auto takes no prior, bound, trend or solver option. Give a number."
        )
    if options.taps is options.poles is None and (
        solver or picked(options, "delay", "trend", "max_taps")
    ):
        raise ValueError(
            "Without --taps or --poles, the delay, the order and any trend are chosen, and there "
            "is "
            "no prior, bound or solver option. Give one of those two, or drop the others."
        )
    return solver


def _check_several(options: argparse.Namespace) -> None:
    if repeated := [name for k, name in enumerate(options.output) if name in options.output[:k]]:
        raise ValueError(f"--output {repeated[0]} is given twice.")
    if options.taps == "auto" or options.taps is options.poles is None:
        raise ValueError(
            "Several --output columns share one model: give --taps as a number, or --poles. To "
            "have the model chosen, fit one output at a time."
        )
    if picked(options, "method", "start"):
        raise ValueError("Several --output columns take no --method or --start.")


def _sensor(
    options: argparse.Namespace, threshold: Any, flips: Any
) -> qz.Comparator | qz.Quantizer:
    threshold = options.threshold if threshold is None else threshold
    flips = options.flips if flips is None else flips
    if options.edges:
        shaped = options.near_threshold or options.asymmetric or options.noise != "normal"
        if threshold is not None or options.hysteresis is not None or shaped:
            raise ValueError(
                "--edges takes no threshold, --hysteresis, --near-threshold, --asymmetric or "
                "--noise logistic."
            )
        return qz.Quantizer(options.edges, options.noise_scale, flips, offset=options.offset)
    if options.near_threshold:
        flips = qz.NearThreshold(*options.near_threshold)
    if options.asymmetric:
        flips = qz.Asymmetric(*options.asymmetric)
    if options.symmetric:
        flips = qz.Symmetric()
    rest = picked(options, "noise", "offset", "hysteresis")
    return qz.Comparator(options.one_means, threshold, options.noise_scale, flips, **rest)
