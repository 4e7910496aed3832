"""Safeguarded Newton ascent to the nearest maximum."""

from __future__ import annotations

import enum
import math
from dataclasses import dataclass, field

import numpy as np

from scantid._arrays import Floats
from scantid._kernels.likelihood import FISHER, HESSIAN, SCORE
from scantid._linalg import spectrum
from scantid.quantized._solve.objective import Objective, Point

ROUNDING = 1e-13  # of a log-likelihood, relative to its size
NEAR = 1e-4  # a covariance taken this close to the maximum serves for it
BORROWED = 0.02  # the least error that is assumed of a curvature from another point or sample


class Outcome(enum.Enum):
    """Why an ascent ended."""

    CONVERGED = enum.auto()
    UNFINISHED = enum.auto()
    STUCK = enum.auto()
    RUNAWAY = enum.auto()


@dataclass(eq=False)
class Ascent:
    """A path uphill, as (z, value) pairs.

    Attributes
    ----------
    curvature : ndarray
        The last matrix that steps were taken with.
    final : Point or None
        A pass near the end that holds what the covariance needs.
    direction : ndarray or None
        Where z was heading when the objective went flat.
    first_gain : float
        Twice the rise that the first step promised.
    """

    path: list[tuple[Floats, float]]
    curvature: Floats
    outcome: Outcome = Outcome.UNFINISHED
    final: Point | None = None
    direction: Floats | None = None
    first_gain: float = field(default=math.nan)

    @property
    def z(self) -> Floats:
        """The last point."""
        return self.path[-1][0]

    @property
    def value(self) -> float:
        """The last value."""
        return self.path[-1][1]


def climb(
    objective: Objective, z: Floats, tol: float, max_iter: int, curvature: Floats | None = None
) -> Ascent | None:
    """Climb from z, if it is a valid point, until the distance left is under `tol`.

    Steps reuse a subsample's `curvature`, or the first Hessian, for as long as they shrink fast.
    The pass that is likely to be the last one takes the covariance along.
    """
    distance = objective.coordinates.distance
    thrifty = curvature is not None or objective.sample.gram_is_dear
    exact = curvature is None or objective.hessian_pays
    point = objective.at(z, HESSIAN if exact else SCORE)
    if point is None:
        return None
    ascent = Ascent([(z, point.value)], point.matrix if curvature is None else curvature)  # type: ignore[arg-type]
    before, stalls, earlier = None, 0, 0.0
    for _ in range(max_iter):
        if point.order == HESSIAN and point.matrix is not None:
            ascent.curvature = point.matrix
        elif before is not None:
            ascent.curvature = _corrected(
                ascent.curvature, point.z - before.z, before.score - point.score
            )
        step, concave, ratio = _next_step(objective, ascent, point, before)
        size, gain = distance(step, point.z), float(point.score @ step)
        height = 1 + abs(point.value)
        if before is None:
            ascent.first_gain = gain
            if curvature is not None and exact and not objective.sample.is_whole:
                ratio = size / 2  # Newton's own pace will do for a point that is only a start

        # On a borrowed curvature, one short step after a long one may be luck.
        bound = max(ratio, earlier / 2) if point.order != HESSIAN and ratio >= BORROWED else ratio
        earlier = bound if before is not None and point.order != HESSIAN else 0.0
        shrink = _shrinkage(objective, point.z, step, before, bound)
        left_little = size * shrink < tol and gain * shrink**2 < tol + tol**2 * height * len(z)
        if concave and ((shrink < 1 and left_little) or (size < tol and gain < 1e-20 * height)):
            ascent.path.append((point.z + step, point.value + gain / 2))
            ascent.outcome = Outcome.CONVERGED
            break

        flat = point.order == HESSIAN and gain < 1e-8 + ROUNDING * height
        stalls = stalls + 1 if flat and (ratio > 0.3 or not concave) else 0
        if stalls == 3:
            if ascent.direction is not None:
                ascent.outcome = _stalled(concave, size, tol)
                break
            stalls, trial = 0, _escape(objective, ascent, point, step, concave)
        else:
            order, final = HESSIAN, False
            if thrifty and objective.sample.is_whole and concave and size < 0.3:
                if before is None or (point.order == HESSIAN and size < 3e-3):
                    ratio = _foreseen(objective, point, size)
                if ratio < 0.3:
                    goal = point.z + step
                    stale = ascent.final is None or distance(goal - ascent.final.z, goal) > NEAR
                    final = stale and size * ratio < min(NEAR, 50 * tol)
                    order = objective.coordinates.wiring.information if final else SCORE
            found = _line_search(objective, point, step, min(1, 1.5 / (size or 1)), order, final)
            if found is not None:
                trial, ascent.final = found, found if final else ascent.final
            elif point.order != HESSIAN:
                trial = objective.at(point.z, HESSIAN) or point
            elif flat:
                stalls, trial = 2, point
            else:
                ascent.outcome = Outcome.STUCK
                break
        before, point = point, trial
        if point.z is not before.z:
            ascent.path.append((point.z, point.value))
    if ascent.final and distance(ascent.z - ascent.final.z, ascent.z) > NEAR:
        ascent.final = None
    return ascent


def _foreseen(objective: Objective, point: Point, size: float) -> float:
    """A guess at the next step over this one. A wrong guess only costs a pass."""
    coordinates = objective.coordinates
    if point.order == HESSIAN:
        return size * (0.5 if coordinates.wiring.errors.possible else 0.2)
    # A subsample's maximum and its curvature are out by similar amounts, bar those of a rate.
    return 0.1 if coordinates.size > coordinates.linear else min(0.1, 2.5 * size)


