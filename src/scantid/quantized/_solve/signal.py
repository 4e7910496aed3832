"""Whether the input explains anything: the test that every tap is zero."""

import math

import numpy as np

from scantid._linalg import definite
from scantid.quantized._passes.scores import chi_square_chance
from scantid.quantized._solve.maximum import Maximum
from scantid.quantized._solve.objective import Objective
from scantid.quantized._solve.starts import Squares

CERTAIN = 1e-9


def signal_chance(found: Maximum, enough: float, models: int = 1) -> float:
    """The chance of so much evidence from an input that has no effect.

    Wald's statistic costs nothing, but is small wherever the taps' length is vague. Unless it gives
    a chance under `enough`, least squares on the readings gives a second opinion. The fit may be
    the best of so many `models`.
    """
    objective, information = found.objective, found.final.information
    assert information is not None
    unknowns, design = objective.coordinates.unknowns, objective.likelihood.record.design
    taps, luck = design.driven, _luck(objective) + 2 * math.log(models)
    theta, inflation = found.ascent.z[taps], found.inflation(taps)
    freedom = len(theta)
    plainest = max((theta * theta / found.cov.diagonal()[taps]).tolist())  # a floor under Wald's
    if (chance := chi_square_chance(freedom, plainest - luck)) < CERTAIN:
        return chance
    pull, rest = information[:, taps] @ theta, np.delete(np.arange(unknowns.linear.stop), taps)
    wald = float(pull[taps] @ theta)
    if len(rest):
        wald -= float(pull[rest] @ definite(information[rest][:, rest]).solve(pull[rest]))
    wald = max(wald / inflation - luck, 0)
    if (chance := chi_square_chance(freedom, wald)) < enough:
        return chance
    if objective.precision is not None and not found.singular:  # a prior leaves less freedom
        settled = np.vdot(found.fisher[unknowns.taps, unknowns.taps], objective.precision)
        if found.left_out is None:  # but one that picks the taps has used it all
            chance = chi_square_chance(max(freedom - settled, 1), wald)
    return min(chance, models * least_squares_chance(objective, inflation))


def least_squares_chance(objective: Objective, inflation: float = 1.0) -> float:
    """That of N times R^2, which stays valid with nearly as many taps as rows."""
    design = objective.likelihood.record.design
    taps = np.arange(design.taps)[design.driven]
    gain, weight = Squares(objective).gains(taps)[-1], objective.likelihood.weight
    statistic = -weight * np.expm1(-2 * gain / weight) / inflation
    return chi_square_chance(len(taps), statistic - _luck(objective))


def _luck(objective: Objective) -> float:
    """What the search for poles may add to a statistic by chance: BIC's price of the angles."""
    return objective.likelihood.record.design.angles * math.log(objective.likelihood.count)
