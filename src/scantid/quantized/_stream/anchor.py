"""The quadratic model of a stream's past, and how new rows join it."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scantid._arrays import Floats, Integers
from scantid._engine import Team
from scantid._errors import NoFiniteEstimateError
from scantid._linalg import quadratic
from scantid.quantized._checks.examine import Examined
from scantid.quantized._checks.significance import LEVEL
from scantid.quantized._checks.widen import widened
from scantid.quantized._model.coordinates import Coordinates
from scantid.quantized._model.layout import Kernel
from scantid.quantized._model.links import Link
from scantid.quantized._passes.past import Past, StreamPass
from scantid.quantized._passes.scores import chi_square_chance
from scantid.quantized._solve.maximum import Maximum
from scantid.quantized._solve.newton import newton, propose
from scantid.quantized._solve.objective import Objective, Point
from scantid.quantized._solve.problem import NEWTON_STEPS, Problem
from scantid.quantized._stream.review import Review
from scantid.quantized._stream.window import Recent

HORIZON = 8  # times the memory, past which a row's weight is too small to matter
LEAST_FLIPS, HIGHEST_FLOOR = 40, 0.02  # of a rate that is expanded about: in all, and by row
# Distances over which the log-likelihood is nearly quadratic, and roughly so.
SHORT, ROUGH = 0.03, 0.15


@dataclass(frozen=True, eq=False)
class StreamProblem(Problem):
    """One whose likelihood is mostly a quadratic model, so that there is no need to search."""

    likelihood: StreamPass

    def solve(self) -> Maximum:
        coordinates = Coordinates(self.link, self.likelihood.record.scales)
        objective, basis = Objective(self.likelihood, coordinates), coordinates.basis
        z = np.linalg.lstsq(basis, self.likelihood.past.v - coordinates.origin)[0].astype(float)
        z[coordinates.unknowns.rates] = z[coordinates.unknowns.rates].clip(0)
        if (ascent := newton(objective, z, self.tol, self.max_iter)) is None:
            raise NoFiniteEstimateError("The likelihood overflows.", np.zeros(len(z)))
        return Maximum.of(objective, ascent)


class Anchor(NamedTuple):
    """The rows before the stream's row `stop`: their `past`, and its maximum z in `coordinates`.

    `ranges` holds the signals' centres and spreads, in terms of which the past is written. At
    the last `review`, the kernel's parameters were `reviewed`.
    """

    past: Past
    coordinates: Coordinates
    z: Floats
    stop: int
    memory: float
    ranges: Floats
    review: Review
    reviewed: Floats

    @classmethod
    def of(cls, examined: Examined, window: Recent, memory: float) -> "Anchor":
        """That of the batch fit of a window."""
        objective, z, final = (
            examined.found.objective,
            examined.found.ascent.z,
            examined.found.final,
        )
        point = objective.with_information(_off_zero(objective, z, final.sums.weight)) or final
        past = Past.of(objective.coordinates.natural(point.z), point.sums, window.origin)
        ranges, review = objective.likelihood.record.ranges, Review.of(examined)
        return cls(past, objective.coordinates, z, window.stop, memory, ranges, review, past.v)

    @property
    def has_moved(self) -> bool:
        """Whether the maximum surely has, since the review: a new flaw may be what moved it."""
        now, matrix = self.coordinates.natural(self.z), self.past.sums.matrix
        assert matrix is not None
        shift = np.linalg.lstsq(self.coordinates.basis, now - self.reviewed)[0].astype(float)
        shift[self.coordinates.unknowns.rates] = 0
        chance = chi_square_chance(len(shift), quadratic(matrix, self.coordinates.basis @ shift))
        return bool(chance < LEVEL and self.coordinates.distance(shift, self.z) > SHORT)

    def problem(self, window: Recent, team: Team) -> StreamProblem:
        """That of the past and the window's later rows."""
        link, memory = self.coordinates.link, self.memory
        record, rows = (
            window.record(link, memory, self.ranges),
            (self.stop - window.origin, window.origin),
        )
        past = self.past.at(self.past.v, math.exp((self.stop - window.stop) / memory))
        oldest = int(max(window.stop - HORIZON * memory, 0))
        return StreamProblem(StreamPass(record, team, *rows, past, oldest), link)

    def maximum(self, window: Recent, team: Team) -> Maximum:
        """That problem's, with as much of the sensor freed as the stream calls for and allows."""
        problem = self.problem(window, team)
        with suppress(ValueError):
            return widened(problem).found
        return problem.solve()

    def absorbed(self, window: Recent, team: Team) -> "Anchor | None":
        """With those rows in the past; None if the system is no longer one that it leads to."""
        stream, forgets = self.problem(window, team).likelihood, self.memory < math.inf
        objective = Objective(stream, self.coordinates)
        weight = stream.past.sums.weight + min(stream.count, self.memory)
        z, point = _settled(objective, self.z, weight, must=forgets)
        if point is not None and len(rates := _changed_rates(stream.own, self.coordinates.link)):
            stream.past = stream.past.silent_on(rates)
            z, point = _settled(objective, z, weight, must=forgets)
        return None if point is None else self._replace(past=stream.whole, z=z, stop=window.stop)


def _settled(
    objective: Objective, z: Floats, weight: float, must: bool
) -> tuple[Floats, Point | None]:
    """The maximum, and a final pass near it. One pass will do, unless z is far from it.

    If there is none, the pass is at z or, where there `must` be one, is None.
    """
    start = _off_zero(objective, z, weight)
    point = objective.with_information(start)
    if point is not None and (now := propose(objective, point, None, None)).size < SHORT:
        return start + now.step, point
    if (ascent := newton(objective, start, SHORT / 10, NEWTON_STEPS)) and ascent.converged:
        z = ascent.z
    elif must:
        return z, None
    return z, objective.with_information(_off_zero(objective, z, weight))


def _off_zero(objective: Objective, z: Floats, weight: float) -> Floats:
    """At a rate of 0 the information is all but infinite, and would hold it there for ever."""
    z, rates = z.copy(), objective.coordinates.unknowns.rates
    z[rates] = np.maximum(z[rates], min(LEAST_FLIPS / weight, HIGHEST_FLOOR))
    return z


def is_firm(examined: Examined, may_wait: bool) -> bool:
    """Only the rows themselves can tell hysteresis from colour, so that too is worth a wait."""
    found = examined.found
    if not found.ascent.converged or found.singular or found.at_bound:
        return False
    error = found.objective.coordinates.distance(found.fisher.diagonal() ** 0.5, found.ascent.z)
    return bool(error < SHORT and examined.doubt is None if may_wait else error < ROUGH)


def _changed_rates(new: Past, link: Link) -> Integers:
    """The places in v of all the rates that may be estimated, if these rows contradict any.

    The quadratic model of a rate holds only near it, and a sensor's flips do change as it ages.
    """
    rates = link.every_rate if "flips" in link.held else link.rates
    places = np.array([Kernel.OWN.start + slot for rate in rates for slot in rate.slots], int)
    matrix, score = new.sums.matrix, new.sums.score
    assert matrix is not None
    steps = score[places] / matrix.diagonal()[places]
    squares = steps * score[places] * (abs(steps) > new.v[places] / 2)
    return places if chi_square_chance(1, squares.max(initial=0)) < LEVEL else places[:0]