def _shrinkage(
    objective: Objective, z: Floats, step: Floats, before: Point | None, ratio: float
) -> float:
    """A bound on the next step over this one."""
    linear = objective.coordinates.linear
    if before is None or linear == len(z):
        return 5 * ratio
    # Near 0, a rate's curvature changes as fast as the rate does.
    old, now, change = before.z[linear:], z[linear:], step[linear:]
    if ((old == 0) != (now == 0)).any():
        return 1.0
    return max(9 * ratio, 3 * float(np.max(np.abs(change) / (now + np.abs(change) + 1e-300))))


def _corrected(curvature: Floats, step: Floats, fall: Floats) -> Floats:
    """The BFGS update, by which the curvature explains the score's fall over the last step."""
    expected = curvature @ step
    seen, foreseen = float(fall @ step), float(expected @ step)
    if not 0 < foreseen / 5 < seen:
        return curvature
    return curvature + fall[:, None] * (fall / seen) - expected[:, None] * (expected / foreseen)


def _next_step(
    objective: Objective, ascent: Ascent, point: Point, before: Point | None
) -> tuple[Floats, bool, float]:
    """The step, whether its model is concave, and the share of the way that steps fall short."""
    z, distance = point.z, objective.coordinates.distance
    step, concave = objective.step(z, point.score, ascent.curvature)
    taken = 0.0 if before is None else distance(z - before.z, z)
    if before is None or taken == 0:
        return step, concave, 1.0
    size = distance(step, z)
    ratio = size / taken
    if point.order != HESSIAN:  # a corrected curvature hides the error along the last step
        ratio = max(ratio, BORROWED)
    if point.order == FISHER and point.matrix is not None:
        other, definite = objective.step(z, point.score, point.matrix)
        if definite and _alike(point.matrix, ascent.curvature):
            # Its distance from the Hessian: along the last step; along this one, beyond the
            # curvature's own error; at least a share of that error; and by sampling alone.
            miss = max(
                distance(_retraced(objective, point, before) - other, z) / taken,
                distance(other - step, z) / (size or 1) - 2 * size / taken,
                0.1 * size / taken,
                0.3 * math.sqrt(len(z) / point.sums.rows),
            )
            if miss < ratio:
                ascent.curvature = ascent.curvature if before.order == HESSIAN else point.matrix
                return other, True, miss
        if distance(other, z) > 3 * size:  # the subsample overstates a curvature
            return step, concave, 1.0
    return step, concave, ratio


def _alike(first: Floats, second: Floats) -> bool:
    """Whether two curvatures agree roughly. Outliers and rates near 0 can set them far apart."""
    pairs = zip(first.diagonal().tolist(), second.diagonal().tolist(), strict=True)
    return all(0.8 * a < b < 1.25 * a for a, b in pairs)


def _retraced(objective: Objective, point: Point, before: Point) -> Floats:
    """Where the last step would have led with the point's own matrix, from the point."""
    assert point.matrix is not None
    score = before.score
    if before.order == HESSIAN and before.matrix is not None:
        # The score's fall shows the curvature halfway, and so with the Hessian that at the point.
        score = 2 * score - point.score - before.matrix @ (point.z - before.z)
    return before.z - point.z + objective.step(before.z, score, point.matrix)[0]


def _line_search(
    objective: Objective, point: Point, step: Floats, share: float, order: int, final: bool
) -> Point | None:
    rates = slice(objective.coordinates.linear, None)
    rise, slack = 1e-4 * float(point.score @ step), ROUNDING * (1 + abs(point.value))
    for _ in range(60):
        trial = objective.at(point.z + share * step, order, final=final)
        if trial is not None and trial.value >= point.value + share * rise - slack:
            # From a rate of 0 under its maximum, Newton could only double it at every step.
            fell = zip(point.z[rates], trial.z[rates], trial.score[rates], strict=True)
            if not any(old > 1e-9 and new == 0 and slope > 0 for old, new, slope in fell):
                return trial
        share *= 0.9 if share == 1 and 0 in (point.z + step)[rates] else 0.5
    return None


def _escape(
    objective: Objective, ascent: Ascent, point: Point, step: Floats, concave: bool
) -> Point:
    """Try once to leave a flat place: a saddle, or the tail of one huge row that hides the rest."""
    z, coordinates = point.z, objective.coordinates
    ascent.direction, leap = step, objective.step(z, 200 * point.score, ascent.curvature)[0]
    if not concave:
        values, vectors, scale = spectrum(
            ascent.curvature[: coordinates.linear, : coordinates.linear]
        )
        weakest = np.zeros(len(z))
        weakest[: coordinates.linear] = vectors[:, 0] / scale
        weakest *= math.copysign(0.5, weakest @ (z * coordinates.units**2))
        weakest /= 2 * coordinates.distance(weakest, z) or 1
        if values[0] < -1e-6:
            leap = objective.projected(z, weakest, np.eye(len(z)))[0]
        if coordinates.distance(step, z) < 1e-4:
            ascent.direction = weakest if ascent.curvature.any() else z
    trial = objective.at(z + leap, HESSIAN)
    rose = trial is not None and trial.value >= point.value - ROUNDING * (1 + abs(point.value))
    return trial if trial is not None and rose else point


def _stalled(concave: bool, size: float, tol: float) -> Outcome:
    if not concave or size > 1e-4:
        return Outcome.RUNAWAY
    return Outcome.CONVERGED if size < tol else Outcome.STUCK
