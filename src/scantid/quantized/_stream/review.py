"""A batch fit of a stream's latest rows, for the checks that need the rows themselves."""

from typing import NamedTuple

from scantid._arrays import Floats
from scantid._checks import Check
from scantid._stack import Each
from scantid.quantized._checks.diagnostic import Diagnostic
from scantid.quantized._checks.examine import Examined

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


class Review(NamedTuple):
    """Its checks, and what the drift check, the picture and the covariance take from it."""

    diagnostics: list[Diagnostic]
    coloured: Each
    spread: Each
    correlation: Floats
    doubt: Floats | None

    @classmethod
    def of(cls, examined: Examined) -> "Review":
        """That of a fit which converged."""
        assert examined.evidence is not None
        kept: list[Diagnostic] = [
            Recalled(each) for each in examined.diagnostics if each.name not in OF_THE_WHOLE
        ]
        return cls(
            kept,
            examined.evidence.coloured,
            examined.evidence.spread,
            examined.correlation,
            examined.doubt,
        )

    @property
    def fails(self) -> bool:
        """Whether any check does."""
        return any(each.finding.fails for each in self.diagnostics)
