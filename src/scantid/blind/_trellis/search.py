"""One round of the search for the most likely channel: many cheap starts, then fewer and finer."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from scantid._arrays import Floats
from scantid.blind._model.forms import Cascade, Form
from scantid.blind._model.least_squares import Descent
from scantid.blind._model.models import Model
from scantid.blind._model.windows import Inputs
from scantid.blind._trellis.baum_welch import Population, free_tables, refine
from scantid.blind._trellis.passes import Recording

FIRST_NOISE = 0.4  # of the output's standard deviation


@dataclass(frozen=True, eq=False)
class Search:
    """Standardised parts of a record of growing size, and what is to be fitted to them."""

    small: Recording
    middle: Recording
    large: Recording
    model: Model
    inputs: Inputs
    quantiles: Floats
    rng: np.random.Generator

    def round(self, starts: int, extra: Floats | None = None) -> Population:
        """The best fit of the model from random starts, and from `extra` parameters."""
        inputs, degrees = self.inputs, self.model._degrees
        form = self.model._search_form(inputs, degrees[0])
        filters = self.rng.standard_normal((starts, inputs.taps))
        if extra is not None:  # the first round
            alone = np.eye(inputs.taps).repeat(2, axis=0)[: starts // 2]
            filters[: len(alone)] = alone + 0.1 * filters[: len(alone)]
        parameters = self._fresh(form, filters)
        parameters = parameters if extra is None else np.vstack([extra, parameters])
        found = refine(self.small, form, parameters, np.full(len(parameters), FIRST_NOISE), 8)
        found, form = self._grown(self.small, form, found.best(starts * 2 // 3), degrees[1], 10)
        found, form = self._grown(self.small, form, found.best(starts // 4), degrees[2], 15)
        found = self._continued(self.middle, form, found.best(3), 15).best()
        for _ in range(inputs.taps):
            varied = self._varied(form, found)
            varied = self._continued(self.middle, form, varied.best(2), 15).best()
            if varied.history[0, -1] > found.history[0, -1] - 0.005:
                break
            found = varied
        if self.model._via_table:
            if len(self.large) < 8 * self.large.branches:  # too few samples to free the branches
                return self.from_table(found, form.filters(found.parameters)[0])
            return self.from_table(self._freed(found))
        return self._grown(self.large, form, found, degrees[3], 30, 2e-5)[0]

    def from_table(self, found: Population, weights: Floats | None = None) -> Population:
        """The best fit of the model that EM reaches from these branch means, and perhaps filter."""
        form, inputs, tries = self.model._form(self.inputs), self.inputs, 6
        tables, noises = found.tables.repeat(tries, axis=0), found.noises.repeat(tries)
        filters = inputs.best_filters(tables)
        if weights is not None:
            filters[::2] = weights
        sizes = np.linalg.norm(filters, axis=1, keepdims=True)
        jitter = np.resize([0.0, 0.0, 0.1, 0.1, 0.3, 0.3], (len(filters), 1))
        filters += jitter * sizes * self.rng.standard_normal(filters.shape)
        descent = Descent(form.evaluate, form.start(filters, tables))
        costs = descent.run(tables, inputs.chances, 25, 1e-2)[-1]
        rows = costs.reshape(-1, tries).argmin(axis=1) + tries * np.arange(len(found))
        noises = np.sqrt(noises[rows] ** 2 + costs[rows])
        fitted = refine(self.large, form, descent.parameters[rows], noises, 4).after(found)
        return self._continued(self.large, form, fitted.best(), 40, 2e-5)

    def straightened(self, found: Population) -> Population:
        """Relabel equally likely levels so that the channel is as linear as the model allows.

        A curve can undo any such relabelling, and the likelihood cannot see it.
        """
        inputs, chances = self.inputs, self.large.source.probabilities
        count, table = len(chances), found.tables[0].reshape((len(chances),) * inputs.taps)
        effects = [
            np.moveaxis(table, tap, 0).reshape(count, -1).mean(1) for tap in range(inputs.taps)
        ]
        rising = np.argsort(max(effects, key=np.var))
        orders = (
            itertools.permutations(range(count))
            if count <= 4
            else [range(count), rising, rising[::-1]]
        )
        allowed = [list(order) for order in orders if np.allclose(chances[list(order)], chances)]
        tables = np.array([table[np.ix_(*[order] * inputs.taps)].ravel() for order in allowed])
        linear = (inputs.best_filters(tables) ** 2).sum(axis=1)
        if linear.max() <= 1.0001 * linear[0]:
            return found
        best = tables[[linear.argmax()]]
        other = self.from_table(Population(best, best, found.noises, found.history))
        return other if other.history[0, -1] < found.history[0, -1] + 0.004 else found

    def _fresh(self, form: Form, filters: Floats) -> Floats:
        """Starts with a straight curve, and by turns with one that matches the quantiles."""
        tables = self.inputs.standardised(filters)
        tables[1::2] = self.inputs.matched(filters[1::2], self.quantiles)
        return np.vstack(
            [form.start(filters[k : k + 8], tables[k : k + 8]) for k in range(0, len(filters), 8)]
        )

    def _continued(
        self, part: Recording, form: Form, found: Population, steps: int, tol: float = 1e-4
    ) -> Population:
        return refine(part, form, found.parameters, found.noises, steps, tol).after(found)

    def _grown(
        self,
        part: Recording,
        form: Cascade,
        found: Population,
        degree: int,
        steps: int,
        tol: float = 1e-4,
    ) -> tuple[Population, Cascade]:
        """Continue with a curve of higher degree."""
        grown = self.model._search_form(self.inputs, degree)
        parameters = np.insert(found.parameters, [-1] * (grown.degree - form.degree), 0, axis=1)
        return refine(part, grown, parameters, found.noises, steps, tol).after(found), grown

    def _varied(self, form: Cascade, found: Population) -> Population:
        """The winner's usual rivals: shifted, reversed, mirrored, a tap negated, a fresh curve."""
        weights, taps = form.filters(found.parameters)[0], self.inputs.taps
        padded = np.pad(weights, 2)
        shifted = [padded[k : k + taps] for k in (0, 1, 3, 4)]
        filters = np.array([*shifted, weights[::-1], -weights, *(weights * (1 - 2 * np.eye(taps)))])
        filters = filters[np.linalg.norm(filters, axis=1) > 0.3 * np.linalg.norm(weights)]
        parameters = found.parameters.repeat(len(filters), axis=0)
        form.filters(parameters)[:] = filters
        if form.front == 1:  # a mirrored Hammerstein channel has its curve reversed, not its filter
            parameters = np.vstack(
                [parameters, found.parameters * np.append(-1, np.ones(parameters.shape[1] - 1))]
            )
        parameters = np.vstack([parameters, self._fresh(form, np.array([weights, weights]))])
        noises = np.full(len(parameters), min(2 * found.noises[0], FIRST_NOISE))
        return refine(self.small, form, parameters, noises, 10).after(found)

    def _freed(self, found: Population) -> Population:
        """The most likely free table from the winner's, or from it shifted a symbol either way."""
        chances, table = self.large.source.probabilities, found.tables[0]
        later = np.tile(table.reshape(-1, len(chances)) @ chances, len(chances))
        earlier = np.repeat(chances @ table.reshape(len(chances), -1), len(chances))
        tables = np.array([table, later, earlier])
        lost = self.inputs.chances @ table**2 - tables**2 @ self.inputs.chances
        noises = np.sqrt(found.noises**2 + np.maximum(lost, 0))
        near = lost < 0.1
        freed = free_tables(self.large, tables[near], noises[near], 12).after(found).best()
        return free_tables(self.large, freed.tables, freed.noises, 28).after(freed)
