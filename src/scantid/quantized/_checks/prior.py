"""A prior, or a bound, that the record contradicts."""

import numpy as np

from scantid._arrays import Floats
from scantid.quantized._checks.diagnostic import Diagnostic
from scantid.quantized._checks.evidence import Evidence
from scantid.quantized._checks.significance import LEVEL, Finding, sized, worst
from scantid.quantized._model.layout import Kernel
from scantid.quantized._passes.scores import chi_square_chance

SHARES = 4.0 ** -np.arange(4)  # of a scoring step
FLAT = 1e-30  # information, below which there is no step


class PriorTest(Diagnostic):
    """A scoring step of the likelihood alone: in the tap that pulls hardest, in all, in the gain.

    In a short record the quadratic model may promise too much, so the likelihood must bear it out.
    """

    name, addition = "prior", "Dropping the prior and any bounds"

    def __init__(self, evidence: Evidence) -> None:
        found, sums = evidence.found, evidence.found.final.sums
        coordinates, z = found.objective.coordinates, found.final.z
        assert sums.matrix is not None
        taps, jacobian = coordinates.unknowns.taps, coordinates.jacobian(z)
        self._evidence, self._inflation, p = evidence, found.inflation(taps), taps.stop
        score, information = sums.score @ jacobian[:, taps], jacobian.T @ sums.matrix @ jacobian
        bends = information.diagonal()[taps]
        steps = score / np.where(bends > FLAT * coordinates.units[taps] ** 2, bends, np.inf)
        self._hardest = int(np.argmax(steps * score))

        outcomes = []
        for step, freedom, tries in ((np.arange(p) == self._hardest, 1, p), (steps, p, 1)):
            chance, excess, _ = self._along(jacobian[:, taps] @ step, freedom)
            outcomes.append((3 * tries * chance, excess))
        findings = sized(outcomes, found.information * evidence.spread**2)

        # Few rows feel the gain of a quiet sensor, so its size is judged over all of them. Each
        # tap that fits the noise pulls on it too, by about 1.
        ray = np.zeros_like(evidence.point)
        ray[Kernel.INDEX] = evidence.point[Kernel.INDEX]
        ray[found.objective.likelihood.record.scales.angles] = 0
        chance, _, stretch = self._along(jacobian @ np.linalg.lstsq(jacobian, ray)[0], 1)
        chance = max(chance, chi_square_chance(p, float(score @ z[taps]) / self._inflation))
        size = abs(stretch) * evidence.probed.deviation / evidence.spread
        self.finding = worst(*findings, Finding(min(3 * chance, 1), size))

    def _along(self, direction: Floats, freedom: int) -> tuple[float, float, float]:
        """The chance of the rise in this direction, its excess over chance, and the step."""
        evidence, sums = self._evidence, self._evidence.found.final.sums
        assert sums.matrix is not None
        slope, bend = float(direction @ sums.score), float(direction @ sums.matrix @ direction)
        step = slope / bend if bend > FLAT * abs(slope) else 0.0
        square = step * slope
        if chi_square_chance(freedom, square / self._inflation) < LEVEL:
            points = evidence.point + np.outer(SHARES * step, direction)
            values = evidence.found.objective.likelihood.values(evidence.link, points)
            square = min(square, 2 * float(values.max() - sums.value))
        chance = chi_square_chance(freedom, square / self._inflation)
        return chance, max(square - freedom * self._inflation, 0), step

    def remedy(self) -> str:
        name = self._evidence.design.name_of(self._hardest)
        return f"The record pulls hardest on {name}: use a wider prior or bounds, another, or none."
