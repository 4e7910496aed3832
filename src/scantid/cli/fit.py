"""``scantid fit``."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from scantid import Lags, lags
from scantid import quantized as qz
from scantid._arrays import as_count
from scantid._terms.term import MOST_COLUMNS
from scantid.cli._shared.input import open_file
from scantid.cli._shared.options import add_file, add_output, numbers, picked, threads
from scantid.cli._shared.output import emit
from scantid.quantized._select import best_length, is_near_limit, warn_at_limit

HELP = "Estimate FIR taps from an input and the readings of a coarse, faulty sensor."
EXAMPLE = "run.csv --input heater --output hot --taps 20 --one-means above"
FIRST_LIMIT = 32  # of --taps auto


def count_or_auto(text: str) -> int | None:
    """Parse --taps."""
    return None if text.lower() == "auto" else int(text)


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
    add = parser.add_argument_group("system").add_argument
    add("--input", action="append", required=True, metavar="COL", help="repeat for several")
    add("--output", required=True, metavar="COL", help="the bits, or a quantizer's codes")
    add("--taps", type=count_or_auto, required=True, metavar="N|auto", help="for each input")
    add("--max-taps", type=int, metavar="N", help="for auto (default: 32, doubled while it binds)")
    add("--delay", type=int, default=0, metavar="D", help="the first tap's lag; may be negative")
    add("--feedback", action="store_true", help="the input responds to earlier readings")
    add("--initial", choices=["unknown", "zero"], default="unknown", help="the input's past")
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
    add("--ridge", type=float, metavar="SCALE", help="a prior: taps of about this size")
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
    wanted = [*options.input, options.output, *filter(None, optional)]
    with open_file(options, wanted) as columns:
        inputs = columns[: len(options.input)]
        u = inputs[0] if len(inputs) == 1 else np.column_stack(inputs)
        readings, *rest = columns[len(inputs) :]
        weights, threshold, flips = (rest.pop(0) if name else None for name in optional)
        sensor = _sensor(options, threshold, flips)
        past = picked(options, "delay", "initial", "feedback")
        common = {"weights": weights, **threads(options, len(u))}

        def term(taps: int) -> Lags:
            return replace(lags(u, taps, **past), names=tuple(options.input))

        def best(limit: int) -> int:
            return best_length(term(limit), readings, sensor, **common)

        taps = options.taps
        if taps is None and options.max_taps is None:
            taps = _longest(best, FIRST_LIMIT, min(MOST_COLUMNS, len(u) // 20) // len(inputs))
        elif taps is None:
            taps = _longest(best, as_count(options.max_taps, "max_taps"), 0)
        fit = qz.fit(term(taps), readings, sensor, **common, **solver, **picked(options, "cov"))
    return emit(fit, options, sound=fit.trusted)


def _longest(best: Callable[[int], int], limit: int, room: int) -> int:
    """Double the limit on the taps, as far as `room`, while the best length is near it."""
    while is_near_limit(taps := best(limit), limit) and limit < room:
        limit = min(2 * limit, room)
    warn_at_limit(taps, limit)
    return taps


def _solver(options: argparse.Namespace) -> dict[str, Any]:
    solver = picked(options, "method", "start", "tol", "max_iter")
    if options.ridge is not None or options.smooth_decay:
        solver["prior"] = qz.SmoothDecay() if options.smooth_decay else qz.Ridge(options.ridge)
    if options.box or options.ball is not None:
        solver["within"] = qz.Box(*options.box) if options.box else qz.Ball(options.ball)
    if solver and options.taps is None:
        raise ValueError("--taps auto takes no prior, bound or other solver option. Give a number.")
    return solver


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
