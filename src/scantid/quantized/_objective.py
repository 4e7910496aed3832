"""The function that a solver climbs: a sample's log-likelihood and prior, in the unknowns z."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from scantid._arrays import Floats
from scantid._kernels import likelihood as kernel
from scantid._linalg import Cholesky, made_definite
from scantid.quantized._constraints import Region
from scantid.quantized._coordinates import Coordinates
from scantid.quantized._observations import Sample, Sums

LEAST_BATCHED = 2000  # rows; fewer make batches too short to show the noise's colour


@dataclass(slots=True)
class Point:
    """The objective at z. `matrix` is minus the Hessian, or Fisher's, as `order` says."""

    z: Floats
    value: float
    order: int
    score: Floats
    matrix: Floats | None
    sums: Sums


@dataclass(eq=False)
class Objective:
    """Log-likelihood minus ``theta @ precision @ theta / 2``, with the taps inside `region`."""

    sample: Sample
    coordinates: Coordinates
    precision: Floats | None = None
    region: Region | None = None
    _link: kernel.Link = field(init=False)

    def __post_init__(self) -> None:
        self._link = self.coordinates.wiring.link()

    def at(self, z: Floats, order: int, *, final: bool = False) -> Point | None:
        """Evaluate up to `order`; None where the sensor makes no sense or the sums overflow.

        A `final` pass also keeps what the covariance needs.
        """
        v = self.coordinates.natural(z)
        if not self.coordinates.allows(v):
            return None
        in_time_order = self.sample.source.matrix.in_time_order
        batched = final and in_time_order and self.sample.rows >= LEAST_BATCHED
        sums = self.sample.sums(self._link, order, v, batched=batched)
        if not np.isfinite(sums.value + (sums.score if sums.matrix is None else sums.matrix).sum()):
            return None
        jacobian = self.coordinates.jacobian(z)
        value, score, matrix = sums.value, sums.score @ jacobian, None
        if sums.matrix is not None:
            matrix = jacobian.T @ sums.matrix @ jacobian
            if order == kernel.HESSIAN:
                matrix += self.coordinates.bend(sums.score)
        if self.precision is not None:
            p = len(self.precision)
            value -= self.penalty(z)
            score[:p] -= self.precision @ z[:p]
            if matrix is not None:
                matrix[:p, :p] += self.precision
        return Point(z, value, order, score, matrix, sums)

    def values(self, points: Floats) -> Floats:
        """The value at each row of `points`; minus infinity outside the region."""
        values = self.sample.values(self._link, self.coordinates.natural(points))
        if self.precision is not None:
            values -= [self.penalty(z) for z in points]
        if self.region is not None:
            taps = points[:, : self.coordinates.taps]
            values[[not self.region._contains(theta) for theta in taps]] = -np.inf
        return np.fmax(values, -np.inf)

    def penalty(self, z: Floats) -> float:
        """Minus the log of the prior, bar a constant."""
        if self.precision is None:
            return 0.0
        theta = z[: len(self.precision)]
        return float(theta @ self.precision @ theta / 2)

    def step(self, z: Floats, score: Floats, curvature: Floats) -> tuple[Floats, bool]:
        """Maximise a quadratic model over the region and rates >= 0, and say if it was concave.

        Where it is not, its curvature is mirrored, so that the step still leads uphill.
        """
        rates = range(self.coordinates.linear, len(z))
        held = [i for i in rates if z[i] == 0 and score[i] <= 0]
        if held:
            curvature, score = _pinned(curvature, score, held, np.zeros(len(z)))
        model = Cholesky(curvature)
        concave = model.definite
        if not concave:
            model = made_definite(curvature)
        while True:
            step = model.solve(score)
            step[held] = -z[held]
            if self.region is not None:
                step, on_boundary = self.projected(z, step, model.matrix)
                concave |= on_boundary
            crossing = [i for i in rates if z[i] + step[i] < 0]
            if not crossing:
                return step, concave
            held.append(min(crossing, key=lambda i: z[i] / -step[i]))
            curvature, score = _pinned(model.matrix, score, held[-1:], -z)
            model = Cholesky(curvature)

    def projected(self, z: Floats, step: Floats, metric: Floats) -> tuple[Floats, bool]:
        """The nearest step, in `metric`, that ends in the region, and whether it had to change."""
        p = self.coordinates.taps
        theta = z[:p] + step[:p]
        if self.region is None or self.region._contains(theta):
            return step, False
        follow = np.linalg.solve(metric[p:, p:], metric[p:, :p])
        change = self.region._project(theta, metric[:p, :p] - metric[:p, p:] @ follow) - theta
        return step + np.concatenate([change, -follow @ change]), True


def _pinned(matrix: Floats, score: Floats, held: list[int], step: Floats) -> tuple[Floats, Floats]:
    """A quadratic model with the entries `held` of its step fixed, and so cut loose."""
    score, matrix = score - matrix[:, held] @ step[held], matrix.copy()
    matrix[held] = matrix[:, held] = 0
    matrix[held, held], score[held] = 1, step[held]
    return matrix, score
