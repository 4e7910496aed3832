"""A sensor that is not as it was stated."""

import math

import numpy as np

from scantid._errors import option
from scantid._linalg import congruent, factor
from scantid._stack import Each, smaller, strays
from scantid.quantized._checks.convergence import runaway_chance
from scantid.quantized._checks.diagnostic import Diagnostic, moving
from scantid.quantized._checks.evidence import Evidence
from scantid.quantized._checks.significance import LACKING, MATERIAL, Finding, worst
from scantid.quantized._checks.widen import Widened
from scantid.quantized._model.layout import Index, Kernel
from scantid.quantized._passes.scores import chi_square_chance, tail_surprise
from scantid.quantized._solve.estimates import estimates_of, scale_is_vague
from scantid.quantized._solve.maximum import SURE, Maximum
from scantid.quantized._solve.problem import Problem

HINT = 2e-3  # the chance below which a score calls for a trial
SURPRISE = 5.5  # of a code's residual, or of the log-likelihood ratio of a count of wrong bits
NOISE_FACTOR, RATE_CHANGE = 1.25, 0.03  # the errors in these that count as material


class SensorTest(Diagnostic):
    """The link's shape; and, if the scores hint at it, a trial with every stated field free.

    A scoring step would not do for the trial: at a rate of 0, the information is all but infinite.
    """

    name, addition = "sensor", "Another shape of the sensor's curve"

    def __init__(self, evidence: Evidence, solved: Widened) -> None:
        self._evidence, self._names = evidence, self._suspects(evidence, solved)
        self.finding = evidence.findings["link"]
        self._freed: str | None = None  # what freeing them does, if that is the finding
        self._advice, self._reads_bits = "", evidence.link.levels == 2
        if self._names:
            fields, outcome, advice = self._trial(solved.problem.freed(self._names))
            if fields.fails or worst(self.finding, fields)[1]:
                self.finding, self._freed, self._advice = fields, outcome, advice
        if strays(~self.finding.fails & _assumes_offset(evidence.found)):
            self._names, self.finding = ["offset"], LACKING
            self._freed = "leave the noise scale, and so the taps' size, unknown"
            self._advice = (
                "The output meets too narrow a range of thresholds to show both: state "
                f"{option('offset')} or {option('noise_scale')}."
            )

    def statement(self) -> str:
        if self._freed is None:
            return super().statement()
        return f"Freeing {' and '.join(map(option, self._names))} would {self._freed}."

    def remedy(self) -> str:
        other = f"Try the other {option('noise')}, other {option('flips')}, or a further input."
        if self._reads_bits:
            return self._advice or other
        return f"{self._advice} Check the codes' order and the {option('edges')}.".strip()

    def _suspects(self, evidence: Evidence, solved: Widened) -> list[str]:
        """The fields that a trial should free."""
        stated = self._stated(evidence)
        hinted = (evidence.findings["fields"].chance < HINT) | _is_surprised(evidence)
        if (stated or solved.unsettled) and strays(hinted):
            return stated
        was_tried = "offset" in evidence.link.held and solved.problem.may_widen
        if not was_tried and "offset" in stated and strays(evidence.found.is_sharp):
            return ["offset", *(name for name in solved.unsettled if name != "offset")]
        return [*solved.unsettled]

    def _trial(self, wide: Problem) -> tuple[Finding, str, str]:
        """What it finds, and that and the advice in words."""
        found, link = self._evidence.found, self._evidence.link
        try:
            finding, outcome = self._compared(wide.solve())
        except ValueError:
            rise = max(wide.summit() - found.loglik, 0)
            outcome = f"raise the log-likelihood by {rise:.3g}, but give no estimate"
            advice = "State other values, or leave them unstated in a longer record."
            return Finding(runaway_chance(found, rise), 1.0), outcome, advice
        tied = "offset" in self._names and link.noise_scale and not link.has_ruler
        also = f" A wrong {option('threshold')} or {option('noise_scale')} looks like an offset."
        bounds = " Drop the bounds, under which nothing is freed." * (wide.within is not None)
        return finding, outcome, f"Leave what differs unstated.{also * bool(tied)}{bounds}"

    @staticmethod
    def _stated(evidence: Evidence) -> list[str]:
        """The fields that could be freed, and were not."""
        link, coordinates = evidence.link, evidence.found.objective.coordinates
        ruler = link.fixes_scale or link.thresholds is not None
        constant = link.kind in ("bits", "codes") and link.flips is None
        could = {
            "flips": constant and len(link.rates) < len(link.every_rate),
            "offset": coordinates.unknowns.location is None
            and (ruler or not coordinates.scale_is_free),
            "noise_scale": ruler and link.noise_scale is not None,
            "hysteresis": bool(link.hysteresis) and (ruler or not coordinates.scale_is_free),
        }
        return [] if evidence.found.at_bound else [name for name, can in could.items() if can]

    def _compared(self, trial: Maximum) -> tuple[Finding, str]:
        """The likelihood ratio, and the largest change in units of what is material; and words."""
        evidence, found = self._evidence, self._evidence.found
        estimates = estimates_of(trial, trial.cov).values
        names = [*self._names, *(rate.name for rate in evidence.link.every_rate)]
        shown = {name: estimates[name] for name in names if name in estimates}
        values = ", ".join(f"{option(name)} = {value:.3g}" for name, value in shown.items())

        pair = [(each.objective.coordinates, each.ascent.z) for each in (found, trial)]
        old, new = (coordinates.parameters(z) for coordinates, z in pair)
        old_own, new_own = (coordinates.natural(z)[Kernel.OWN] for coordinates, z in pair)
        ratio = abs(old[Index.PRECISION] / new[Index.PRECISION])
        change = new * ratio - old
        units = found.objective.likelihood.record.tap_sizes
        length, moved = (np.linalg.norm(each[Index.TAPS] * units) for each in (old, change))
        shifts = [moved / (length or 1) * evidence.probed.deviation, abs(change[Index.BAND]) / 2]
        shifts += [abs(change[Index.LOCATION])] * ("offset" in self._names)
        rates = np.abs(new_own - old_own)[: len(evidence.link.every_rate)].max() / RATE_CHANGE
        noise = abs(math.log(ratio or 1)) / math.log(NOISE_FACTOR)
        shift = float(max(shifts)) / evidence.spread
        size = max(shift, MATERIAL * float(rates), MATERIAL * noise)
        gain = max(trial.loglik - found.loglik, 0) / trial.inflation()
        freedom = max(len(trial.ascent.z) - len(found.ascent.z), 1)
        words = f"give {values}, and {moving(shift)}"
        return Finding(chi_square_chance(freedom, 2 * gain), size), words


def _is_surprised(evidence: Evidence) -> Each:
    """Whether a sensor that should never flip gave too many readings far on the wrong side."""
    link, bins = evidence.link, evidence.found.final.sums.bins
    if not link.is_concave or bins is None:
        return False
    if link.levels > 2:
        return evidence.probed.largest > SURPRISE
    return tail_surprise(bins, link.side_of_one, link.logistic) > SURPRISE


def _assumes_offset(found: Maximum) -> Each:
    """Whether the noise scale is known only because an unstated offset was taken as 0."""
    coordinates, z, matrix = found.objective.coordinates, found.final.z, found.final.sums.matrix
    held = "offset" in coordinates.link.held and coordinates.unknowns.location is None
    if not (held and coordinates.scale_is_free) or scale_is_vague(found) or matrix is None:
        return False
    directions = np.insert(coordinates.jacobian(z), [0], 0, -1)
    directions[..., Kernel.INTERCEPT, 0] = 1
    model, (s, slopes) = factor(congruent(matrix, directions)), found.precision_slopes()
    rows = (np.insert(np.broadcast_to(each, z.shape), [0], 0, -1) for each in slopes)
    return s * s < SURE**2 * smaller(*(np.vecdot(each, model.solve(each)) for each in rows))
