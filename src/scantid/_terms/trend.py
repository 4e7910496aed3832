"""A slow drift of the offset: straight pieces that join, and that average to zero."""

from dataclasses import dataclass

import numpy as np

from scantid._arrays import Floats, Integers, as_count

MOST_PIECES = 256


@dataclass(frozen=True)
class Trend:
    """A drift in so many `pieces`. `trend` makes one."""

    pieces: int


def trend(pieces: int) -> Trend:
    """Stand for a slow drift of the output's offset, as one of a dict of terms.

    The drift is straight within each of some equally long pieces of the record, and has no jumps.
    Its mean over the record is 0, so the threshold keeps its meaning. Its entries of ``theta`` are
    its values at the end of each piece.

    Parameters
    ----------
    pieces : int
        Up to 256.

    Returns
    -------
    Trend

    See Also
    --------
    scantid.quantized.select_model : It adds a trend where the record calls for one.

    Examples
    --------
    >>> import numpy as np
    >>> from scantid import lags, trend, quantized as qz
    >>> u = np.random.default_rng(0).standard_normal(50_000)
    >>> terms = {"u": lags(u, 1), "drift": trend(1)}
    >>> sensor = qz.Comparator("above", threshold=0.0, noise_scale=1.0, flips=0.0)
    >>> qz.fit(terms, qz.simulate(terms, [1, 0.5], sensor, rng=1), sensor).theta.round(1)
    array([1. , 0.5])
    """
    return Trend(as_count(pieces, "pieces", 1, MOST_PIECES))


def knots_of(pieces: int, rows: int) -> Integers:
    """The row at which each piece starts, and the end of the last."""
    if 2 * pieces > rows:
        raise ValueError(f"A trend of {pieces} pieces needs {2 * pieces} rows, not {rows}.")
    return np.arange(pieces + 1) * rows // pieces


def knot_values(knots: Integers) -> Floats:
    """The map from the parameters to the value at each knot. The first makes the mean 0."""
    lengths = np.diff(knots)
    weights = np.append(lengths + 1, 0) + np.append(0, lengths - 1)
    return np.vstack([-weights[1:] / weights[0], np.eye(len(lengths))])
