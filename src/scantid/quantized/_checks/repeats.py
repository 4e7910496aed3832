"""Readings that are held for several rows, as when a slow logger's are filled forward."""

import numpy as np

from scantid._arrays import Array, Integers
from scantid._containers import in_memory
from scantid.quantized._checks.diagnostic import Diagnostic
from scantid.quantized._checks.significance import Finding
from scantid.quantized._solve.maximum import Maximum

STRETCHES = 128, 1 << 12, 1 << 17  # rows; the first nearly always settles it
LEAST_RUNS, LEAST_NEAR = 20, 30


class Repeats(Diagnostic):
    """Many runs of equal readings have one length, and none is shorter, in spite of the noise.

    Slow noise and hysteresis make short runs rare, but leave no such edge.
    """

    name, comes_first = "repeats", True

    def __init__(self, found: Maximum) -> None:
        readings, self.finding = found.objective.likelihood.record.readings, Finding()
        for rows in STRETCHES:
            first = max(len(readings) - rows, 0) // 2
            lengths = _run_lengths(in_memory(readings[first : first + rows]).real)
            self._shortest = int(lengths.min(initial=rows))
            if self._shortest == 1:
                return
        near = found.information * min(rows / len(readings), 1)
        if np.count_nonzero(lengths == self._shortest) >= LEAST_RUNS and near > LEAST_NEAR:
            self.finding = Finding(0, 1)

    def statement(self) -> str:
        if not self.finding.fails:
            return "The readings show no sign of being held."
        return f"Each reading is held for at least {self._shortest} rows, which smears the taps."

    def remedy(self) -> str:
        return "Keep each reading in the row where it was taken, and write NaN over its repeats."


def _run_lengths(readings: Array) -> Integers:
    """Those of the runs that lie between two changes. A lost reading hides its neighbours' ends."""
    (ends,) = (readings[1:] != readings[:-1]).nonzero()
    lengths: Integers = ends[1:] - ends[:-1]
    if readings.dtype.kind == "f":
        seen = ~np.isnan(readings[ends] + readings[ends + 1])
        lengths = lengths[seen[1:] & seen[:-1]]
    return lengths
