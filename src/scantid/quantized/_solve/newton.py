"""Newton's method, safeguarded: propose a step, test for convergence, search along the step.

**The rule of convergence.** With a curvature C, the iteration is the map T(z) = z + step(z). If T
shrinks distances by a factor q < 1, then T(z) lies within q / (1 - q) steps of the maximum
(Banach). The ascent has converged when that distance, and the rise left over it, are under `tol`.
q is measured on the last two points, with this sample's own scores and curvature: one that is
borrowed from a subsample only proposes steps.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from scantid._arrays import Floats
from scantid._linalg import inner, outer, quadratic, spectrum, times
from scantid._stack import (
    Each,
    anywhere,
    finished,
    larger,
    live,
    only,
    share_of,
    smaller,
    spread_over,
    strays,
    where,
)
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

Evaluate: TypeAlias = Callable[[Floats], Point | None]


class Proposal(NamedTuple):
    """The step from a point to the top of a quadratic model.

    `size` is its distance, `gain` twice the rise that it promises, and `pace` its size over that
    of the step before.
    """

    point: Point
    curvature: Floats
    borrowed: bool
    step: Floats
    concave: Each
    size: Each
    gain: Each
    pace: Each


@np.errstate(all="ignore")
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
    exact = borrowed is None or objective.hessian_pays
    point = objective.with_hessian(z) if exact else objective.with_score(z)
    if strays(point is None or point.value == -np.inf) or point is None:
        return None
    ascent = Ascent([(z, point.value)])
    with only():
        ascent.outcome = _climb(objective, ascent, point, tol, max_iter, borrowed, rough)
    return ascent


def _climb(
    objective: Objective,
    ascent: Ascent,
    point: Point,
    tol: float,
    max_iter: int,
    borrowed: Floats | None,
    rough: bool,
) -> Outcome:
    thrifty = borrowed is not None or objective.likelihood.hessian_is_dear
    curved, crawled, crawls, last, stalls = (
        objective.coordinates.unknowns.is_curved,
        0,
        False,
        None,
        0,
    )
    for _ in range(max_iter):
        now = propose(objective, point, last, borrowed)
        # Near the top, Gauss and Newton's curvature is slow only along poles that barely show.
        crawls = curved and bool(now.gain < CLOSE and (crawled > 0 or SLOW < now.pace < math.inf))
        if (crawled := crawled + crawls) > MOST_CRAWLED:
            return Outcome.STUCK
        if crawls and not rough:
            now = propose(objective, point := objective.completed(point), last, borrowed)
        if last is None:
            ascent.first_gain = now.gain
        escaped = ascent.direction is not None
        high_enough = rough and curved and now.gain < CLOSE / (2 if crawls else 8)
        top = high_enough or has_converged(objective, now, last, tol, 1 if escaped else SLOW)
        if anywhere(top):
            ascent.curvature = where(top & live(), now.curvature, ascent.curvature)
            if not (high_enough and crawls):
                ascent.extend(point.z + now.step, point.value + now.gain / 2, top)
        if finished(top):
            return Outcome.CONVERGED

        stalls, waits = (stalls + 1) * has_stalled(now, escaped), False
        if strays(stalls == PATIENCE):
            if escaped:
                return Outcome.STUCK if now.concave and now.size < NEAR else Outcome.RUNAWAY
            (point, ascent.direction), stalls = escape(objective, now), 0
        else:
            evaluate, waits = forecast(objective, now, last, ascent.final, tol, thrifty)
            with only(waits ^ True):
                trial = (trust_region if curved else line_search)(objective, now, evaluate)
            if trial:
                point = where(waits, point, trial)
            elif point.hessian is None:  # the curvature may be to blame
                point = objective.with_hessian(point.z) or point
            elif strays(np.logical_not(is_flat(now))):
                return Outcome.STUCK

        if point.information is not None:
            ascent.final = where(live(), point, ascent.final)
        if point.z is not now.point.z:
            ascent.extend(point.z, point.value)
        last = where(waits, last, now)
    return Outcome.UNFINISHED if strays() else Outcome.CONVERGED


@np.errstate(all="ignore")
def single_step(objective: Objective, z: Floats) -> Ascent | None:
    """From one subsample's maximum to about the next one's, if a short exact step gets there."""
    point = objective.with_hessian(z)
    now = point and propose(objective, point, None, None)
    if not now or share_of(now.concave & (now.size < SLOW / 2) & (now.point.value > -np.inf)) < 1:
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
    size, gain, pace = distance(step, point.z), inner(point.score, step), np.float64(np.inf)
    if last:
        taken = distance(point.z - last.point.z, point.z)
        pace = where(taken > 0, size / taken, pace)
    return Proposal(point, curvature, own is None, step, concave, size, gain, pace)


def bfgs(last: Proposal, point: Point) -> Floats:
    """A borrowed curvature, corrected so that it explains the score's fall over the last step."""
    step, fall = point.z - last.point.z, last.point.score - point.score
    expected = times(last.curvature, step)
    seen, foreseen = inner(fall, step), inner(expected, step)
    change = outer(fall, fall / spread_over(seen)) - outer(
        expected, expected / spread_over(foreseen)
    )
    return where((foreseen > 0) & (foreseen / 5 < seen), last.curvature + change, last.curvature)


