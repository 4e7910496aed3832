"""Newton's method, safeguarded: propose a step, test for convergence, search along the step.

**The rule of convergence.** With a curvature C, the iteration is the map T(z) = z + step(z). If T
shrinks distances by a factor q < 1, then T(z) lies within q / (1 - q) steps of the maximum
(Banach). The ascent has converged when that distance, and the rise left over it, are under `tol`.
q is measured on the last two points, with this sample's own scores and curvature: one that is
borrowed from a subsample only proposes steps.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from scantid._arrays import Floats
from scantid._linalg import spectrum
from scantid.quantized._solve.ascent import ROUNDING, Ascent, Outcome
from scantid.quantized._solve.objective import Objective, Point

# Two points show q along one direction only, so the steps left get a margin and a floor.
MARGIN, LEAST_LEFT = 5, 0.02
SLOW = 0.3  # a step over the last one, past which a curvature no longer serves
LONGEST_STEP = 1.5
ARMIJO = 1e-4  # the share of the promised rise that a step must achieve
NEAR = 1e-4  # information taken this close to the maximum serves for its covariance
NOISE = 1e-20  # of a gain, relative to the log-likelihood
LONGEST_TURN, DAMPINGS = 0.6, 3  # of an angle in one step, and tries at a shorter one
MOST_CRAWLED = 40  # steps along the valley where a pole cancels a zero
CLOSE = 2.0  # a gain that chance could give
PATIENCE = 3  # flat steps in a row, before an escape and again after it


class Proposal(NamedTuple):
    """The step from a point to the top of a quadratic model.

    `size` is its distance, `gain` twice the rise that it promises, and `pace` its size over that
    of the step before.
    """

    point: Point
    curvature: Floats
    borrowed: bool
    step: Floats
    concave: bool
    size: float
    gain: float
    pace: float


def newton(
    objective: Objective,
    z: Floats,
    tol: float,
    max_iter: int,
    borrowed: Floats | None = None,
    rough: bool = False,
) -> Ascent | None:
    """Climb from z, if it is a valid point, perhaps on a subsample's `borrowed` curvature.

    If only the `rough` height is wanted, poles that barely show need not settle.
    """
    thrifty = borrowed is not None or objective.likelihood.hessian_is_dear
    exact = borrowed is None or objective.hessian_pays
    point = objective.with_hessian(z) if exact else objective.with_score(z)
    if point is None:
        return None
    ascent, last, final, stalls = Ascent([(z, point.value)]), None, None, 0
    curved, crawled = objective.coordinates.unknowns.is_curved, 0
    for _ in range(max_iter):
        now = propose(objective, point, last, borrowed)
        # Near the top, Gauss and Newton's curvature is slow only along poles that barely show.
        crawls = curved and now.gain < CLOSE and (crawled > 0 or SLOW < now.pace < math.inf)
        if (crawled := crawled + crawls) > MOST_CRAWLED:
            ascent.outcome = Outcome.STUCK
            break
        if crawls and not rough:
            now = propose(objective, point := objective.completed(point), last, borrowed)
        ascent.curvature = now.curvature
        if last is None:
            ascent.first_gain = now.gain
        escaped = ascent.direction is not None
        high_enough = rough and curved and now.gain < CLOSE / (2 if crawls else 8)
        if high_enough or has_converged(objective, now, last, tol, 1 if escaped else SLOW):
            if not (high_enough and crawls):
                ascent.path.append((point.z + now.step, point.value + now.gain / 2))
            ascent.outcome = Outcome.CONVERGED
            break

        stalls = stalls + 1 if has_stalled(now, escaped) else 0
        if stalls == PATIENCE and escaped:
            ascent.outcome = Outcome.STUCK if now.concave and now.size < NEAR else Outcome.RUNAWAY
            break
        if stalls == PATIENCE:
            (point, ascent.direction), stalls = escape(objective, now), 0
        elif trial := (trust_region if curved else line_search)(
            objective, now, forecast(objective, now, final, tol, thrifty)
        ):
            point = trial
        elif point.hessian is None:  # the curvature may be to blame
            point = objective.with_hessian(point.z) or point
        elif not is_flat(now):
            ascent.outcome = Outcome.STUCK
            break

        final = final if point.information is None else point
        if point.z is not now.point.z:
            ascent.path.append((point.z, point.value))
        last = now
    ascent.final = final if _is_near(objective, final, ascent.z) else None
    return ascent


def single_step(objective: Objective, z: Floats) -> Ascent | None:
    """From one subsample's maximum to about the next one's, if a short exact step gets there."""
    point = objective.with_hessian(z)
    now = point and propose(objective, point, None, None)
    if not (now and now.concave and now.size < SLOW / 2):
        return None
    path = [(z, now.point.value), (z + now.step, now.point.value + now.gain / 2)]
    return Ascent(path, now.curvature, Outcome.CONVERGED, first_gain=now.gain)


def propose(
    objective: Objective, point: Point, last: Proposal | None, lent: Floats | None
) -> Proposal:
    """Newton's step, on the latest Hessian, else on the information, else on what was `lent`."""
    own = point.hessian
    if own is None:
        own = last.curvature if last and not last.borrowed else point.information
    curvature = own if own is not None else lent if last is None else bfgs(last, point)
    assert curvature is not None
    step, concave = objective.bounds.step(point.z, point.score, curvature)
    distance = objective.coordinates.distance
    size, gain = distance(step, point.z), float(point.score @ step)
    taken = distance(point.z - last.point.z, point.z) if last else 0.0
    pace = size / taken if taken else math.inf
    return Proposal(point, curvature, own is None, step, concave, size, gain, pace)


