"""A prior's own parameters, chosen in turn with the taps by Laplace's approximation."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from scantid._arrays import Floats, Integers
from scantid._linalg import congruent, factor, times
from scantid._stack import Each, anywhere, for_each, only, strays, where
from scantid.quantized._model.priors import Prior, Ridge, SmoothDecay, Sparse
from scantid.quantized._solve.ascent import Ascent, Outcome
from scantid.quantized._solve.maximum import Maximum
from scantid.quantized._solve.objective import Objective
from scantid.quantized._solve.starts import Squares
from scantid.quantized._solve.tuners import WEAK, Selection, StableSpline, TunedRidge, Tuner

ROUNDS, LEAST_GAIN = 30, 0.003  # in log evidence


def units_of(objective: Objective) -> Floats:
    """How far a unit of each tap moves the index."""
    coordinates = objective.coordinates
    if not coordinates.units.all():
        Squares(objective)  # it learns them
    units = coordinates.units[..., coordinates.unknowns.taps]
    return np.where(units, units, 1)


def maximise_evidence(
    objective: Objective,
    priors: dict[str, Prior],
    solve: Callable[[Objective, Ascent | None], Maximum],
) -> Maximum:
    """The maximum under each term's prior. `solve` is also given the last round's ascent."""
    units, p = units_of(objective), objective.coordinates.unknowns.taps.stop
    tuners = dict[Any, list[tuple[Integers, Tuner]]]()  # those of each lane

    def precision_of(lane: Any) -> Floats:
        if lane not in tuners:
            tuners[lane] = [
                each for pair in priors.items() for each in _tuners(objective, *pair, units[lane])
            ]
        precision = np.zeros((p, p))
        for places, tuner in tuners[lane]:
            precision[places[:, None], places] = tuner.precision()
        return precision

    def adapt(marginals: dict[int, tuple[Floats, Floats]], lane: Any) -> float:
        return sum(
            tuners[lane][k][1].adapt(own[lane], pull[lane]) for k, (own, pull) in marginals.items()
        )

    precision, known = for_each(precision_of), None
    moves: Each = True
    kinds = next(iter(tuners.values()))
    for _ in range(ROUNDS):
        found = solve(replace(objective, precision=precision), known)
        _note_left_out(found, kinds)
        marginals = {
            k: _marginal(found, places)
            for k, (places, tuner) in enumerate(kinds)
            if type(tuner) is not Tuner
        }
        with only(moves):
            moves = bool(marginals) and for_each(partial(adapt, marginals)) >= LEAST_GAIN
        if not anywhere(moves):
            return found
        with only(moves):
            precision, known = where(moves, for_each(precision_of), precision), found.ascent
    if strays(moves):
        found.ascent.outcome = Outcome.STUCK
    return found


def _tuners(
    objective: Objective, name: str, prior: Prior, units: Floats
) -> list[tuple[Integers, Tuner]]:
    """Those of one term, each with its unknowns."""
    record = objective.likelihood.record
    design, form = record.design, record.design.structure[name]
    places, norms = (
        np.arange(design.taps)[design.places[name]],
        np.full(design.taps, design.rails**-0.5),
    )
    for plant in design.plants:  # so that the sum of squares is the impulse response's
        lattice = plant.lattice(np.append(norms, record.guesses[0]))
        norms[plant.weights.start] = 1 / np.linalg.norm(lattice.mixing[0])
    if isinstance(prior, Ridge) and prior.scale is not None:
        return [(places, Tuner((norms[places] * prior.scale) ** -2))]
    length = form.taps if form.has_lags else form.size
    if isinstance(prior, Sparse):
        return [(places, Selection(units[places], design.rails))]
    if isinstance(prior, SmoothDecay):
        sizes = (units[places].reshape(-1, length) ** 2).mean(1) ** -0.5 * WEAK / 4
        return [(places, StableSpline(sizes, length))]
    by_input = (
        places.reshape(design.rails, -1, length).swapaxes(0, 1).reshape(-1, design.rails * length)
    )
    return [(each, TunedRidge(norms[each], units[each])) for each in by_input]


def _marginal(found: Maximum, places: Integers) -> tuple[Floats, Floats]:
    """The information and the pull of some taps, without their own prior.

    The other unknowns are integrated out, bar a rate that sits at 0.
    """
    objective, z, sums = found.objective, found.final.z, found.final.sums
    assert sums.matrix is not None and objective.precision is not None
    unknowns, jacobian = objective.coordinates.unknowns, objective.coordinates.jacobian(z)
    score, fisher = times(jacobian.mT, sums.score), congruent(sums.matrix, jacobian)
    own = fisher[..., places[:, None], places]
    fisher[..., unknowns.taps, unknowns.taps] += objective.precision
    for i in unknowns.each_rate:
        fisher[z.T[i] == 0, i] = fisher[z.T[i] == 0, :, i] = 0
    if len(rest := np.delete(np.arange(unknowns.size), places)):
        shared = factor(fisher[..., rest[:, None], rest]).whiten(fisher[..., places[:, None], rest])
        own = own - shared @ shared.mT
    return own, score[..., places] + times(own, z[..., places])


def _note_left_out(found: Maximum, tuners: list[tuple[Integers, Tuner]]) -> None:
    """A tap's variance, if it were added, follows from what the others leave of its information."""
    for places, tuner in tuners:
        if isinstance(tuner, Selection) and not found.singular:
            sums, out = found.final.sums, places[tuner.left_out]
            assert sums.matrix is not None
            jacobian = found.objective.coordinates.jacobian(found.final.z)
            rows = jacobian[:, out].T @ sums.matrix @ jacobian
            left = rows[range(len(out)), out] - np.vecdot(rows @ found.fisher, rows)
            found.left_out = (
                np.zeros(len(found.fisher)) if found.left_out is None else found.left_out
            )
            found.left_out[out] = 1 / (np.maximum(left, 0) + tuner.weak[tuner.left_out])
