"""Algorithm 1 of Guo et al.: maximise a quadratic minorant over the constraint, again and again."""

from scantid._arrays import Floats
from scantid.quantized._solve.ascent import ROUNDING, Ascent, Outcome
from scantid.quantized._solve.objective import Objective, Point


def em(objective: Objective, z: Floats, gram: Floats, tol: float, max_iter: int) -> Ascent | None:
    """Iterate eqs. 15 and 16 from z, if it is a valid point.

    Its steps are far shorter than the distance left, so the length of Newton's step, which is
    never taken, decides when to stop.
    """
    if (point := objective.with_score(z)) is None:
        return None
    distance, bounds = objective.coordinates.distance, objective.bounds
    ascent, short = Ascent([(z, point.value)]), 4 * tol
    for _ in range(max_iter):
        step = bounds.step(point.z, point.score, gram)[0]
        size = distance(step, point.z)
        if size <= short and (exact := objective.with_hessian(point.z)):
            assert exact.hessian is not None
            to_top, concave = bounds.step(point.z, point.score, exact.hessian)
            left = distance(to_top, point.z)
            if concave and left < tol / 2:
                ascent.outcome = Outcome.CONVERGED
                break
            short = size * (max(tol / 2 / left, 0.1) if concave else 0.1)
        if size == 0 or (point := _uphill(objective, point, step)) is None:
            ascent.outcome = Outcome.STUCK
            break
        ascent.path.append((point.z, point.value))
    return ascent


def _uphill(objective: Objective, point: Point, step: Floats) -> Point | None:
    """Take the paper's step, halved only where the likelihood would fall."""
    for _ in range(60):
        if trial := objective.with_score(point.z + step):
            rise = trial.value - point.value
            if abs(rise) < ROUNDING * abs(point.value):  # lost in rounding, but the slopes know
                rise = float((point.score + trial.score) @ step)
            if rise >= 0:
                return trial
        step = step / 2
    return None
