"""The log-likelihood and its derivatives, for users' own solvers."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scantid._arrays import Floats, as_finite_vector
from scantid._engine.team import Team
from scantid._kernels import likelihood as kernel
from scantid._terms.lags import as_regressors
from scantid.quantized._model.coordinates import Coordinates
from scantid.quantized._model.sensors import Sensor, wire
from scantid.quantized._passes.likelihood import Observations
from scantid.quantized._solve.objective import Objective, Point


class Likelihood:
    """The log-likelihood of the taps, for a fully stated sensor.

    Each method makes one pass over the inputs, which are referred to and not copied.

    Parameters
    ----------
    regressors, readings, sensor, weights, workers, progress
        As for `fit`.
    """

    def __init__(
        self,
        regressors: Any,
        readings: ArrayLike,
        sensor: Sensor,
        *,
        weights: ArrayLike | None = None,
        workers: int | None = None,
        progress: bool = False,
    ) -> None:
        matrix = as_regressors(regressors)
        wiring = wire(sensor, len(matrix), needed_by="Likelihood")
        self._data = Observations(matrix, readings, wiring, weights, centred=False)
        self._coordinates = Coordinates(self._data, wiring, matrix.shape[1], plain_taps=True)
        self._team = workers, progress

    def _at(self, theta: ArrayLike, order: int) -> Point:
        z = as_finite_vector(theta, "theta", self._coordinates.taps)
        with Team(*self._team) as team:
            point = Objective(self._data.whole(team), self._coordinates).at(z, order)
        if point is None:
            raise ValueError("The likelihood overflows at theta. Rescale the regressors or taps.")
        return point

    def value(self, theta: ArrayLike) -> float:
        """The log-likelihood at the taps `theta`."""
        return self._at(theta, kernel.VALUE).value

    def score(self, theta: ArrayLike) -> Floats:
        """Its gradient, of shape (p,)."""
        return self._at(theta, kernel.SCORE).score

    def hessian(self, theta: ArrayLike) -> Floats:
        """Its matrix of second derivatives, of shape (p, p)."""
        return -np.asarray(self._at(theta, kernel.HESSIAN).matrix)

    def fisher(self, theta: ArrayLike) -> Floats:
        """Fisher's information: the mean of minus the Hessian over all possible readings."""
        return np.asarray(self._at(theta, kernel.FISHER).matrix)
