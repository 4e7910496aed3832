"""The passes from known taps to readings, or to their chances."""

from __future__ import annotations

import numpy as np

from scantid._arrays import Array, Floats
from scantid._engine.team import Team
from scantid._kernels.likelihood import distribute
from scantid._terms.term import PIECE, Term
from scantid.quantized._model.links import Link
from scantid.quantized._model.sensors import Sensor


def noise_below(x: Floats, logistic: bool) -> Floats:
    """Overwrite each x with the chance that the noise lies below it."""
    distribute(x.reshape(-1), logistic)
    return x


def chances(term: Term, theta: Floats, sensor: Sensor, team: Team) -> Floats:
    """What `Fit.predict_proba` returns."""
    shape = sensor._during(slice(0, 1))._chances(np.zeros(1), noise_below).shape[1:]
    found = np.empty((len(term), *shape))

    def fill(rows: slice, output: Floats) -> None:
        found[rows] = sensor._during(rows)._chances(output, noise_below)

    term.evaluate(theta, team, fill)
    return found


def draw(
    term: Term, theta: Floats, sensor: Sensor, link: Link, rng: np.random.Generator, team: Team
) -> Array:
    """What `simulate` returns. Each `PIECE` has a stream of random numbers of its own."""
    pieces = -(-len(term) // PIECE)
    seeds = [rng] if pieces == 1 else rng.integers(1 << 63, size=pieces)
    readings = np.empty(len(term), np.min_scalar_type(link.levels - 1))
    lost = np.zeros(len(term), bool)

    def fill(rows: slice, output: Floats) -> None:
        stream = np.random.default_rng(seeds[rows.start // PIECE])
        readings[rows] = sensor._during(rows)._read(output, stream, noise_below)
        if link.thresholds is not None:
            output += np.asarray(link.thresholds[rows])
        lost[rows] = np.isnan(output)

    term.evaluate(theta, team, fill, multiple=PIECE)
    return np.where(lost, np.nan, readings) if lost.any() else readings
