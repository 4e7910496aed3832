"""The best finite maximum: found on a small subsample, then followed through larger ones."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from scantid._arrays import Floats
from scantid._errors import NotIdentifiableError
from scantid._stack import (
    Each,
    anywhere,
    finished,
    for_lanes,
    larger,
    only,
    picked,
    strays,
)
from scantid.quantized._solve.ascent import Ascent, Outcome
from scantid.quantized._solve.newton import newton, single_step
from scantid.quantized._solve.objective import Objective
from scantid.quantized._solve.separation import separating
from scantid.quantized._solve.starts import NoUsableRowError, Squares

GROWTH = 16  # from one subsample to the next
CLOSE_ENOUGH = 200_000  # rows whose maximum is one Newton step from nearly any larger sample's
POLE_ROWS = 16_000  # in fewer, a weak pole wanders off
SUBSAMPLE_STEPS, MOST_RIVALS = 30, 4
STRETCHES = 2.0 ** (np.arange(-10, 13) / 2)
RATE_SHARES = np.array([0, 0.06, 0.2, 0.45])  # of the way to a sensor that says nothing


def stages(whole: Objective) -> Iterator[Objective]:
    """Growing subsamples, each with its share of the prior, and then the whole record."""
    total, coordinates = whole.likelihood.count, whole.coordinates
    smallest = max(2048, 48 * coordinates.unknowns.size) * (3 if coordinates.link.rates else 1)
    design = whole.likelihood.record.design
    smallest = max(smallest // design.rails, POLE_ROWS * bool(design.plants))
    sizes, rows = [], total // GROWTH
    if whole.hessian_pays:
        rows = max(rows, min(total // 5, CLOSE_ENOUGH))
    while rows > 4 * smallest:
        sizes.append(rows)
        rows //= GROWTH
    for rows in [smallest, *reversed(sizes)] if total > 8 * smallest else []:
        if part := whole.likelihood.subsample(rows):
            precision = None if whole.precision is None else whole.precision * (part.count / total)
            yield replace(whole, likelihood=part, precision=precision)
    yield whole


@np.errstate(all="ignore")
def search(
    whole: Objective,
    tol: float,
    max_iter: int,
    starts: Sequence[Floats] = (),
    guess: Floats | None = None,
    known: Ascent | None = None,
    rough: bool = False,
) -> Ascent:
    """The highest ascent that converged or, failing that, the highest.

    `starts`, and a `guess` at the taps, are tried beside the starts from least squares. On a
    long record, the `known` maximum of a similar objective takes the place of the subsamples.
    If only the `rough` height is wanted, no other length of the taps is tried.
    """
    kept: list[Ascent] = []
    objectives, rows = list(stages(whole)), whole.likelihood.count
    concave = whole.coordinates.link.is_concave or rough
    unsure: Each = np.False_
    faint: Each = np.False_
    if known and known.converged and len(objectives) > 1:
        objectives, kept = [whole], [known]
    for objective in objectives:
        final = objective is whole
        stage = Stage(objective, tol, max_iter, rough) if final else Stage(objective)
        if kept:
            unsure = unsure | stage.follow(kept, objective.likelihood.count / rows)
        if anywhere(lost := faint | (not stage.maxima())):
            try:
                with only(lost):
                    faint = lost & stage.explore(starts, guess)
            except (NotIdentifiableError, NoUsableRowError):
                if final:
                    raise
            unsure = unsure | lost
        if stage.separated and (final or separating(whole, stage.separated) is not None):
            z = stage.separated.z
            return replace(stage.separated, path=[(z, float(whole.values(z[None])[0]))])
        if anywhere(unsure) and stage.ascents and not (concave or stage.separated):
            with only(unsure):
                unsure = unsure & stage.scan()
        kept, rows = stage.maxima(), objective.likelihood.count
    if strays(not stage.ascents):
        whole.likelihood.record.refuse()
    if not kept and not concave:
        stage.comb()
    best = stage.separated or stage.best()
    best.summit = functools.reduce(larger, (ascent.value for ascent in stage.ascents))
    return best


class Stage:
    """The ascents made on one sample. Without a `tol`, its sampling error is close enough."""

    def __init__(
        self,
        objective: Objective,
        tol: float | None = None,
        max_iter: int = SUBSAMPLE_STEPS,
        rough: bool = True,
    ) -> None:
        self.objective, self.tol, self.max_iter = objective, tol, max_iter
        self.rough = rough
        self.coordinates, self.unknowns = objective.coordinates, objective.coordinates.unknowns
        self.ascents: list[Ascent] = []
        self.separated: Ascent | None = None  # one that makes any other needless

    def climb(self, z: Floats, borrowed: Floats | None = None) -> Ascent | None:
        """Climb from z."""
        if self.separated:
            return None
        objective, followed = self.objective, borrowed is not None
        tol = self.tol or (5 if followed else 1.5) / math.sqrt(objective.likelihood.count)
        quick = followed and not self.tol and objective.hessian_pays and single_step(objective, z)
        if ascent := quick or newton(objective, z, tol, self.max_iter, borrowed, self.rough):
            self.ascents.append(ascent)
            if not ascent.converged and (way := separating(objective, ascent)) is not None:
                self.separated = replace(ascent, outcome=Outcome.SEPARATED, direction=way)
        return ascent

    def best(self) -> Ascent:
        """The highest maximum or, failing that, the highest ascent."""
        return (self.maxima() or [max(self.ascents, key=lambda ascent: ascent.value)])[0]

    def maxima(self) -> list[Ascent]:
        """The distinct maxima that could be the best on a larger sample, highest first."""
        distinct: list[Ascent] = []
        apart = 100 * self.tol if self.tol else 0.1
        for ascent in (each for each in self.ascents if each.converged):
            is_new = ascent.value > -np.inf
            for other in distinct:
                is_new &= self.coordinates.distance(ascent.z - other.z, other.z) > apart
            if not distinct or strays(is_new & (ascent.value > self._floor(distinct[0]))):
                distinct.append(ascent)
        distinct.sort(key=lambda ascent: -ascent.value)
        rivals = distinct[1:MOST_RIVALS]
        return distinct[:1] + [each for each in rivals if each.value > self._floor(distinct[0])]

    def _floor(self, best: Ascent) -> Each:
        """The height above which a maximum may yet turn out to be the best."""
        return best.value if self.tol else best.value - 10 - 3 * abs(best.value) ** 0.5

    def follow(self, kept: list[Ascent], growth: float) -> Each:
        """Continue from a smaller sample's maxima. True if it misrepresented this one."""
        rates, surprised = self.unknowns.rates, False
        for earlier in kept:
            assert earlier.curvature is not None
            z = earlier.z.copy()  # a rate of 0 there may only have been too small to show
            z[..., rates] = np.maximum(
                z[..., rates], 0.3 * growth / self.objective.likelihood.count
            )
            ascent = self.climb(z, earlier.curvature * growth)
            surprised |= not ascent or ~(ascent.first_gain < growth * (100 + 30 * z.shape[-1]))
        return surprised

    def explore(self, starts: Sequence[Floats], guess: Floats | None) -> Each:
        """Climb from every start. True if the sample was too small to give a good one."""
        faint = False
        for angles in self.objective.likelihood.record.guesses * self.coordinates.is_affine:
            squares = Squares(self.objective, angles=angles)
            squares.check_rank()
            starts, faint = [*starts, *squares.starts()], squares.faint
        if guess is not None:
            placed = self.coordinates.placed(guess, starts[0])
            starts = [*starts, self.objective.bounds.nearest(placed)]
        for z in starts:
            if anywhere(is_given := z.T[0] == z.T[0]):
                with only(is_given):
                    self.climb(z)
        return faint

    def comb(self) -> None:
        """Look closely along the ray for a narrow peak at the edge of a plateau."""
        best, rates = self.best(), self.unknowns.rates
        points = self.coordinates.stretched(best.path[0][0], np.geomspace(0.5, 2, 141))
        points[:, rates] = best.z[rates]
        values = self.objective.values(points)
        if 0 < (peak := int(values.argmax())) < len(values) - 1:
            self.climb(points[peak])

    def scan(self) -> Each:
        """Climb from each peak along the best ray. True if a distant point is nearly as high."""
        best, coordinates, link = self.best(), self.coordinates, self.coordinates.link
        z, found, stretches = best.z, best.converged, STRETCHES[:: 2 if link.rates else 1]
        if not found:  # look back along the way that it ran off
            length = np.abs(z * coordinates.units)[self.unknowns.linear].max()
            z = coordinates.stretched(z, np.array([1 / max(length, 1)]))[0]
        points = coordinates.stretched(z, stretches)[:, None]
        if link.rates:
            points = points.repeat(1 + len(RATE_SHARES), axis=1)
            room = link.contrast(*link.own) / 2
            points[:, 1:, ..., self.unknowns.rates].T[:] = room * RATE_SHARES[:, None]
        values = self.objective.values(points.reshape(-1, *z.shape)).reshape(points.shape[:-1])
        choices, values = values.argmax(1), values.max(1)

        # Points outside the constraint count as low, so that the last one inside can be a peak.
        slack, chance = 1e-9 * (1 + abs(best.value)), 12 + z.shape[-1]
        peak = np.zeros(values.shape, bool)
        peak[1:-1] = values[1:-1] > np.maximum(values[:-2], values[2:]) + slack
        octaves = for_lanes(np.abs(np.log2(stretches)))
        far = octaves >= (0.9 if found else 0)
        close = far & (values > best.value - chance)
        seeds = peak & far & (values > 1.25 * best.value - chance)
        if self.tol and (link.rates or not found):
            # The direction may change along with the length, and so hide a peak from the ray.
            hidden = for_lanes(np.isin(stretches, [4, 16] if found else [0.25, 1, 4]))
            seeds |= hidden & (close | (not found))
        ranks = (seeds & np.isfinite(values)).cumsum(0)
        with only():
            for rank in itertools.count(1):
                if finished(ranks[-1] < rank):
                    break
                place = (ranks == rank).argmax(0)
                choice = place * points.shape[1] + picked(choices, place)
                self.climb(picked(points.reshape(-1, *z.shape), choice))
        return (close & (octaves >= 2)).any(0)
