"""`simulate`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scantid._arrays import Array, Integers, Seed, as_finite_vector
from scantid._blocks import MOST_SAMPLES, cut
from scantid._kernels.tiles import Columns
from scantid._lags import as_regressors
from scantid._team import Team
from scantid.quantized._sensors import Sensor, wire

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
    taps, record = as_finite_vector(theta, "theta", matrix.shape[1]), matrix.record()
    pieces = -(-len(matrix) // PIECE)
    seeds = [generator] if pieces == 1 else generator.integers(1 << 63, size=pieces)
    readings = np.empty(len(matrix), np.min_scalar_type(wiring.levels - 1))
    lost = np.zeros(len(matrix), bool)

    def draw(columns: Columns, block: Integers) -> None:
        first, stop = block[0].tolist()
        for start in range(first, stop, PIECE):
            rows = slice(start, min(start + PIECE, stop))
            output, own = np.empty(rows.stop - start), sensor._during(rows)
            columns.multiply(start, taps, output)
            readings[rows] = own._read(output, np.random.default_rng(seeds[start // PIECE]))
            if wiring.thresholds is not None:
                output += np.asarray(wiring.thresholds[rows])
            lost[rows] = np.isnan(output)

    blocks = cut(0, len(matrix), 15, most=MOST_SAMPLES // record.width, multiple=PIECE)
    with Team(workers, progress) as team:
        record.run(team, draw, blocks[:, None], lambda _: None, here=True)
    return np.where(lost, np.nan, readings) if lost.any() else readings
