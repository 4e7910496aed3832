"""A stream's pieces as they arrive: checked, copied, and gathered until they are worth a pass."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from scantid._arrays import Array, as_vector
from scantid._containers import check_aligned, in_memory, index_of
from scantid._engine import native, width_of
from scantid._errors import ROWS, place, worded
from scantid._terms.matrix import as_signals
from scantid._terms.term import check_columns
from scantid.quantized._passes.record import check_codes

LARGEST = 1e100  # of a sample, so that no sum overflows
MOST_SAMPLES = 1 << 17  # of a piece that are converted at once
MOST_PIECES = 64


class Parcel(NamedTuple):
    """Samples with a column for each input, and their readings in single precision."""

    samples: Array
    readings: Array


class Pattern(NamedTuple):
    """What the pieces of a stream have in common. `low` is how they write the lower bit."""

    inputs: int
    names: tuple[str, ...] | None
    is_complex: bool
    low: int | None = None


class Intake(NamedTuple):
    """The `pieces` that wait, with so many `rows` in all, for a sensor with so many `levels`."""

    levels: int
    pattern: Pattern | None = None
    pieces: tuple[Parcel, ...] = ()
    rows: int = 0

    def taken_apart(self, u: Any, readings: Any) -> Iterator[tuple[Parcel, Pattern]]:
        """A user's piece in parts of a bounded size, each with the pattern of the stream so far."""
        check_aligned(u=index_of(u), readings=index_of(readings))
        u, readings = ([each] if np.isscalar(each) else each for each in (u, readings))
        readings, (signals, names) = (
            as_vector(readings, "readings", complex_ok=True),
            as_signals(u, "u"),
        )
        if len(signals[0]) != len(readings):
            raise ValueError(
                f"There are {len(readings):,} readings for {len(signals[0]):,} rows of u. Give one "
                "for each row; several inputs go side by side, in shape (N, inputs)."
            )
        if not len(readings):
            return
        check_columns(width_of(signals))
        pattern = self._matched(Pattern(width_of(signals), names, readings.dtype.kind == "c"))
        if not pattern.is_complex and any(each.dtype.kind == "c" for each in signals):
            raise TypeError("A complex u goes with complex readings, I + 1j * Q.")
        for first in range(0, len(readings), step := MOST_SAMPLES // pattern.inputs + 1):
            samples = np.column_stack([native(each[first : first + step]) for each in signals])
            codes = in_memory(readings[first : first + step])
            with worded(ROWS, lambda row, first=first: f"row {first + row} of the piece"):
                _check_samples(samples)
                pattern = pattern._replace(low=_low_of(codes, self.levels, pattern.low))
            yield Parcel(samples, codes.astype("c8" if pattern.is_complex else "f4")), pattern

    def extended(self, piece: Parcel, pattern: Pattern) -> "Intake":
        """With one more piece."""
        earlier = self.pieces if len(self.pieces) < MOST_PIECES else (joined(*self.pieces),)
        return Intake(self.levels, pattern, (*earlier, piece), self.rows + len(piece.readings))

    def _matched(self, new: Pattern) -> Pattern:
        if (old := self.pattern) is None:
            return new
        if new.inputs != old.inputs:
            raise ValueError(f"u has {new.inputs} columns, but the stream has had {old.inputs}.")
        if new.names and old.names and new.names != old.names:
            raise ValueError(f"The columns of u are {new.names}, but the stream's are {old.names}.")
        if new.is_complex != old.is_complex:
            raise TypeError("The readings of a stream must be all real, or all complex.")
        return old._replace(names=old.names or new.names)


def joined(*pieces: Parcel) -> Parcel:
    """End to end."""
    return Parcel(*map(np.concatenate, zip(*pieces, strict=True)))


def _check_samples(samples: Array) -> None:
    if samples.dtype.kind in "fc" and float(np.fmax.reduce(sizes := abs(samples), None)) > LARGEST:
        row, column = np.argwhere(sizes > np.float64(LARGEST))[0]
        raise ValueError(
            f"u holds {samples[row, column]} in {place(row)}. Use NaN for a lost sample."
        )


def _low_of(readings: Array, levels: int, low: int | None) -> int | None:
    """How the stream writes the lower bit, once these readings are seen to be codes."""
    values = np.append(readings.real, readings.imag) if readings.dtype.kind == "c" else readings
    least, most = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    odd = least < -(levels == 2) or most >= levels or (least < 0 and (values == 0).any())
    if odd or (values.dtype.kind == "f" and (values > np.floor(values)).any()):
        check_codes(readings, levels)
    if levels > 2 or not least < 1:
        return low
    if low not in (None, least):
        raise ValueError(
            f"These readings hold {least:g}, but earlier ones held {low}. Use 0 and 1, or -1 and "
            "+1, and NaN for a lost bit."
        )
    return int(least)
