"""The checks whose larger model is a few more columns of the index."""

import numpy as np

from scantid._errors import option
from scantid._terms.design import Part
from scantid.quantized._checks.correlation import Peak
from scantid.quantized._checks.diagnostic import Diagnostic
from scantid.quantized._checks.evidence import Evidence
from scantid.quantized._checks.significance import worst

CLEAR = 3.3  # standard errors, from which a band counts as part of the response


class ColumnTest(Diagnostic):
    """One group of the evidence's columns."""

    def __init__(self, evidence: Evidence) -> None:
        probed, self.design = evidence.probed, evidence.design
        group, self.finding = probed.layout.groups[self.name], evidence.findings[self.name]
        self.deviates, self.chosen = evidence.deviates[..., group], probed.chosen
        self.bands: list[list[int]] = probed.layout.bands[group].tolist()


class LagTest(ColumnTest):
    """Bands of lags beside the taps, and the tallest peak of the correlation on that side."""

    def __init__(self, evidence: Evidence, peak: Peak) -> None:
        super().__init__(evidence)
        self.peak, self.deviation = peak, evidence.probed.deviation
        self.finding, self._is_peak = worst(self.finding, peak.finding)

    def needed(self) -> tuple[Part, str, list[int]]:
        """The term most at fault, and words for it; and the lags of its clear bands and peak."""
        bands, signal = list(zip(self.bands, self.deviates, strict=True)), self.peak.signal
        if bands and not self._is_peak:
            signal = max(bands, key=lambda each: abs(each[1]))[0][0]
        part = self.design.part_of(int(self.chosen[signal]))
        ends = [
            (k, lag) for (k, first, stop), z in bands if abs(z) > CLEAR for lag in (first, stop - 1)
        ]
        ends += [(self.peak.signal, self.peak.lag)] * bool(self.peak.finding.significant)
        which = f" in {part.name!r}" * self.design.is_named
        return part, which, [lag for k, lag in ends if self.chosen[k] in part.inputs]


class Tail(LagTest):
    """The response outlasts the taps, or is not that of the poles and zeros."""

    name, addition = "tail", "Lags past the last tap"

    def __init__(self, evidence: Evidence, peak: Peak) -> None:
        super().__init__(evidence, peak)
        if evidence.design.plants:
            self.addition = "A freer shape of the response"

    def remedy(self) -> str:
        (_, term, *_), which, lags = self.needed()
        taps = max(lags, default=2 * term.taps) + 1
        if self.peak.start > 2 * term.taps and self.deviation < self.finding.size:
            return (
                f"The response starts late: make {option('delay')}{which} "
                f"{term.delay + self.peak.start}."
            )
        chooser = option("select_model")
        if term.poles:
            return (
                f"Try more poles or zeros{which}, or another {option('delay')}; or let {chooser} "
                "choose."
            )
        return (
            f"The response goes on: use about {taps} taps{which}, with "
            f"{option('prior=SmoothDecay()')} if "
            f"the record is short; or use {option('rational')}, or {chooser}."
        )


class Lead(LagTest):
    """The response starts before the taps, or the readings drive the input."""

    name, addition = "lead", "Lags before the first tap"

    def remedy(self) -> str:
        part, which, lags = self.needed()
        return (
            f"If an input{which} responds to the readings or holds earlier ones, state "
            f"{option('feedback=True')}; otherwise make {option('delay')} "
            f"{part.term.delay + min(lags, default=-1)}."
        )


class White(ColumnTest):
    """Coloured noise, where the columns hold earlier readings and so depend on earlier noise."""

    name, addition = "white", "Earlier residuals"

    def remedy(self) -> str:
        if self.design.feedback:
            return (
                "With coloured noise in a closed loop, the taps are biased. Record with the loop "
                "open, or fit against an outside signal, such as the set point."
            )
        return (
            f"Coloured noise biases a fit with {option('hysteresis')}, which it mimics. Use more "
            "taps if the response goes on, and otherwise a longer sampling interval."
        )


class Curve(ColumnTest):
    """The input acts through a nonlinearity."""

    name, addition = "curve", "A square or a saturation of the input"

    def remedy(self) -> str:
        strongest = np.abs(self.deviates).argmax()
        name = self.design.label(self.chosen[strongest // 2])
        return (
            f"The response to {name} is not linear: pass it through the actuator's curve first, or "
            "add as further terms its square, and copies clipped at several levels."
        )


class Hysteresis(ColumnTest):
    """The last reading moves the threshold. Its predicted chance is free of the noise's colour."""

    name, addition = "hysteresis", "An effect of the last reading"

    def __init__(self, evidence: Evidence, possible: float | None) -> None:
        """A `possible` hysteresis is one that the record cannot tell from coloured noise."""
        super().__init__(evidence)
        self._possible, bounds = possible, evidence.found.objective.within
        self._was_tried = "hysteresis" in evidence.link.held and not bounds

    def statement(self) -> str:
        if self._possible is None:
            return super().statement()
        return (
            f"The record cannot tell a hysteresis of {self._possible:.2g} from coloured noise, so "
            f"the taps' errors allow for both. State {option('hysteresis')} to narrow them."
        )

    def remedy(self) -> str:
        if max(self.deviates, key=abs) != self.deviates[0]:
            return "It acts even far from the threshold: write NaN over readings that are stale."
        if self.deviates[0] < 0:
            return (
                "It repels the next, as a refractory period does: add lags of the readings as a "
                f"term, from a delay of 1 and with {option('feedback=True')}."
            )
        if not self._was_tried:
            return f"Use a Comparator with {option('hysteresis')} unstated, and no bounds."
        return (
            f"No estimated {option('hysteresis')} explains it. Mend any other failed check, and "
            "drop any weights. If the noise is coloured or the sensor slow, keep only every few "
            "readings, and write NaN over the rest."
        )
