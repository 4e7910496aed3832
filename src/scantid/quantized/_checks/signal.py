"""A record that says too little: of the input's effect, or of the unknowns."""

from scantid._errors import option
from scantid._stack import smaller, where
from scantid.quantized._checks.diagnostic import Diagnostic
from scantid.quantized._checks.significance import LACKING, Finding
from scantid.quantized._solve.maximum import Maximum
from scantid.quantized._solve.signal import CERTAIN, signal_chance

SIGNAL_LEVEL = 5e-3
LEAST_NEAR = 2  # for each unknown
# Each initial state adds to the bias, which in standard errors is about their number over the root
# of the information (Neyman and Scott).
MOST_BIAS, FEW_STATES = 1.5, 10


class Signal(Diagnostic):
    """It fails for want of evidence, and as the smallest failure: others may say why."""

    name = "signal"

    def __init__(self, found: Maximum, models: int) -> None:
        self._chance = smaller(signal_chance(found, SIGNAL_LEVEL, models), 1)
        self.finding = where(self._chance < SIGNAL_LEVEL, Finding(), LACKING)

    def statement(self) -> str:
        chance = f"{self._chance:.2g}" if self._chance > CERTAIN else f"under {CERTAIN:g}"
        return (
            f"An input with no effect would explain as much with a chance of {chance}; trust needs "
            f"one under {SIGNAL_LEVEL:g}."
        )

    def remedy(self) -> str:
        return f"The taps may all be zero: check the columns and {option('delay')}, or record more."


class Information(Diagnostic):
    """Standard errors rest on the readings near a threshold, and mean little if those are few."""

    name = "information"

    def __init__(self, found: Maximum) -> None:
        self._near, self._singular = found.information, found.singular
        self._unknowns = found.ascent.z.shape[-1] - found.settled_by_prior
        weak = found.objective.likelihood.record.prior
        self._states = weak.states.stop - weak.states.start if weak else 0
        self._crowded = self._states > MOST_BIAS * self._near**0.5 + FEW_STATES
        lacks = (self._near < LEAST_NEAR * self._unknowns) | self._singular | self._crowded
        self.finding = where(lacks, LACKING, Finding())

    def statement(self) -> str:
        if self._singular:
            return "The readings say nothing about some combination of the unknowns."
        if self._crowded:
            return (
                f"The gaps leave {self._states:,} initial states unknown, which would bias a fit "
                f"whose readings are worth {self._near:,.0f} analogue samples."
            )
        return (
            f"The readings near a threshold are worth {self._near:,.1f} analogue samples, for "
            f"{self._unknowns:.3g} unknowns."
        )

    def remedy(self) -> str:
        if self._crowded:
            return "Use fewer and longer experiments, and fill short gaps in the input."
        return (
            "That is too little for the errors to hold: record more, dither, or fit fewer unknowns."
        )
