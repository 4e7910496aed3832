"""The passes from known taps to readings, or to their chances."""

import numpy as np

from scantid._arrays import Array, Floats, Rng
from scantid._engine import Team
from scantid._terms.term import PIECE, Term
from scantid.quantized._model.links import Link
from scantid.quantized._passes.likelihood import in_kernel


def chances_at(link: Link, x: Floats, codes: range, flips: Floats | None = None) -> Floats:
    """The chance of each of `codes`, a column each, for a stated link at index x."""
    own = link.own + link.own_precision / (link.noise_scale or 1)
    found = np.empty((len(codes), len(x)))
    for code, column in zip(codes, found, strict=True):
        in_kernel(link).chances(x, code, own, flips, column)
    return found.T


def chances(term: Term, theta: Floats, link: Link, codes: range, team: Team) -> Floats:
    """Those of each row."""
    found = np.empty((len(term), len(codes)))

    def fill(rows: slice, output: Floats) -> None:
        found[rows] = chances_at(link, link.index(output, rows), codes, link.flips_in(rows))

    term.evaluate(theta, team, fill)
    return found


def draw(term: Term, theta: Floats, link: Link, rng: Rng, team: Team) -> Array:
    """What `simulate` returns. Each `PIECE` has a stream of random numbers of its own."""
    pieces = -(-len(term) // PIECE)
    seeds = [rng] if pieces == 1 else rng.integers(1 << 63, size=pieces)
    readings = np.empty(len(term), np.min_scalar_type(link.levels - 1))
    lost = np.zeros(len(term), bool)

    def fill(rows: slice, output: Floats) -> None:
        stream = np.random.default_rng(seeds[rows.start // PIECE])
        x, flips = link.index(output, rows), link.flips_in(rows)
        lost[rows] = np.isnan(x)
        if link.levels == 2:
            readings[rows] = stream.random(len(x)) < chances_at(link, x, range(1, 2), flips)[:, 0]
        else:
            readings[rows] = _codes(link, x, link.own[0] if flips is None else flips, stream)

    term.evaluate(theta, team, fill, multiple=PIECE)
    return np.where(lost, np.nan, readings) if lost.any() else readings


def _codes(link: Link, x: Floats, glitch: Floats | float, rng: Rng) -> Array:
    """Drawing the noise costs less than the chance of every code."""
    edges = link.table[1:-1] / (link.noise_scale or 1)
    codes = np.searchsorted(edges, x + rng.standard_normal(len(x)))
    glitches = np.flatnonzero(rng.random(len(x)) < glitch)
    codes[glitches] += rng.integers(1, link.levels, len(glitches))
    return codes % link.levels
