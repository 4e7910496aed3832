"""The log-likelihood and its derivatives, for users' own solvers."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scantid._arrays import Floats, as_finite_vector
from scantid._engine import Team
from scantid._terms.design import Design
from scantid.quantized._model.coordinates import Coordinates
from scantid.quantized._model.sensors import Sensor, link_of
from scantid.quantized._passes.likelihood import LikelihoodPass
from scantid.quantized._passes.record import SensorRecord
from scantid.quantized._passes.sums import Order
from scantid.quantized._solve.objective import Objective, Point


class Likelihood:
    """The log-likelihood of the taps, for a fully stated sensor.

    Each method makes one pass over the inputs, which are referred to and not copied.

    Parameters
    ----------
    regressors, readings, sensor, weights, workers, progress
        As for `fit`, but for rational terms and complex signals.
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
        design = Design(regressors)
        if not design.is_plain:
            raise TypeError("Likelihood takes real terms that are linear in their taps.")
        link = link_of(sensor, design, needed_by="Likelihood", readings=readings, weights=weights)
        self._record = SensorRecord(design, readings, link, weights, exact=True)
        self._coordinates = Coordinates(link, self._record.scales, plain_taps=True)
        self._team = workers, progress

    def _at(self, theta: ArrayLike, order: Order) -> Point:
        z = as_finite_vector(theta, "theta", self._record.scales.taps)
        with Team(*self._team) as team:
            point = Objective(LikelihoodPass(self._record, team), self._coordinates).at(z, order)
        if point is None:
            raise ValueError("The likelihood overflows at theta. Rescale the regressors or taps.")
        return point

    def value(self, theta: ArrayLike) -> float:
        """The log-likelihood at the taps `theta`."""
        return float(self._at(theta, Order.VALUE).value)

    def score(self, theta: ArrayLike) -> Floats:
        """Its gradient, of shape (p,)."""
        return self._at(theta, Order.SCORE).score

    def hessian(self, theta: ArrayLike) -> Floats:
        """Its matrix of second derivatives, of shape (p, p)."""
        return -np.asarray(self._at(theta, Order.HESSIAN).hessian)

    def fisher(self, theta: ArrayLike) -> Floats:
        """Fisher's information: the mean of minus the Hessian over all possible readings."""
        return np.asarray(self._at(theta, Order.FISHER).information)
