"""`simulate`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scantid._arrays import Array, Seed, as_finite_vector
from scantid._engine import Team
from scantid._terms.matrix import as_term
from scantid.quantized._model.sensors import Sensor, link_of
from scantid.quantized._passes.forward import draw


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

    See Also
    --------
    fit : From readings back to the taps.

    Examples
    --------
    >>> from scantid import lags, quantized as qz
    >>> sensor = qz.Comparator("above", threshold=0.5, noise_scale=0.01, flips=0.0)
    >>> qz.simulate(lags([1, 0, 0, 1], 2), [1.0, 0.7], sensor, rng=0).tolist()
    [1, 1, 0, 1]
    """
    term = as_term(regressors)
    link = link_of(sensor, term, needed_by="simulate")
    taps = as_finite_vector(theta, "theta", term.shape[1])
    with Team(workers, progress) as team:
        return draw(term, taps, link, np.random.default_rng(rng), team)
