"""A prior's own parameters, chosen in turn with the taps by Laplace's approximation."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from scantid._arrays import Floats
from scantid.quantized._model.priors import StableSpline
from scantid.quantized._solve.ascent import Ascent, Outcome
from scantid.quantized._solve.maximum import Maximum
from scantid.quantized._solve.objective import Objective
from scantid.quantized._solve.starts import Squares

ROUNDS, LEAST_GAIN = 30, 0.003  # in log evidence


def weak_precisions(objective: Objective) -> Floats:
    """Those of a prior that lets each tap move the index by about 3."""
    coordinates = objective.coordinates
    if not coordinates.units.all():
        Squares(objective)  # it learns them
    units = coordinates.units[coordinates.unknowns.taps]
    return (np.where(units, units, 1) / 3) ** 2


def maximise_evidence(
    objective: Objective, solve: Callable[[Objective, Ascent | None], Maximum]
) -> Maximum:
    """The maximum under `SmoothDecay`. `solve` is also given the last round's ascent."""
    term, unknowns = objective.likelihood.record.term, objective.coordinates.unknowns
    length, taps = term.taps if term.has_lags else term.inputs, unknowns.taps
    sizes = weak_precisions(objective).reshape(-1, length).mean(1) ** -0.5 / 4
    spline, known = StableSpline(sizes, length), None
    for _ in range(ROUNDS):
        found = solve(replace(objective, precision=spline.precision()), known)
        z, known, sums = found.final.z, found.ascent, found.final.sums
        assert sums.matrix is not None
        jacobian = objective.coordinates.jacobian(z)
        score, fisher = sums.score @ jacobian, jacobian.T @ sums.matrix @ jacobian
        # The sensor's unknowns are integrated out, bar a rate that sits at 0.
        rest = [i for i in range(taps.stop, len(z)) if i not in unknowns.each_rate or z[i] > 0]
        follow = np.linalg.lstsq(fisher[np.ix_(rest, rest)], fisher[rest, taps])[0]
        information = fisher[taps, taps] - fisher[taps, rest] @ follow
        if spline.adapt(information, score[taps] + information @ z[taps]) < LEAST_GAIN:
            return found
    found.ascent.outcome = Outcome.STUCK
    return found
