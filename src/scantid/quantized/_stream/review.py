"""A batch fit of a stream's latest rows, for the checks that need the rows themselves."""

from typing import NamedTuple

import numpy as np

from scantid._arrays import Floats
from scantid._checks import Check
from scantid._stack import Each
from scantid.quantized._checks.diagnostic import Diagnostic
from scantid.quantized._checks.examine import Examined
from scantid.quantized._checks.significance import Finding
from scantid.quantized._model.layout import Kernel
from scantid.quantized._passes.likelihood import LikelihoodPass
from scantid.quantized._passes.scores import chi_square_chance
from scantid.quantized._solve.maximum import Maximum

OF_THE_WHOLE = "convergence", "drift", "signal", "information"  # these are made anew for each fit


class Recalled(Diagnostic):
    """A check whose words are all that is kept of it."""

    def __init__(self, original: Diagnostic) -> None:
        self._check, self.finding = original.check(), original.finding
        self.comes_first = original.comes_first

    def remedy(self) -> str:
        return ""

    def check(self) -> Check:
        return self._check


class Dissent(Diagnostic):
    """The latest rows against the stream's estimate, which a bad stretch may have led astray.

    The scores of the batches cannot show that: far from the truth, they are all alike.
    """

    name = "drift"

    def __init__(self, finding: Finding) -> None:
        self.finding = finding

    @classmethod
    def of(cls, own: Maximum, whole: Maximum, rows: LikelihoodPass) -> "Dissent":
        """From their `own` maximum, and the pass over those `rows` in the terms of the `whole`."""
        ours, theirs = (each.objective.coordinates.natural(each.ascent.z) for each in (own, whole))
        loss = own.loglik - rows.values(whole.objective.coordinates.link, theirs[None])[0]
        scatter = own.inflation() * (1 + own.final.sums.weight / whole.final.sums.weight)
        sizes = own.objective.likelihood.record.tap_sizes
        ours, theirs = ours[: len(sizes)] * sizes, theirs[: len(sizes)] * sizes
        size = np.linalg.norm(ours - theirs) / np.hypot(
            1, np.linalg.norm([ours, theirs], axis=1).max()
        )
        chance = chi_square_chance(len(sizes) + Kernel.LINK_SIZE, 2 * loss / scatter)
        return cls(Finding(chance, size))

    def statement(self) -> str:
        return "The latest rows do not bear out the estimate from the whole stream."

    def remedy(self) -> str:
        return (
            "The system or the sensor has changed, or a bad stretch has spoilt the estimate: start "
            "a new Tracker, or use a shorter memory."
        )


class Review(NamedTuple):
    """Its checks, and what the drift check, the picture and the covariance take from it.

    `reach` is the spread of the output for taps of length 1.
    """

    diagnostics: list[Diagnostic]
    coloured: Each
    reach: Each
    correlation: Floats
    doubt: Floats | None
    dissent: Dissent = Dissent(Finding())

    @classmethod
    def of(cls, examined: Examined) -> "Review":
        """That of a fit which converged."""
        evidence = examined.evidence
        assert evidence is not None
        kept: list[Diagnostic] = [
            Recalled(each) for each in examined.diagnostics if each.name not in OF_THE_WHOLE
        ]
        reach = evidence.probed.deviation / (_length(evidence.found) or 1)
        return cls(kept, evidence.coloured, reach, examined.correlation, examined.doubt)

    @property
    def fails(self) -> bool:
        """Whether any check does."""
        return any(each.finding.fails for each in [*self.diagnostics, self.dissent])

    def spread(self, found: Maximum) -> Each:
        """That of an `Evidence` at another maximum."""
        return np.hypot(self.reach * _length(found), found.objective.coordinates.link.deviation)


def _length(found: Maximum) -> float:
    coordinates = found.objective.coordinates
    return float(np.linalg.norm(coordinates.natural(found.ascent.z)[coordinates.unknowns.taps]))
