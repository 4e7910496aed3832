"""Whether the input explains anything: the test that every tap is zero."""

import math

import numpy as np

from scantid._linalg import definite, diagonal, times
from scantid._stack import Each, anywhere, larger, only, smaller, where
from scantid.quantized._passes.scores import chi_square_chance
from scantid.quantized._solve.maximum import Maximum
from scantid.quantized._solve.objective import Objective
from scantid.quantized._solve.starts import Squares

CERTAIN = 1e-9


def signal_chance(found: Maximum, enough: float, models: int = 1) -> Each:
    """The chance of so much evidence from an input that has no effect.

    Wald's statistic costs nothing, but is small wherever the taps' length is vague. Unless it gives
    a chance under `enough`, least squares on the readings gives a second opinion. The fit may be
    the best of so many `models`.
    """
    objective, information = found.objective, found.final.information
    assert information is not None
    unknowns, design = objective.coordinates.unknowns, objective.likelihood.record.design
    taps, luck = design.driven, _luck(objective) + 2 * math.log(models)
    theta, inflation = found.ascent.z[..., taps], found.inflation(taps)
    freedom = theta.shape[-1]
    plainest = (theta * theta / diagonal(found.cov)[..., taps]).max(-1)  # a floor under Wald's
    if not anywhere((floor := chi_square_chance(freedom, plainest - luck)) >= CERTAIN):
        return floor
    pull, rest = (
        times(information[..., taps], theta),
        np.delete(np.arange(unknowns.linear.stop), taps),
    )
    wald = np.vecdot(pull[..., taps], theta)
    if len(rest):
        model = definite(information[..., rest[:, None], rest])
        wald -= np.vecdot(pull[..., rest], model.solve(pull[..., rest]))
    wald = larger(wald / inflation - luck, 0)
    chance = where(floor < CERTAIN, floor, chi_square_chance(freedom, wald))
    if not anywhere(doubtful := ~(chance < enough)):
        return chance
    other = chance
    # A prior leaves less freedom, but one that picks the taps has used it all.
    if objective.precision is not None and not found.singular and found.left_out is None:
        other = chi_square_chance(larger(freedom - found.settled_by_prior, 1), wald)
    with only(doubtful):
        other = smaller(other, models * least_squares_chance(objective, inflation))
    return where(doubtful, other, chance)


def least_squares_chance(objective: Objective, inflation: Each = 1.0) -> Each:
    """That of N times R^2, which stays valid with nearly as many taps as rows."""
    design = objective.likelihood.record.design
    taps = np.arange(design.taps)[design.driven]
    gain, weight = Squares(objective).gains(taps).T[-1], objective.likelihood.weight
    statistic = -weight * np.expm1(-2 * gain / weight) / inflation
    return chi_square_chance(len(taps), statistic - _luck(objective))


def _luck(objective: Objective) -> float:
    """What the search for poles may add to a statistic by chance: BIC's price of the angles."""
    return objective.likelihood.record.design.angles * math.log(objective.likelihood.count or 1)
