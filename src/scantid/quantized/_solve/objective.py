"""The function that a solver climbs: a sample's log-likelihood and prior, in the unknowns z."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from scantid._arrays import Floats
from scantid._kernels import likelihood as kernel
from scantid._linalg import Cholesky, made_definite
from scantid.quantized._model.constraints import Region
from scantid.quantized._model.coordinates import Coordinates
from scantid.quantized._passes.likelihood import Sample, Sums

BATCHES, LEAST_BATCH = 100, 20  # shorter batches could not show the noise's colour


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
    single: bool = False  # whether Gram matrices may be in single precision
    _link: kernel.Link = field(init=False)

    def __post_init__(self) -> None:
        self._link = self.coordinates.wiring.link()

    @property
    def hessian_pays(self) -> bool:
        """Whether one exact step is likely to beat two on a subsample's curvature."""
        if self.coordinates.size > self.coordinates.linear:  # rates are far from quadratic
            return False
        return self.sample.cost(kernel.HESSIAN) < 1.8 * self.sample.cost(kernel.SCORE)

    def at(self, z: Floats, order: int, *, final: bool = False) -> Point | None:
        """Evaluate up to `order`; None where the sensor makes no sense or the sums overflow.

        A `final` pass also keeps what the covariance and the picture need.
        """
        v = self.coordinates.natural(z)
        if not self.coordinates.allows(v):
            return None
        rows, batches = self.sample.rows, 0
        if final and self.sample.source.matrix.in_time_order and rows >= BATCHES * LEAST_BATCH:
            batches = max(BATCHES, min(2 * len(z), rows // (10 * LEAST_BATCH)))
        span = self.coordinates.wiring.span(v[-1]) if final else None
        sums = self.sample.sums(
            self._link, order, v, single=self.single, batches=batches, span=span
        )
        checked = sums.score if sums.matrix is None else sums.matrix.diagonal()
        if not math.isfinite(sums.value + sum(checked.tolist())):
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
        return values

    def batch_scores(self, point: Point) -> Floats | None:
        """Those of a final pass. If gaps leave many batches empty, the rest are cut finer."""
        scores, sums = point.sums.batches, point.sums
        if scores is None or sums.rows < BATCHES * LEAST_BATCH:
            return None
        filled = max(int(scores.any(axis=1).sum()), 1)
        if filled < 0.7 * len(scores):
            v = self.coordinates.natural(point.z)
            scores = self.sample.sums(
                self._link, kernel.SCORE, v, batches=len(scores) ** 2 // filled
            ).batches
            assert scores is not None
        return scores[scores.any(axis=1)] @ self.coordinates.jacobian(point.z)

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
        step, on_boundary = self._best_step(z, score, model, held)
        free = [i for i in rates if i not in held]
        if any(z[i] + step[i] < 0 for i in free):
            # There are at most two rates: try each way of setting some of them to 0.
            options = []
            for zeroed in [[i] for i in free] + [free] * (len(free) > 1):
                matrix, pull = _pinned(model.matrix, score, zeroed, -z)
                step, on_boundary = self._best_step(z, pull, Cholesky(matrix), held + zeroed)
                if all(z[i] + step[i] >= 0 for i in free):
                    options.append((step @ (score - model.matrix @ step / 2), step, on_boundary))
            _, step, on_boundary = max(options, key=lambda option: option[0])
        return step, concave or on_boundary

    def _best_step(
        self, z: Floats, score: Floats, model: Cholesky, zeroed: list[int]
    ) -> tuple[Floats, bool]:
        step, on_boundary = self.projected(z, model.solve(score), model.matrix)
        if zeroed:
            step[zeroed] = -z[zeroed]
        return step, on_boundary

    def inside(self, z: Floats) -> Floats:
        """The nearest point of the region."""
        return z + self.projected(z, np.zeros_like(z), np.eye(len(z)))[0]

    def projected(self, z: Floats, step: Floats, metric: Floats) -> tuple[Floats, bool]:
        """The nearest step, in `metric`, that ends in the region, and whether it had to change."""
        if self.region is None:
            return step, False
        p = self.coordinates.taps
        theta = z[:p] + step[:p]
        if self.region._contains(theta):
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