def bfgs(last: Proposal, point: Point) -> Floats:
    """A borrowed curvature, corrected so that it explains the score's fall over the last step."""
    step, fall = point.z - last.point.z, last.point.score - point.score
    expected = last.curvature @ step
    seen, foreseen = float(fall @ step), float(expected @ step)
    if not 0 < foreseen / 5 < seen:
        return last.curvature
    return last.curvature + np.outer(fall, fall / seen) - np.outer(expected, expected / foreseen)


def has_converged(
    objective: Objective, now: Proposal, last: Proposal | None, tol: float, most: float
) -> bool:
    """The rule at the top of this module, for q below `most`."""
    if now.borrowed or not now.concave or now.size * LEAST_LEFT > tol:
        return False
    if (q := contraction(objective, now, last)) >= most:
        return False
    left, height = max(MARGIN * q / (1 - q), LEAST_LEFT), 1 + abs(now.point.value)
    return now.size * left < tol and now.gain * left**2 < tol + tol**2 * height * len(now.step)


def contraction(objective: Objective, now: Proposal, last: Proposal | None) -> float:
    """How far apart T puts the last two points, over how far apart they were.

    It is the larger in two norms: the distance, and the curvature's own.
    """
    point, distance = now.point, objective.coordinates.distance
    if point.hessian is not None and now.gain < NOISE * (1 + abs(point.value)):
        return 1 / (1 + MARGIN)  # the step is rounding error, and one more such is left
    if last is None or now.pace == math.inf:
        return math.inf
    before = point.z - last.point.z
    retraced = objective.bounds.step(last.point.z, last.point.score, now.curvature)[0]
    after = before + now.step - retraced
    energy = abs(after @ now.curvature @ after) / (abs(before @ now.curvature @ before) + 1e-300)
    return max(distance(after, point.z) / distance(before, point.z), math.sqrt(energy))


def forecast(
    objective: Objective, now: Proposal, final: Point | None, tol: float, thrifty: bool
) -> Callable[[Floats], Point | None]:
    """What to work out at the next point. A wrong forecast costs a pass, never accuracy.

    Where passes are long, a `thrifty` ascent keeps its curvature for as long as that serves.
    """
    exact = now.point.hessian is not None
    # A subsample's curvature errs about as much as its maximum does, bar that of a rate.
    first = SLOW / 3 if objective.coordinates.link.rates else min(3 * now.size, SLOW / 3)
    pace = now.size / 3 if exact else now.pace if now.pace < math.inf else first
    if not (objective.likelihood.is_whole and now.concave) or max(pace, now.size) > SLOW:
        return objective.with_hessian
    reuse = thrifty and not (exact and objective.hessian_pays)
    is_last = now.size * pace < min(NEAR, tol / LEAST_LEFT if thrifty else tol)
    if is_last and not (reuse and exact) and not _is_near(objective, final, now.point.z + now.step):
        return objective.with_information
    return objective.with_score if reuse else objective.with_hessian


