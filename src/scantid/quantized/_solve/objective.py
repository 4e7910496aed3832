"""The function that a solver climbs: a log-likelihood and a prior, in the unknowns z."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from scantid._arrays import Floats
from scantid.quantized._model.constraints import Constraint
from scantid.quantized._model.coordinates import Coordinates
from scantid.quantized._model.layout import Kernel
from scantid.quantized._passes.likelihood import LikelihoodPass, information_order
from scantid.quantized._passes.sums import Order, Sums
from scantid.quantized._solve.bounds import Bounds

NUDGE = 1e-6  # of an angle, for a difference of scores


@dataclass(slots=True)
class Point:
    """The objective at z.

    `hessian` is minus the Hessian, and `information` what a covariance is made of. Either may be
    missing.
    """

    z: Floats
    value: float
    score: Floats
    hessian: Floats | None
    information: Floats | None
    sums: Sums


@dataclass(eq=False)
class Objective:
    """Log-likelihood minus ``theta @ precision @ theta / 2``, with the taps `within` a set."""

    likelihood: LikelihoodPass
    coordinates: Coordinates
    precision: Floats | None = None
    within: Constraint | None = None
    bounds: Bounds = field(init=False)

    def __post_init__(self) -> None:
        self.bounds = Bounds(self.coordinates.unknowns, self.within)

    @property
    def hessian_pays(self) -> bool:
        """Whether one exact step beats two on a borrowed curvature. With rates it does not."""
        cheap = self.likelihood.hessian_is_cheap and not self.coordinates.link.rates
        return cheap or self.coordinates.unknowns.is_curved

    def with_score(self, z: Floats) -> Point | None:
        """The value and the score at z."""
        return self.at(z, Order.SCORE)

    def with_hessian(self, z: Floats) -> Point | None:
        """Those and the Hessian."""
        return self.at(z, Order.HESSIAN)

    def with_information(self, z: Floats) -> Point | None:
        """Those and all that the covariance and the picture need."""
        return self.at(z, information_order(self.coordinates.link), final=True)

    def at(self, z: Floats, order: Order, *, final: bool = False) -> Point | None:
        """Evaluate up to `order`; None where the sensor makes no sense or the sums overflow."""
        coordinates, taps = self.coordinates, self.coordinates.unknowns.taps
        v = coordinates.natural(z)
        if not coordinates.link.allows(*v[Kernel.OWN].tolist()):
            return None
        sums = self.likelihood.sums(coordinates.link, order, v, final=final)
        checked = sums.score if sums.matrix is None else sums.matrix.diagonal()
        if not math.isfinite(sums.value + sum(checked.tolist())):
            return None
        jacobian = coordinates.jacobian(z)
        score = sums.score @ jacobian
        matrix = None if sums.matrix is None else jacobian.T @ sums.matrix @ jacobian
        if self.precision is not None:
            score[taps] -= self.precision @ z[taps]
            if matrix is not None:
                matrix[taps, taps] += self.precision
        hessian = None
        if matrix is not None and order is Order.HESSIAN:
            hessian = matrix = matrix + coordinates.bend(sums.score)
        information = matrix if final or order is Order.FISHER else None
        return Point(z, sums.value - self.penalty(z), score, hessian, information, sums)

    def completed(self, point: Point) -> Point:
        """With what a pass leaves out of the Hessian: the curvature of the index in the angles."""
        if point.hessian is None:
            return point
        angles, hessian = self.coordinates.unknowns.angles, point.hessian.copy()
        for i in range(angles.start, angles.stop):
            if (moved := self.with_score(point.z + NUDGE * (np.arange(len(hessian)) == i))) is None:
                return point
            hessian[i] = hessian[:, i] = (point.score - moved.score) / NUDGE
        return replace(point, hessian=hessian)

    def values(self, points: Floats) -> Floats:
        """The value at each row of `points`; minus infinity outside the constraint."""
        values = self.likelihood.values(self.coordinates.link, self.coordinates.natural(points))
        if self.precision is not None or self.within is not None:
            values -= [np.inf if self.bounds.excludes(z) else self.penalty(z) for z in points]
        return values

    def loglik(self, z: Floats, value: float) -> float:
        """The log-likelihood alone, from the objective's value at z."""
        weak = self.likelihood.record.prior
        return (
            value
            + self.penalty(z)
            - (float(weak.value(self.coordinates.natural(z))) if weak else 0)
        )

    def penalty(self, z: Floats) -> float:
        """Minus the log of the prior, bar a constant."""
        if self.precision is None:
            return 0.0
        theta = z[self.coordinates.unknowns.taps]
        return float(theta @ self.precision @ theta / 2)