def has_converged(
    objective: Objective, now: Proposal, last: Proposal | None, tol: float, most: float
) -> Each:
    """The rule at the top of this module, for q below `most`."""
    if now.borrowed or not anywhere(near := now.concave & (now.size * LEAST_LEFT <= tol)):
        return False
    with only(near):
        q = contraction(objective, now, last)
    left, height = larger(MARGIN * q / (1 - q), LEAST_LEFT), 1 + abs(now.point.value)
    level = now.gain * left**2 < tol + tol**2 * height * now.step.shape[-1]
    return near & (q < most) & (now.size * left < tol) & level


def contraction(objective: Objective, now: Proposal, last: Proposal | None) -> Each:
    """How far apart T puts the last two points, over how far apart they were.

    It is the larger in two norms: the distance, and the curvature's own.
    """
    point, distance, q = now.point, objective.coordinates.distance, np.float64(np.inf)
    if last is not None:
        before = point.z - last.point.z
        retraced = objective.bounds.step(last.point.z, last.point.score, now.curvature)[0]
        after = before + now.step - retraced
        energy = abs(quadratic(now.curvature, after)) / (
            abs(quadratic(now.curvature, before)) + 1e-300
        )
        ratio = distance(after, point.z) / distance(before, point.z)
        q = where(now.pace < np.inf, larger(ratio, energy**0.5), q)
    # A step may be rounding error, and then one more such is left.
    is_noise = point.hessian is not None and now.gain < NOISE * (1 + abs(point.value))
    return where(is_noise, 1 / (1 + MARGIN), q)


def forecast(
    objective: Objective,
    now: Proposal,
    last: Proposal | None,
    final: Point | None,
    tol: float,
    thrifty: bool,
) -> tuple[Evaluate, Each]:
    """What to work out at the next point. A wrong forecast costs a pass, never accuracy.

    Where passes are long, a `thrifty` ascent keeps its curvature for as long as that serves. A
    stack takes one kind of pass at a time, so there are also the lanes that wait for their last.
    """
    exact = now.point.hessian is not None
    # A subsample's curvature errs about as much as its maximum does, bar that of a rate.
    first = SLOW / 3 if objective.coordinates.link.rates else smaller(3 * now.size, SLOW / 3)
    pace = now.size / 3 if exact else where(now.pace < np.inf, now.pace, first)
    close = now.concave & (pace <= SLOW) & (now.size <= SLOW)
    if not (objective.likelihood.is_whole and anywhere(close)):
        return objective.with_hessian, False
    reuse = thrifty and not (exact and objective.hessian_pays)
    is_last = close & (now.size * pace < min(NEAR, tol / LEAST_LEFT if thrifty else tol))
    if reuse and exact:
        is_last = False
    if final is not None and anywhere(is_last):
        is_last &= ~is_near(objective, final, now.point.z + now.step)
    may_wait = exact and now.point.information is None and last is not None and not last.borrowed
    if share_of(is_last) >= (1 if may_wait else 0.5):
        return objective.with_information, False
    if reuse and share_of(close) == 1:
        return objective.with_score, False
    return objective.with_hessian, may_wait and anywhere(is_last) and is_last


def line_search(
    objective: Objective, now: Proposal, evaluate: Evaluate, tries: int = 60
) -> Point | None:
    """Halve the step until the objective rises enough (Armijo)."""
    point, rates, found = now.point, objective.coordinates.unknowns.each_rate, None
    share = LONGEST_STEP / larger(now.size, LONGEST_STEP)
    floor = point.value - ROUNDING * (1 + abs(point.value))
    with only():
        for _ in range(tries):
            rose: Each = False
            if trial := evaluate(point.z + spread_over(share) * now.step):
                rose = trial.value >= floor + share * ARMIJO * now.gain
                # From a rate of 0 under its maximum, Newton could only double it at every step.
                for i in rates:
                    rose &= ~((point.z.T[i] > 1e-9) & (trial.z.T[i] == 0) & (trial.score.T[i] > 0))
                found = where(rose, trial, found)
            if finished(rose):
                return found
            at_zero = (point.z + now.step)[..., rates.start :] == 0
            share = share * where((share == 1) & at_zero.any(-1), 0.9, 0.5)
        return None if strays() else found


def trust_region(objective: Objective, now: Proposal, evaluate: Evaluate) -> Point | None:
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
            now = now._replace(step=step, size=size, gain=point.score @ step)
        if trial := line_search(objective, now, evaluate, tries=1):
            return trial
        reach = max(turn / 4, 1e-4)
    return line_search(objective, now, evaluate, tries=4 * DAMPINGS)


def has_stalled(now: Proposal, escaped: bool) -> Each:
    """Whether gains vanish while steps do not. After an escape, short ones may shrink slowly."""
    most = 0.9 if escaped and now.size < NEAR else SLOW
    return anywhere(flat := is_flat(now)) and flat & ((now.pace > most) | ~now.concave)


def is_flat(now: Proposal) -> Each:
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


def is_near(objective: Objective, point: Point, z: Floats) -> Each:
    """Whether a point's information serves for the covariance at z."""
    return (objective.coordinates.distance(z - point.z, z) <= NEAR) & (point.value > -np.inf)