def line_search(
    objective: Objective, now: Proposal, evaluate: Callable[[Floats], Point | None], tries: int = 60
) -> Point | None:
    """Halve the step until the objective rises enough (Armijo)."""
    point, rates = now.point, objective.coordinates.unknowns.rates
    share, slack = LONGEST_STEP / max(now.size, LONGEST_STEP), ROUNDING * (1 + abs(point.value))
    for _ in range(tries):
        trial = evaluate(point.z + share * now.step)
        if trial and trial.value >= point.value + share * ARMIJO * now.gain - slack:
            # From a rate of 0 under its maximum, Newton could only double it at every step.
            moves = zip(point.z[rates], trial.z[rates], trial.score[rates], strict=True)
            if not any(old > 1e-9 and new == 0 and slope > 0 for old, new, slope in moves):
                return trial
        share *= 0.9 if share == 1 and 0 in (point.z + now.step)[rates] else 0.5
    return None


def trust_region(
    objective: Objective, now: Proposal, evaluate: Callable[[Floats], Point | None]
) -> Point | None:
    """Damp the angles' step until the objective rises (Levenberg); then search along it.

    Halving the whole step would crawl, where a pole that barely shows makes most of its length.
    """
    point, angles, reach = now.point, objective.coordinates.unknowns.angles, LONGEST_TURN
    own, damping = np.arange(angles.start, angles.stop), 1.0
    for _ in range(DAMPINGS):
        while (turn := np.abs(now.step[own]).max()) > reach:
            curvature, damping = now.curvature.copy(), 3 * damping
            curvature[own, own] += damping
            step = objective.bounds.step(point.z, point.score, curvature)[0]
            size = objective.coordinates.distance(step, point.z)
            now = now._replace(step=step, size=size, gain=float(point.score @ step))
        if trial := line_search(objective, now, evaluate, tries=1):
            return trial
        reach = max(turn / 4, 1e-4)
    return line_search(objective, now, evaluate, tries=4 * DAMPINGS)


def has_stalled(now: Proposal, escaped: bool) -> bool:
    """Whether gains vanish while steps do not. After an escape, short ones may shrink slowly."""
    most = 0.9 if escaped and now.size < NEAR else SLOW
    return is_flat(now) and (now.pace > most or not now.concave)


def is_flat(now: Proposal) -> bool:
    """Whether an exact step promises next to nothing."""
    return now.point.hessian is not None and now.gain < 1e-8 + ROUNDING * abs(now.point.value)


def escape(objective: Objective, now: Proposal) -> tuple[Point, Floats]:
    """Try to leave a flat place: a saddle, or the tail of one huge row that hides the rest.

    Returns the next point, and the direction in which z was heading.
    """
    point, coordinates, direction = now.point, objective.coordinates, now.step
    z, linear = point.z, coordinates.unknowns.linear
    goal = z + objective.bounds.step(z, 200 * point.score, now.curvature)[0]
    if not now.concave:
        values, vectors, scale = spectrum(now.curvature[linear, linear])
        weakest = np.zeros(len(z))
        weakest[linear] = vectors[:, 0] / scale
        weakest *= math.copysign(0.5, weakest @ (z * coordinates.units**2))
        weakest /= 2 * coordinates.distance(weakest, z) or 1
        if values[0] < -1e-6:
            goal = objective.bounds.nearest(z + weakest)
        if now.size < NEAR:
            direction = weakest if now.curvature.any() else z
    trial = objective.with_hessian(goal)
    rose = trial and trial.value >= point.value - ROUNDING * (1 + abs(point.value))
    return trial if trial and rose else point, direction


def _is_near(objective: Objective, point: Point | None, z: Floats) -> bool:
    return point is not None and objective.coordinates.distance(z - point.z, z) <= NEAR
