"""All that a tracker knows. Each piece gives a new state, so a failure leaves the old one whole."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from scantid._engine import Team
from scantid._errors import ROWS, worded
from scantid.quantized._checks.convergence import Convergence
from scantid.quantized._checks.drift import Drift
from scantid.quantized._checks.examine import Examined, examine
from scantid.quantized._checks.signal import Information, Signal
from scantid.quantized._checks.significance import LACKING
from scantid.quantized._model.links import Link
from scantid.quantized._passes.likelihood import LikelihoodPass
from scantid.quantized._solve.problem import Problem
from scantid.quantized._stream.anchor import HORIZON, Anchor, is_firm
from scantid.quantized._stream.pieces import Intake
from scantid.quantized._stream.review import Dissent, Review
from scantid.quantized._stream.window import Recent

WINDOW, GATHERED = 12_000, 2000  # rows: those that are kept, and the fewest that are worth a pass
MOST_HELD, MOST_UNSEEN = 1 << 18, 1 << 20  # rows: before a fit is sound, and between reviews
MOST_WAITING = 1 << 17  # samples
SURPRISE = 15  # in log-likelihood


@dataclass(frozen=True)
class State:
    """Until there is an `anchor`, the window holds every row that matters, but for the `intake`.

    The next review is `due` at that row of the stream. `dropped` rows came to no fit, and
    `wild` names the first sample that was left out.
    """

    link: Link
    memory: float
    window: Recent
    intake: Intake
    anchor: Anchor | None = None
    due: int = WINDOW
    dropped: int = 0
    wild: str = ""

    @property
    def is_full(self) -> bool:
        """Whether enough rows wait."""
        (_, pattern, _, rows), end = self.intake, self.window.end
        most = min(self.due - end, max(end / 2, WINDOW))  # so that the estimate is never far behind
        return pattern is not None and rows >= min(MOST_WAITING / pattern.inputs, most)

    def advanced(self, team: Team) -> Self:
        """The state in which no row waits."""
        if not self.intake.rows:
            return self
        window, horizon = self.window.extended(self.intake), HORIZON * self.memory
        state = replace(self, window=window, intake=self.intake._replace(pieces=(), rows=0))
        if horizon <= WINDOW + GATHERED:
            return replace(state, window=window.last(horizon), due=window.end + MOST_WAITING)
        if state.anchor:
            state = state._screened(state.anchor, team)
        if state.anchor and window.stop - state.anchor.stop >= GATHERED:
            anchor = state.anchor.absorbed(state.window, team)
            state = replace(
                state, anchor=anchor, due=0 if anchor is None or anchor.has_moved else state.due
            )
        if state.anchor and window.end >= state.due:
            state = state._reviewed(state.anchor, team)
        if not state.anchor and window.end >= state.due:
            state = state._founded(team)
        return replace(state, window=state.window.last(WINDOW)) if state.anchor else state

    def examined(self, team: Team) -> Examined:
        """The fit of the whole stream. Without an anchor, rows count from the window's first."""
        if (anchor := self.anchor) is None:
            return self._examined(self.window, self.memory, team)
        found, review = anchor.maximum(self.window, team), anchor.review
        tests = [Convergence(found, False), *review.diagnostics]
        if not found.ascent.converged:
            return Examined(found, tests)
        drift = Drift(
            found, review.coloured | found.is_coloured, review.spread(found), self.window.end
        )
        dissents = review.dissent.finding.fails and not drift.finding.fails
        tests += [review.dissent if dissents else drift, Signal(found, 1), Information(found)]
        return Examined(found, tests, review.doubt, review.correlation, drift.course)

    def _examined(self, window: Recent, memory: float, team: Team) -> Examined:
        """The batch fit of a window's rows."""
        with worded(ROWS, lambda row: f"row {window.origin + row}"):
            return examine(
                Problem(LikelihoodPass(window.record(self.link, memory), team), self.link)
            )

    def _founded(self, team: Team, may_tame: bool = True) -> Self:
        """With an anchor, if a batch fit is firm enough for a quadratic model to stand for it."""
        window, horizon = self.window, HORIZON * self.memory
        with suppress(ValueError):
            examined = self._examined(window, self.memory, team)
            failed = [each.name for each in examined.diagnostics if each.finding.fails]
            if "outliers" in failed and may_tame and (tame := self._tamed()) is not self:
                return tame._founded(team, may_tame=False)
            if is_firm(examined, may_wait=len(window.readings) < min(MOST_HELD, horizon) / 2):
                anchor = Anchor.of(examined, window, self.memory)
                return replace(self, anchor=anchor, due=self._next_review(anchor.review))
        held = window.last(min(MOST_HELD, horizon))
        dropped = self.dropped + (held.origin - window.origin) * (horizon > MOST_HELD)
        return replace(self, window=held, due=window.end + len(held.readings) // 2, dropped=dropped)

    def _tamed(self) -> Self:
        """Without the window's wild samples, if it has any."""
        window, words = self.window.tamed(self.link)
        return replace(self, window=window, wild=self.wild or words) if words else self

    def _screened(self, anchor: Anchor, team: Team) -> Self:
        """Without them, if the readings contradict them: the past could not unlearn them."""
        if (tame := self._tamed()) is self:
            return self
        point = anchor.coordinates.natural(anchor.z)[None]
        passes = [anchor.problem(each.window, team).likelihood for each in (self, tame)]
        wild, rest = (each.values(anchor.coordinates.link, point)[0] for each in passes)
        guessing = (passes[0].weight - passes[1].weight) * math.log(self.link.levels)
        return tame if rest - wild > guessing + SURPRISE else self

    def _reviewed(self, anchor: Anchor, team: Team) -> Self:
        """With fresh checks, and with whatever the stream now shows of the sensor."""
        review, window = anchor.review, self.window.last(WINDOW)
        if anchor.has_moved:  # unless the rows have a fit of their own that says otherwise
            review = review._replace(dissent=Dissent(LACKING))
        with suppress(ValueError):
            if (whole := anchor.maximum(self.window, team)).ascent.converged:
                anchor = anchor._replace(coordinates=whole.objective.coordinates, z=whole.ascent.z)
            examined = self._examined(window, math.inf, team)
            own, link = examined.found, anchor.coordinates.link
            if own.objective.coordinates.link.has_band > link.has_band:
                return replace(self, anchor=None)  # the past says nothing of hysteresis
            if own.ascent.converged:
                rows = LikelihoodPass(window.record(link, math.inf, anchor.ranges), team)
                review = Review.of(examined)._replace(dissent=Dissent.of(own, whole, rows))
                anchor = anchor._replace(reviewed=anchor.coordinates.natural(anchor.z))
        return replace(self, anchor=anchor._replace(review=review), due=self._next_review(review))

    def _next_review(self, review: Review) -> int:
        end = self.window.end
        return end + (
            WINDOW if review.fails else int(min(3 * end, HORIZON * self.memory, MOST_UNSEEN))
        )
