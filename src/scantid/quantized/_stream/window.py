"""The latest rows of a stream, and the checks on a piece that is to join them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from scantid._arrays import Array, as_vector
from scantid._containers import check_aligned, in_memory, index_of
from scantid._engine import native, width_of
from scantid._errors import place
from scantid._terms.design import Design
from scantid._terms.lags import Lags
from scantid._terms.matrix import as_signals
from scantid.quantized._passes.record import check_codes

LARGEST = 1e100  # of a sample, so that no sum overflows
MOST_SAMPLES = 1 << 17  # of a piece that are converted at once


@dataclass(frozen=True)
class Window:
    """The `term` on the rows at hand, their `readings`, and the stream's row at which they start.

    Each reading is a code up to `levels`. `low` is how the stream writes the lower bit, if it has.
    """

    term: Lags
    levels: int
    readings: Array = field(default_factory=lambda: np.empty(0, np.float32))
    origin: int = 0
    low: int | None = None

    def __len__(self) -> int:
        return len(self.readings)

    @property
    def end(self) -> int:
        """The rows that the stream has had."""
        return self.origin + len(self)

    def design(self) -> Design:
        """That of the rows at hand."""
        return Design(self.term, as_complex=self.readings.dtype.kind == "c")

    def last(self, rows: int) -> Self:
        """With no more than so many rows that a fit can use."""
        gone = len(self) - rows - self.term.reach - self.term.lead
        if gone <= 0:
            return self
        term = replace(self.term, signals=(self.term.signals[0][gone:].copy(),))
        return replace(
            self, term=term, readings=self.readings[gone:].copy(), origin=self.origin + gone
        )

    def pieces(
        self, u: Any, readings: Any
    ) -> Iterator[tuple[Array, Array, tuple[str, ...] | None]]:
        """A user's piece as samples and readings of a bounded size, with the inputs' names."""
        check_aligned(u=index_of(u), readings=index_of(readings))
        readings = as_vector(
            [readings] if np.isscalar(readings) else readings, "readings", complex_ok=True
        )
        signals, names = as_signals([u] if np.isscalar(u) else u, "u")
        if len(signals[0]) != len(readings):
            raise ValueError(
                f"There are {len(readings):,} readings for {len(signals[0]):,} rows of u. Give one "
                "for each row; several inputs go side by side, in shape (N, inputs)."
            )
        inputs, is_complex = width_of(signals), readings.dtype.kind == "c"
        if not is_complex and len(readings) and any(each.dtype.kind == "c" for each in signals):
            raise TypeError("A complex u goes with complex readings, I + 1j * Q.")
        if self.end and len(readings):
            self._check_like(inputs, names, is_complex)
        for first in range(0, len(readings), step := MOST_SAMPLES // inputs + 1):
            parts = [native(each[first : first + step]) for each in signals]
            samples = np.column_stack(parts) if parts[1:] else parts[0].reshape(len(parts[0]), -1)
            if samples.dtype.kind in "fc" and (wild := abs(samples) > np.float64(LARGEST)).any():
                row, column = np.argwhere(wild)[0]
                raise ValueError(
                    f"u holds {samples[row, column]} in {place(first + row)} of the piece. Use NaN "
                    "for a lost sample."
                )
            yield samples, in_memory(readings[first : first + step]), names

    def extended(self, samples: Array, readings: Array, names: tuple[str, ...] | None) -> Self:
        """With more rows."""
        low = self._low_of(readings)
        if self.end:
            samples, names = np.concatenate([self.term.signals[0], samples]), self.term.names
        kind = np.complex64 if readings.dtype.kind == "c" else np.float32
        readings = np.concatenate([self.readings, readings], dtype=kind, casting="unsafe")
        term = replace(self.term, signals=(samples if self.end else samples.copy(),), names=names)
        return replace(self, term=term, readings=readings, low=low)

    def _check_like(self, inputs: int, names: tuple[str, ...] | None, is_complex: bool) -> None:
        if inputs != self.term.inputs:
            raise ValueError(f"u has {inputs} columns, but the stream has had {self.term.inputs}.")
        if names and self.term.names and names != self.term.names:
            raise ValueError(
                f"The columns of u are {names}, but the stream's are {self.term.names}."
            )
        if is_complex != (self.readings.dtype.kind == "c"):
            raise TypeError("The readings of a stream must be all real, or all complex.")

    def _low_of(self, readings: Array) -> int | None:
        """How the stream writes the lower bit, once these readings are seen to be codes."""
        values = (
            readings.view(readings.real.dtype)
            if readings.dtype.kind == "c" and readings.flags.c_contiguous
            else np.concatenate([readings.real, readings.imag])
            if readings.dtype.kind == "c"
            else readings
        )
        least, most = np.fmin.reduce(values), np.fmax.reduce(values)
        fractions = values.dtype.kind == "f" and (values > np.floor(values)).any()
        if (
            fractions
            or least < -(self.levels == 2)
            or most >= self.levels
            or (least < 0 and (values == 0).any())
        ):
            check_codes(readings, self.levels)
        if self.levels > 2 or not least < 1:
            return self.low
        if self.low not in (None, least):
            raise ValueError(
                f"These readings hold {least:g}, but earlier ones held {self.low}. Use 0 and 1, or "
                "-1 and +1, and NaN for a lost bit."
            )
        return int(least)
