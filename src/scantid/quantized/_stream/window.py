"""The latest rows of a stream."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scantid._arrays import Array, Floats
from scantid._terms.design import Design
from scantid._terms.lags import Lags
from scantid.quantized._model.links import Link
from scantid.quantized._passes.record import SensorRecord
from scantid.quantized._solve.wild import limits_of
from scantid.quantized._stream.pieces import Intake, Parcel, joined

OLDEST = 100  # times the memory, past which a weight would only slow the arithmetic


class Recent(NamedTuple):
    """The `term` on the rows at hand, their `readings`, and the first one's row in the stream."""

    term: Lags
    readings: Array = np.empty(0)
    origin: int = 0

    @property
    def end(self) -> int:
        """The rows that the stream has had."""
        return self.origin + len(self.readings)

    @property
    def stop(self) -> int:
        """The first of them whose input has not all come."""
        return self.end - self.term.lead

    def extended(self, intake: Intake) -> "Recent":
        """With the pieces that wait."""
        assert intake.pattern is not None
        own = [Parcel(self.term.signals[0], self.readings)] if self.end else []
        samples, readings = joined(*own, *intake.pieces)
        return Recent(
            replace(self.term, signals=(samples,), names=intake.pattern.names),
            readings,
            self.origin,
        )

    def last(self, rows: float) -> "Recent":
        """With no more than so many rows that a fit can use."""
        gone = int(max(len(self.readings) - rows - self.term.reach - self.term.lead, 0))
        term = replace(self.term, signals=(self.term.signals[0][gone:].copy(),))
        return Recent(term, self.readings[gone:].copy(), self.origin + gone)

    def tamed(self, link: Link) -> tuple["Recent", str]:
        """With NaN for the samples that lie far beyond the rest; and words for the first."""
        record, samples, own = (
            self.record(link, math.inf),
            self.term.signals[0],
            slice(self.term.inputs),
        )
        if not (wild := abs(samples - record.centres[own]) > limits_of(record)[own]).any():
            return self, ""
        words = f"{samples[wild][0]:.4g} in row {self.origin + wild.any(1).argmax()}"
        return self._replace(
            term=replace(self.term, signals=(np.where(wild, np.nan, samples),))
        ), words

    def record(self, link: Link, memory: float, ranges: Floats | None = None) -> SensorRecord:
        """The rows, with weights that fall with their age."""
        design, weights = Design(self.term, as_complex=self.readings.dtype.kind == "c"), None
        if memory < math.inf:
            ages = self.stop - 1 - np.arange(self.origin, self.end)
            weights = np.exp((ages / -memory).clip(-OLDEST, 0))
        return SensorRecord(design, self.readings, link, weights, ranges=ranges)
