"""The function that a solver climbs: a log-likelihood and a prior, in the unknowns z."""

from dataclasses import dataclass, field, replace

import numpy as np

from scantid._arrays import Floats
from scantid._linalg import congruent, diagonal, quadratic, times
from scantid._stack import Each, anywhere, live, only, where
from scantid.quantized._model.constraints import Constraint
from scantid.quantized._model.coordinates import Coordinates
from scantid.quantized._passes.likelihood import LikelihoodPass, information_order
from scantid.quantized._passes.sums import Order, Sums
from scantid.quantized._solve.bounds import Bounds

NO_SUMS = Sums(0, 0, 0, 0, np.empty(0), None, None, None)
NUDGE = 1e-6  # of an angle, for a difference of scores


@dataclass(slots=True)
class Point:
    """The objective at z.

    `hessian` is minus the Hessian, and `information` what a covariance is made of. Either may be
    missing, and the `sums` are kept only with the information. In a stack, a lane without a valid
    point has the `value` minus infinity.
    """

    z: Floats
    value: Each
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
        if not anywhere(allowed := coordinates.link.allows(v.T[-2], v.T[-1])):
            return None
        with only(allowed):
            sums = self.likelihood.sums(coordinates.link, order, v, final=final)
            checked = sums.score if sums.matrix is None else diagonal(sums.matrix)
            if not anywhere(valid := abs(sums.value + checked.sum(-1)) < np.inf):
                return None
            jacobian, valid = coordinates.jacobian(z), valid & live()
            score = times(jacobian.mT, sums.score)
            matrix = None if sums.matrix is None else congruent(sums.matrix, jacobian)
        if self.precision is not None:
            score[..., taps] -= times(self.precision, z[..., taps])
            if matrix is not None:
                matrix[..., taps, taps] += self.precision
        hessian = matrix if order is Order.HESSIAN else None
        if hessian is not None and not coordinates.is_affine:
            hessian += coordinates.bend(sums.score)
        information = matrix if final or order is Order.FISHER else None
        value = where(valid, sums.value - self.penalty(z), -np.inf)
        return Point(
            z, value, score, hessian, information, NO_SUMS if information is None else sums
        )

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
        if self.within is not None:
            values[[self.bounds.excludes(z) for z in points]] = -np.inf
        return np.asarray(values - self.penalty(points))

    def loglik(self, z: Floats, value: Each) -> Each:
        """The log-likelihood alone, from the objective's value at z, or at each of several."""
        weak = self.likelihood.record.prior
        return value + self.penalty(z) - (weak.value(self.coordinates.natural(z)) if weak else 0)

    def penalty(self, z: Floats) -> Each:
        """Minus the log of the prior, bar a constant."""
        if self.precision is None:
            return 0.0
        return quadratic(self.precision, z[..., self.coordinates.unknowns.taps]) / 2
