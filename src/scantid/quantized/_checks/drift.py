"""A system that changes during the record, seen in the scores of the final pass's batches."""

import math

import numpy as np

from scantid._arrays import Floats
from scantid._errors import option, place
from scantid.quantized._checks.diagnostic import Diagnostic
from scantid.quantized._checks.evidence import Evidence
from scantid.quantized._checks.significance import freedom_of, sized, worst
from scantid.quantized._model.layout import Kernel
from scantid.quantized._passes.scores import cosine_tests, lone_test
from scantid.quantized._passes.sums import BatchSums

HELD = 0.1  # the scatter of a unit score, below which a prior or a few rows fix its unknown
GROUPS = {"level": slice(0, 1), "gain": slice(1, 2), "response": slice(2, None)}


class Drift(Diagnostic):
    """Slow cosines of time, times each of the `GROUPS`; and the one batch that strays most.

    `course` has a row for each batch: its middle, its shift of the index, and that one's error.
    """

    name = "drift"

    def __init__(self, evidence: Evidence) -> None:
        found, batches = evidence.found, evidence.found.final.sums.batches
        assert batches is not None
        self._evidence, boost = evidence, freedom_of(2, evidence.coloured)
        outcomes = cosine_tests(
            self._series(batches), batches.information, GROUPS.values(), evidence.coloured, boost
        )
        self.course, level = np.empty((len(batches.scores), 3)), batches.scores[:, Kernel.INTERCEPT]
        self.course[:, 0] = batches.starts + batches.length // 2
        lone, tallest = lone_test(level, batches.information, evidence.coloured, self.course)
        findings = sized([*outcomes, lone], found.information * evidence.spread**2)
        self.finding = worst(*findings)
        if (which := findings.index(self.finding)) < len(GROUPS):
            self.addition = f"A slow change of the {[*GROUPS][which]}"
        else:
            row = min(int(self.course[tallest, 0]), len(evidence.design) - 1)
            self.addition = f"A passing shift near {place(row)}"

    def remedy(self) -> str:
        if self.addition.endswith("level"):
            has_one = self._evidence.design.chart and self._evidence.design.chart.ramp
            return (
                "Give the trend more pieces."
                if has_one
                else f"The offset drifts: add a {option('trend')}."
            )
        return "The system changes: fit steady stretches of the record, or put NaN over a bad one."

    def _series(self, batches: BatchSums) -> Floats:
        """Scores of unit variance: of the level, of the gain, and of all unknowns, whitened."""
        found, driven = self._evidence.found, self._evidence.design.driven
        matrix, taps, scatter = found.final.sums.matrix, self._evidence.point[driven], found.scatter
        assert matrix is not None
        white = scatter.white if scatter else batches.scores[:, :0]
        if found.objective.precision is not None or self._evidence.design.plants:
            white = white[:, np.vecdot(white.T, white.T) > HELD]
        series = np.empty((len(batches.scores), 2 + white.shape[1]))
        series[:, 0] = batches.scores[:, Kernel.INTERCEPT] / math.sqrt(found.information)
        length = math.sqrt(abs(taps @ matrix[driven][:, driven] @ taps)) or 1
        series[:, 1] = batches.scores[:, driven] @ (taps / length)
        series[:, 2:] = white
        return series
