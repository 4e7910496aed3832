"""A prior, or a bound, that the record contradicts."""

import numpy as np

from scantid.quantized._checks.diagnostic import Diagnostic
from scantid.quantized._checks.evidence import Evidence
from scantid.quantized._checks.significance import LEVEL, sized, worst
from scantid.quantized._passes.scores import chi_square_chance

SHARES = 4.0 ** -np.arange(4)  # of a scoring step


class PriorTest(Diagnostic):
    """A scoring step of the likelihood alone: in the tap that pulls hardest, and in all at once.

    In a short record the quadratic model may promise too much, so the likelihood must bear it out.
    """

    name, addition = "prior", "Dropping the prior and any bounds"

    def __init__(self, evidence: Evidence) -> None:
        found, sums = evidence.found, evidence.found.final.sums
        objective, taps = found.objective, found.objective.coordinates.unknowns.taps
        assert sums.matrix is not None
        basis = objective.coordinates.jacobian(found.final.z)[:, taps]
        score, information = sums.score @ basis, basis.T @ sums.matrix @ basis
        steps, p = score / np.maximum(information.diagonal(), 1e-200), len(score)
        self._term, self._hardest = evidence.term, int(np.argmax(steps * score))

        outcomes, inflation = [], found.inflation(taps)
        for step, freedom, tries in ((np.arange(p) == self._hardest, 1, p), (steps, p, 1)):
            slope, bend = float(step @ score), max(float(step @ information @ step), 1e-200)
            square = slope * slope / bend
            if chi_square_chance(freedom, square / inflation) < LEVEL:
                points = evidence.point + np.outer(SHARES * slope / bend, basis @ step)
                rise = objective.likelihood.values(evidence.link, points).max() - sums.value
                square = min(square, 2 * float(rise))
            chance = 2 * tries * chi_square_chance(freedom, square / inflation)
            outcomes.append((chance, max(square - freedom * inflation, 0)))
        self.finding = worst(*sized(outcomes, found.information * evidence.spread**2))

    def remedy(self) -> str:
        return (
            f"The record pulls hardest on {self._term.column_names()[self._hardest]}: use a wider "
            "or another prior, wider bounds, or none."
        )
