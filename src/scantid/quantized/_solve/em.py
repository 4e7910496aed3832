"""Algorithm 1 of Guo et al."""

from __future__ import annotations

from scantid._arrays import Floats
from scantid._kernels.likelihood import HESSIAN, SCORE
from scantid.quantized._solve.newton import ROUNDING, Ascent, Outcome
from scantid.quantized._solve.objective import Objective, Point


def em_step(objective: Objective, point: Point, step: Floats) -> Point:
    """Take the paper's step, halved only where the likelihood would fall."""
    for _ in range(60):
        trial = objective.at(point.z + step, SCORE)
        if trial is not None:
            rise = trial.value - point.value
            if abs(rise) < ROUNDING * abs(point.value):  # lost in rounding, but the slopes know
                rise = float((point.score + trial.score) @ step)
            if rise >= 0:
                return trial
        step = step / 2
    return point


def iterate(objective: Objective, point: Point, gram: Floats, tol: float, max_iter: int) -> Ascent:
    """Maximise the quadratic minorant over the region (eqs. 15 and 16) again and again.

    Its steps are far shorter than the distance left, so Newton's step decides when to stop.
    """
    distance = objective.coordinates.distance
    ascent, short = Ascent([(point.z, point.value)], gram), 4 * tol
    for _ in range(max_iter):
        step = objective.step(point.z, point.score, gram)[0]
        size = distance(step, point.z)
        if size <= short and (full := objective.at(point.z, HESSIAN)) and full.matrix is not None:
            newton, concave = objective.step(point.z, point.score, full.matrix)
            left = distance(newton, point.z)
            if concave and left < tol / 2:
                ascent.outcome = Outcome.CONVERGED
                break
            short = size * (max(tol / 2 / left, 0.1) if concave else 0.1)
        before, point = point, em_step(objective, point, step)
        if point is before or size == 0:
            ascent.outcome = Outcome.STUCK
            break
        ascent.path.append((point.z, point.value))
    return ascent
