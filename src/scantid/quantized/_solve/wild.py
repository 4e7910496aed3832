"""Samples far beyond the rest of their signal, such as a meter's 9.9e37 for an overload."""

from functools import partial

import numpy as np

from scantid._arrays import Array, Floats
from scantid._engine import first_rows, width_of
from scantid._errors import place
from scantid.quantized._passes.record import SensorRecord

WILD = 8  # typical distances from the centre
MOST_FOUND, MOST_NAMED = 1000, 4


def limits_of(record: SensorRecord, wild: float = WILD) -> Floats:
    """How far each signal may lie from its centre."""
    return np.where(record.sizes, wild * record.sizes, np.inf)


def wild_samples(record: SensorRecord, wild: float = WILD) -> str:
    """The largest of them and their rows, in words; empty if there is none."""
    found, first, limits = list[tuple[int, float]](), 0, limits_of(record, wild)
    for signal in record.signals:
        own = slice(first, first := first + width_of([signal]))
        found += first_rows(signal, partial(_beyond, record.centres[own], limits[own]), MOST_FOUND)
    by_row = dict(sorted(found, key=lambda each: abs(each[1])))
    named = sorted(sorted(by_row, key=lambda row: -abs(by_row[row]))[:MOST_NAMED])
    more = ", and more" * (len(by_row) > MOST_NAMED)
    return ", ".join(f"{by_row[row]:.4g} in {place(row)}" for row in named) + more


def _beyond(centres: Floats, limits: Floats, piece: Array) -> Array:
    return np.abs(piece - centres) > limits
