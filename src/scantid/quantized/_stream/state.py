"""All that a tracker knows. A new piece gives a new state, so a failure leaves the old one whole."""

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
from scantid.quantized._passes.record import SensorRecord
from scantid.quantized._solve.maximum import Maximum
from scantid.quantized._solve.newton import newton, propose
from scantid.quantized._solve.objective import Objective
from scantid.quantized._solve.problem import NEWTON_STEPS, Problem
from scantid.quantized._stream.review import Review
from scantid.quantized._stream.window import Window

WINDOW, GATHERED = 12_000, 2000  # rows: those that are kept, and the fewest that are worth a pass
MOST_HELD, MOST_UNSEEN = 1 << 18, 1 << 19  # rows: before a fit is sound, and between reviews
HORIZON = 8  # times the memory, past which a row's weight is too small to matter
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
        z = np.linalg.lstsq(basis, self.likelihood.past.v - coordinates.origin)[0]
        z[coordinates.unknowns.rates] = z[coordinates.unknowns.rates].clip(0)
        if (ascent := newton(objective, z, self.tol, self.max_iter)) is None:
            raise NoFiniteEstimateError("The likelihood overflows.", np.zeros(len(z)))
        return Maximum.of(objective, ascent)


@dataclass(frozen=True)
class State:
    """Until there is an `anchor`, the window holds every row that matters.

    The next review is `due` at that row of the stream. `dropped` rows came to no fit.
    """

    link: Link
    memory: float
    window: Window
    anchor: Anchor | None = None
    due: int = WINDOW
    dropped: int = 0

    def advanced(self, window: Window) -> Self:
        """The state with the further rows of this window."""
        state = replace(self, window=window)
        if HORIZON * self.memory <= WINDOW + GATHERED:
            return replace(self, window=window.last(math.ceil(HORIZON * self.memory)))
        if state.anchor and window.end - window.term.lead - state.anchor.stop >= GATHERED:
            state = state._absorbed(state.anchor)
        if window.end >= state.due:
            state = state._reviewed(state.anchor) if state.anchor else state._founded()
        if state.anchor:
            return replace(state, window=state.window.last(WINDOW))
        return state

    def examined(self) -> Examined:
        """The fit of the whole stream."""
        if (anchor := self.anchor) is None:
            return self._examined(self.window, self.memory)
        found = widened(self._problem(anchor)).found
        tests = [Convergence(found, False), *anchor.review.diagnostics]
        if not found.ascent.converged:
            return Examined(found, tests)
        drift = Drift(
            found, anchor.review.coloured | found.is_coloured, anchor.review.spread, self.window.end
        )
        tests += [drift, Signal(found, 1), Information(found)]
        return Examined(found, tests, None, anchor.review.correlation, drift.course)

    def _record(
        self, window: Window, link: Link, memory: float, ranges: Floats | None = None
    ) -> SensorRecord:
        ages = (
            np.arange(len(window) - window.term.lead - 1, -window.term.lead - 1, -1)
            if memory < math.inf
            else None
        )
        weights = None if ages is None else np.exp(-np.minimum(ages.clip(0) / memory, 100))
        return SensorRecord(window.design(), window.readings, link, weights, ranges=ranges)

    def _examined(self, window: Window, memory: float) -> Examined:
        """The batch fit of a window's rows."""
        likelihood = LikelihoodPass(self._record(window, self.link, memory), Team(1))
        with worded(ROWS, lambda row: f"row {window.origin + row}"):
            return examine(Problem(likelihood, self.link))

    def _problem(self, anchor: Anchor) -> StreamProblem:
        window, link = self.window, anchor.coordinates.link
        record, stop = (
            self._record(window, link, self.memory, anchor.ranges),
            window.end - window.term.lead,
        )
        fading, oldest = (
            math.exp((anchor.stop - stop) / self.memory),
            max(stop - HORIZON * self.memory, 0),
        )
        rows = anchor.stop - window.origin, window.origin
        return StreamProblem(
            StreamPass(record, Team(1), *rows, anchor.past, fading, int(oldest)), link
        )

    def _founded(self) -> Self:
        """With an anchor, if a batch fit is firm enough for a quadratic model to stand for it."""
        window = self.window
        with suppress(ValueError):
            examined = self._examined(window, self.memory)
            found, coordinates = examined.found, examined.found.objective.coordinates
            is_sound = found.ascent.converged and not (found.singular or found.at_bound)
            if (
                is_sound
                and coordinates.distance(found.fisher.diagonal() ** 0.5, found.ascent.z) < FIRM
            ):
                record, z = found.objective.likelihood.record, found.ascent.z
                if past := _expanded(found.objective, z, found.final.sums.weight, window.origin):
                    ranges = np.array([record.centres, record.spreads])
                    anchor = Anchor(
                        past,
                        coordinates,
                        z,
                        window.end - window.term.lead,
                        ranges,
                        Review.of(examined),
                    )
                    return replace(self, anchor=anchor, due=self._next_review(anchor.review))
        held = window.last(int(min(MOST_HELD, HORIZON * self.memory)))
        dropped = self.dropped + (held.origin - window.origin) * (HORIZON * self.memory > MOST_HELD)
        return replace(self, window=held, due=window.end + len(held) // 2, dropped=dropped)

    def _absorbed(self, anchor: Anchor) -> Self:
        """With the new rows in the past. One pass will do, unless they move the maximum far."""
        objective, z = Objective(self._problem(anchor).likelihood, anchor.coordinates), anchor.z
        weight = anchor.past.sums.weight + objective.likelihood.count
        point = objective.with_information(_off_zero(objective, z, weight))
        if point is not None and (now := propose(objective, point, None, None)).size < SHORT:
            z = point.z + now.step
        elif (ascent := newton(objective, z, SHORT / 10, NEWTON_STEPS)) and ascent.converged:
            z, point = ascent.z, objective.with_information(_off_zero(objective, ascent.z, weight))
        elif self.memory < math.inf:  # the system is no longer one that the past could lead to
            point = None
        if point is None:
            return replace(self, anchor=None, due=self.window.end)
        past, stop = (
            Past(anchor.coordinates.natural(point.z), point.sums),
            self.window.end - self.window.term.lead,
        )
        return replace(self, anchor=anchor._replace(past=past, z=z, stop=stop))

    def _reviewed(self, anchor: Anchor) -> Self:
        """With fresh checks, and with whatever the stream now shows of the sensor."""
        review = anchor.review
        with suppress(ValueError):
            examined = self._examined(self.window.last(WINDOW), math.inf)
            found = examined.found
            if found.objective.coordinates.link.has_band > anchor.coordinates.link.has_band:
                return replace(self, anchor=None)._founded()  # the past says nothing of hysteresis
            review = Review.of(examined) if found.ascent.converged else review
        with suppress(ValueError):
            found = widened(self._problem(anchor)).found
            if found.ascent.converged:
                anchor = anchor._replace(coordinates=found.objective.coordinates, z=found.ascent.z)
        return replace(self, anchor=anchor._replace(review=review), due=self._next_review(review))

    def _next_review(self, review: Review) -> int:
        end = self.window.end
        return end + (
            WINDOW if review.fails else int(min(3 * end, HORIZON * self.memory, MOST_UNSEEN))
        )


def _off_zero(objective: Objective, z: Floats, weight: float) -> Floats:
    """At a rate of 0 the information is all but infinite, and would hold the rate there for ever."""
    z, rates = z.copy(), objective.coordinates.unknowns.rates
    z[rates] = np.maximum(z[rates], 1 / weight)
    return z


def _expanded(objective: Objective, z: Floats, weight: float, origin: int) -> Past | None:
    if (point := objective.with_information(_off_zero(objective, z, weight))) is None:
        return None
    assert point.sums.batches is not None
    point.sums.batches = point.sums.batches._replace(starts=point.sums.batches.starts + origin)
    return Past(objective.coordinates.natural(point.z), point.sums)
