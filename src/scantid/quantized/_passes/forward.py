"""The passes from known taps to readings, or to their chances."""

from collections.abc import Callable

import numpy as np

from scantid._arrays import Array, Floats, Rng
from scantid._engine import Team
from scantid._kernels.likelihood import carry
from scantid._terms.design import Design
from scantid._terms.output import PIECE, evaluate
from scantid.quantized._model.links import Link
from scantid.quantized._passes.likelihood import in_kernel

ONES = range(1, 2)


def chances_at(link: Link, x: Floats, codes: range, flips: Floats | None = None) -> Floats:
    """The chance of each of `codes`, a column each, for a stated link at index x."""
    own = link.own + link.own_precision / (link.noise_scale or 1)
    found = np.empty((len(codes), len(x)))
    for code, column in zip(codes, found, strict=True):
        in_kernel(link).chances(x, code, own, flips, column)
    return found.T


def chances(
    design: Design, parameters: Floats, link: Link, codes: range, team: Team, rail: int
) -> Floats:
    """Those of each row, in one rail."""
    found = np.empty((len(design), len(codes)))

    def fill(rows: slice, output: Floats) -> None:
        x, flips = link.index(output, rows), link.flips_in(rows)
        if link.has_band:
            before = found[rows.start - 1, 0] if rows.start else np.nan
            carry(_after_each_reading(link, x, flips), before, found[rows, 0])
        else:
            found[rows] = chances_at(link, x, codes, flips)

    _evaluate(design, parameters, link, team, rail, fill)
    return found


def draw(design: Design, parameters: Floats, link: Link, rng: Rng, team: Team, rail: int) -> Array:
    """The readings of one rail. Each `PIECE` has a stream of random numbers of its own."""
    pieces = -(-len(design) // PIECE)
    seeds = [rng] if pieces == 1 else rng.integers(1 << 63, size=pieces)
    readings = np.empty(len(design), np.min_scalar_type(link.levels - 1))
    lost = np.zeros(len(design), bool)

    def fill(rows: slice, output: Floats) -> None:
        stream = np.random.default_rng(seeds[rows.start // PIECE])
        x, flips = link.index(output, rows), link.flips_in(rows)
        lost[rows] = np.isnan(x)
        if link.has_band:
            outcomes = stream.random(len(x)) < _after_each_reading(link, x, flips)
            before = readings[rows.start - 1] if rows.start and not lost[rows.start - 1] else np.nan
            carry(np.where(lost[rows], np.nan, outcomes), before, x)
            readings[rows] = x == 1
        elif link.levels == 2:
            readings[rows] = stream.random(len(x)) < chances_at(link, x, ONES, flips)[:, 0]
        else:
            readings[rows] = _codes(link, x, link.own[0] if flips is None else flips, stream)

    _evaluate(design, parameters, link, team, rail, fill)
    return np.where(lost, np.nan, readings) if lost.any() else readings


def _evaluate(
    design: Design,
    parameters: Floats,
    link: Link,
    team: Team,
    rail: int,
    fill: Callable[[slice, Floats], None],
) -> None:
    if link.has_band:
        team.workers = 1  # each piece goes on from the one before
    evaluate(design, parameters, team, fill, rail=rail, multiple=PIECE)


def _after_each_reading(link: Link, x: Floats, flips: Floats | None) -> Floats:
    """The chance of a 1 after a 0, after a lost reading and after a 1: a row each."""
    half = link.side_of_one * link.width / (link.noise_scale or 1)
    return np.vstack([chances_at(link, x + shift, ONES, flips).T for shift in (-half, 0, half)])


def _codes(link: Link, x: Floats, glitch: Floats | float, rng: Rng) -> Array:
    """Drawing the noise costs less than the chance of every code."""
    edges = link.table[1:-1] / (link.noise_scale or 1)
    codes = np.searchsorted(edges, x + rng.standard_normal(len(x)))
    glitches = np.flatnonzero(rng.random(len(x)) < glitch)
    codes[glitches] += rng.integers(1, link.levels, len(glitches))
    return codes % link.levels
