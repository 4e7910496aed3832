"""The best finite maximum: found on a small subsample, then followed through larger ones."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from scantid._arrays import Floats
from scantid._errors import NotIdentifiableError
from scantid.quantized._solve.newton import Ascent, Outcome, climb
from scantid.quantized._solve.objective import Objective
from scantid.quantized._solve.starts import NoUsableRowError, Squares

GROWTH = 16  # from one subsample to the next
CLOSE_ENOUGH = 125_000  # rows whose maximum is one Newton step from nearly any larger sample's
STRETCHES = 2.0 ** (np.arange(-10, 13) / 2)
RATE_SHARES = np.array([0, 0.06, 0.2, 0.45])  # of the way to a sensor that says nothing


def stages(whole: Objective) -> Iterator[Objective]:
    """Growing subsamples, each with its share of the prior, and then the whole record."""
    sample = whole.sample
    size = whole.coordinates.size
    smallest = max(2048, 48 * size) * (1 if size == whole.coordinates.linear else 3)
    sizes, rows = [], sample.rows // GROWTH
    if whole.hessian_pays:
        rows = max(rows, min(sample.rows // 8, CLOSE_ENOUGH))
    while rows > 4 * smallest:
        sizes.append(rows)
        rows //= GROWTH
    for rows in [smallest, *reversed(sizes)] if sample.rows > 8 * smallest else []:
        if part := sample.part(rows):
            share = part.rows / sample.rows
            precision = None if whole.precision is None else whole.precision * share
            yield replace(whole, sample=part, precision=precision)
    yield whole


def search(
    whole: Objective,
    tol: float,
    max_iter: int,
    starts: Sequence[Floats] = (),
    guess: Floats | None = None,
    known: Ascent | None = None,
) -> Ascent:
    """The highest ascent that converged or, failing that, the highest.

    `starts`, and a `guess` at the taps, are tried beside the starts from least squares. On a
    long record, the `known` maximum of a similar objective takes the place of the subsamples.
    """
    kept: list[Ascent] = []
    objectives, rows, doubtful, faint = list(stages(whole)), whole.sample.rows, False, False
    if known and known.outcome is Outcome.CONVERGED and len(objectives) > 1:
        objectives, kept = [whole], [known]
    for objective in objectives:
        final = objective is whole
        stage = _Stage(objective, tol if final else None, max_iter if final else 30)
        if kept:
            doubtful |= stage.follow(kept, objective.sample.rows / rows)
        if faint or not stage.maxima():
            try:
                faint = stage.explore(starts, guess)
            except (NotIdentifiableError, NoUsableRowError):
                if final:
                    raise
            doubtful = True
        if doubtful and stage.ascents and whole.coordinates.wiring.errors.possible:
            doubtful = stage.scan()
        kept, rows = stage.maxima(), objective.sample.rows
    if not stage.ascents:
        whole.sample.source.refuse()
    if not stage.maxima() and whole.coordinates.wiring.errors.possible:
        stage.comb()
    return stage.best()


class _Stage:
    """The ascents made on one sample."""

    def __init__(self, objective: Objective, tol: float | None, max_iter: int) -> None:
        self.objective, self.tol, self.max_iter = objective, tol, max_iter
        self.ascents: list[Ascent] = []

    def climb(
        self, z: Floats, curvature: Floats | None = None, gram: Floats | None = None
    ) -> Ascent | None:
        """Climb from z. Without a `curvature`, the `gram` matrix may show the conditioning."""
        # A subsample's maximum is wanted only to within its sampling error.
        tol = self.tol or (1.5 if curvature is None else 14) / math.sqrt(self.objective.sample.rows)
        objective, like = self.objective, gram if curvature is None else curvature
        if like is not None and objective.sample.suits_single_precision(like):
            # Outliers that overflow a float, or a curvature that proves finer, end it early.
            ascent = climb(
                replace(objective, single=True), z, tol, min(8, self.max_iter), curvature
            )
            if (
                ascent
                and ascent.outcome is Outcome.CONVERGED
                and objective.sample.suits_single_precision(ascent.curvature)
            ):
                self.ascents.append(ascent)
                return ascent
        if ascent := climb(objective, z, tol, self.max_iter, curvature):
            self.ascents.append(ascent)
        return ascent

    def best(self) -> Ascent:
        return (self.maxima() or [max(self.ascents, key=lambda ascent: ascent.value)])[0]

    def maxima(self) -> list[Ascent]:
        """The distinct maxima that could be the best on a larger sample, highest first."""
        if len(self.ascents) < 2:
            return [each for each in self.ascents if each.outcome is Outcome.CONVERGED]
        distance, distinct = self.objective.coordinates.distance, list[Ascent]()
        for ascent in self.ascents:
            if ascent.outcome is Outcome.CONVERGED and all(
                distance(ascent.z - other.z, other.z) > (100 * self.tol if self.tol else 0.1)
                for other in distinct
            ):
                distinct.append(ascent)
        distinct.sort(key=lambda ascent: -ascent.value)
        floor = distinct[0].value - 10 - 3 * math.sqrt(abs(distinct[0].value)) if distinct else 0
        return [ascent for ascent in distinct[:4] if ascent.value > floor]

    def follow(self, kept: list[Ascent], growth: float) -> bool:
        """Continue from a smaller sample's maxima. True if it misrepresented this one."""
        linear, surprised = self.objective.coordinates.linear, False
        for earlier in kept:
            z = earlier.z.copy()
            z[linear:] = np.maximum(z[linear:], 0.3 * growth / self.objective.sample.rows)
            ascent = self.climb(z, earlier.curvature * growth)
            surprised |= not ascent or not ascent.first_gain < growth * (100 + 30 * len(z))
        return surprised

    def explore(self, starts: Sequence[Floats], guess: Floats | None) -> bool:
        """Climb from every start. True if the sample was too small to give a good one."""
        coordinates, faint, gram = self.objective.coordinates, False, None
        if coordinates.is_affine:
            squares = Squares(self.objective)
            if self.objective.precision is None:
                squares.check_rank()
            starts, faint = [*starts, *squares.starts()], squares.faint
            gram = squares.gram if self.objective.sample.gram_is_dear else None
        if guess is not None:
            starts = [*starts, self.objective.inside(coordinates.placed(guess, starts[0]))]
        for z in starts:
            self.climb(z, gram=gram)
        return faint

    def comb(self) -> None:
        """Look closely along the ray for a narrow peak at the edge of a plateau."""
        best = self.best()
        origin = best.path[0][0]
        points = self.objective.coordinates.stretched(origin, np.geomspace(0.5, 2, 141))
        points[:, self.objective.coordinates.linear :] = best.z[self.objective.coordinates.linear :]
        values = self.objective.values(points)
        if 0 < (peak := int(values.argmax())) < len(values) - 1:
            self.climb(points[peak])

    def scan(self) -> bool:
        """Climb from each peak along the best ray. True if a distant point is nearly as high."""
        best, coordinates = self.best(), self.objective.coordinates
        linear, found = coordinates.linear, best.outcome is Outcome.CONVERGED
        z, stretches = best.z, STRETCHES if coordinates.size == linear else STRETCHES[::2]
        if not found:  # look back along the way that it ran off
            length = np.abs(z * coordinates.units)[:linear].max()
            z = coordinates.stretched(z, np.array([1 / max(length, 1)]))[0]
        points = coordinates.stretched(z, stretches)[None]
        if coordinates.size > linear:
            wiring = coordinates.wiring
            points = points.repeat(1 + len(RATE_SHARES), axis=0)
            room = wiring.contrast(*wiring.errors.own) / 2
            points[1:, :, linear:] = room * RATE_SHARES[:, None, None]
        values = self.objective.values(points.reshape(-1, len(z))).reshape(len(points), -1)
        along = np.arange(len(stretches))
        points, values = points[values.argmax(0), along], values.max(0)

        # Points outside the region count as low, so that the last one inside can be a peak.
        slack = 1e-9 * (1 + abs(best.value))
        peak = np.zeros(len(values), bool)
        peak[1:-1] = (values[1:-1] > values[:-2] + slack) & (values[1:-1] > values[2:] + slack)
        far = np.abs(np.log2(stretches)) >= (0.9 if found else 0)
        close = far & (values > best.value - 12 - len(z))
        seeds = peak & far & (values > 1.25 * best.value - 12 - len(z))
        if self.tol and (coordinates.size > linear or not found):
            # The direction may change along with the length, and so hide a peak from the ray.
            seeds |= np.isin(stretches, [4, 16] if found else [0.25, 1, 4]) & (close | (not found))
        for z in points[seeds & np.isfinite(values)]:
            self.climb(z)
        return bool((close & (np.abs(np.log2(stretches)) >= 2)).any())
