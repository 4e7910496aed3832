"""Least squares proposes, the likelihood compares, and the checks have the last word."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from scantid._arrays import Array, Floats
from scantid._terms.poles import may_be_drift, quickest, resized
from scantid._terms.trend import MOST_PIECES
from scantid.quantized._checks.examine import Examined, examine
from scantid.quantized._passes.pilot import Pilot
from scantid.quantized._result import Candidate, Fit
from scantid.quantized._selection.contest import Contest, Recipe, Standing
from scantid.quantized._selection.decisive import Decisive
from scantid.quantized._selection.orders import Orders, descend
from scantid.quantized._selection.proposals import ladder, proposals
from scantid.quantized._solve.problem import Problem

Ranking = list[tuple[Recipe, Standing]]

MOST_RANKED, MOST_EXAMINED, PLAUSIBLE = 5, 3, 12.0  # the last in BIC
MOST_STEPS = 50  # of a climb; a model that needs more has poles to spare
MOST_TRIED = 40  # models in one search by the likelihood
MENDABLE = {"tail", "lead", "poles", "convergence"}  # by other orders
HOPELESS = {"outliers", "signal"}
COLOURED = 1.5  # a change of the inflation that calls for a new contest
SHAPES = 3  # roughly those that a search tries independently at each delay
FLAT, FAR = 0.5, 9.0  # lags in BIC: of a delay that is all but open, and of one that is ruled out
ROWS_PER_PIECE = 50


class Chooser:
    """The search over the models of a `contest`."""

    def __init__(self, contest: Contest, delays: range, most_poles: int) -> None:
        self._contest, self._delays, self._most_poles = contest, delays, most_poles
        self._stated, self._examined = contest.link, dict[Recipe, Examined | ValueError]()
        if contest.link.threshold is not None and "offset" in contest.link.held:
            contest.link = contest.link.freed(["offset"])
        self._looped = next(iter(contest.inputs.values())).feedback
        self._proposals, self._pilots = (
            [ladder(delays, most_poles)] * len(contest.inputs),
            list[Pilot](),
        )
        if not self._looped:
            self._proposals, self._pilots = proposals(contest, delays, most_poles)
        entrants = [each for own in self._proposals for each in own]
        self._step = max(each.step for each in entrants)
        leeway = min(
            max(quickest(own[0].poles) for own in self._proposals), len(contest.readings) // 50
        )
        contest.reach = max(each.orders.reach + 2 * each.step for each in entrants) + leeway
        contest.needs_all_rows = self._step > 1

    def choice(self) -> tuple[Examined, tuple[Candidate, ...], Callable[[Fit], Decisive]]:
        """The examined winner, the candidates, and the check of the choice."""
        ranking, kept = self._ranking(0), dict(vars(self._contest))
        pieces = self._pieces(*ranking[0]) if self._may_drift(*ranking[0]) else 0
        if pieces:
            chosen, trended = self._settled(self._ranking(pieces))
        if pieces and isinstance(self._examined[chosen], Examined):
            ranking = trended
        else:  # as when a piece holds only readings of one kind
            vars(self._contest).update(kept)
            chosen, ranking = self._settled(ranking)
        if isinstance(found := self._examined[chosen], ValueError):
            raise found
        for k in range(len(chosen.orders)):
            self._bracket(chosen, k)
        found = found._replace(doubt=self._doubt(chosen) if found.doubt is None else found.doubt)
        level, longest = dict(ranking)[chosen].bic, self._delays[-1]
        judge = partial(
            Decisive, chosen=chosen, contest=self._contest, pilots=self._pilots, longest=longest
        )
        return (
            found,
            tuple(
                Candidate(
                    tuple(self._contest.design(model).structure.values()),
                    standing.bic - level,
                    self._failed(model),
                )
                for model, standing in sorted(ranking, key=lambda each: each[0] != chosen)
                if standing.bic < math.inf
            ),
            judge,
        )

    def _settled(self, ranking: Ranking) -> tuple[Recipe, Ranking]:
        """The winner, once the sensor is known and any failed check has had its search."""
        if self._learns_sensor(*ranking[0]):
            ranking = self._ranking(ranking[0][0].pieces)
        if self._is_mendable(chosen := self._preferred(ranking)):
            chosen = self._preferred(ranking := self._polished(ranking[0][0]))
        return chosen, ranking

    def _ranking(self, pieces: int) -> Ranking:
        """Each input's proposals in turn. If least squares misjudged them, the search goes on."""
        contest, firsts = self._contest, [own[0] for own in self._proposals]
        best = proposed = Recipe(tuple(each.orders for each in firsts), pieces)
        first = contest.bic(best, tuple(each.poles for each in firsts))
        for k, own in enumerate(self._proposals):
            poles, base = contest.standings[best].poles, best
            for orders, guess, _ in own:
                model = base.with_orders(k, orders)
                if (
                    contest.bic(model, (*poles[:k], guess, *poles[k + 1 :]))
                    < contest.standings[best].bic
                ):
                    best = model
        if contest.standings[best].bic < first - PLAUSIBLE or self._looped or self._step > 1:
            return self._polished(best)
        if best != proposed or any(lag < FLAT for lag, _ in contest.delayed(best)):
            return self._polished(best, only_delay=True)
        return contest.ranking(MOST_RANKED)

    def _polished(self, model: Recipe, only_delay: bool = False) -> Ranking:
        """The ranking after a search round a model, and for the delay of a simpler rival."""
        standings, inputs = self._contest.standings, range(len(model.orders))
        for k in inputs:
            model = self._descended(model, k, only_delay)
        close = [
            each for each in standings if standings[each].bic < standings[model].bic + PLAUSIBLE
        ]
        simplest = min(close, key=lambda each: (each.size, standings[each].bic), default=model)
        for k in inputs:
            simplest = self._descended(simplest, k, only_delay=True)
        return self._contest.ranking(MOST_RANKED)

    def _descended(self, start: Recipe, k: int, only_delay: bool) -> Recipe:
        contest = self._contest
        most = len(contest.standings) + MOST_TRIED

        def poles_of(orders: Orders) -> tuple[Array, ...]:
            return contest.standings[start.with_orders(k, orders)].poles

        def bic(orders: Orders, near: Orders) -> float:
            poles = poles_of(near)
            own = resized(poles[k], orders.poles)
            return contest.bic(start.with_orders(k, orders), (*poles[:k], own, *poles[k + 1 :]))

        def around(orders: Orders) -> Iterator[Orders]:
            stride = min(
                quickest(poles_of(orders)[k]) // (1 + 4 * only_delay) or 1, orders.delay + 3
            )
            nearby = orders.neighbours(stride, self._delays, self._step)
            others = [*orders.simpler(), *nearby, *orders.richer(stride, self._delays)]
            for other in [each for each in others if each[:2] == orders[:2] or not only_delay]:
                if (
                    other.poles <= self._most_poles
                    and other.reach <= contest.reach
                    and len(contest.standings) < most
                ):
                    yield other

        return start.with_orders(k, descend(bic, around, start.orders[k]))

    def _pieces(self, leader: Recipe, standing: Standing) -> int:
        """Those of a trend on the best model without slow poles: doubled until that twice fails."""
        contest = self._contest
        quick = [each for each in contest.standings.items() if not self._is_slow(each[1])]
        base, (_, poles, *_) = min(quick or [(leader, standing)], key=lambda each: each[1].bic)
        contest.restart(needs_all_rows=True)
        contest.bic(leader, standing.poles)
        best, lowest, pieces = 0, contest.bic(base, poles), 1
        while pieces <= min(MOST_PIECES, len(contest.readings) // ROWS_PER_PIECE, 4 * best + 16):
            if (bic := contest.bic(base._replace(pieces=pieces), poles)) < lowest:
                best, lowest = pieces, bic
            pieces *= 2
        return best

    def _learns_sensor(self, model: Recipe, standing: Standing) -> bool:
        """Take over any hysteresis and colour that a fit shows, and say if it shows any."""
        if not isinstance(examined := self._examine(model, standing), Examined):
            return False
        found, contest = examined.found, self._contest
        link, inflation = (
            found.objective.coordinates.link,
            found.inflation(found.objective.likelihood.record.design.driven),
        )
        link = replace(link, noise_scale=found.at_bound.get("noise_scale", link.noise_scale))
        if inflation < COLOURED and link.has_band == contest.link.has_band and not found.at_bound:
            return False
        contest.restart(link=link, inflation=inflation)
        return True

    def _examine(self, model: Recipe, standing: Standing) -> Examined | ValueError:
        if model not in self._examined:
            try:
                models = len(self._delays) * SHAPES * len(model.orders)
                likelihood = self._contest.pass_of(model, standing.poles, self._stated)
                self._examined[model] = examine(
                    Problem(likelihood, self._stated, max_iter=MOST_STEPS), models
                )
            except ValueError as refusal:
                self._examined[model] = refusal
        return self._examined[model]

    def _preferred(self, ranking: Ranking) -> Recipe:
        """The first whose checks find no fault with its orders, if it fits about as well."""
        fitted = list[Recipe]()
        for model, standing in ranking[:MOST_EXAMINED]:
            if fitted and standing.bic > ranking[0][1].bic + PLAUSIBLE:
                break
            if isinstance(self._examine(model, standing), Examined):
                if not self._is_mendable(model):
                    return model
                fitted.append(model)
        return fitted[0] if fitted else ranking[0][0]

    def _may_drift(self, model: Recipe, standing: Standing) -> bool:
        """Whether that check fails or could not run, or a slow pole may stand for a drift."""
        if self._is_slow(standing) or not isinstance(self._examine(model, standing), Examined):
            return True
        return "drift" in self._failed(model)

    def _bracket(self, model: Recipe, k: int) -> None:
        """Where a plant's delay is open, try ever further ones until the record rules them out."""
        contest, orders = self._contest, model.orders[k]
        level, poles, *_ = contest.standings[model]
        is_open = orders.poles and any(lag < 4 * FLAT for lag, _ in contest.delayed(model))
        for shift in (-3, 3) if is_open else ():
            while (other := orders._replace(delay=orders.delay + shift)).delay in self._delays:
                if (
                    other.reach > contest.reach
                    or contest.bic(model.with_orders(k, other), poles) > level + FAR / 2
                ):
                    break
                shift *= 2

    def _doubt(self, model: Recipe) -> Floats | None:
        """How far the parameters move with a standard error of the delay, times the root of 2."""
        rivals = [each for each in self._contest.delayed(model) if each[0] < FAR]
        if not rivals:
            return None
        lag, shift = max(rivals, key=lambda each: float(each[1] @ each[1]))
        return shift * math.sqrt(2 / max(lag, 1) * min(math.exp(2 - lag / 2), 1))

    def _is_slow(self, standing: Standing) -> bool:
        return any(may_be_drift(each, len(self._contest.readings)) for each in standing.poles)

    def _is_mendable(self, model: Recipe) -> bool:
        """Whether it fails a check that other orders might pass. None helps against some flaws."""
        failed = self._failed(model)
        return bool(MENDABLE.intersection(failed)) and not HOPELESS.intersection(failed)

    def _failed(self, model: Recipe) -> tuple[str, ...]:
        examined = self._examined.get(model)
        diagnostics = examined.diagnostics if isinstance(examined, Examined) else []
        return tuple(each.name for each in diagnostics if each.finding.fails)
