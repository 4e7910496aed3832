"""Baum-Welch for many starts at once. Every model shares the E step, and fits its small table."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from scantid._arrays import Array, Floats
from scantid.blind._model.forms import Form
from scantid.blind._model.least_squares import LevenbergMarquardt
from scantid.blind._trellis.passes import TrellisPass

MOST_DERIVATIVES = 1 << 21  # of the starts that move together
LEAST_NOISE = 1e-3  # of the output's spread; less would reward a fit to one level alone


@dataclass(frozen=True, eq=False)
class Population:
    """Candidate channels, a row each. `history` holds minus the log-likelihood per sample."""

    parameters: Floats
    tables: Floats
    noises: Floats
    history: Floats

    def __len__(self) -> int:
        return len(self.noises)

    def __getitem__(self, rows: Array | slice | list[int]) -> Population:
        return Population(*(each[rows] for each in vars(self).values()))

    @classmethod
    def joined(cls, parts: Sequence[Population]) -> Population:
        """One after another; a short history keeps its last value."""
        *fields, histories = zip(*(vars(part).values() for part in parts), strict=True)
        longest = max(each.shape[1] for each in histories)
        padded = [each.take(range(longest), axis=1, mode="clip") for each in histories]
        return cls(*map(np.concatenate, [*fields, padded]))

    @classmethod
    def of(cls, parameters: Floats, noise: float) -> Population:
        """Starts that have no history, and whose tables are their parameters."""
        return cls(parameters, parameters, np.full(len(parameters), noise), parameters[:, :0])

    def after(self, earlier: Population) -> Population:
        """With the history of `earlier`, one row or a row each, before its own."""
        past = np.broadcast_to(earlier.history, (len(self), earlier.history.shape[1]))
        return replace(self, history=np.hstack([past, self.history]))

    def best(self, count: int = 1) -> Population:
        """The most likely rows."""
        return self[np.argsort(self.history[:, -1], kind="stable")[:count]]


def _iterate(
    part: TrellisPass,
    tables: Floats,
    noises: Floats,
    maximise: Callable[[Floats, Floats], Floats],
    steps: int,
    tol: float,
    units: tuple[float, float] = (0.0, 1.0),
) -> tuple[Floats, Floats, Floats]:
    """`steps` E steps with an M step between them, until no row gains `tol` nats a sample."""
    (centre, scale), history = units, list[Floats]()
    while True:
        seen = part.expect(centre + scale * tables, scale * noises)
        history.append(-seen.loglik / len(part) - np.log(scale))
        settled = len(history) > 2 and (history[-3] - history[-1]).max() < 2 * tol
        if settled or len(history) >= steps:
            return tables, noises, np.transpose(history)
        residuals = seen.residuals / scale
        moved = maximise(tables + residuals / (seen.weights + 1e-9), seen.weights) - tables
        squares = seen.squares / scale**2 + (moved * (seen.weights * moved - 2 * residuals)).sum(1)
        tables = tables + moved
        noises = np.sqrt(np.maximum(squares / (seen.weights.sum(axis=1) + 1e-9), LEAST_NOISE**2))


def refine(
    part: TrellisPass,
    form: Form,
    parameters: Floats,
    noises: Floats,
    steps: int,
    tol: float = 0.0,
    units: tuple[float, float] = (0.0, 1.0),
) -> Population:
    """EM on a model. `units` are the centre and scale that standardise the samples."""
    together = max(1, MOST_DERIVATIVES // (parameters.shape[1] * part.branches))
    if len(parameters) > together:
        groups = (slice(k, k + together) for k in range(0, len(parameters), together))
        parts = [refine(part, form, parameters[k], noises[k], steps, tol, units) for k in groups]
        return Population.joined(parts)
    solver = LevenbergMarquardt(form.evaluate, parameters)

    def maximise(targets: Floats, weights: Floats) -> Floats:
        solver.step(targets, weights)
        return solver.outputs

    found = _iterate(part, solver.outputs, noises, maximise, steps, tol, units)
    return Population(solver.parameters, *found)


def free_tables(
    part: TrellisPass, tables: Floats, noises: Floats, steps: int, tol: float = 1e-4
) -> Population:
    """EM with every branch mean free."""
    found = _iterate(part, tables, noises, lambda targets, _: targets, steps, tol)
    return Population(found[0], *found)


def noise_alone(part: TrellisPass, tables: Floats, steps: int = 12) -> Population:
    """EM on the noise's scale, with each channel fixed."""
    found = _iterate(part, tables, np.full(len(tables), 0.15), lambda *_: tables, steps + 1, 0)
    return Population(tables, *found)
