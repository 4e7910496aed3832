"""`simulate`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scantid._arrays import Array, Seed
from scantid._engine import Team
from scantid._terms.output import design_for, joined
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
    regressors : term, matrix or dict
        As for `fit`. The past is taken as zero, and a plant starts from rest, after a gap too.
    theta : array_like, shape (p,)
        The taps, as `Fit.theta` holds them.
    sensor : Comparator or Quantizer
        Fully stated.
    rng : int, Generator or None
        The source of randomness.
    workers, progress
        As for `fit`.

    Returns
    -------
    ndarray, shape (N,)
        Unsigned integers or, if some rows are not finite, floats with NaN in those rows. For
        complex regressors or taps, I + jQ.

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
    design, parameters = design_for(regressors, theta)
    link, stream = link_of(sensor, design, needed_by="simulate"), np.random.default_rng(rng)
    with Team(workers, progress) as team:
        return joined(
            [draw(design, parameters, link, stream, team, rail) for rail in range(design.rails)]
        )
