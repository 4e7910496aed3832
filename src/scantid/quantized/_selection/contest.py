"""Candidate models compared by their likelihood, all on the same rows."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from scantid._arrays import Array, Floats
from scantid._engine import Team, spread
from scantid._terms.design import Design
from scantid._terms.poles import angles_for
from scantid._terms.rational import with_poles
from scantid._terms.term import Term
from scantid._terms.trend import Trend
from scantid.quantized._model.coordinates import Coordinates
from scantid.quantized._model.layout import Index
from scantid.quantized._model.links import Link
from scantid.quantized._model.plants import PoleGuess
from scantid.quantized._passes.likelihood import LikelihoodPass
from scantid.quantized._passes.record import SensorRecord
from scantid.quantized._selection.orders import Orders
from scantid.quantized._solve.newton import newton
from scantid.quantized._solve.objective import Objective
from scantid.quantized._solve.search import search

RUNS, RUN = 6, 6000  # of the rows on which a long record's candidates are first compared
TOL, STEPS = 1e-2, 15
TREND = "drift"


class Recipe(NamedTuple):
    """The orders of each input, and the pieces of any trend."""

    orders: tuple[Orders, ...]
    pieces: int = 0

    @property
    def size(self) -> int:
        """The parameters."""
        return sum(each.size for each in self.orders) + self.pieces

    def with_orders(self, which: int, orders: Orders) -> "Recipe":
        """The same but for one input."""
        return self._replace(orders=(*self.orders[:which], orders, *self.orders[which + 1 :]))


class Standing(NamedTuple):
    """A model's BIC, each input's poles, and where any ascent ended: as z, and in the design."""

    bic: float
    poles: tuple[Array, ...]
    z: Floats | None = None
    parameters: Floats = np.empty(0)


@dataclass
class Contest:
    """`inputs` are lags of one signal each. No row looks further back than `reach`.

    Under coloured noise, log-likelihoods count for less by the `inflation`.
    """

    inputs: dict[str, Term]
    readings: Any
    weights: Any
    link: Link
    team: Team
    reach: int = 0
    inflation: float = 1.0
    needs_all_rows: bool = False
    standings: dict[Recipe, Standing] = field(default_factory=dict)

    def restart(self, **changes: Any) -> None:
        """Forget the standings, which some changed fields would outdate."""
        vars(self).update(changes, standings={})

    def design(self, model: Recipe, common: bool = False) -> Design:
        """That of a model: on all the rows that it can use, or on the `common` ones."""
        terms: dict[str, Term | Trend] = {}
        for (name, term), (poles, taps, delay) in zip(
            self.inputs.items(), model.orders, strict=True
        ):
            guard = max(self.reach - (delay + taps - 1), 0) * common
            terms[name] = with_poles(term, poles, taps=taps, delay=delay, guard=guard)
        if model.pieces:
            terms[TREND + "_" * (TREND in terms)] = Trend(model.pieces)
        return Design(terms if len(terms) > 1 else next(iter(terms.values())))

    def pass_of(
        self, model: Recipe, poles: Sequence[Array], link: Link, common: bool = False
    ) -> LikelihoodPass:
        """That of a model, from these poles of each input."""
        design = self.design(model, common)
        angles = [angles_for(each) for each in poles if len(each)]
        guess = PoleGuess([np.concatenate(angles)], np.zeros(design.taps)) if angles else None
        return LikelihoodPass(
            SensorRecord(design, self.readings, link, self.weights, guess=guess), self.team
        )

    def bic(self, model: Recipe, poles: tuple[Array, ...]) -> float:
        """That on the common rows or, if they are many, on some of them."""
        if model not in self.standings:
            self.standings[model] = Standing(math.inf, poles)
            with suppress(ValueError):
                objective = self._objective(model, poles, whole=False)
                ascent = search(objective, TOL, STEPS, rough=True)
                self.standings[model] = self._standing(model, objective, ascent.z, ascent.value)
        return self.standings[model].bic

    def ranking(self, most: int) -> list[tuple[Recipe, Standing]]:
        """The best few, on all the common rows."""
        ranked = sorted(self.standings.items(), key=lambda each: each[1].bic)[:most]
        if self._is_long:
            for k, (model, (_, poles, z, _)) in enumerate(ranked):
                objective = self._objective(model, poles, whole=True)
                ascent = None if z is None else newton(objective, z, TOL, STEPS // 5, rough=True)
                ranked[k] = (
                    model,
                    self._standing(model, objective, ascent.z, ascent.value)
                    if ascent
                    else Standing(math.inf, poles),
                )
        return sorted(ranked, key=lambda each: each[1].bic)

    def delayed(self, model: Recipe) -> list[tuple[float, Floats]]:
        """How far each rival that differs only in a plant's delay is, in BIC and in parameters."""
        ours, found = self.standings[model], []
        for other, theirs in self.standings.items():
            pairs = zip(model.orders, other.orders, strict=True)
            is_like = all(a == b or (a.poles and a[:2] == b[:2]) for a, b in pairs)
            if (
                is_like
                and other != model
                and other.pieces == model.pieces
                and len(theirs.parameters) == len(ours.parameters) > 0
            ):
                found.append((theirs.bic - ours.bic, theirs.parameters - ours.parameters))
        return found

    @property
    def _is_long(self) -> bool:
        return len(self.readings) - self.reach > 3 * RUNS * RUN and not self.needs_all_rows

    def _objective(self, model: Recipe, poles: Sequence[Array], whole: bool) -> Objective:
        likelihood = self.pass_of(model, poles, self.link, common=True)
        if self._is_long and not whole:
            starts = spread(self.reach, len(self.readings), RUNS, RUN).copy()
            starts[0] = self.reach
            likelihood = likelihood.on(starts[:, None] + (0, RUN))
        return Objective(likelihood, Coordinates(self.link, likelihood.record.scales))

    def _standing(self, model: Recipe, objective: Objective, z: Floats, value: float) -> Standing:
        """An initial state, which few rows see, has AIC's price; a delay has that of its digits."""
        design, point = objective.likelihood.record.design, objective.coordinates.natural(z)
        plants = iter(design.plants)
        poles = tuple(
            next(plants).lattice(point).poles if each.poles else np.empty(0)
            for each in model.orders
        )
        size = model.size
        price = size * math.log(max(objective.likelihood.weight, 2)) + design.size - size
        price += 2 * sum(math.log(1 + each.delay) for each in model.orders)
        parameters = point[: design.size].copy()
        parameters[: design.taps] /= objective.coordinates.parameters(z)[Index.PRECISION] or 1
        return Standing(float(price - 2 * value / self.inflation), poles, z, parameters)
