"""A prior, or a bound, that the record contradicts."""

import numpy as np

from scantid._arrays import Floats
from scantid._linalg import congruent, diagonal, factor, quadratic, times
from scantid._stack import Each, anywhere, for_lanes, larger, only, smaller, spread_over, where
from scantid.quantized._checks.diagnostic import Diagnostic
from scantid.quantized._checks.evidence import Evidence
from scantid.quantized._checks.significance import LACKING, LEVEL, Finding, sized, worst
from scantid.quantized._model.layout import Kernel
from scantid.quantized._passes.scores import chi_square_chance
from scantid.quantized._solve.maximum import Maximum

SHARES = 4.0 ** -np.arange(4)  # of a scoring step
SURE, LOST = (
    9.0,
    3.0,
)  # a tap's squared deviate beside its likest rivals, and the factor that they cost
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
        score, information = (
            times(jacobian[..., taps].mT, sums.score),
            congruent(sums.matrix, jacobian),
        )
        bends = diagonal(information)[..., taps]
        steps = score / np.where(bends > FLAT * coordinates.units[..., taps] ** 2, bends, np.inf)
        self._hardest, self._design = (steps * score).argmax(-1), evidence.design

        outcomes = []
        directions = [(np.arange(p) == spread_over(self._hardest), 1, p), (steps, p, 1)]
        if found.left_out is not None:  # many small taps add up in the gain
            directions.append(
                ((found.left_out[taps] > 0) / np.maximum(coordinates.units[taps], FLAT), 1, 1)
            )
        for step, freedom, tries in directions:
            chance, excess, _ = self._along(times(jacobian[..., taps], step), freedom)
            outcomes.append((3 * tries * chance, excess))
        findings = sized(
            np.array(outcomes).swapaxes(0, 1).T, found.information * evidence.spread**2
        )

        # Few rows feel the gain of a quiet sensor, so its size is judged over all of them. Each
        # tap that fits the noise pulls on it too, by about 1.
        ray, free = evidence.point.copy(), np.linalg.qr(jacobian).Q
        ray[..., Kernel.OWN] = ray[..., found.objective.likelihood.record.scales.angles] = 0
        chance, _, stretch = self._along(times(free, times(free.mT, ray)), 1)
        chance = larger(
            chance, chi_square_chance(p, np.vecdot(score, z[..., taps]) / self._inflation)
        )
        size = abs(stretch) * evidence.probed.deviation / evidence.spread
        self.finding = worst(*findings, Finding(smaller(3 * chance, 1), size))[0]
        self._rivals = _interchangeable(found, information) if found.left_out is not None else None
        if self._rivals and not self.finding.fails:
            self.finding = LACKING

    def statement(self) -> str:
        if self.finding != LACKING or not self._rivals:
            return super().statement()
        taken, other = map(self._design.name_of, self._rivals)
        return f"The record cannot tell the tap {taken} from others, such as {other}."

    def _along(self, direction: Floats, freedom: int) -> tuple[Each, Each, Each]:
        """The chance of the rise in this direction, its excess over chance, and the step."""
        evidence, sums = self._evidence, self._evidence.found.final.sums
        assert sums.matrix is not None
        slope, bend = np.vecdot(direction, sums.score), quadratic(sums.matrix, direction)
        step = where(bend > FLAT * abs(slope), slope / bend, 0.0)
        square = step * slope
        if anywhere(is_large := chi_square_chance(freedom, square / self._inflation) < LEVEL):
            points = evidence.point + (for_lanes(SHARES) * step)[..., None] * direction
            with only(is_large):
                values = evidence.found.objective.likelihood.values(evidence.link, points)
            square = where(is_large, smaller(square, 2 * (values.max(0) - sums.value)), square)
        chance = chi_square_chance(freedom, square / self._inflation)
        return chance, larger(square - freedom * self._inflation, 0), step

    def remedy(self) -> str:
        if self.finding == LACKING:
            return (
                "Their columns are too alike: use a whiter input, a longer record or another prior."
            )
        name = self._design.name_of(self._hardest)
        return f"The record pulls hardest on {name}: use a wider prior or bounds, another, or none."


def _interchangeable(found: Maximum, information: Floats) -> tuple[int, int] | None:
    """A tap of a sparse fit that the two likest of those left out could replace; and one."""
    assert found.left_out is not None
    (out,), design = found.left_out.nonzero(), found.objective.likelihood.record.design
    shifts = found.fisher @ information[:, out]  # of the unknowns, for a unit of each left out
    left = information[out[:, None], out] - information[out] @ shifts
    left[range(len(out)), range(len(out))] = 1 / found.left_out[out]
    taken = np.zeros(design.size, bool)
    for places in design.places.values():
        taken[places] = (found.left_out[places] == 0) & found.left_out[places].any()
    for parts in design.entries.T[taken[design.entries[0]]]:
        likeness = (shifts[parts] ** 2).sum(0) * found.left_out[out]
        near = np.argsort(-likeness)[: 2 * len(parts)]
        alone = found.fisher[parts, parts]
        beside = alone + np.vecdot(
            *[factor(left[near[:, None], near]).whiten(shifts[parts][:, near])] * 2
        )
        squares = found.final.z[parts] ** 2
        if (squares / beside).sum() < min(SURE * len(parts), (squares / alone).sum() / LOST):
            return int(parts[0]), int(out[near[0]])
    return None
