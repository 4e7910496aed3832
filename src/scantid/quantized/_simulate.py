"""From known taps to readings, or to their chances."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scantid._arrays import Array, Floats, Integers, Seed, as_finite_vector
from scantid._engine.blocks import MOST_SAMPLES, cut
from scantid._engine.team import Team
from scantid._kernels.tiles import Columns
from scantid._terms.lags import Lags, as_regressors
from scantid.quantized._model.sensors import Sensor, wire

PIECE = 1 << 15  # rows that share a stream of random numbers


def simulate(
    regressors: Any,
    theta: ArrayLike,
    sensor: Sensor,
    *,
    rng: Seed = None,
    workers: int | None = None,
    progress: bool = False,
) -> Array:
    """Draw the readings of a known system.

    Parameters
    ----------
    regressors : Lags, array_like of shape (N, p), or DataFrame
        With `lags`, the past is taken as zero.
    theta : array_like, shape (p,)
        The taps.
    sensor : Comparator or Quantizer
        Fully stated.
    rng : int, Generator or None
        The source of randomness.
    workers, progress
        As for `fit`.

    Returns
    -------
    ndarray, shape (N,)
        Unsigned integers or, if some rows are not finite, floats with NaN in those rows.
    """
    matrix, generator = as_regressors(regressors), np.random.default_rng(rng)
    wiring = wire(sensor, len(matrix), needed_by="simulate")
    pieces = -(-len(matrix) // PIECE)
    seeds = [generator] if pieces == 1 else generator.integers(1 << 63, size=pieces)
    readings = np.empty(len(matrix), np.min_scalar_type(wiring.levels - 1))
    lost = np.zeros(len(matrix), bool)

    def draw(rows: slice, output: Floats) -> None:
        own = np.random.default_rng(seeds[rows.start // PIECE])
        readings[rows] = sensor._during(rows)._read(output, own)
        if wiring.thresholds is not None:
            output += np.asarray(wiring.thresholds[rows])
        lost[rows] = np.isnan(output)

    with Team(workers, progress) as team:
        _in_pieces(matrix, as_finite_vector(theta, "theta", matrix.shape[1]), team, draw)
    return np.where(lost, np.nan, readings) if lost.any() else readings


def chances(matrix: Lags, theta: Floats, sensor: Sensor, team: Team) -> Floats:
    """What `Fit.predict_proba` returns."""
    wire(sensor, len(matrix))
    shape = sensor._during(slice(0, 1))._chances(np.zeros(1)).shape[1:]
    found = np.empty((len(matrix), *shape))

    def fill(rows: slice, output: Floats) -> None:
        found[rows] = sensor._during(rows)._chances(output)

    _in_pieces(matrix, theta, team, fill)
    return found


def _in_pieces(
    matrix: Lags, theta: Floats, team: Team, use: Callable[[slice, Floats], None]
) -> None:
    """Hand the noise-free output to `use`, a piece at a time and in any order."""

    def on_block(columns: Columns, block: Integers) -> None:
        first, stop = block[0].tolist()
        for start in range(first, stop, PIECE):
            output = np.empty(min(PIECE, stop - start))
            columns.multiply(start, theta, output)
            use(slice(start, start + len(output)), output)

    record = matrix.record()
    blocks = cut(0, len(matrix), 5, most=MOST_SAMPLES // record.width, multiple=PIECE)
    record.run(team, on_block, blocks[:, None], lambda _: None, here=True)
