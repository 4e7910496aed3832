"""All that a tracker knows. Each piece gives a new state, so a failure leaves the old one whole."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from scantid._arrays import Floats
from scantid._engine import Team
from scantid._errors import ROWS, NoFiniteEstimateError, worded
from scantid.quantized._checks.convergence import Convergence
from scantid.quantized._checks.drift import Drift
from scantid.quantized._checks.examine import Examined, examine
from scantid.quantized._checks.signal import Information, Signal
from scantid.quantized._checks.widen import widened
from scantid.quantized._model.coordinates import Coordinates
from scantid.quantized._model.links import Link
from scantid.quantized._passes.likelihood import LikelihoodPass
from scantid.quantized._passes.past import Past, StreamPass
from scantid.quantized._solve.maximum import Maximum
from scantid.quantized._solve.newton import newton, propose
from scantid.quantized._solve.objective import Objective
from scantid.quantized._solve.problem import NEWTON_STEPS, Problem
from scantid.quantized._stream.pieces import Intake
from scantid.quantized._stream.review import Review
from scantid.quantized._stream.window import Recent

WINDOW, GATHERED = 12_000, 2000  # rows: those that are kept, and the fewest that are worth a pass
MOST_HELD, MOST_UNSEEN = 1 << 18, 1 << 19  # rows: before a fit is sound, and between reviews
HORIZON = 8  # times the memory, past which a row's weight is too small to matter
MOST_WAITING = 1 << 16  # samples
FIRM, SHORT = 0.1, 0.03  # distances over which the log-likelihood is roughly, and nearly, quadratic


class Anchor(NamedTuple):
    """The rows before the stream's row `stop`: their `past`, and its maximum z in `coordinates`.

    `ranges` holds the signals' centres and spreads, in terms of which the past is written.
    """

    past: Past
    coordinates: Coordinates
    z: Floats
    stop: int
    ranges: Floats
    review: Review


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


@dataclass(frozen=True)
class State:
    """Until there is an `anchor`, the window holds every row that matters, but for the `intake`.

    The next review is `due` at that row of the stream. `dropped` rows came to no fit.
    """

    link: Link
    memory: float
    window: Recent
    intake: Intake
    anchor: Anchor | None = None
    due: int = WINDOW
    dropped: int = 0

    @property
    def is_full(self) -> bool:
        """Whether enough rows wait."""
        (_, pattern, _, rows), end = self.intake, self.window.end
        return pattern is not None and rows >= min(MOST_WAITING / pattern.inputs, self.due - end)

    def advanced(self, team: Team) -> Self:
        """The state in which no row waits."""
        if not self.intake.rows:
            return self
        window, horizon = self.window.extended(self.intake), HORIZON * self.memory
        state = replace(self, window=window, intake=self.intake._replace(pieces=(), rows=0))
        if horizon <= WINDOW + GATHERED:
            return replace(state, window=window.last(horizon), due=window.end + MOST_WAITING)
        if state.anchor and window.stop - state.anchor.stop >= GATHERED:
            state = state._absorbed(state.anchor, team)
        if state.anchor and window.end >= state.due:
            state = state._reviewed(state.anchor, team)
        if not state.anchor and window.end >= state.due:
            state = state._founded(team)
        return replace(state, window=window.last(WINDOW)) if state.anchor else state

    def examined(self, team: Team) -> Examined:
        """The fit of the whole stream. Without an anchor, rows count from the window's first."""
        if (anchor := self.anchor) is None:
            return self._examined(self.window, self.memory, team)
        found, review = widened(self._problem(anchor, team)).found, anchor.review
        tests = [Convergence(found, False), *review.diagnostics]
        if not found.ascent.converged:
            return Examined(found, tests)
        drift = Drift(found, review.coloured | found.is_coloured, review.spread, self.window.end)
        tests += [drift, Signal(found, 1), Information(found)]
        return Examined(found, tests, None, review.correlation, drift.course)

    def _examined(self, window: Recent, memory: float, team: Team) -> Examined:
        """The batch fit of a window's rows."""
        with worded(ROWS, lambda row: f"row {window.origin + row}"):
            return examine(
                Problem(LikelihoodPass(window.record(self.link, memory), team), self.link)
            )

    def _problem(self, anchor: Anchor, team: Team) -> StreamProblem:
        window, link = self.window, anchor.coordinates.link
        record = window.record(link, self.memory, anchor.ranges)
        rows = anchor.stop - window.origin, window.origin
        fading = math.exp((anchor.stop - window.stop) / self.memory)
        oldest = int(max(window.stop - HORIZON * self.memory, 0))
        return StreamProblem(StreamPass(record, team, *rows, anchor.past, fading, oldest), link)

    def _founded(self, team: Team) -> Self:
        """With an anchor, if a batch fit is firm enough for a quadratic model to stand for it."""
        window, horizon = self.window, HORIZON * self.memory
        with suppress(ValueError):
            examined = self._examined(window, self.memory, team)
            found, coordinates, z = (
                examined.found,
                examined.found.objective.coordinates,
                examined.found.ascent.z,
            )
            is_sound = found.ascent.converged and not (found.singular or found.at_bound)
            is_firm = is_sound and coordinates.distance(found.fisher.diagonal() ** 0.5, z) < FIRM
            if is_firm and (
                past := _expanded(found.objective, z, found.final.sums.weight, window.origin)
            ):
                record, review = found.objective.likelihood.record, Review.of(examined)
                anchor = Anchor(past, coordinates, z, window.stop, record.ranges, review)
                return replace(self, anchor=anchor, due=self._next_review(review))
        held = window.last(min(MOST_HELD, horizon))
        dropped = self.dropped + (held.origin - window.origin) * (horizon > MOST_HELD)
        return replace(self, window=held, due=window.end + len(held.readings) // 2, dropped=dropped)

    def _absorbed(self, anchor: Anchor, team: Team) -> Self:
        """With the new rows in the past. One pass will do, unless they move the maximum far."""
        objective, z = (
            Objective(self._problem(anchor, team).likelihood, anchor.coordinates),
            anchor.z,
        )
        weight = anchor.past.sums.weight + objective.likelihood.count
        point = objective.with_information(_off_zero(objective, z, weight))
        if point is not None and (now := propose(objective, point, None, None)).size < SHORT:
            z = point.z + now.step
        elif (ascent := newton(objective, z, SHORT / 10, NEWTON_STEPS)) and ascent.converged:
            z, point = ascent.z, objective.with_information(_off_zero(objective, ascent.z, weight))
        elif self.memory < math.inf:  # the system is no longer one that the past could lead to
            point = None
        if point is None:
            return replace(self, anchor=None, due=0)
        past = Past(anchor.coordinates.natural(point.z), point.sums)
        return replace(self, anchor=anchor._replace(past=past, z=z, stop=self.window.stop))

    def _reviewed(self, anchor: Anchor, team: Team) -> Self:
        """With fresh checks, and with whatever the stream now shows of the sensor."""
        review = anchor.review
        with suppress(ValueError):
            examined = self._examined(self.window.last(WINDOW), math.inf, team)
            found = examined.found
            if found.objective.coordinates.link.has_band > anchor.coordinates.link.has_band:
                return replace(self, anchor=None)  # the past says nothing of hysteresis
            review = Review.of(examined) if found.ascent.converged else review
        with suppress(ValueError):
            found = widened(self._problem(anchor, team)).found
            if found.ascent.converged:
                anchor = anchor._replace(coordinates=found.objective.coordinates, z=found.ascent.z)
        return replace(self, anchor=anchor._replace(review=review), due=self._next_review(review))

    def _next_review(self, review: Review) -> int:
        end = self.window.end
        return end + (
            WINDOW if review.fails else int(min(3 * end, HORIZON * self.memory, MOST_UNSEEN))
        )


def _off_zero(objective: Objective, z: Floats, weight: float) -> Floats:
    """At a rate of 0 the information is all but infinite, and would hold it there for ever."""
    z, rates = z.copy(), objective.coordinates.unknowns.rates
    z[rates] = np.maximum(z[rates], 1 / weight)
    return z


def _expanded(objective: Objective, z: Floats, weight: float, origin: int) -> Past | None:
    if (point := objective.with_information(_off_zero(objective, z, weight))) is None:
        return None
    assert point.sums.batches is not None
    point.sums.batches = point.sums.batches._replace(starts=point.sums.batches.starts + origin)
    return Past(objective.coordinates.natural(point.z), point.sums)
