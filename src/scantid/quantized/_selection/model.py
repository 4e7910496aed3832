"""`select_model`: least squares proposes, the likelihood compares, and the checks have the last word."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from scantid._arrays import Array, Floats, as_count, check_choice
from scantid._engine import Team, serial_blas
from scantid._terms.design import Design
from scantid._terms.lags import lags
from scantid._terms.lattice import MOST_POLES
from scantid._terms.poles import at_pace, quickest, resized, spaced_poles
from scantid._terms.term import Term, numbered, vectors
from scantid._terms.trend import MOST_PIECES
from scantid.quantized._checks.examine import Examined, examine
from scantid.quantized._fit import COV_KINDS
from scantid.quantized._model.sensors import Sensor, link_of
from scantid.quantized._passes.pilot import Pilot, pilots
from scantid.quantized._passes.record import checked_rows
from scantid.quantized._report import report
from scantid.quantized._result import Candidate, Fit
from scantid.quantized._selection.contest import Contest, Model, Standing
from scantid.quantized._selection.orders import Orders, descend
from scantid.quantized._selection.shortlist import Shortlist
from scantid.quantized._solve.guess import is_settled
from scantid.quantized._solve.problem import Problem

MOST_INPUTS, MOST_DELAY = 16, 8192  # the last in steps of a pilot
MARGIN, MOST_ENTRIES = 12.0, 5  # of BIC by least squares, within which orders enter the contest
LUCK = 6.0  # of BIC, beside the price of a delay: what an input must gain to count at all
MOST_RANKED, MOST_EXAMINED, PLAUSIBLE = 5, 3, 12.0  # the last in BIC
MENDABLE = {"tail", "lead", "poles", "convergence"}  # by other orders


def select_model(
    u: ArrayLike,
    readings: ArrayLike,
    sensor: Sensor,
    *,
    max_poles: int = 8,
    max_delay: int | None = None,
    initial: Literal["unknown", "zero"] = "unknown",
    feedback: bool = False,
    weights: ArrayLike | None = None,
    cov: Literal["auto", "fisher", "sandwich"] = "auto",
    workers: int | None = None,
    progress: bool = False,
) -> Fit:
    """Fit the dead time, the structure and the order that the record calls for.

    Each input gets `scantid.lags` or `scantid.rational`, whichever has the lowest BIC on the same
    rows, and a `scantid.trend` is added if the offset drifts. Of models that fit about as well, one
    that passes its checks is preferred. The standard errors are those of the chosen model, and do
    not allow for the choice.

    Parameters
    ----------
    u : array_like, shape (N,) or (N, inputs), or DataFrame
        Up to 16 real inputs.
    readings, sensor, weights, cov, workers, progress
        As for `fit`.
    max_poles : int
        The most to try for each input; 0 allows only `lags`.
    max_delay : int, optional
        The longest dead time to try, in samples. By default it is a quarter of the record.
    initial, feedback
        As for `scantid.rational`. With `feedback`, the dead time is at least 1.

    Returns
    -------
    Fit
        Its `structure` is the chosen one, and its `candidates` hold the runners-up.

    See Also
    --------
    fit : For a given structure.
    Fit.response : The transfer function, gain and step response.

    References
    ----------
    G. Schwarz, "Estimating the dimension of a model", Annals of Statistics 6(2), 1978.

    Examples
    --------
    >>> import numpy as np
    >>> from scantid import rational, quantized as qz
    >>> u = np.random.default_rng(0).standard_normal(20_000)
    >>> sensor = qz.Comparator("above", threshold=0.5, noise_scale=1.0, flips=0.05)
    >>> bits = qz.simulate(rational(u, 1, delay=40), [0.5, -0.9], sensor, rng=1)
    >>> print(qz.select_model(u, bits, sensor).structure["u"])
    rational(u, poles=1, zeros=0, delay=40)
    """
    term = lags(u, 1, initial=initial, feedback=feedback)
    return select(term, readings, sensor, max_poles, max_delay, weights, cov, workers, progress)


def select(
    term: Term,
    readings: Any,
    sensor: Sensor,
    max_poles: int = 8,
    max_delay: int | None = None,
    weights: Any = None,
    cov: Literal["auto", "fisher", "sandwich"] = "auto",
    workers: int | None = None,
    progress: bool = False,
) -> Fit:
    """That on the inputs of a term."""
    check_choice(cov, "cov", COV_KINDS)
    as_count(term.inputs, "the number of inputs", 1, MOST_INPUTS)
    if term.is_complex or np.iscomplexobj(readings):
        raise TypeError(
            "select_model takes real signals. For complex ones, fit lags with Sparse()."
        )
    least, longest = int(term.feedback), len(term) // 4
    longest = (
        longest
        if max_delay is None
        else min(as_count(max_delay, "max_delay", least), len(term) // 2)
    )
    stated = link_of(sensor, design := Design(term), readings=readings, weights=weights)
    names = term.names or numbered("u", term.inputs)
    if len(set(names)) < len(names):
        raise ValueError(f"The inputs' names repeat: {names}. Give each its own.")
    inputs = {
        name: replace(term, signals=(signal,), names=term.names and (name,))
        for name, signal in zip(names, vectors(term.signals), strict=True)
    }
    with Team(workers, progress) as team, serial_blas():
        contest = Contest(
            inputs, *checked_rows(design, readings, weights), stated.identifiable(), team
        )
        chooser = Chooser(
            contest,
            range(least, max(longest, least) + 1),
            as_count(max_poles, "max_poles", 0, MOST_POLES),
        )
        examined, candidates = chooser.choice()
        return replace(report(examined, sensor, cov, stated), candidates=candidates)


class Proposal(NamedTuple):
    """Orders for one input, with poles to start from."""

    orders: Orders
    poles: Array


class Chooser:
    """The search over the models of a `contest`."""

    def __init__(self, contest: Contest, delays: range, most_poles: int) -> None:
        self._contest, self._delays, self._most_poles = contest, delays, most_poles
        self._stated, self._looped = contest.link, next(iter(contest.inputs.values())).feedback
        self._examined: dict[Model, Examined | ValueError] = {}

    def choice(self) -> tuple[Examined, tuple[Candidate, ...]]:
        """The examined winner, and the candidates."""
        ranking = self._ranking(drifts=False)
        if self._may_drift(chosen := self._preferred(ranking)):
            ranking = self._ranking(drifts=True, rivals=ranking[:1])
            chosen = self._preferred(ranking)
        if MENDABLE.intersection(self._failed(chosen)):
            chosen = self._preferred(ranking := self._polished(ranking[0][0]))
        if isinstance(found := self._examined[chosen], ValueError):
            raise found
        level = dict(ranking)[chosen].bic
        ranking.sort(key=lambda each: each[0] != chosen)
        return found, tuple(
            Candidate(
                tuple(self._contest.design(model).structure.values()),
                standing.bic - level,
                self._failed(model),
            )
            for model, standing in ranking
            if standing.bic < math.inf
        )

    def _ranking(
        self, drifts: bool, rivals: Sequence[tuple[Model, Standing]] = ()
    ) -> list[tuple[Model, Standing]]:
        proposals, is_rough = self._proposals(drifts)
        contest = self._contest
        contest.standings, contest.needs_all_rows = {}, drifts
        reaches = [each.orders.reach for own in proposals for each in own]
        contest.reach = max(reaches + [each.reach for model, _ in rivals for each in model.orders])
        best = Model(tuple(own[0].orders for own in proposals))
        poles = tuple(own[0].poles for own in proposals)
        if not drifts and not self._looped:
            self._settle_sensor(best, poles)
        contest.bic(best, poles)
        if drifts:
            best = self._with_trend(best, poles)
        for model, standing in rivals:
            contest.bic(model, standing.poles)
        for k, own in enumerate(proposals):
            poles, base = contest.standings[best].poles, best
            for orders, guess in own:
                model = base.with_orders(k, orders)
                if (
                    contest.bic(model, (*poles[:k], guess, *poles[k + 1 :]))
                    < contest.standings[best].bic
                ):
                    best = model
        return self._polished(best) if is_rough else contest.ranking(MOST_RANKED)

    def _proposals(self, drifts: bool) -> tuple[list[list[Proposal]], bool]:
        """Those for each input, the likeliest first; and whether they may be well off the best."""
        contest, found = self._contest, list[list[tuple[float, Proposal]]]()
        signals = [term.signals[0] for term in contest.inputs.values()]
        if self._looped:  # least squares would see the controller, not the plant
            return [self._ladder()] * len(signals), True
        found = [[] for _ in signals]
        for pilot in pilots(signals, contest.readings, contest.weights, contest.link, contest.team):
            lists = self._shortlists(_detrended(pilot, len(contest.readings)) if drifts else pilot)
            for own, shortlist in zip(found, lists, strict=True):
                own += _entrants(shortlist, pilot.step)
            trials = [each.trial for each in lists if each.best.poles]
            shows = any(own for own in found)
            if shows and all(trial is None or is_settled(trial, pilot, 0) for trial in trials):
                break
        nothing = [Proposal(Orders(0, 1, self._delays.start), np.empty(0))]
        return [
            [each for _, each in sorted(own, key=lambda pair: pair[0])] or nothing for own in found
        ], pilot.step > 1

    def _shortlists(self, pilot: Pilot) -> list[Shortlist]:
        """Each input's, for what the others leave."""
        longest = min(self._delays[-1] // pilot.step, MOST_DELAY, len(pilot.targets) // 2)
        outputs, lists = np.zeros_like(pilot.inputs), list[Shortlist]()
        for _ in range(1 + (len(outputs) > 1)):
            lists = []
            for k, u in enumerate(pilot.inputs):
                lists.append(
                    Shortlist(
                        u,
                        pilot.targets - outputs.sum(0) + outputs[k],
                        range(longest + 1),
                        self._most_poles,
                    )
                )
                outputs[k] = lists[k].output() if len(outputs) > 1 else 0
        return lists

    def _ladder(self) -> list[Proposal]:
        """One pole, at dead times that double, and a few taps."""
        delays = [2**k for k in range(min(self._delays[-1], 256).bit_length())]
        poles = [Proposal(Orders(1, 1, delay), spaced_poles(1, 5 + 3 * delay)) for delay in delays]
        return poles * bool(self._most_poles) + [Proposal(Orders(0, 3, 1), np.empty(0))]

    def _polished(self, model: Model) -> list[tuple[Model, Standing]]:
        """The ranking after a search round a model, by the likelihood itself."""
        for k in range(len(model.orders)):
            model = self._descended(model, k)
        return self._contest.ranking(MOST_RANKED)

    def _descended(self, start: Model, k: int) -> Model:
        contest = self._contest

        def bic(orders: Orders, near: Orders) -> float:
            poles = contest.standings[start.with_orders(k, near)].poles
            own = resized(poles[k], orders.poles)
            return contest.bic(start.with_orders(k, orders), (*poles[:k], own, *poles[k + 1 :]))

        def around(orders: Orders) -> Iterator[Orders]:
            stride = min(
                quickest(contest.standings[start.with_orders(k, orders)].poles[k]), orders.delay + 3
            )
            others = [orders._replace(poles=orders.poles + more) for more in (-1, 1)]
            others += [
                Orders(orders.poles + more, orders.taps + more, orders.delay) for more in (-1, 1, 2)
            ]
            for other in [*orders.neighbours(stride, self._delays), *others]:
                if (
                    0 <= other.poles <= self._most_poles
                    and other.taps > 0
                    and other.reach <= contest.reach
                ):
                    yield other

        return start.with_orders(k, descend(bic, around, start.orders[k]))

    def _with_trend(self, model: Model, poles: tuple[Array, ...]) -> Model:
        """Double the pieces until that has twice failed to help."""
        best, pieces = model, 1
        while pieces <= min(MOST_PIECES, len(self._contest.readings) // 50, 4 * best.pieces + 16):
            if (
                self._contest.bic(other := model._replace(pieces=pieces), poles)
                < self._contest.standings[best].bic
            ):
                best = other
            pieces *= 2
        return best

    def _settle_sensor(self, model: Model, poles: tuple[Array, ...]) -> None:
        """Every model is fitted with the sensor that the likeliest calls for."""
        if isinstance(examined := self._examine(model, poles), Examined):
            found, contest = examined.found, self._contest
            link = found.objective.coordinates.link
            contest.link = replace(
                link, noise_scale=found.at_bound.get("noise_scale", link.noise_scale)
            )
            contest.inflation = found.inflation(found.objective.likelihood.record.design.driven)

    def _examine(self, model: Model, poles: tuple[Array, ...]) -> Examined | ValueError:
        if model not in self._examined:
            try:
                likelihood = self._contest.pass_of(model, poles, self._stated)
                self._examined[model] = examine(Problem(likelihood, self._stated))
            except ValueError as refusal:
                self._examined[model] = refusal
        return self._examined[model]

    def _preferred(self, ranking: list[tuple[Model, Standing]]) -> Model:
        """The first whose checks find no fault with its orders, if it fits about as well."""
        fitted = []
        for model, standing in ranking[:MOST_EXAMINED]:
            if fitted and standing.bic > ranking[0][1].bic + PLAUSIBLE:
                break
            if isinstance(self._examine(model, standing.poles), Examined):
                if not MENDABLE.intersection(self._failed(model)):
                    return model
                fitted.append(model)
        return fitted[0] if fitted else ranking[0][0]

    def _may_drift(self, model: Model) -> bool:
        """Whether that check fails, or could not run; or a doubtful pole may stand in for a drift."""
        examined, failed = self._examined[model], self._failed(model)
        if not isinstance(examined, Examined):
            return True
        point, plants = (
            examined.found.objective.coordinates.natural(examined.found.ascent.z),
            examined.found.objective.likelihood.record.design.plants,
        )
        slowest = max((each.lattice(point).time_constant for each in plants), default=0)
        return "drift" in failed or (
            "poles" in failed and 100 * slowest > len(self._contest.readings)
        )

    def _failed(self, model: Model) -> tuple[str, ...]:
        examined = self._examined.get(model)
        diagnostics = examined.diagnostics if isinstance(examined, Examined) else []
        return tuple(each.name for each in diagnostics if each.finding.fails)


def _entrants(shortlist: Shortlist, step: int) -> list[tuple[float, Proposal]]:
    """The best few, and the best of each kind. A coarse pilot shows only slow poles."""
    entries = sorted(shortlist.entries.items(), key=lambda each: each[1].bic)
    entries = [each for each in entries if step == 1 or each[0].poles]
    if not entries or entries[0][1].bic > -LUCK - 2 * math.log(1 + entries[0][0].delay):
        return []
    lowest, kinds, found = entries[0][1].bic, set[int](), []
    for rank, (orders, (bic, poles)) in enumerate(entries):
        is_first = orders.poles not in kinds and bic < lowest + 3 * MARGIN
        if is_first or rank < 2 or (rank < MOST_ENTRIES and bic < lowest + MARGIN):
            found.append(
                (bic, Proposal(orders._replace(delay=orders.delay * step), at_pace(poles, step)))
            )
        kinds.add(orders.poles)
    return found


def _detrended(pilot: Pilot, rows: int) -> Pilot:
    """Less what changes over about a thirtieth of the record."""
    length = len(pilot.targets)
    edges = np.linspace(0, length, max(30 * length * pilot.step // rows, 2) + 1).astype(int)
    middles, sizes = (edges[1:] + edges[:-1]) / 2, np.maximum(np.diff(edges), 1)

    def fast(signal: Floats) -> Floats:
        return signal - np.interp(
            np.arange(length), middles, np.add.reduceat(signal, edges[:-1]) / sizes
        )

    return Pilot(np.array([fast(each) for each in pilot.inputs]), fast(pilot.targets), pilot.step)
