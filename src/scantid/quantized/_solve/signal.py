"""Whether the input explains anything: the test that every tap is zero."""

import numpy as np

from scantid._linalg import definite
from scantid.quantized._passes.scores import chi_square_chance
from scantid.quantized._solve.maximum import Maximum
from scantid.quantized._solve.objective import Objective
from scantid.quantized._solve.starts import Squares

CERTAIN = 1e-9


def signal_chance(found: Maximum, enough: float) -> float:
    """The chance of so much evidence from an input that has no effect.

    Wald's statistic costs nothing, but is small wherever the taps' length is vague. Unless it gives
    a chance under `enough`, least squares on the readings gives a second opinion.
    """
    objective, information = found.objective, found.final.information
    assert information is not None
    unknowns = objective.coordinates.unknowns
    taps, rest = unknowns.taps, slice(unknowns.taps.stop, unknowns.linear.stop)
    theta, freedom, inflation = found.ascent.z[taps], taps.stop, found.inflation(taps)
    plainest = max((theta * theta / found.cov.diagonal()[taps]).tolist())  # a floor under Wald's
    if (chance := chi_square_chance(freedom, plainest)) < CERTAIN:
        return chance
    pull = information[:, taps] @ theta
    wald = float(pull[taps] @ theta)
    if rest.stop > rest.start:
        wald -= float(pull[rest] @ definite(information[rest, rest]).solve(pull[rest]))
    chance = chi_square_chance(freedom, max(wald, 0) / inflation)
    if chance < enough:
        return chance
    if objective.precision is not None and not found.singular:  # a prior leaves less freedom
        left = max(freedom - np.vdot(found.fisher[taps, taps], objective.precision), 1)
        chance = chi_square_chance(left, max(wald, 0) / inflation)
    return min(chance, least_squares_chance(objective, inflation))


def least_squares_chance(objective: Objective, inflation: float = 1.0) -> float:
    """That of N times R^2, which stays valid with nearly as many taps as rows."""
    taps = objective.coordinates.unknowns.taps.stop
    gain, weight = Squares(objective).gains(np.arange(taps))[-1], objective.likelihood.weight
    return chi_square_chance(taps, -weight * np.expm1(-2 * gain / weight) / inflation)
