"""One round of the search for the most likely channel: many cheap starts, then fewer and finer."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from scantid._arrays import Floats, Rng
from scantid.blind._model.forms import Cascade, Form
from scantid.blind._model.least_squares import LevenbergMarquardt
from scantid.blind._model.models import Model
from scantid.blind._model.windows import SymbolWindows
from scantid.blind._trellis.baum_welch import Population, free_tables, refine
from scantid.blind._trellis.passes import TrellisPass

FIRST_NOISE = 0.4  # of the output's standard deviation
SMALL, MIDDLE, LARGE = range(3)  # the parts of the record
ROUGH, FINER, FINE, OWN, FREE = range(5)  # a curve's degree; the model itself; or a free table


class Heat(NamedTuple):
    """Some EM steps for the likeliest candidates: a count of them, or below 1 a share."""

    keep: float | None
    part: int
    form: int
    steps: int
    tol: float


# The schedules of a round, in the order in which they run.
STARTS = (
    Heat(None, SMALL, ROUGH, 8, 0),
    Heat(2 / 3, SMALL, FINER, 10, 1e-4),
    Heat(3 / 8, SMALL, FINE, 15, 1e-4),
    Heat(3, MIDDLE, FINE, 15, 1e-4),
)
RIVALS = Heat(None, SMALL, FINE, 10, 0), Heat(2, MIDDLE, FINE, 15, 1e-4)
FINISH = (Heat(1, LARGE, OWN, 30, 2e-5),)
FREED = Heat(None, LARGE, FREE, 12, 1e-4), Heat(1, LARGE, FREE, 28, 1e-4)
FROM_TABLE = (Heat(None, LARGE, OWN, 43, 2e-5),)


@dataclass(frozen=True, eq=False)
class Search:
    """Standardised parts of a record of growing size, and what is to be fitted to them."""

    parts: Sequence[TrellisPass]
    model: Model
    windows: SymbolWindows
    quantiles: Floats
    rng: Rng

    def round(self, starts: int, extra: Floats | None = None) -> Population:
        """The best fit of the model from random starts, and from `extra` parameters."""
        taps, fine, large = self.windows.taps, self._cascade(FINE), self.parts[LARGE]
        filters = self.rng.standard_normal((starts, taps))
        if extra is not None:  # the first round
            alone = np.eye(taps).repeat(2, axis=0)[: starts // 2]
            filters[: len(alone)] = alone + 0.1 * filters[: len(alone)]
        parameters = self._fresh(self._cascade(ROUGH), filters)
        parameters = parameters if extra is None else np.vstack([extra, parameters])
        found = self._run(STARTS, Population.of(parameters, FIRST_NOISE))
        for _ in range(taps):
            rival = self._run(RIVALS, self._rivals(fine, found))
            if rival.history[0, -1] > found.history[0, -1] - 0.005:
                break
            found = rival
        if not self.model._via_table:
            return self._run(FINISH, found)
        if len(large) < 8 * large.branches:  # too few samples to free the branches
            return self.from_table(found, fine.filters(found.parameters)[0])
        return self.from_table(self._run(FREED, self._shifted(found)))

    def _run(self, schedule: Sequence[Heat], found: Population) -> Population:
        """The winner."""
        for keep, part, kind, steps, tol in schedule:
            if keep is not None:
                found = found.best(int(keep * len(found) if keep < 1 else keep))
            if kind == FREE:
                later = free_tables(self.parts[part], found.tables, found.noises, steps, tol)
            else:
                form = self.model._form(self.windows) if kind == OWN else self._cascade(kind)
                start = form.grown(found.parameters)
                later = refine(self.parts[part], form, start, found.noises, steps, tol)
            found = later.after(found)
        return found.best()

    def _cascade(self, kind: int) -> Cascade:
        return self.model._search_form(self.windows, self.model._degrees[kind])

    def from_table(self, found: Population, weights: Floats | None = None) -> Population:
        """The best fit of the model that EM reaches from one table, and perhaps its filter."""
        form, jitter = self.model._form(self.windows), np.array([0.0, 0.0, 0.1, 0.1, 0.3, 0.3])
        tables = found.tables.repeat(len(jitter), axis=0)
        filters = self.windows.best_filters(tables)
        if weights is not None:
            filters[::2] = weights
        sizes = jitter * np.linalg.norm(filters, axis=1)
        filters += sizes[:, None] * self.rng.standard_normal(filters.shape)
        solver = LevenbergMarquardt(form.evaluate, form.start(filters, tables))
        costs = solver.run(tables, self.windows.chances, 25, 1e-2)[-1]
        noises = np.sqrt(found.noises**2 + costs.min())
        start = replace(found, parameters=solver.parameters[[costs.argmin()]], noises=noises)
        return self._run(FROM_TABLE, start)

    def straightened(self, found: Population) -> Population:
        """Relabel equally likely levels so that the channel is as linear as the model allows.

        A curve can undo any such relabelling, and the likelihood cannot see it.
        """
        windows, chances = self.windows, self.parts[LARGE].source.probabilities
        count, table = len(chances), found.tables[0].reshape((len(chances),) * windows.taps)
        effects = [np.moveaxis(table, k, 0).reshape(count, -1).mean(1) for k in range(table.ndim)]
        rising = np.argsort(max(effects, key=np.var))
        every = itertools.permutations(range(count))
        orders = every if count <= 4 else [range(count), rising, rising[::-1]]
        allowed = [list(order) for order in orders if np.allclose(chances[list(order)], chances)]
        tables = np.array([table[np.ix_(*[order] * windows.taps)].ravel() for order in allowed])
        linear = (windows.best_filters(tables) ** 2).sum(axis=1)
        if linear.max() <= 1.0001 * linear[0]:
            return found
        best = tables[[linear.argmax()]]
        other = self.from_table(Population(best, best, found.noises, found.history))
        return other if other.history[0, -1] < found.history[0, -1] + 0.004 else found

    def _fresh(self, form: Form, filters: Floats) -> Floats:
        """Starts with a straight curve, and by turns with one that matches the quantiles."""
        tables = self.windows.standardised(filters)
        tables[1::2] = self.windows.matched(filters[1::2], self.quantiles)
        return form.start(filters, tables)

    def _rivals(self, form: Cascade, found: Population) -> Population:
        """The winner's usual rivals: shifted, reversed, mirrored, a tap negated, a fresh curve."""
        weights, taps = form.filters(found.parameters)[0], self.windows.taps
        padded = np.pad(weights, 2)
        shifted = [padded[k : k + taps] for k in (0, 1, 3, 4)]
        filters = np.array([*shifted, weights[::-1], -weights, *(weights * (1 - 2 * np.eye(taps)))])
        filters = filters[np.linalg.norm(filters, axis=1) > 0.3 * np.linalg.norm(weights)]
        parameters = found.parameters.repeat(len(filters), axis=0)
        form.filters(parameters)[:] = filters
        if form.front == 1:  # a mirrored Hammerstein channel has its curve reversed, not its filter
            mirrored = found.parameters * np.append(-1, np.ones(parameters.shape[1] - 1))
            parameters = np.vstack([parameters, mirrored])
        parameters = np.vstack([parameters, self._fresh(form, np.array([weights, weights]))])
        return Population.of(parameters, min(2 * found.noises[0], FIRST_NOISE)).after(found)

    def _shifted(self, found: Population) -> Population:
        """The winner's table, and those shifted a symbol either way that lose little by it."""
        chances, table = self.parts[LARGE].source.probabilities, found.tables[0]
        later = np.tile(table.reshape(-1, len(chances)) @ chances, len(chances))
        earlier = np.repeat(chances @ table.reshape(len(chances), -1), len(chances))
        tables = np.array([table, later, earlier])
        lost = self.windows.chances @ table**2 - tables**2 @ self.windows.chances
        noises = np.sqrt(found.noises**2 + np.maximum(lost, 0))
        return Population(tables, tables, noises, tables[:, :0])[lost < 0.1].after(found)
