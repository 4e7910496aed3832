"""Readings that are held for several rows, as when a slow logger's are filled forward."""

import numpy as np

from scantid._engine import native
from scantid._stack import smaller, where
from scantid.quantized._checks.diagnostic import Diagnostic
from scantid.quantized._checks.significance import Finding
from scantid.quantized._passes.members import Member
from scantid.quantized._passes.scores import shortest_runs
from scantid.quantized._solve.maximum import Maximum

STRETCHES = 128, 1 << 12, 1 << 17  # rows; the first nearly always settles it
LEAST_RUNS, LEAST_NEAR = 20, 30


class Repeats(Diagnostic):
    """Many runs of equal readings have one length, and none is shorter, in spite of the noise.

    Slow noise and hysteresis make short runs rare, but leave no such edge.
    """

    name, comes_first = "repeats", True

    def __init__(self, found: Maximum) -> None:
        record = found.objective.likelihood.record
        self._shortest, count = np.transpose(record.of_each(_shortest_runs))
        near = found.information * smaller(STRETCHES[-1] / record.lengths, 1)
        are_held = (self._shortest > 1) & (count >= LEAST_RUNS) & (near > LEAST_NEAR)
        self.finding = where(are_held, Finding(0, 1), Finding())

    def statement(self) -> str:
        if not self.finding.fails:
            return "The readings show no sign of being held."
        return f"Each reading is held for at least {self._shortest} rows, which smears the taps."

    def remedy(self) -> str:
        return "Keep each reading in the row where it was taken, and write NaN over its repeats."


def _shortest_runs(member: Member) -> tuple[int, int]:
    """Their length and their number, in a stretch from the middle."""
    for rows in STRETCHES:
        first = max(len(member.readings) - rows, 0) // 2
        if (found := shortest_runs(native(member.readings[first : first + rows]).real))[0] == 1:
            break
    return found
